"""The rule that no code runs that only a run folder names.

Antics' own names need no trust. Any other needs one of three things: the present command names it
too, this user's own command wrote the text on this machine, or the user says `--trust`. Texts are
remembered by their hash, as direnv remembers a file.
"""

import hashlib
import logging
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import platformdirs
from gin.config_parser import BindingStatement, ImportStatement

from ..base import gin_text
from ..base.errors import UntrustedError
from ..base.gin_text import Statement

_log = logging.getLogger(__name__)
# Gymnasium imports what stands before the colon of an id, and envs do so with their arguments. So
# every string with a colon counts as code, but in these settings, which nothing imports from.
_PLAIN_TEXT = re.compile(
    r"(.*/)?(antics\.)?(Machine\.device|Experiment\.(dataset|teacher)|Env\.log_info\w*"
    r"|Terrain\.height_map"
    r"|Locomotion\.(urdf|feet|joints|pose|stiffness|damping|effort|speed|armature))"
)


def remember(text: str) -> None:
    """Notes that this user wrote `text`, so that `require` lets it pass on this machine."""
    mark = _mark_of(text)
    try:
        mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        mark.touch()
    except OSError as error:  # As in a container with no home. The run itself is not affected.
        _log.debug("Cannot note the run as your own, so reading it may need --trust: %s", error)


def is_remembered(text: str) -> bool:
    """Whether this user wrote `text` on this machine."""
    return os.path.exists(_mark_of(text))


def require(origin: str, names: Collection[str], text: str, trusted: bool) -> None:
    """Refuses to go on with code that the user has not agreed to run.

    Args:
        origin: Where the names stand, for the message.
        names: The code that would run, beyond Antics' own and what the present command names.
        text: The text that holds the names, exactly as `remember` would have been given it.
        trusted: Whether the user has said `--trust`.
    """
    if not names or trusted or is_remembered(text):
        return
    raise UntrustedError(
        f"{origin} names code that is not part of Antics: {', '.join(names)}. It was not written "
        "by you on this machine. If you trust it as you would a script, add --trust "
        "(trust=True in Python)."
    )


def _mark_of(text: str) -> Path:
    state = os.environ.get("ANTICS_STATE_DIR") or platformdirs.user_state_dir("antics")
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return Path(state, "trusted", digest)


def code_named_by(statements: Iterable[Statement]) -> list[str]:
    """Lists all in some gin that could make code run, Antics' own `@names` included.

    The entries look like `my_package`, `@MyWrapper`, `my_package:Rover-v0` and `include 'a.gin'`.
    """
    names = []
    for statement in statements:
        if isinstance(statement, BindingStatement):
            names += [f"@{name}" for name in gin_text.referenced_names(statement.value)]
            if not _PLAIN_TEXT.fullmatch(gin_text.key_of(statement)):
                leaves = gin_text.leaves(statement.value)
                names += [leaf for leaf in leaves if isinstance(leaf, str) and ":" in leaf]
        elif isinstance(statement, ImportStatement):
            names.append(statement.module)
        else:
            names.append(f"include {statement.filename!r}")
    return list(dict.fromkeys(names))
