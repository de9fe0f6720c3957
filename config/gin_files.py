"""Finds gin files, and reads them with all that they include."""

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from gin.config_parser import IncludeStatement

from ..base import gin_text
from ..base.errors import ConfigError, suggestion
from ..base.gin_text import GinText
from ..runs.storage import BUCKET_PREFIX, read_file

SHIPPED = Path(__file__).absolute().parent.parent / "gin"
_ROBOT_SUFFIXES = (".urdf", ".xacro", ".xml")


def shipped_experiments() -> dict[str, str]:
    """Returns each name with its description, which is the file's first line."""
    experiments = {}
    for path in sorted(SHIPPED.glob("*.gin"), key=lambda path: path.stem):
        first_line = path.read_text("utf-8").partition("\n")[0]
        experiments[path.stem] = first_line.lstrip("# ")
    return experiments


def read(name: str, parents: tuple[str, ...] = ()) -> list[GinText]:
    """Reads a shipped experiment, a local file or one in a bucket, with all that it includes.

    Args:
        name: As the user wrote it.
        parents: The paths of the files whose includes have led here, the outermost first.
    """
    if name.lower().endswith(_ROBOT_SUFFIXES):
        raise ConfigError(f"{name} is a robot's file. Write its experiment with `antics robot`.")
    path, data = _find(name, parents)
    if path in parents:
        cycle = " -> ".join([*parents[parents.index(path) :], path])
        raise ConfigError(f"Gin files include each other in a cycle: {cycle}.")
    is_shipped = path.startswith(os.path.realpath(SHIPPED) + os.sep)
    source = GinText(gin_text.decode(data, path), path, is_users=not is_shipped)
    return expand(source, (*parents, path))


def expand(source: GinText, parents: tuple[str, ...] = ()) -> list[GinText]:
    """Splits a source at its includes, and puts what they name between the pieces."""
    lines = source.text.split("\n")

    def piece(start: int, stop: int) -> GinText:
        padding = "\n" * start  # Keeps the line numbers in messages true.
        return source._replace(text=padding + "\n".join(lines[start:stop]))

    sources = []
    start = 0
    for statement in gin_text.statements(source):
        if isinstance(statement, IncludeStatement):
            include_line = statement.location.line_num - 1
            sources.append(piece(start, include_line))
            sources += read(statement.filename, parents)
            start = include_line + 1
    sources.append(piece(start, len(lines)))
    return sources


def from_params(params: Iterable[str]) -> list[GinText]:
    return [piece for text in params for piece in expand(GinText(text, "--gin_param"))]


def values(sources: Iterable[GinText]) -> dict[str, object]:
    """Returns the last value that the sources bind to each name."""
    return {
        gin_text.key_of(binding): binding.value
        for source in sources
        for binding in gin_text.binding_statements(source)
    }


def _find(name: str, parents: tuple[str, ...]) -> tuple[str, bytes]:
    """Returns the path and the contents of the first candidate that exists."""
    including_file = parents[-1] if parents else None
    candidates = [_normalized(path) for path in _candidates(name, including_file)]
    # A file that includes its own name means the shipped experiment of that name, if there is one.
    candidates.sort(key=lambda path: path == including_file)
    for path in candidates:
        data = read_file(path)
        if data is not None:
            return path, data
    hint = suggestion(name.removesuffix(".gin"), shipped_experiments())
    hint = hint or " `antics list` shows the experiments."
    where = f", which {including_file} includes" if including_file else ""
    raise ConfigError(f"No gin file or experiment '{name}'{where}.{hint}")


def _candidates(name: str, including_file: str | None) -> list[str]:
    """Lists where to look: beside the including file, in the working folder, among the shipped."""
    if name.startswith(BUCKET_PREFIX):
        return [name]
    path = os.path.expanduser(name)
    candidates = [path]
    if including_file:
        candidates.insert(0, posixpath.join(posixpath.dirname(including_file), path))
    if re.fullmatch(r"(antics/)?(gin/)?[\w.-]+", name):
        experiment = Path(name).name.removesuffix(".gin")
        candidates.append(str(SHIPPED / f"{experiment}.gin"))
    return candidates


def _normalized(path: str) -> str:
    if path.startswith(BUCKET_PREFIX):
        return BUCKET_PREFIX + posixpath.normpath(path.removeprefix(BUCKET_PREFIX))
    return os.path.realpath(path)
