"""The backend for any Gymnasium env: it makes each copy, from an id or a function."""

import dataclasses
import functools
import inspect
import logging
import pkgutil
import traceback
from collections.abc import Callable

import gymnasium
from gymnasium.vector import VectorEnv

from ...base.errors import ConfigError, first_message
from ..batch import EnvBatch
from ..bullet.robots import PHYSICS_CLIENT_BYTES
from ..env import Env
from ..wrappers import layers
from . import gymnasium_ids
from .gymnasium_batch import GymnasiumBatch
from .py_environment import PyEnvironmentAdapter
from .vector import VectorBatch

_log = logging.getLogger(__name__)
_KEEP_STATISTICS = {
    gymnasium.wrappers.NormalizeObservation: "normalize_observations",
    gymnasium.wrappers.NormalizeReward: "normalize_rewards or reward_scale",
}


@dataclasses.dataclass
class _IsVector(Exception):
    """That a function makes a `VectorEnv` shows only once it has been called."""

    vector: VectorEnv


class GymnasiumBackend:
    has_own_threads = False
    runs_user_code = True

    def accepts(self, env: Env) -> bool:
        return True

    def prepare(self, env: Env) -> None:
        _constructor(env)

    def bytes_per_copy(self, env: Env) -> int:
        package = getattr(_constructor(env), "__module__", "").partition(".")[0]
        return PHYSICS_CLIENT_BYTES if package in gymnasium_ids.BULLET_PACKAGES else 0

    def for_filming(self, env: Env) -> Env:
        parameters = inspect.signature(_constructor(env)).parameters.values()
        if any(each.name == "render_mode" or each.kind is each.VAR_KEYWORD for each in parameters):
            return env.with_kwargs(render_mode="rgb_array")
        return env

    def make(self, env: Env, size: int, threads: int = 1) -> EnvBatch:
        try:
            batch = GymnasiumBatch(lambda: _make_one(env, size), size, env)
        except _IsVector as found:
            return VectorBatch(found.vector, functools.partial(_make_vector, env), size, env)
        for layer in layers(batch.envs[0]):
            for wrapper, setting in _KEEP_STATISTICS.items():
                if isinstance(layer, wrapper):
                    _log.warning(
                        "%s keeps statistics that are in no checkpoint or export, so evaluation "
                        "and a resume start with fresh ones. Use the agent's %s instead.",
                        wrapper.__name__,
                        setting,
                    )
        return batch


def _constructor(env: Env) -> Callable[..., object]:
    if not isinstance(env.id, str):
        return env.id
    spec = gymnasium_ids.find_spec(env.id)
    entry_point = spec.entry_point or spec.vector_entry_point
    if entry_point is None:
        raise ConfigError(f"{env.name} is registered with no entry_point.")
    if not isinstance(entry_point, str):
        return entry_point
    gymnasium_ids.import_module(entry_point.partition(":")[0])
    return pkgutil.resolve_name(entry_point)


def _make_one(env: Env, size: int) -> gymnasium.Env:
    made = _construct(env, size)
    if isinstance(made, VectorEnv):
        raise _IsVector(made)
    for wrapper in env.wrappers:
        try:
            made = wrapper(made)
        except TypeError as error:
            name = getattr(wrapper, "__name__", wrapper)
            raise ConfigError(
                f"Env.wrappers cannot apply {name}: {first_message(error).splitlines()[0]}. "
                f"Bind its arguments as {name}.ARGUMENT = VALUE."
            ) from None
    return made


def _make_vector(env: Env, size: int) -> VectorEnv:
    made = _construct(env, size)
    assert isinstance(made, VectorEnv)
    return made


def _construct(env: Env, size: int) -> gymnasium.Env | VectorEnv:
    """`size` is for a constructor that takes `num_envs`."""
    env.check_kwargs(_constructor(env))
    try:
        if isinstance(env.id, str):
            return _from_id(env, env.id, size)
        return _from_function(env, env.id, size)
    except gymnasium.error.DependencyNotInstalled as error:
        raise ConfigError(f"{env.name} cannot start: {error}") from None


def _from_id(env: Env, env_id: str, size: int) -> gymnasium.Env | VectorEnv:
    spec = gymnasium_ids.find_spec(env_id)
    try:
        if spec.entry_point is None:
            return gymnasium.make_vec(spec, size, "vector_entry_point", **env.kwargs)
        return gymnasium.make(spec, env.max_episode_steps, True, **env.kwargs)
    except TypeError as error:
        # Arguments that are missing, or that a constructor passes on to another.
        where = traceback.extract_tb((error.__context__ or error).__traceback__)[-1]
        raise ConfigError(
            f"{env.name} cannot be made with Env.kwargs = {env.kwargs}: "
            f"{error.__context__ or error} ({where.filename}, line {where.lineno})"
        ) from None


def _from_function(env: Env, make: Callable[..., object], size: int) -> gymnasium.Env | VectorEnv:
    count = {"num_envs": size} if "num_envs" in inspect.signature(make).parameters else {}
    made = make(**count | env.kwargs)
    if isinstance(made, VectorEnv):
        return made
    if hasattr(made, "time_step_spec"):
        made = PyEnvironmentAdapter(made)
    if not isinstance(made, gymnasium.Env):
        raise ConfigError(
            f"{env.name} returned a {type(made).__name__}, which is neither a gymnasium.Env, "
            "a VectorEnv nor a TF-Agents PyEnvironment."
        )
    limit = env.max_episode_steps
    return gymnasium.wrappers.TimeLimit(made, limit) if limit else made
