"""Gin as text: decoded, parsed and compared, with nothing imported or looked up."""

import json
import os
import pprint
import tokenize
from collections.abc import Iterator
from typing import NamedTuple

from gin import config_parser
from gin.config_parser import BindingStatement, ImportStatement, IncludeStatement

from .errors import ConfigError

_MAX_BYTES = 1 << 20


class GinText(NamedTuple):
    text: str
    origin: str  # Where a user can find it.
    is_users: bool = True  # Whether a binding in it that goes unused is the user's mistake.


class Reference(NamedTuple):
    """An `@reference` or a `%macro`, as written."""

    text: str

    def __repr__(self) -> str:
        return self.text


def decode(data: bytes, origin: str) -> str:
    """Reads UTF-8, UTF-16 or UTF-32, as editors and shells save them."""
    if len(data) > _MAX_BYTES:
        raise ConfigError(f"{origin} is over 1 MiB, so it is no gin file.")
    lines = data.decode(json.detect_encoding(data), "replace")
    lines = lines.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    # Letters of an old code page do no harm in a comment.
    if any("\ufffd" in line.partition("#")[0] for line in lines.split("\n")):
        raise ConfigError(f"{origin} is not UTF-8 or UTF-16. Save it as UTF-8.")
    return lines


class _Unresolved(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_configurable_name: str, evaluate: bool) -> Reference:
        return Reference(f"@{scoped_configurable_name}{'()' if evaluate else ''}")

    def macro(self, macro_name: str) -> Reference:
        return Reference(f"%{macro_name}")


def statements(source: GinText) -> Iterator[BindingStatement | ImportStatement | IncludeStatement]:
    try:
        yield from config_parser.ConfigParser(source.text, _Unresolved())
    except (SyntaxError, tokenize.TokenError, ValueError, TypeError) as error:
        line = f", line {number}" if (number := getattr(error, "lineno", None)) else ""
        text = (getattr(error, "text", None) or source.text).strip()[:200]
        raise ConfigError(
            f"Cannot parse `{text}` ({source.origin}{line}). "
            "A binding is Name.argument = value, with quotes around a string."
        ) from None


def values(text: str) -> dict[str, object]:
    """Returns the last value that is bound to each name."""
    found = {}
    for statement in statements(GinText(text, "config.gin")):
        if isinstance(statement, BindingStatement):
            scope, selector, argument, value, _ = statement
            key = (f"{scope}/" if scope else "") + selector + (f".{argument}" if argument else "")
            found[key] = value
    return found


def bindings(text: str) -> dict[str, str]:
    """Like `values`, but as text that is equal wherever the values are."""
    return {key: canonical(value) for key, value in values(text).items()}


def canonical(value: object) -> str:
    return pprint.pformat(_simplified(value), width=_MAX_BYTES)


def _simplified(value: object) -> object:
    """Makes 1e6 and 1000000 alike, and lists and tuples."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    if isinstance(value, dict):
        return {key: _simplified(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, Reference):
        return [_simplified(item) for item in value]
    return value


def referenced_names(value: object) -> Iterator[str]:
    """Yields the name of each `@reference` in a value, without its scope."""
    if isinstance(value, Reference):
        if value.text.startswith("@"):
            yield value.text[1:].removesuffix("()").rpartition("/")[2]
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from referenced_names(item)


def dataset_binding(dataset: str | os.PathLike[str] | None) -> list[str]:
    """Returns the line that `--dataset` stands for, if it is given."""
    return [] if dataset is None else [f"Experiment.dataset = {os.fspath(dataset)!r}"]
