"""The reference of settings, read from the signatures and the docstrings of the code."""

import inspect
import re
import textwrap
from typing import NamedTuple

from ..base.errors import ConfigError, suggestion
from . import gin_state

_MODULE = "antics."
_WIDTH = 100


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
