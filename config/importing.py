"""Lets gin name any importable class or function by its full path."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable

import gin

from ..base.errors import ConfigError
from . import gin_state

_by_path: set[str] = set()


def register(path: str) -> bool:
    """Returns whether `path`, such as gymnasium.wrappers.ClipReward, names one."""
    module, _, name = path.rpartition(".")
    try:
        found = pkgutil.resolve_name(path) if module else None
    except (ImportError, AttributeError, ValueError):
        return False
    if not callable(found):
        return False
    if known := gin_state.as_text(found):
        raise ConfigError(f"Gin knows {path} already. Write {known}.")
    if not (inspect.isclass(found) or inspect.isfunction(found)):
        found = _as_function(found)
    gin.external_configurable(found, name, module)
    _by_path.add(path)
    return True


def forget_all() -> None:
    """Or @keras.optimizers.Adam would leave `Adam` ambiguous for the rest of the process."""
    while _by_path:
        gin_state.unregister(_by_path.pop())


def needs_full_path(name: str) -> bool:
    """Whether another process can find the configurable of this name only by that name."""
    return name in _by_path


def resolve(selector: str, modules: list[str]) -> Callable[..., object] | None:
    """Imports no more of the modules than it takes for gin to know the scoped full name."""
    name = selector.rpartition("/")[2]
    for module in modules:
        importlib.import_module(module)
        if gin_state.look_up(name):
            return gin.get_configurable(selector)
    return gin.get_configurable(selector) if gin_state.look_up(name) or register(name) else None


def _as_function(builtin: Callable[..., object]) -> Callable[..., object]:
    return lambda *arguments, **settings: builtin(*arguments, **settings)
