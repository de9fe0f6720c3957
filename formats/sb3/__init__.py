"""Reads Stable-Baselines3 models, without running anything in them."""
