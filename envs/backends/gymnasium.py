"""The backend for any Gymnasium env: it makes each copy, from an id or a function."""

import inspect
import logging
import pkgutil
import traceback
from collections.abc import Callable

import gymnasium

from ...base.errors import ConfigError, first_message
from ..batch import EnvBatch
from ..bullet.robots import PHYSICS_CLIENT_BYTES
from ..env import Env
from ..wrappers import layers
from . import gymnasium_ids
from .gymnasium_batch import GymnasiumBatch
from .py_environment import PyEnvironmentAdapter

_log = logging.getLogger(__name__)
_KEEP_STATISTICS = {
    gymnasium.wrappers.NormalizeObservation: "normalize_observations",
    gymnasium.wrappers.NormalizeReward: "normalize_rewards or reward_scale",
}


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
        batch = GymnasiumBatch(lambda: _make_one(env), size, env.info_keys, env.log_info)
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
    entry_point = gymnasium_ids.find_spec(env.id).entry_point
    if entry_point is None:
        raise ConfigError(f"{env.name} is registered with no entry_point.")
    if not isinstance(entry_point, str):
        return entry_point
    gymnasium_ids.import_module(entry_point.partition(":")[0])
    return pkgutil.resolve_name(entry_point)


def _make_one(env: Env) -> gymnasium.Env:
    env.check_kwargs(_constructor(env))
    try:
        made = _from_id(env, env.id) if isinstance(env.id, str) else _from_function(env, env.id)
    except gymnasium.error.DependencyNotInstalled as error:
        raise ConfigError(f"{env.name} cannot start: {error}") from None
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


def _from_id(env: Env, env_id: str) -> gymnasium.Env:
    try:
        return gymnasium.make(
            gymnasium_ids.find_spec(env_id), env.max_episode_steps, True, **env.kwargs
        )
    except TypeError as error:
        # Arguments that are missing, or that a constructor passes on to another.
        where = traceback.extract_tb((error.__context__ or error).__traceback__)[-1]
        raise ConfigError(
            f"{env.name} cannot be made with Env.kwargs = {env.kwargs}: "
            f"{error.__context__ or error} ({where.filename}, line {where.lineno})"
        ) from None


def _from_function(env: Env, make: Callable[..., object]) -> gymnasium.Env:
    made = make(**env.kwargs)
    if hasattr(made, "time_step_spec"):
        made = PyEnvironmentAdapter(made)
    if not isinstance(made, gymnasium.Env):
        raise ConfigError(
            f"{env.name} returned a {type(made).__name__}, which is neither a gymnasium.Env "
            "nor a TF-Agents PyEnvironment."
        )
    limit = env.max_episode_steps
    return gymnasium.wrappers.TimeLimit(made, limit) if limit else made
