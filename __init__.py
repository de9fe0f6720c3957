"""Antics: reinforcement learning for TensorFlow 2 and Keras 3, in the TF-Agents style."""

from .api import (
    compare,
    evaluate,
    export,
    import_sb3,
    load_policy,
    play,
    record,
    sweep,
    train,
    tune,
)
from .base.errors import AnticsError, ConfigError, Interrupted
from .training.callbacks import Callback

__all__ = [
    "AnticsError",
    "Callback",
    "ConfigError",
    "Interrupted",
    "compare",
    "evaluate",
    "export",
    "import_sb3",
    "load_policy",
    "play",
    "record",
    "sweep",
    "train",
    "tune",
]
