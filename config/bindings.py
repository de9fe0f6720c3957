"""Puts gin text into force, and catches what gin would let pass in silence."""

import contextlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import gin
from gin import config as gin_internals
from gin import config_parser

from ..base.errors import ConfigError, suggestion
from . import files as gin_files
from .files import Reference, Source

_Key = tuple[str, str]  # A scope and a configurable's full name.


class Config:
    """The bindings of one call of the API. Use it in `with`, which restores gin afterwards."""

    _STATE = "_CONFIG", "_OPERATIVE_CONFIG", "_IMPORTS", "_SINGLETONS"

    def __enter__(self) -> "Config":
        self._outer = {name: getattr(gin_internals, name).copy() for name in self._STATE}
        self._was_locked = gin.config_is_locked()
        self._users: dict[_Key, str] = {}  # What the user has bound, and how they wrote it.
        gin.clear_config()
        if os.getcwd() not in sys.path:  # For `import my_env`, as `python -m` would have it.
            sys.path.append(os.getcwd())
        return self

    def __exit__(self, *_: object) -> None:
        gin.clear_config()
        for name, contents in self._outer.items():
            getattr(gin_internals, name).update(contents)
        gin_internals._set_config_is_locked(self._was_locked)

    def inherit(self) -> None:
        """Adds what the calling program had bound itself."""
        gin_internals._IMPORTS.update(self._outer["_IMPORTS"])
        for key, values in self._outer["_CONFIG"].items():
            gin_internals._CONFIG.setdefault(key, {}).update(values)

    def apply(self, sources: Iterable[Source], skip_unknown: bool = False) -> None:
        for source in sources:
            for statement in gin_files.statements(source):
                where = source.origin
                if source.text.count("\n"):
                    where += f", line {statement.location.line_num}"
                if isinstance(statement, config_parser.ImportStatement):
                    _import(statement.module, where, skip_unknown)
                elif isinstance(statement, config_parser.BindingStatement) and not skip_unknown:
                    key, name = _check_names(statement, where)
                    if source.is_users:
                        self._users[key] = f"{name} ({where})"
            with _as_config_error(source.origin):
                gin.parse_config(source.text, skip_unknown)

    def bind(self, **values: Any) -> None:
        """Binds the shorthands `env`, `steps` and `seed`, unless they are None."""
        names = {"env": "Env.id", "steps": "Experiment.steps", "seed": "Experiment.seed"}
        for shorthand, value in values.items():
            if value is not None:
                gin.bind_parameter(names[shorthand], value)

    def check_macros(self) -> None:
        defined = [scope for scope, name in gin_internals._CONFIG if name == "gin.macro"]
        for name in _referenced_macros():
            if name not in defined:
                raise ConfigError(f"The macro %{name} has no value.{suggestion(name, defined)}")

    def check_all_used(self, unless: Callable[[str], bool] = lambda name: False) -> None:
        """Call this once everything is built. `unless` exempts configurables by full name."""
        used = list(gin_internals._OPERATIVE_CONFIG)
        for (scope, name), written in self._users.items():
            scopes = [each for each, other in used if other == name]
            if unless(name) or any(
                not scope or f"{each}/".startswith(f"{scope}/") for each in scopes
            ):
                continue
            if name == "gin.macro":
                if scope in _referenced_macros():
                    continue
                raise ConfigError(f"{written} defines a macro that nothing uses.")
            short = name.rpartition(".")[2]
            if scopes:
                hint = suggestion(scope, filter(None, scopes))
                raise ConfigError(
                    f"{written} has no effect: no {short} has the scope '{scope}'.{hint}"
                )
            raise ConfigError(f"{written} has no effect: this run uses no {short}.")

    def text(self) -> str:
        """Returns every value that has been used so far."""
        return gin.operative_config_str(max_line_length=100)

    def differences(self, stored: str) -> dict[str, tuple[str, str]]:
        """Returns the stored and the present value of each setting that has changed."""
        before, now = gin_files.bindings(stored), gin_files.bindings(self.text())
        # A setting that the stored run does not know, and that nobody has bound, is a new default.
        keys = before.keys() | (now.keys() & gin_files.bindings(gin.config_str()).keys())
        pairs = {key: (before.get(key, "unset"), now.get(key, "unset")) for key in sorted(keys)}
        return {
            key: pair
            for key, pair in pairs.items()
            if pair[0] != pair[1] and not key.startswith("Machine.")
        }


def param_sources(params: Iterable[str]) -> list[Source]:
    return [part for text in params for part in gin_files.expand(Source(text, "--gin_param"))]


def _referenced_macros() -> list[str]:
    keys = (each.config_key for each in gin_internals.iterate_references(gin_internals._CONFIG))
    return [scope for scope, name in keys if name == "gin.macro"]


@contextlib.contextmanager
def _as_config_error(where: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, SyntaxError) as error:
        raise ConfigError(f"{str(error).splitlines()[0]} ({where})") from None


def _import(module: str, where: str, optional: bool) -> None:
    try:
        if not module.startswith("__gin__"):
            __import__(module)
    except ImportError as error:
        if not optional:
            raise ConfigError(f"Cannot import {module} ({where}): {error}.") from None


def _look_up(selector: str, where: str) -> Any:
    with _as_config_error(where):
        if configurable := gin_internals._REGISTRY.get_match(selector):
            return configurable
    known = [
        name for name, _ in gin_internals._REGISTRY.items() if not name.startswith("tf_agents")
    ]
    hint = suggestion(selector, [name.rpartition(".")[2] for name in known])
    raise ConfigError(
        f"Unknown name '{selector}' ({where})."
        + (hint or " If it is yours, `import` its module first.")
    )


def _check_names(statement: Any, where: str) -> tuple[_Key, str]:
    """Returns the binding's key, and its name as written."""
    scope, selector, argument, value, _ = statement
    for text in _references(value):
        _look_up(text.removeprefix("@").removesuffix("()").rpartition("/")[2], where)
    scoped = f"{scope}/{selector}" if scope else selector
    if not argument:
        return (scoped, "gin.macro"), scoped
    configurable = _look_up(selector, where)
    if not gin_internals._might_have_parameter(configurable.wrapper, argument):
        known = set(inspect.signature(configurable.wrapped).parameters)
        hint = suggestion(argument, known - set(configurable.denylist or ()))
        raise ConfigError(f"{selector} has no setting '{argument}' ({where}).{hint}")
    return (scope, configurable.selector), f"{scoped}.{argument}"


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, Reference):
        yield from [value.text] if value.text.startswith("@") else []
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _references(item)
