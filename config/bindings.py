"""Puts gin text into force, and catches what gin would let pass in silence."""

import contextlib
import inspect
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping

import gin
import numpy as np
from gin.config_parser import BindingStatement, ImportStatement

from ..base import gin_text
from ..base.errors import ConfigError, suggestion
from ..base.gin_text import GinText
from . import gin_state, hints, importing
from .gin_state import MACRO, Configurable, Key

_log = logging.getLogger(__name__)
_SHORTHANDS = {"env": "Env.id", "steps": "Experiment.steps", "seed": "Experiment.seed"}


class Config:
    """The bindings of one call of the API. Use it in `with`, which restores gin afterwards."""

    def __enter__(self) -> "Config":
        self._restore = contextlib.ExitStack()
        self.inherit = self._restore.enter_context(gin_state.isolated())
        self._restore.callback(importing.forget_all)
        self._users: dict[Key, str] = {}  # What the user has bound, and how they wrote it.
        self.unknown: list[str] = []  # References that `skip_unknown` has let pass.
        if os.getcwd() not in sys.path:  # For `import my_env`, as `python -m` would have it.
            sys.path.append(os.getcwd())
        return self

    def __exit__(self, *_: object) -> None:
        self._restore.close()

    def apply(self, sources: Iterable[GinText]) -> None:
        sources = list(sources)
        for source in sources:  # First, so that a name may come before what defines it.
            self._import_all(source, optional=False)
        for source in sources:
            for statement, where in _located(source):
                if isinstance(statement, BindingStatement):
                    key, name = _check_names(statement, where)
                    if source.is_users:
                        self._users[key] = f"{name} ({where})"
            with _as_config_error(source.origin):
                gin.parse_config(source.text)

    def apply_stored(self, source: GinText, skip_unknown: bool = False) -> None:
        """Like `apply`, but tells of the code that a run folder's config brings in."""
        values = gin_text.values(source.text)
        names = [name for value in values.values() for name in gin_text.referenced_names(value)]
        statements = gin_text.statements(source)
        imports = [each.module for each in statements if isinstance(each, ImportStatement)]
        owners = (key.rpartition("/")[2].rpartition(".")[0] for key in values)
        imports += [name for name in (*names, *owners) if "." in name]
        if not skip_unknown:
            ids = (str(value) for key, value in values.items() if key.endswith("Env.id"))
            imports += [env_id.rpartition(":")[0] for env_id in ids if ":" in env_id]
        for name in dict.fromkeys(imports):
            _log.warning("%s imports %s.", source.origin, name)
        if not skip_unknown:
            self.apply([source])
            return
        self._import_all(source, optional=True)
        with _as_config_error(source.origin):
            self.unknown = [name for name in names if not gin_state.look_up(name)]
            gin.parse_config(source.text, skip_unknown=True)

    def _import_all(self, source: GinText, optional: bool) -> None:
        _import_modules(source, optional)
        self._restore.callback(gin_state.yield_to_users_names(source.text))
        _import_full_paths(source)

    def bind(self, **values: object) -> None:
        """Binds the shorthands `env`, `steps` and `seed`, unless they are None."""
        for shorthand, value in values.items():
            if value is not None:
                gin.bind_parameter(_SHORTHANDS[shorthand], value)

    def check_macros(self) -> None:
        defined = gin_state.defined_macros()
        for name in gin_state.referenced_macros():
            if name not in defined:
                raise ConfigError(f"The macro %{name} has no value.{suggestion(name, defined)}")

    def check_all_used(self) -> None:
        """Call this once everything is built."""
        used = gin_state.used()
        for (scope, name), written in self._users.items():
            scopes = [each for each, other in used if other == name]
            if any(not scope or f"{each}/".startswith(f"{scope}/") for each in scopes):
                continue
            if name == MACRO:
                if scope in gin_state.referenced_macros():
                    continue
                raise ConfigError(f"{written} defines a macro that nothing uses.")
            short = name.rpartition(".")[2]
            if scopes:
                hint = suggestion(scope, filter(None, scopes))
                raise ConfigError(
                    f"{written} has no effect: no {short} has the scope '{scope}'.{hint}"
                )
            raise ConfigError(
                f"{written} has no effect: this run uses no {short}.{hints.for_agent(short)}"
            )

    def text(self) -> str:
        """Returns every value that has been used so far."""
        return gin_state.operative_text()

    def differences(self, stored: str) -> dict[str, tuple[str, str]]:
        """Returns the stored and the present value of each setting that has changed."""
        written, now = gin_text.bindings(stored), gin_text.bindings(self.text())
        before = with_defaults(written)
        # A setting that the stored run does not know, and that nobody has bound, is a new default.
        keys = written.keys() | (now.keys() & gin_text.bindings(gin.config_str()).keys())
        pairs = {key: (before.get(key, "unset"), now.get(key, "unset")) for key in sorted(keys)}
        return {
            key: pair
            for key, pair in pairs.items()
            if pair[0] != pair[1] and not key.startswith("Machine.")
        }


