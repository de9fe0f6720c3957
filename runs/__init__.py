"""The run folder, on disk or in a bucket. Nothing here imports TensorFlow."""
