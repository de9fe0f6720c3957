"""The public functions, which `antics` exports."""

from .many import compare, sweep, tune
from .single import evaluate, export, import_sb3, load_policy, record, train

__all__ = [
    "compare",
    "evaluate",
    "export",
    "import_sb3",
    "load_policy",
    "record",
    "sweep",
    "train",
    "tune",
]
