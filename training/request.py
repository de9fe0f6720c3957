"""What a user asks of `train`, and the settings that follow from it."""

import contextlib
import copy
import dataclasses
import functools
import logging
import secrets
from collections.abc import Callable, Iterator, Sequence

import gin

from ..agents.optimizing.replicas import Replicas
from ..base.errors import ConfigError
from ..config import gin_files, released
from ..config.bindings import Config, with_defaults
from ..envs import Env
from ..runs.folder import RunFolder
from . import cloning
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
    callbacks: Sequence[object] = ()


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
    def envs(self) -> tuple[Env, Env | None]:
        return self.env, self.evaluation.env

    @property
    def separate_eval_env(self) -> Env | None:
        env = self.evaluation.env
        return env and dataclasses.replace(env, action_mask=self.env.action_mask)

    @property
    def eval_env(self) -> Env:
        if separate := self.separate_eval_env:
            return separate
        kwargs = {k: v for k, v in self.env.kwargs.items() if (k, v) != ("render_mode", "human")}
        return dataclasses.replace(self.env, kwargs=kwargs)  # One window is enough.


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
) -> None:
    """Binds files, then params, then shorthands. Without files, it takes a stored config."""
    stored = resumed or ancestor
    settings = with_defaults(resumed.settings) if resumed else stored.settings if stored else {}
    with_earlier_values = functools.partial(
        released.with_earlier_values, stored=settings, resumes=bool(resumed)
    )
    if request.gin_files:
        for name in request.gin_files:
            sources = gin_files.read(name)
            config.apply(with_earlier_values(sources))
            if not any(source.text.strip() for source in sources):
                _log.warning("The gin file %s is empty.", name)
    elif stored:
        require_env(stored, request.env)
        config.apply_stored(stored.config_text)
        if not resumed:
            gin.bind_parameter("Experiment.seed", None)
    else:
        config.apply(gin_files.read(gin_files.DEFAULT_EXPERIMENT))
    with warn_of_dropped_kwargs():
        config.inherit()
        config.apply(with_earlier_values(gin_files.from_params(request.gin_params)))
    config.bind(env=request.env, steps=request.steps, seed=request.seed)
    if stored and request.gin_files:
        cloning.keep_policy_settings(config, stored, resumes=bool(resumed))
    config.check_macros()


@contextlib.contextmanager
def warn_of_dropped_kwargs() -> Iterator[None]:
    """A binding replaces the whole dict, which is easy to forget."""

    def keys() -> set[str]:
        kwargs = gin.get_bindings("Env", resolve_references=False).get("kwargs")
        return set(kwargs) if isinstance(kwargs, dict) else set()

    before = keys()
    yield
    if dropped := before - keys():
        names = ", ".join(map(repr, sorted(dropped)))
        _log.warning("The new Env.kwargs replaces the old one whole, and so drops %s.", names)


def bind_seed(config: Config, resumed: RunFolder | None, replicas: Replicas) -> None:
    """Unless one is bound, it takes the stored one, or else chooses one for all replicas."""
    # Copying is how gin resolves a macro.
    if copy.deepcopy(gin.get_bindings("Experiment", resolve_references=False).get("seed")) is None:
        stored = resumed.settings.get("Experiment.seed", "") if resumed else ""
        seed = stored if stored.isdecimal() else str(secrets.randbelow(2**31))
        config.bind(seed=int(replicas.from_chief(seed.encode())))
