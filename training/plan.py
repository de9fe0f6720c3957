"""Turns what a user asks of `train` into bindings, and those into the settings of a run."""

import contextlib
import copy
import dataclasses
import logging
import secrets
from collections.abc import Callable

import gin

from ..agents.optimizing.replicas import Replicas
from ..base import gin_text
from ..base.errors import ConfigError, UntrustedError
from ..config import gin_files
from ..config.bindings import Config
from ..config.request import BUDGET, Command, Request, is_about_the_machine
from ..envs import Env
from ..envs.env import RANDOM, SELF
from ..runs.folder import RunFolder
from . import teachers
from .experiment import Evaluation, Experiment, Machine

_log = logging.getLogger(__name__)
_SEED = "Experiment.seed"
_THREADS = "Machine.threads"


@dataclasses.dataclass
class Plan:
    """The settings of a run, beside those of its agent and its collector."""

    experiment: Experiment
    env: Env
    evaluation: Evaluation
    machine: Machine

    @classmethod
    def from_gin(cls) -> "Plan":
        return cls(Experiment(), Env(), Evaluation(), Machine())

    @property
    def envs(self) -> tuple[Env, Env | None]:
        return self.env, self.evaluation.env

    @property
    def separate_eval_env(self) -> Env | None:
        env = self.evaluation.env
        return env and dataclasses.replace(env, action_mask=self.env.action_mask)

    @property
    def eval_env(self) -> Env:
        env = self.separate_eval_env or self._without_window()
        opponent = self.evaluation.opponent or (RANDOM if env.opponent == SELF else env.opponent)
        return dataclasses.replace(env, opponent=opponent)

    def _without_window(self) -> Env:
        kwargs = dict(self.env.kwargs)
        if kwargs.get("render_mode") == "human":  # The one of training is enough.
            del kwargs["render_mode"]
        return dataclasses.replace(self.env, kwargs=kwargs)


def require_env(folder: RunFolder, env: str | Callable | None) -> None:
    if folder.info.get("env_is_function") and env is None:
        raise ConfigError(
            f"{folder.root} was trained on a Python function, {folder.info['env_id']}, which a "
            "config cannot hold. Pass it as env= again, or name the env with --env."
        )


def configure(
    config: Config,
    request: Request,
    resumed: RunFolder | None = None,
    ancestor: RunFolder | None = None,
    command: Command | None = None,
) -> None:
    """Binds files, then params, then shorthands. Without files, it takes a stored config.

    Args:
        config: Where to bind.
        request: What the user asks.
        resumed: The run's own folder, if it has a config to go on with.
        ancestor: The run that a new one gets its weights from.
        command: `Command.read(request)`, if that has been called already.
    """
    command = command or Command.read(request)
    stored = resumed or ancestor
    config.import_code(command.sources)
    if resumed and resumed.info.get("command") == command.lines:
        # A pod has no record of what its user wrote. There the command itself builds the run
        # again, which runs nothing but its own code, and is compared with the stored config.
        with contextlib.suppress(UntrustedError):
            _repeat_command(config, request, command, resumed)
            return
    if request.gin_files:
        if teacher := teachers.named_in(command.sources):
            _take_env(config, request, command, teacher)
        config.apply(command.files)
    elif stored:
        require_env(stored, request.env)
        _apply_stored(config, request, command, stored)
        if not resumed:
            gin.bind_parameter(f"antics.{_SEED}", None)
    else:
        config.apply(command.default_experiment(request.env))
    if request.settings_from:
        _take_settings(config, request, command, RunFolder.existing(request.settings_from))
    config.inherit()
    config.override(request.gin_params, request.env, request.steps, request.seed)


def _apply_stored(
    config: Config,
    request: Request,
    command: Command,
    run: RunFolder,
    only: Callable[[str], bool] = lambda key: True,
) -> None:
    config.apply_stored(
        run.config_text, trusted=request.trust, env=request.env, command=command.sources, only=only
    )


def _take_env(config: Config, request: Request, command: Command, teacher: RunFolder) -> None:
    require_env(teacher, request.env)
    _apply_stored(
        config, request, command, teacher, lambda key: teachers.is_inherited(key, teacher)
    )
    config.apply(teachers.student_defaults(teacher))


def _repeat_command(config: Config, request: Request, command: Command, run: RunFolder) -> None:
    """Gives the command that began a run the stored config, whatever has been retuned since."""

    def is_kept(key: str) -> bool:
        return key == _THREADS or not (request.gin_files and is_about_the_machine(key))

    def may_change(key: str) -> bool:
        if key == _THREADS:  # They change the last bits of results.
            return command.is_users_choice(key)
        return is_about_the_machine(key) or (key == BUDGET and command.is_users_choice(key))

    config.inherit()  # For the values that are not text, which a config cannot hold.
    _apply_stored(config, request, command, run, only=is_kept)
    config.apply(command.sources, only=may_change)
    config.bind(env=request.env, steps=request.steps, seed=request.seed)
    config.check_macros()
    _tell_of_retuning(command, run)


def _tell_of_retuning(command: Command, run: RunFolder) -> None:
    """Someone who has edited a shipped experiment should learn why that has no effect here."""
    given_by_flags = ("Env.id", BUDGET, _SEED)
    retuned = [
        key
        for key, value in gin_files.values(command.sources).items()
        if key in run.settings
        and run.settings[key] != gin_text.canonical(value)
        and not (key in given_by_flags or is_about_the_machine(key))
    ]
    if retuned:
        _log.info("The run keeps its stored values, not the experiment's: %s.", ", ".join(retuned))


def _take_settings(config: Config, request: Request, command: Command, run: RunFolder) -> None:
    """Binds another run's settings, but for those that the request's params are about to bind.

    A stored config repeats a value in each scope that used it, as `critic/Mlp.sizes`. Those copies
    would hide a new value of `Mlp.sizes`.
    """
    overridden = gin_files.values(command.params).keys()

    def is_taken(key: str) -> bool:
        is_overridden = key.rpartition("/")[2] in overridden
        return not (is_overridden or key == _SEED or is_about_the_machine(key))

    _apply_stored(config, request, command, run, only=is_taken)


def bind_seed(config: Config, resumed: RunFolder | None, replicas: Replicas) -> None:
    """Unless a seed is bound, it takes the stored one, or else chooses one for all replicas."""
    bound = gin.get_bindings("antics.Experiment", resolve_references=False).get("seed")
    if copy.deepcopy(bound) is not None:  # Copying is how gin resolves a macro.
        return
    stored = resumed.settings.get(_SEED, "") if resumed else ""
    seed = stored if stored.isdecimal() else str(secrets.randbelow(2**31))
    config.bind(seed=int(replicas.from_chief(seed.encode())))