def as_gin(value: object) -> str:
    """Writes a Python value as gin does. A string such as "@Muon" or "%RATE" is a reference."""
    if isinstance(value, np.ndarray | np.generic):
        return as_gin(value.tolist())
    if isinstance(value, dict):
        return "{" + "".join(f"{key!r}: {as_gin(item)}, " for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = "".join(f"{as_gin(item)}, " for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, str) and re.fullmatch(r"@[\w./]+(\(\))?|%[\w./]+", value):
        return value
    if text := gin_state.as_text(os.fspath(value) if isinstance(value, os.PathLike) else value):
        return text
    if inspect.isclass(value) or inspect.isfunction(value):
        return f"@{value.__module__}.{value.__qualname__}"
    raise ConfigError(f"gin_params cannot hold {value!r}. Name its class, as in '@ClippedRatio()'.")


def with_defaults(stored: Mapping[str, str]) -> dict[str, str]:
    """Adds the settings that a config lacks because it is older than they are."""
    lines = []
    for owner in {key.rpartition(".")[0] for key in stored} - {""}:
        with contextlib.suppress(KeyError):  # A name that has become ambiguous.
            defaults = gin_state.defaults_of(owner.rpartition("/")[2])
            lines += [f"{owner}.{name} = {text}" for name, text in defaults.items()]
    return gin_text.bindings("\n".join(lines)) | dict(stored)


def _located(source: GinText) -> Iterator[tuple[object, str]]:
    for statement in gin_text.statements(source):
        line = f", line {statement.location.line_num}" if "\n" in source.text else ""
        yield statement, source.origin + line


@contextlib.contextmanager
def _as_config_error(where: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, SyntaxError) as error:
        raise ConfigError(f"{str(error).splitlines()[0]} ({where})") from None


def _import_modules(source: GinText, optional: bool) -> None:
    for statement, where in _located(source):
        if isinstance(statement, ImportStatement) and not statement.module.startswith("__gin__"):
            try:
                __import__(statement.module)
            except ImportError as error:
                if not optional:
                    message = f"Cannot import {statement.module} ({where}): {error}."
                    raise ConfigError(message) from None


def _import_full_paths(source: GinText) -> None:
    for statement, where in _located(source):
        if isinstance(statement, BindingStatement):
            owner = [statement.selector] if statement.arg_name else []
            for name in (*gin_text.referenced_names(statement.value), *owner):
                with _as_config_error(where):
                    if not gin_state.look_up(name):
                        importing.register(name)


def _look_up(selector: str, where: str) -> Configurable:
    with _as_config_error(where):
        if found := gin_state.look_up(selector):
            return found
    known = [name for name in gin_state.registered_names() if not name.startswith("tf_agents")]
    hint = suggestion(selector, [name.rpartition(".")[2] for name in known])
    raise ConfigError(
        f"Unknown name '{selector}' ({where})."
        + (hint or " Write the full path of a class or function, such as my_package.MyWrapper.")
    )


def _check_names(statement: BindingStatement, where: str) -> tuple[Key, str]:
    """Returns the binding's key, and its name as written."""
    scope, selector, argument, value, _ = statement
    for name in gin_text.referenced_names(value):
        path = _look_up(name, where).name
        if name != path and importing.needs_full_path(path):
            raise ConfigError(f"Write @{name} in full, as @{path} ({where}).")
    scoped = f"{scope}/{selector}" if scope else selector
    if not argument:
        return (scoped, MACRO), scoped
    configurable = _look_up(selector, where)
    if not configurable.takes(argument):
        hint = hints.for_setting(argument, configurable.settings)
        raise ConfigError(f"{selector} has no setting '{argument}' ({where}).{hint}")
    return (scope, configurable.name), f"{scoped}.{argument}"
