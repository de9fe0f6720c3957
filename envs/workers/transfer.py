"""Carries an `Env`, and the gin bindings that it may read, into a worker process."""

import importlib
import io
import pickle
from typing import Any, NamedTuple

import cloudpickle
import gin
from gin import config as gin_internals

from ...base.errors import ConfigError
from ..env import Env

Usage = dict[tuple[str, str], list[str]]  # The bound arguments of each (scope, configurable).


class Parcel(NamedTuple):
    env: bytes
    bindings: str

    @classmethod
    def pack(cls, env: Env) -> "Parcel":
        buffer = io.BytesIO()
        try:
            _Pickler(buffer).dump(vars(env))
        except Exception as error:
            raise ConfigError(
                f"{env.name} cannot be sent to a worker process ({error}). "
                "Define it in a module of its own, or set Machine.workers = 0."
            ) from None
        # Without the config's imports, which may load TensorFlow for a network or an agent.
        lines = gin.config_str().splitlines()
        bindings = [line for line in lines if not line.startswith(("import ", "from "))]
        return cls(buffer.getvalue(), "\n".join(bindings))

    def unpack(self) -> Env:
        env = Env(**pickle.loads(self.env))  # From our own parent process, not from a file.
        env.import_modules()
        gin.parse_config(self.bindings, skip_unknown=True)
        return env


def usage() -> Usage:
    """Returns which bindings this process has read."""
    return {key: list(values) for key, values in gin_internals._OPERATIVE_CONFIG.items()}


def record_usage(worker_usage: Usage) -> None:
    """Counts what a worker has read as read here, so that it reaches the saved config."""
    for key in worker_usage:
        scopes = key[0].split("/") if key[0] else []
        for depth in range(len(scopes) + 1):
            bound_key = ("/".join(scopes[:depth]), key[1])
            if bound := gin_internals._CONFIG.get(bound_key):
                gin_internals._OPERATIVE_CONFIG.setdefault(bound_key, {}).update(bound)


class _Pickler(cloudpickle.Pickler):
    """Sends `@references` by name: gin's wrappers hold locks, which cannot be pickled."""

    def __init__(self, buffer: io.BytesIO):
        super().__init__(buffer)
        references = gin_internals.iterate_references(gin_internals._CONFIG)
        self._references = {id(each.scoped_configurable_fn): each for each in references}

    def reducer_override(self, value: Any) -> Any:
        if reference := self._references.get(id(value)):
            selector = "/".join([*reference.scopes, reference.configurable.selector])
            imports = sorted(statement.module for statement in gin_internals._IMPORTS)
            return _resolve, (selector, [reference.configurable.wrapped.__module__, *imports])
        return super().reducer_override(value)


def _resolve(selector: str, modules: list[str]) -> Any:
    """Imports no more modules than it takes for gin to know the selector."""
    for module in modules:
        importlib.import_module(module)
        if gin_internals._REGISTRY.matching_selectors(selector.rpartition("/")[2]):
            return gin.get_configurable(selector)
    raise ConfigError(
        f"A worker process cannot find @{selector}. Define it in a module of its own, "
        "or set Machine.workers = 0."
    )
