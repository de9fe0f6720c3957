"""The reference of settings, read from the signatures and the docstrings of the code."""

import collections
import inspect
import re
import textwrap
from typing import NamedTuple

from ..base.errors import ConfigError, suggestion
from . import gin_state

_MODULE = "antics."
_WIDTH = 100
_INTRODUCTION = """\
# Settings

These are all the gin names of Antics, with the defaults of their classes. A shipped experiment sets
its own values. [Configuration](configuration.md) says how to bind them. Write a shared setting with
your agent's name, as in `SAC.discount`.

`antics settings --markdown` writes this page from the code, and a test holds the two together."""


class Setting(NamedTuple):
    name: str
    default: str  # As gin.
    meaning: str


def names() -> list[str]:
    ours = (name for name in gin_state.registered_names() if name.startswith(_MODULE))
    return sorted((name.removeprefix(_MODULE) for name in ours), key=str.lower)


def settings(name: str) -> list[Setting]:
    found, defaults = _look_up(name), gin_state.defaults_of(_MODULE + name)
    meanings: dict[str, str] = {}
    for owner in reversed(getattr(found.wrapped, "__mro__", [found.wrapped])):
        if owner.__module__.startswith(__name__.partition(".")[0]):
            meanings |= _meanings(inspect.cleandoc(owner.__doc__ or ""))
    listed = (each for each in found.settings if each in defaults)
    return [Setting(each, defaults[each], meanings.get(each, "")) for each in listed]


def index() -> str:
    width = max(map(len, names())) + 2
    lines = [_wrapped(f"{name:{width}}{_summary(name)}", "", " " * width) for name in names()]
    return "\n".join([*lines, "", "`antics settings NAME` shows the settings of one."])


def page(selector: str) -> str:
    name, _, only = selector.rpartition("/")[2].removeprefix(_MODULE).partition(".")
    listed = settings(name)
    if only and only not in (known := [each.name for each in listed]):
        raise ConfigError(f"{name} has no setting '{only}'.{suggestion(only, known)}")
    lines = [] if only else [_wrapped(_summary(name), "", ""), ""]
    for each in listed:
        if only in ("", each.name):
            lines += [
                f"{name}.{each.name} = {each.default}",
                _wrapped(each.meaning, "    ", "    "),
            ]
    return "\n".join(lines).rstrip()


def markdown() -> str:
    """Returns docs/settings.md. A setting stands once, under the class that declares it."""
    rows = collections.defaultdict[str, dict[str, Setting]](dict)
    heirs = collections.defaultdict[str, dict[str, None]](dict)
    for name in names():
        rows[name] |= {}
        for each in settings(name):
            kinds = getattr(_look_up(name).wrapped, "__mro__", ())
            owners = (kind.__name__ for kind in kinds if each.name in inspect.get_annotations(kind))
            rows[owner := next(owners, name)][each.name] = each
            heirs[owner][name] = None
    lines = [_INTRODUCTION]
    for name in sorted(rows, key=str.lower):
        shared = f"{', '.join(f'`{each}`' for each in heirs[name])} have these settings."
        bases = [f"[{b}](#{b.lower()})" for b in heirs if b != name and name in heirs[b]]
        also = f" It also has the settings of {', '.join(bases)}." if bases else ""
        lines += ["", f"## {name}", "", (_summary(name) if name in names() else shared) + also]
        lines += (
            ["", "| setting | default | meaning |", "| --- | --- | --- |"] if rows[name] else []
        )
        lines += [f"| `{s.name}` | `{s.default}` | {s.meaning} |" for s in rows[name].values()]
    return "\n".join(lines)


def _look_up(name: str) -> gin_state.Configurable:
    if name not in names() or not (found := gin_state.look_up(_MODULE + name)):
        hint = suggestion(name, names()) or " `antics settings` lists them."
        raise ConfigError(f"Unknown name '{name}'.{hint}")
    return found


def _summary(name: str) -> str:
    return (inspect.getdoc(_look_up(name).wrapped) or "").partition("\n\n")[0]


def _meanings(docstring: str) -> dict[str, str]:
    """Reads a section "Attributes:" or "Args:"."""
    section = re.split(r"^(?:Attributes|Args):$", docstring, flags=re.MULTILINE)[1:]
    entries = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", "".join(section), re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


def _wrapped(text: str, first: str, others: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=first, subsequent_indent=others)
