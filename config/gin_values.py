"""Writes the Python values of `gin_params` as gin text."""

import inspect
import os
import re

import numpy as np

from ..base.errors import ConfigError
from . import gin_state


def as_gin(value: object) -> str:
    """Writes a Python value as gin does. A string such as "@Muon" or "%RATE" is a reference."""
    if isinstance(value, np.ndarray | np.generic):
        return as_gin(value.tolist())
    if isinstance(value, os.PathLike):
        return repr(os.fspath(value))
    if isinstance(value, dict):
        return "{" + "".join(f"{key!r}: {as_gin(item)}, " for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = "".join(f"{as_gin(item)}, " for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, str) and re.fullmatch(r"@[\w./]+(\(\))?|%[\w./]+", value):
        return value
    text = gin_state.as_text(value)
    if text:
        return text
    if inspect.isclass(value) or inspect.isfunction(value):
        return f"@{value.__module__}.{value.__qualname__}"
    raise ConfigError(f"gin_params cannot hold {value!r}. Name its class, as in '@ClippedRatio()'.")
