"""Finds gin files, and reads them with all that they include."""

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from gin import config_parser

from ..base.errors import ConfigError, suggestion
from ..base.gin_text import GinText, decode, statements
from ..runs.storage import BUCKET_PREFIX, read_file

SHIPPED = Path(__file__).absolute().parent.parent / "gin"
DEFAULT_EXPERIMENT = "ppo_kl_ant"


def shipped_experiments() -> dict[str, str]:
    """Returns each name with its description, which is the file's first line."""
    files = sorted(SHIPPED.glob("*.gin"), key=lambda path: path.stem)
    return {path.stem: path.read_text("utf-8").partition("\n")[0].lstrip("# ") for path in files}


def read(name: str, parents: tuple[str, ...] = ()) -> list[GinText]:
    """Reads a shipped experiment, a local file or one in a bucket, with all that it includes."""
    path, data = _find(name, parents)
    if path in parents:
        cycle = " -> ".join([*parents[parents.index(path) :], path])
        raise ConfigError(f"Gin files include each other in a cycle: {cycle}.")
    is_users = not path.startswith(os.path.realpath(SHIPPED) + os.sep)
    return expand(GinText(decode(data, path), path, is_users), (*parents, path))


def expand(source: GinText, parents: tuple[str, ...] = ()) -> list[GinText]:
    """Splits a source at its includes. Blank lines in front keep the line numbers true."""
    lines, start, sources = source.text.split("\n"), 0, []
    for statement in statements(source):
        if isinstance(statement, config_parser.IncludeStatement):
            line = statement.location.line_num - 1
            sources.append(source._replace(text="\n" * start + "\n".join(lines[start:line])))
            sources += read(statement.filename, parents)
            start = line + 1
    return [*sources, source._replace(text="\n" * start + "\n".join(lines[start:]))]


def from_params(params: Iterable[str]) -> list[GinText]:
    return [part for text in params for part in expand(GinText(text, "--gin_param"))]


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
