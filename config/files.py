"""Finds and reads gin files, as text. `training.config` gives the text its meaning."""

import codecs
import os
import posixpath
import pprint
import re
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gin import config_parser

from ..base.errors import ConfigError, suggestion
from ..runs.storage import BUCKET_PREFIX, read_file

SHIPPED = Path(__file__).absolute().parent.parent / "gin"
DEFAULT_EXPERIMENT = "ppo_kl_ant"
_MAX_BYTES = 1 << 20


class Source(NamedTuple):
    """A stretch of gin text with no includes."""

    text: str
    origin: str  # Where a user can find it.
    is_users: bool = True  # Whether a binding in it that goes unused is the user's mistake.


def shipped_experiments() -> dict[str, str]:
    """Returns each name with its description, which is the file's first line."""
    files = sorted(SHIPPED.glob("*.gin"), key=lambda path: path.stem)
    return {path.stem: path.read_text("utf-8").partition("\n")[0].lstrip("# ") for path in files}


def decode(data: bytes, origin: str) -> str:
    """Reads text as editors and shells save it."""
    if len(data) > _MAX_BYTES:
        raise ConfigError(f"{origin} is over 1 MiB, so it is no gin file.")
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        # In an old code page. Which one cannot be known, but in comments it does not matter.
        text = data.decode("utf-8", "replace")
        if any("\ufffd" in line.partition("#")[0] for line in text.splitlines()):
            raise ConfigError(
                f"{origin} is not UTF-8 or UTF-16 ({error}). Save it as UTF-8."
            ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read(name: str, parents: tuple[str, ...] = ()) -> list[Source]:
    """Reads a shipped experiment, a local file or one in a bucket, with all that it includes."""
    path, data = _find(name, parents)
    if path in parents:
        cycle = " -> ".join([*parents[parents.index(path) :], path])
        raise ConfigError(f"Gin files include each other in a cycle: {cycle}.")
    is_users = not path.startswith(os.path.realpath(SHIPPED) + os.sep)
    return expand(Source(decode(data, path), path, is_users), (*parents, path))


def expand(source: Source, parents: tuple[str, ...] = ()) -> list[Source]:
    """Splits a source at its includes. Blank lines in front keep the line numbers true."""
    lines, start, sources = source.text.split("\n"), 0, []
    for statement in statements(source):
        if isinstance(statement, config_parser.IncludeStatement):
            line = statement.location.line_num - 1
            sources.append(source._replace(text="\n" * start + "\n".join(lines[start:line])))
            sources += read(statement.filename, parents)
            start = line + 1
    return [*sources, source._replace(text="\n" * start + "\n".join(lines[start:]))]


def _find(name: str, parents: tuple[str, ...]) -> tuple[str, bytes]:
    """Looks beside the including file, in the working folder, and among the shipped files."""
    candidates = [name]
    if not name.startswith(BUCKET_PREFIX):
        candidates = [os.path.expanduser(name)]
        if parents:
            candidates.insert(0, posixpath.join(posixpath.dirname(parents[-1]), candidates[0]))
        if re.fullmatch(r"(antics/)?(gin/)?[\w.-]+", name):
            candidates.append(str(SHIPPED / f"{Path(name).name.removesuffix('.gin')}.gin"))
    found = []
    for path in candidates:
        if path.startswith(BUCKET_PREFIX):
            path = BUCKET_PREFIX + posixpath.normpath(path.removeprefix(BUCKET_PREFIX))
        else:
            path = os.path.realpath(path)
        if (data := read_file(path)) is not None:
            if not parents or path != parents[-1]:
                return path, data
            found.append((path, data))  # Itself: perhaps it means the shipped file of its name.
    if found:
        return found[0]
    hint = suggestion(name.removesuffix(".gin"), shipped_experiments())
    hint = hint or " `antics list` shows the experiments."
    where = f", which {parents[-1]} includes" if parents else ""
    raise ConfigError(f"No gin file or experiment '{name}'{where}.{hint}")


class Reference(NamedTuple):
    """An `@reference` or a `%macro`, as written."""

    text: str

    def __repr__(self) -> str:
        return self.text


class _Unresolved(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_configurable_name: str, evaluate: bool) -> Reference:
        return Reference(f"@{scoped_configurable_name}{'()' if evaluate else ''}")

    def macro(self, macro_name: str) -> Reference:
        return Reference(f"%{macro_name}")


def statements(source: Source) -> Iterator[Any]:
    """Parses without importing or looking up anything."""
    try:
        yield from config_parser.ConfigParser(source.text, _Unresolved())
    except (SyntaxError, tokenize.TokenError, ValueError, TypeError) as error:
        line = f", line {number}" if (number := getattr(error, "lineno", None)) else ""
        text = (getattr(error, "text", None) or source.text).strip()[:200]
        raise ConfigError(
            f"Cannot parse `{text}` ({source.origin}{line}). "
            "A binding is Name.argument = value, with quotes around a string."
        ) from None


def bindings(text: str) -> dict[str, str]:
    """Returns each binding's value as canonical text."""
    found = {}
    for statement in statements(Source(text, "config.gin")):
        if isinstance(statement, config_parser.BindingStatement):
            scope, selector, argument, value, _ = statement
            key = (f"{scope}/" if scope else "") + selector + (f".{argument}" if argument else "")
            found[key] = pprint.pformat(_canonical(value), width=_MAX_BYTES)
    return found


def _canonical(value: Any) -> Any:
    """Makes 1e6 and 1000000 alike, and lists and tuples."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, Reference):
        return [_canonical(item) for item in value]
    return value
