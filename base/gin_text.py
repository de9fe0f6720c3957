"""The one reader of gin. It decodes, parses and compares text, and imports or looks up nothing."""

import io
import json
import os
import pprint
import tokenize
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from gin import config_parser
from gin.config_parser import BindingStatement, ImportStatement, IncludeStatement

from .errors import ConfigError

_MAX_BYTES = 1 << 20

Statement: TypeAlias = BindingStatement | ImportStatement | IncludeStatement


class GinText(NamedTuple):
    """A piece of gin, and where it comes from.

    Attributes:
        text: The statements.
        origin: Where a user can find them, for messages.
        is_users: Whether a binding in it that goes unused is the user's mistake.
        as_written: For a stored config, its text before it was migrated.
    """

    text: str
    origin: str
    is_users: bool = True
    as_written: str | None = None

    def place_of(self, statement: Statement) -> str:
        """Returns the origin, with the statement's line if there are several."""
        if "\n" in self.text:
            return f"{self.origin}, line {statement.location.line_num}"
        return self.origin


class Reference(NamedTuple):
    """An `@reference` or a `%macro`, as written."""

    text: str

    def __repr__(self) -> str:
        return self.text

    @property
    def is_macro(self) -> bool:
        return self.text.startswith("%")

    @property
    def name(self) -> str:
        """`Mlp` for `@critic/Mlp()`."""
        return self.text[1:].removesuffix("()").rpartition("/")[2]

    def renamed(self, name: str) -> "Reference":
        """Returns it with another name, but with the same scope and parentheses."""
        before, _, after = self.text.rpartition(self.name)
        return Reference(before + name + after)


def decode(data: bytes, origin: str) -> str:
    """Reads UTF-8, UTF-16 or UTF-32 with any line ending, as editors and shells save them."""
    if len(data) > _MAX_BYTES:
        raise ConfigError(f"{origin} is over 1 MiB, so it is no gin file.")
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors="replace").read()
    for line in text.split("\n"):
        code = line.partition("#")[0]  # Letters of an old code page do no harm in a comment.
        if "\N{REPLACEMENT CHARACTER}" in code:
            raise ConfigError(f"{origin} is not UTF-8 or UTF-16. Save it as UTF-8.")
    return text.rstrip("\x1a")  # The `copy` of Windows ends a file with this.


class _KeepReferences(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_configurable_name: str, evaluate: bool) -> Reference:
        parentheses = "()" if evaluate else ""
        return Reference(f"@{scoped_configurable_name}{parentheses}")

    def macro(self, macro_name: str) -> Reference:
        return Reference(f"%{macro_name}")


def statements(source: GinText) -> Iterator[Statement]:
    """Yields the bindings, imports and includes, in their order."""
    try:
        for statement in config_parser.ConfigParser(source.text, _KeepReferences()):
            if isinstance(statement, Statement):  # Leaves out the line that heads a block.
                yield statement
    except (SyntaxError, tokenize.TokenError, ValueError, TypeError) as error:
        line = getattr(error, "lineno", None)
        place = f"{source.origin}, line {line}" if line else source.origin
        excerpt = (getattr(error, "text", None) or source.text).strip()[:200]
        raise ConfigError(
            f"Cannot parse `{excerpt}` ({place}). "
            "A binding is Name.argument = value, with quotes around a string."
        ) from None


def binding_statements(source: GinText) -> list[BindingStatement]:
    return [each for each in statements(source) if isinstance(each, BindingStatement)]


def key_of(binding: BindingStatement) -> str:
    """Returns the left side of a binding, such as `critic/Mlp.sizes` or a macro's name."""
    scope = f"{binding.scope}/" if binding.scope else ""
    setting = f".{binding.arg_name}" if binding.arg_name else ""
    return scope + binding.selector + setting


def values(text: str) -> dict[str, object]:
    """Returns the last value that is bound to each name."""
    return {key_of(each): each.value for each in binding_statements(GinText(text, "config.gin"))}


def bindings(text: str) -> dict[str, str]:
    """Like `values`, but as text that is equal wherever the values are."""
    return {key: canonical(value) for key, value in values(text).items()}


def canonical(value: object) -> str:
    """Writes a value on one line, with 1e6 and 1000000 alike, and lists and tuples too."""
    return pprint.pformat(_simplified(value), width=_MAX_BYTES)


def _simplified(value: object) -> object:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    if isinstance(value, dict):
        return {key: _simplified(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, Reference):
        return [_simplified(item) for item in value]
    return value


def leaves(value: object) -> Iterator[object]:
    """Yields the numbers, strings and references in a value, the keys of its dicts included."""
    if isinstance(value, dict):
        yield from leaves(list(value.items()))
    elif isinstance(value, list | tuple) and not isinstance(value, Reference):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def referenced_names(value: object) -> Iterator[str]:
    """Yields the name of each `@reference` in a value, without its scope."""
    for leaf in leaves(value):
        if isinstance(leaf, Reference) and not leaf.is_macro:
            yield leaf.name


def replace_references(value: object, replace: Callable[[Reference], object]) -> object:
    """Returns a copy of a value, with `replace(reference)` in place of each reference."""
    if isinstance(value, Reference):
        return replace(value)
    if isinstance(value, dict):
        return {
            replace_references(key, replace): replace_references(item, replace)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return type(value)(replace_references(item, replace) for item in value)
    return value


def teacher_binding(teacher: str | os.PathLike[str] | None) -> list[str]:
    """Returns the line that `--teacher` stands for, if it is given."""
    return [] if teacher is None else [f"Experiment.teacher = {os.fspath(teacher)!r}"]


def dataset_binding(dataset: str | os.PathLike[str] | None) -> list[str]:
    """Returns the line that `--dataset` stands for, if it is given."""
    return [] if dataset is None else [f"Experiment.dataset = {os.fspath(dataset)!r}"]
