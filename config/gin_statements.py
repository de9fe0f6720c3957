"""Hands single statements to gin, with errors that say where the user wrote them."""

import contextlib
import importlib
from collections.abc import Iterable, Iterator

import gin
from gin.config_parser import BindingStatement, ImportStatement

from ..base import gin_text
from ..base.errors import ConfigError
from ..base.gin_text import GinText, Reference, Statement
from . import gin_state, hints, importing
from .gin_state import MACRO, Key
from .names import Names


@contextlib.contextmanager
def _as_config_error(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, SyntaxError) as error:
        raise ConfigError(f"{str(error).splitlines()[0]} ({place})") from None


def import_modules(
    source: GinText, statements: Iterable[Statement], optional: bool = False
) -> None:
    for statement in statements:
        if not isinstance(statement, ImportStatement):
            continue
        place = source.place_of(statement)
        if statement.module.startswith("__gin__"):
            raise ConfigError(
                f"Remove `{statement.format()}` ({place}). Antics finds any class or function by "
                "its full path without it."
            )
        try:
            importlib.import_module(statement.module)
        except ImportError as error:
            if optional:
                continue
            hint = importing.hint_for_missing_module()
            raise ConfigError(
                f"Cannot import {statement.module} ({place}): {error}.{hint}"
            ) from None
        gin.parse_config(statement.format())  # So that the run's config has the import too.


def register_references(source: GinText, statements: Iterable[Statement]) -> None:
    """Makes each `@full.path` known to gin."""
    for statement in statements:
        if isinstance(statement, BindingStatement):
            for name in gin_text.referenced_names(statement.value):
                _register(name, source.place_of(statement))


def register_owners(source: GinText, statements: Iterable[Statement]) -> None:
    """Makes the class in each `full.path.setting = value` known to gin."""
    for statement in statements:
        if isinstance(statement, BindingStatement) and statement.arg_name:
            _register(statement.selector, source.place_of(statement))


def _register(name: str, place: str) -> None:
    if not gin_state.matches(name):
        with _as_config_error(place):
            importing.register(name)


def bind(binding: BindingStatement, names: Names, place: str) -> Key:
    """Checks the names of one binding and hands it to gin. Returns what it has configured."""

    def resolved(reference: Reference) -> object:
        return gin.config.parse_value(_unambiguous(reference, names, place).text)

    with _as_config_error(place):
        value = gin_text.replace_references(binding.value, resolved)
        if not binding.arg_name:
            macro = gin_text.key_of(binding)
            gin.bind_parameter((macro, MACRO, "value"), value)
            return macro, MACRO
        owner = names.require(binding.selector, place)
        if not owner.takes(binding.arg_name):
            hint = hints.for_setting(binding.arg_name, owner.settings)
            if binding.arg_name in vars(owner.wrapped).get("__annotations__", ()):
                hint = " An attribute is a setting only in a class with @dataclasses.dataclass."
            raise ConfigError(
                f"{binding.selector} has no setting '{binding.arg_name}' ({place}).{hint}"
            )
        gin.bind_parameter((binding.scope, owner.name, binding.arg_name), value)
        return binding.scope, owner.name


def _unambiguous(reference: Reference, names: Names, place: str) -> Reference:
    """Returns the reference in a spelling that gin, here and in a worker, can only read one way."""
    if reference.is_macro:
        return reference
    meant = names.require(reference.name, place, is_reference=True)
    if importing.needs_full_path(meant.name) and reference.name != meant.name:
        raise ConfigError(f"Write @{reference.name} in full, as @{meant.name} ({place}).")
    if len(gin_state.matches(reference.name)) > 1:
        return reference.renamed(gin_state.shortest_name(meant.name))
    return reference
