"""The public functions, which `antics` exports."""

from .formats import export, import_sb3
from .many import compare, sweep, tune
from .playing import evaluate, play, record
from .single import load_policy, train

__all__ = [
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
