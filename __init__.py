"""Antics: reinforcement learning for TensorFlow 2 and Keras 3, in the TF-Agents style."""

from .api import evaluate, export, import_sb3, load_policy, train
from .base.errors import AnticsError, ConfigError, Interrupted
from .training.callbacks import Callback

__all__ = [
    "AnticsError",
    "Callback",
    "ConfigError",
    "Interrupted",
    "evaluate",
    "export",
    "import_sb3",
    "load_policy",
    "train",
]
