"""`Env`, the description of an environment, and the choice of a backend for it."""

import dataclasses
import importlib
import importlib.util
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import gymnasium

from ..base.errors import ConfigError, missing_extra, suggestion
from ..base.limits import check_fits
from ..base.settings import MAX_ENVS, Count, Rule, Settings, configurable
from ..base.startup import native_output_silenced
from .backends.gymnasium import GymnasiumBatch
from .backends.py_environment import PyEnvironmentAdapter
from .batch import EnvBatch
from .bullet.robots import ROBOTS

_ENVPOOL = "envpool/"
_PHYSICS_CLIENT_BYTES = 29 << 20
_FAST_WALKER_BYTES = 15 << 20  # In a worker, where `zero_pages` applies.
_EnvCount = Annotated[
    int, Rule(f"a whole number from 1 to {MAX_ENVS}", lambda count: 1 <= count <= MAX_ENVS)
]


@configurable
@dataclasses.dataclass
class Env(Settings):
    """An environment, and how many copies of it step together.

    Attributes:
        id: A Gymnasium id, `module:Id`, `envpool/Id`, or a function that makes the env.
        count: The number of copies.
        kwargs: Arguments for the env's constructor.
        wrappers: Each is called with the env, in order, and returns the env to use.
        max_episode_steps: Replaces the env's own time limit.
        log_info: Keys of `info` whose values at the end of an episode go into the summaries.
    """

    id: str | Callable = "AntBulletEnv-v0"
    count: _EnvCount = 16
    kwargs: dict = dataclasses.field(default_factory=dict)
    wrappers: Sequence[Callable] = ()
    max_episode_steps: Count | None = None
    log_info: Sequence[str] = ()

    @property
    def name(self) -> str:
        if isinstance(self.id, str):
            return self.id
        return getattr(self.id, "__name__", type(self.id).__name__)

    @property
    def info_keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("is_success", *self.log_info)))

    @property
    def has_own_threads(self) -> bool:
        return self.name.startswith(_ENVPOOL)

    def check_count_fits(self, in_workers: bool) -> None:
        if "Bullet" in self.name or "Panda" in self.name:
            is_lean = in_workers and self._is_fast_walker
            each = _FAST_WALKER_BYTES if is_lean else _PHYSICS_CLIENT_BYTES
            check_fits(self.count * each, f"Env.count = {self.count}")

    def import_modules(self) -> None:
        """Imports the modules that register and define the env."""
        if isinstance(self.id, str) and not self.has_own_threads and not self._is_fast_walker:
            entry_point = _find_spec(self.id).entry_point
            if isinstance(entry_point, str):
                _import(entry_point.partition(":")[0])

    def make_batch(self, size: int, threads: int = 1) -> EnvBatch:
        """Makes `size` copies in this process."""
        if self.has_own_threads:
            from .backends.envpool import EnvPoolBatch

            if self.wrappers:
                raise ConfigError("EnvPool cannot take Env.wrappers. Use the task's Gymnasium id.")
            limit = {"max_episode_steps": self.max_episode_steps} if self.max_episode_steps else {}
            task = self.name.removeprefix(_ENVPOOL)
            return EnvPoolBatch(task, size, threads, self.kwargs | limit, self.info_keys)
        if self._is_fast_walker:
            from .bullet.walkers import WalkerBatch

            arguments = ROBOTS[self.name], size, self.max_episode_steps or 1000
            self._check_kwargs(WalkerBatch, *arguments)
            return WalkerBatch(*arguments, **self.kwargs)
        return GymnasiumBatch(self._make_one, size, self.info_keys)

    @property
    def _is_fast_walker(self) -> bool:
        # Wrappers need single Gymnasium envs, which the reference implementation provides.
        return isinstance(self.id, str) and self.id in ROBOTS and not self.wrappers

    def _make_one(self) -> gymnasium.Env:
        env = self._make_from_id(self.id) if isinstance(self.id, str) else self._call(self.id)
        for wrapper in self.wrappers:
            env = wrapper(env)
        return env

    def _make_from_id(self, env_id: str) -> gymnasium.Env:
        spec = _find_spec(env_id)
        try:
            return gymnasium.make(spec, self.max_episode_steps, True, **self.kwargs)
        except TypeError as error:
            if "argument" not in str(error):
                raise
            raise ConfigError(f"Env.kwargs does not fit {self.name}: {error}") from None
        except gymnasium.error.DependencyNotInstalled as error:
            raise ConfigError(f"{self.name} cannot start: {error}") from None

    def _call(self, make: Callable) -> gymnasium.Env:
        self._check_kwargs(make)
        env = make(**self.kwargs)
        if hasattr(env, "time_step_spec"):
            env = PyEnvironmentAdapter(env)
        if not isinstance(env, gymnasium.Env):
            raise ConfigError(
                f"{self.name} returned a {type(env).__name__}, which is neither a gymnasium.Env "
                "nor a TF-Agents PyEnvironment."
            )
        limit = self.max_episode_steps
        return gymnasium.wrappers.TimeLimit(env, limit) if limit else env

    def _check_kwargs(self, make: Callable, *arguments: Any) -> None:
        signature = inspect.signature(make)
        try:
            signature.bind_partial(*arguments, **self.kwargs)
        except TypeError as error:
            unknown = next((key for key in self.kwargs if key not in signature.parameters), "")
            hint = suggestion(unknown, signature.parameters)
            raise ConfigError(f"Env.kwargs does not fit {self.name}: {error}.{hint}") from None


def _find_spec(env_id: str) -> Any:
    module, _, name = env_id.rpartition(":")
    if not module and name not in gymnasium.registry:
        if "Bullet" in name:
            module = "pybullet_envs_gymnasium"
        elif name.startswith("Panda"):
            if not importlib.util.find_spec("panda_gym"):
                raise missing_extra(name, "panda")
            module = "panda_gym"
    if module:
        _import(module)
    if name not in gymnasium.registry:
        hint = suggestion(name, [*gymnasium.registry, *ROBOTS])
        raise ConfigError(
            f"Unknown environment '{env_id}'.{hint or ' Name your own as module:Id.'}"
        )
    return gymnasium.registry[name]


def _import(module: str) -> None:
    try:
        with native_output_silenced():
            importlib.import_module(module)
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise ConfigError(f"The environment's module '{module}' cannot load: {error}") from None
