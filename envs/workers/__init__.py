"""Processes that step envs for the trainer. They never load TensorFlow."""
