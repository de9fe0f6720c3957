"""Gin-configurable dataclasses that refuse impossible values, going by their annotations."""

import contextlib
import dataclasses
import math
import numbers
import types
import typing
from collections import abc
from typing import Annotated, Any, Generic, Literal, TypeVar

import gin

from .errors import ConfigError, suggestion

_Value = TypeVar("_Value")


@dataclasses.dataclass(frozen=True)
class Rule(Generic[_Value]):
    """A condition on a value, and the words for it."""

    words: str
    holds: abc.Callable[[_Value], bool]


MAX_ENVS = 16384  # In one batch.


def whole_number(least: int, most: int) -> Rule[int]:
    return Rule(f"a whole number from {least} to {most}", lambda value: least <= value <= most)


Count = Annotated[int, Rule[int]("a whole number of at least 1", lambda value: value >= 1)]
Natural = Annotated[int, Rule[int]("a whole number of at least 0", lambda value: value >= 0)]
Positive = Annotated[float, Rule[float]("a number above 0", lambda value: value > 0)]
NonNegative = Annotated[float, Rule[float]("a number of at least 0", lambda value: value >= 0)]
Fraction = Annotated[float, Rule[float]("a number from 0 to 1", lambda value: 0 <= value <= 1)]

_WORDS: dict[object, str] = {
    bool: "True or False",
    dict: "a dict",
    float: "a finite number",
    int: "a whole number",
    str: "a quoted string",
    types.NoneType: "None",
    abc.Callable: "a reference such as @Name, without parentheses",
}
_Class = TypeVar("_Class", bound=type)


def configurable(cls: _Class) -> _Class:
    """Registers a class with gin. Its `_from_caller` names arguments that gin may not bind."""
    denied = list(getattr(cls, "_from_caller", ())) or None
    return gin.configurable(module="antics", denylist=denied)(cls)


class Settings:
    """Base of dataclasses whose fields are checked when they are made."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            try:
                setattr(self, field.name, _checked(value, field.type))
            except ValueError:
                hint = ""
                if isinstance(value, str) and typing.get_origin(field.type) is Literal:
                    hint = suggestion(value, typing.get_args(field.type))
                raise ConfigError(
                    f"{type(self).__name__}.{field.name} must be {_words(field.type)}, "
                    f"not {value!r}.{hint}"
                ) from None


def _checked(value: object, kind: object) -> object:
    """Returns `value` as a `kind` (so 1e6 becomes an int), or raises ValueError."""
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is Annotated:
        if arguments[1].holds(value := _checked(value, arguments[0])):
            return value
    elif origin in (typing.Union, types.UnionType):
        for option in arguments:
            with contextlib.suppress(ValueError):
                return _checked(value, option)
    elif origin is Literal:
        if value in arguments:
            return value
    elif origin is abc.Sequence:
        if isinstance(value, abc.Sequence) and not isinstance(value, str):
            return tuple(_checked(item, arguments[0]) for item in value)
    elif origin is int or origin is float:
        if isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value):
            number = math.trunc(value) if origin is int else float(value)
            if number == value:
                return number
    elif kind is Any or not isinstance(origin, type) or isinstance(value, origin):
        return value
    raise ValueError(value)


def _words(kind: object) -> str:
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is Annotated:
        return arguments[1].words
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(_words, arguments))
    if origin is Literal:
        return "one of " + ", ".join(map(repr, arguments))
    if origin is abc.Sequence:
        return f"a list in which each item is {_words(arguments[0])}"
    name = getattr(origin, "__name__", origin)
    return _WORDS.get(origin) or f"a {name}, written @Name() with parentheses"
