"""What a user asks of `train`, and the settings that follow from it."""

import dataclasses
import functools
import logging
import secrets
from collections.abc import Callable, Sequence

import gin

from ..base.errors import ConfigError
from ..config import files as gin_files
from ..config import released as retuned
from ..config.bindings import Config, param_sources
from ..config.files import Source
from ..envs import Env
from ..runs.folder import CONFIG, RunFolder
from .experiment import Evaluation, Experiment, Machine

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Request:
    gin_files: Sequence[str] = ()
    gin_params: Sequence[str] = ()
    env: str | Callable | None = None
    steps: int | None = None
    seed: int | None = None
    init_from: str | None = None
    allow_config_change: bool = False


@dataclasses.dataclass
class Plan:
    experiment: Experiment
    env: Env
    evaluation: Evaluation
    machine: Machine

    @classmethod
    def from_gin(cls) -> "Plan":
        return cls(Experiment(), Env(), Evaluation(), Machine())

    @property
    def eval_env(self) -> Env:
        if self.evaluation.env:
            return self.evaluation.env
        kwargs = {k: v for k, v in self.env.kwargs.items() if (k, v) != ("render_mode", "human")}
        return dataclasses.replace(self.env, kwargs=kwargs)  # One window is enough.


def stored_source(folder: RunFolder) -> Source:
    return Source(folder.config or "", f"{folder.root}/{CONFIG}", is_users=False)


def require_env(folder: RunFolder, env: str | Callable | None) -> None:
    if folder.info and folder.info.get("env_is_function") and env is None:
        raise ConfigError(
            f"{folder.root} was trained on a Python function, {folder.info['env_id']}, which a "
            "config cannot hold. Pass it as env= again, or name the env with --env."
        )


def configure(
    config: Config,
    request: Request,
    resumed: RunFolder | None = None,
    ancestor: RunFolder | None = None,
) -> None:
    """Binds files, then params, then shorthands. Without files, it takes a stored config."""
    stored = resumed or ancestor
    as_they_were = functools.partial(
        retuned.as_they_were,
        stored=gin_files.bindings(stored.config or "") if stored else {},
        resumes=bool(resumed),
    )
    if request.gin_files:
        for name in request.gin_files:
            sources = gin_files.read(name)
            config.apply(as_they_were(sources))
            if not any(source.text.strip() for source in sources):
                _log.warning("The gin file %s is empty.", name)
    elif stored:
        require_env(stored, request.env)
        config.apply([stored_source(stored)])
        if not resumed:
            gin.bind_parameter("Experiment.seed", None)
    else:
        config.apply(gin_files.read(gin_files.DEFAULT_EXPERIMENT))
    config.inherit()
    config.apply(as_they_were(param_sources(request.gin_params)))
    config.bind(env=request.env, steps=request.steps, seed=request.seed)
    config.check_macros()


def choose_seed(resumed: RunFolder | None) -> int:
    stored = gin_files.bindings(resumed.config or "").get("Experiment.seed", "") if resumed else ""
    return int(stored) if stored.isdecimal() else secrets.randbelow(2**31)


def check_resumable(config: Config, folder: RunFolder, allow_change: bool) -> int | None:
    """Refuses other settings than the stored ones. Returns the old budget, if it has grown."""
    changes = config.differences(folder.config or "")
    old_budget = None
    before, now = changes.get("Experiment.steps", ("", ""))
    if before.isdecimal() and now.isdecimal() and int(now) > int(before):
        old_budget = int(changes.pop("Experiment.steps")[0])
    listing = "; ".join(f"{key} was {old} and is now {new}" for key, (old, new) in changes.items())
    if changes and not allow_change:
        raise ConfigError(
            f"{folder.root} holds a run with other settings: {listing}.\n"
            "Use another --root_dir, or --allow_config_change to carry on with the new ones."
        )
    if changes:
        _log.warning("Carrying on with other settings: %s.", listing)
    return old_budget
