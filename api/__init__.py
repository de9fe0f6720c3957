"""The public functions, which `antics` exports."""

from .formats import export, import_sb3, record
from .many import compare, sweep, tune
from .single import evaluate, load_policy, play, train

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
