"""All that touches gin's private state. It is why setup.cfg holds gin at one version."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import gin
from gin import config as internals

Key = tuple[str, str]  # A scope and a configurable's full name.
MACRO = "gin.macro"
_STATE = "_CONFIG", "_OPERATIVE_CONFIG", "_IMPORTS", "_SINGLETONS"
# Those that the first release lacked, each with the class that makes it by default.
_NEWER_NAMES = {
    **dict.fromkeys(("ByKey", "Cnn", "Curriculum", "Gru", "Locomotion", "Lstm", "Symmetry")),
    **dict.fromkeys(("BC", "DQN", "Offline", "Prioritized", "TQC")),
    **dict.fromkeys(("Commands", "Randomization", "Rewards"), "Locomotion"),
}


class Configurable(NamedTuple):
    name: str  # In full, with its module.
    wrapped: Callable[..., object]
    settings: list[str]
    takes: Callable[[str], bool]


@contextlib.contextmanager
def isolated() -> Iterator[Callable[[], None]]:
    """Empties gin for the block. Yields a function that adds what was bound before."""
    outer = {name: getattr(internals, name).copy() for name in _STATE}
    was_locked = gin.config_is_locked()

    def inherit() -> None:
        internals._IMPORTS.update(outer["_IMPORTS"])
        for key, values in outer["_CONFIG"].items():
            internals._CONFIG.setdefault(key, {}).update(values)

    gin.clear_config()
    try:
        yield inherit
    finally:
        gin.clear_config()
        for name, contents in outer.items():
            getattr(internals, name).update(contents)
        internals._set_config_is_locked(was_locked)


def registered_names() -> list[str]:
    return [name for name, _ in internals._REGISTRY.items()]


def look_up(selector: str) -> Configurable | None:
    """Raises KeyError if the selector is ambiguous."""
    if not (found := internals._REGISTRY.get_match(selector)):
        return None
    parameters = inspect.signature(found.wrapped).parameters
    return Configurable(
        found.selector,
        found.wrapped,
        [name for name in parameters if name not in (found.denylist or ())],
        lambda name: internals._might_have_parameter(found.wrapper, name),
    )


def unregister(name: str) -> None:
    internals._INVERSE_REGISTRY.pop(internals._REGISTRY.pop(name).wrapped, None)


def yield_to_users_names(text: str) -> Callable[[], None]:
    """Hides each of our newer names that a user's code has too, unless the config needs ours.

    Gin would find the short name ambiguous, and a config that once worked would no longer.
    `text` is about to be parsed. Returns a function that brings the names back.
    """
    registry, hidden = internals._REGISTRY, {}
    in_use = {name for _, name in internals._CONFIG}
    in_use |= {each.rpartition("/")[2] for each in references().values()}
    for short, owner in _NEWER_NAMES.items():
        ours, matches = f"antics.{short}", registry.matching_selectors(short)
        if ours not in matches or len(matches) < 2 or ours in text or ours in in_use:
            continue
        if not (owner and (f"antics.{owner}" in in_use or f"{owner}()" in text)):
            hidden[ours] = registry.pop(ours)

    def restore() -> None:
        for name, configurable in hidden.items():
            registry[name] = configurable

    return restore


def imported_modules() -> list[str]:
    return sorted(statement.module for statement in internals._IMPORTS)


def defined_macros() -> list[str]:
    return [scope for scope, name in internals._CONFIG if name == MACRO]


def referenced_macros() -> list[str]:
    keys = (each.config_key for each in internals.iterate_references(internals._CONFIG))
    return [scope for scope, name in keys if name == MACRO]


def references() -> dict[int, str]:
    """Returns the scoped full name of each bound `@reference`, by the id of what it resolves to."""
    return {
        id(each.scoped_configurable_fn): "/".join([*each.scopes, each.configurable.selector])
        for each in internals.iterate_references(internals._CONFIG)
    }


def used() -> list[Key]:
    """Returns the configurables that have been called in this process."""
    return list(internals._OPERATIVE_CONFIG)


def count_as_used(keys: list[Key]) -> None:
    """Makes what another process has read reach the operative config."""
    for scope, name in keys:
        scopes = scope.split("/") if scope else []
        for depth in range(len(scopes) + 1):
            key = "/".join(scopes[:depth]), name
            if bound := internals._CONFIG.get(key):
                internals._OPERATIVE_CONFIG.setdefault(key, {}).update(bound)


def defaults_of(selector: str) -> Mapping[str, str]:
    """Returns, as gin text, each default that gin can express."""
    if not (found := look_up(selector)):
        return {}
    parameters = inspect.signature(found.wrapped).parameters
    texts = {name: as_text(parameters[name].default) for name in found.settings}
    for field in getattr(found.wrapped, "__dataclass_fields__", {}).values():
        if field.name in texts and field.default_factory is not dataclasses.MISSING:
            maker = as_text(field.default_factory)
            texts[field.name] = "{}" if field.default_factory is dict else maker and f"{maker}()"
    return {name: text for name, text in texts.items() if text}


def as_text(value: object) -> str | None:
    if not callable(value):
        return internals._format_value(value)
    registered = internals._inverse_lookup(value)
    return registered and f"@{internals._REGISTRY.minimal_selector(registered.selector)}"


def operative_text() -> str:
    """Returns every value used so far. Gin alone would leave out defaults such as `@Adam`."""
    for (_, name), values in internals._OPERATIVE_CONFIG.items():
        if dataclasses.is_dataclass(internals._REGISTRY[name].wrapped):
            for setting, text in defaults_of(name).items():
                values.setdefault(setting, internals.parse_value(text))
    return gin.operative_config_str(max_line_length=100)
