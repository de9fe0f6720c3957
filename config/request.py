"""The arguments of one training run. Nothing here needs TensorFlow."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from gin.config_parser import BindingStatement, ImportStatement

from ..base import gin_text
from ..base.errors import ConfigError
from ..base.gin_text import GinText
from . import gin_files, gin_state

BUDGET = "Experiment.steps"


def is_about_the_machine(key: str) -> bool:
    """Whether a setting is one of `Machine`, which may change freely between starts."""
    return key.removeprefix("antics.").startswith("Machine.")


@dataclasses.dataclass(frozen=True)
class Request:
    """What a user asks of `train`, beside the folder. `antics.train` describes the fields.

    Attributes:
        settings_from: A run whose stored config is taken, between `gin_files` and
            `gin_params`. It gives all trials of a search the defaults that the first one had.
    """

    gin_files: Sequence[str] = ()
    gin_params: Sequence[str] = ()
    env: str | Callable[..., object] | None = None
    steps: int | None = None
    seed: int | None = None
    init_from: str | None = None
    allow_config_change: bool = False
    callbacks: Sequence[object] = ()
    trust: bool = False
    settings_from: str | None = None

    def read_gin(self) -> list[GinText]:
        """Returns the files and then the params, with all that they include."""
        return Command.read(self).sources


@dataclasses.dataclass(frozen=True)
class Command:
    """The gin of a request, read once.

    Attributes:
        files: The pieces of `gin_files`.
        inherited: What the calling program has bound with gin itself.
        params: The pieces of `gin_params`.
        lines: What `run.json` keeps, to know the same command again. It has a shipped experiment
            by name, and the user's own gin statement by statement. It leaves out the budget and
            `Machine`, which may change, and the seed, which the stored config has.
    """

    files: list[GinText]
    inherited: GinText
    params: list[GinText]
    lines: list[str]

    @classmethod
    def read(cls, request: Request) -> "Command":
        """Call it outside `Config`, which hides what the calling program has bound."""
        files = []
        lines = []
        for name in request.gin_files:
            pieces = gin_files.read(name)
            if len(pieces) == 1 and not pieces[0].text.strip():
                raise ConfigError(f"The gin file {name} is empty. Was it saved?")
            files += pieces
            lines += _lines_of(pieces)
        inherited = GinText(gin_state.bound_text(), "the calling program")
        params = gin_files.from_params(request.gin_params)
        lines += _lines_of([inherited, *params])
        if request.env is not None:
            lines.append(f"--env={request.env if isinstance(request.env, str) else 'FUNCTION'}")
        return cls(files, inherited, params, lines)

    @property
    def sources(self) -> list[GinText]:
        """All of it, in the order in which it applies."""
        return [*self.files, self.inherited, *self.params]

    def default_experiment(self, env: object) -> list[GinText]:
        """Returns what a new run without gin files has. `env` is the request's."""
        names_env = env is not None or "Env.id" in gin_files.values(self.sources)
        return gin_files.read("ppo" if names_env else "ppo_kl_ant")

    def is_users_choice(self, key: str) -> bool:
        """Whether a setting's value comes from the user's own gin, and not from an experiment."""
        setters = [source for source in self.sources if key in gin_files.values([source])]
        return bool(setters) and setters[-1].is_users


def _lines_of(pieces: list[GinText]) -> list[str]:
    lines = []
    for piece, following in zip(pieces, [*pieces[1:], None], strict=True):
        if piece.is_users:
            lines += _users_lines(piece)
        elif following is None or following.is_users:
            # The last piece of an experiment is its own, whatever other experiments it includes.
            lines.append(f"include {Path(piece.origin).name!r}")
    return lines


def _users_lines(piece: GinText) -> list[str]:
    lines = []
    for statement in gin_text.statements(piece):
        if isinstance(statement, ImportStatement):
            lines.append(statement.format())
        elif isinstance(statement, BindingStatement):
            key = gin_text.key_of(statement)
            if key != BUDGET and not is_about_the_machine(key):
                lines.append(f"{key} = {gin_text.canonical(statement.value)}")
    return lines
