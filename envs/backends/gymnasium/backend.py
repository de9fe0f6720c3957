"""The backend for any Gymnasium env: it makes each copy, from an id or a function."""

import contextlib
import functools
import inspect
import logging
import pkgutil
import sys
import traceback
import typing
from collections.abc import Callable

import gymnasium
from gymnasium.vector import SyncVectorEnv, VectorEnv

from ....base.errors import ConfigError, first_message
from ....base.startup import native_output_silenced
from ...batch import EnvBatch
from ...bullet.robots import PHYSICS_CLIENT_BYTES
from ...env import Env
from ...wrappers import layers
from . import attributes, ids, stack
from .attributes import AnyEnv
from .py_environment import PyEnvironmentAdapter
from .shared_world import SharedWorldCheck
from .single import GymnasiumBatch
from .vectors.batch import VectorBatch

_log = logging.getLogger(__name__)
# By the attribute that holds its statistics: a wrapper, and the agent's setting that replaces it.
_NORMALIZERS = {
    "obs_rms": ("NormalizeObservation", "normalize_observations"),
    "return_rms": ("NormalizeReward", "normalize_rewards or reward_scale"),
}


class GymnasiumBackend:
    has_own_threads = False
    runs_user_code = True

    def __init__(self, make_games: Callable[[object, Callable[[], object], int, Env], EnvBatch]):
        """`make_games` takes over if a function turns out to make a PettingZoo env."""
        self._make_games = make_games

    def accepts(self, env: Env) -> bool:
        return True

    def prepare(self, env: Env) -> None:
        _constructor(env)

    def bytes_per_copy(self, env: Env) -> int:
        package = getattr(_constructor(env), "__module__", "").partition(".")[0]
        return PHYSICS_CLIENT_BYTES if package in ids.BULLET_PACKAGES else 0

    def for_filming(self, env: Env) -> Env:
        parameters = inspect.signature(_constructor(env)).parameters.values()
        if any(each.name == "render_mode" or each.kind is each.VAR_KEYWORD for each in parameters):
            return env.with_kwargs(render_mode="rgb_array")
        return env

    def make(self, env: Env, size: int, threads: int = 1) -> EnvBatch:
        world_check = SharedWorldCheck()
        with contextlib.ExitStack() as on_failure:
            # Whether a function makes a single env or a vector shows only once it has been called.
            first = make_one(env, size)
            if _is_game(first):
                return self._make_games(first, functools.partial(make_one, env), size, env)
            on_failure.callback(first.close)
            _check_normalizers(first, env)
            if isinstance(first, VectorEnv):
                on_failure.pop_all()  # The batch closes it from here on.
                return VectorBatch(first, functools.partial(_make_vector, env), size, env)

            copies = [first]
            while len(copies) < size:
                another = make_one(env, size)
                assert isinstance(another, gymnasium.Env)
                on_failure.callback(another.close)
                copies.append(another)
            batch = GymnasiumBatch(copies, env, world_check)
            on_failure.pop_all()
            return batch


def make_one(env: Env, num_envs: int = 1) -> AnyEnv:
    """Makes one copy of the env with its wrappers, or one vector if that is what the env is."""
    env.check_kwargs(_constructor(env))
    try:
        with native_output_silenced():
            if isinstance(env.id, str):
                made = _from_id(env, env.id, num_envs)
            else:
                made = _from_function(env, env.id, num_envs)
            return made if isinstance(made, VectorEnv) else _wrapped(made, env)
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise ConfigError(f"{env.name} cannot start: {ids.missing(error)}") from None


def _is_game(made: object) -> bool:
    pettingzoo = sys.modules.get("pettingzoo")  # Whoever has made one has imported that.
    return pettingzoo is not None and isinstance(made, pettingzoo.AECEnv | pettingzoo.ParallelEnv)


def _make_vector(env: Env, num_envs: int) -> VectorEnv:
    made = make_one(env, num_envs)
    assert isinstance(made, VectorEnv)
    return made


def _constructor(env: Env) -> Callable[..., object]:
    """Returns the class or function that takes `Env.kwargs`, and imports it if need be."""
    if not isinstance(env.id, str):
        return env.id
    spec = ids.find_spec(env.id)
    entry_point = spec.entry_point or spec.vector_entry_point
    if entry_point is None:
        raise ConfigError(f"{env.name} is registered with no entry_point.")
    if not isinstance(entry_point, str):
        return entry_point
    ids.import_module(entry_point.partition(":")[0])
    return pkgutil.resolve_name(entry_point)


def _from_id(env: Env, env_id: str, num_envs: int) -> AnyEnv:
    spec = ids.find_spec(env_id)
    try:
        if spec.entry_point is None:
            return gymnasium.make_vec(spec, num_envs, "vector_entry_point", **env.kwargs)
        return gymnasium.make(
            spec, max_episode_steps=env.max_episode_steps, disable_env_checker=True, **env.kwargs
        )
    except TypeError as error:
        # Arguments that are missing, or that a constructor passes on to another. Gymnasium
        # raises a new error while it handles the constructor's.
        cause = error.__context__ or error
        where = traceback.extract_tb(cause.__traceback__)[-1]
        raise ConfigError(
            f"{env.name} cannot be made with Env.kwargs = {env.kwargs}: "
            f"{cause} ({where.filename}, line {where.lineno})"
        ) from None


def _from_function(env: Env, make: Callable[..., object], num_envs: int) -> AnyEnv:
    kwargs = dict(env.kwargs)
    if "num_envs" in inspect.signature(make).parameters:
        kwargs.setdefault("num_envs", num_envs)
    made = make(**kwargs)
    if isinstance(made, VectorEnv) or _is_game(made):
        return typing.cast(AnyEnv, made)
    if hasattr(made, "time_step_spec"):
        made = PyEnvironmentAdapter(made)
    if not isinstance(made, gymnasium.Env):
        raise ConfigError(
            f"{env.name} returned a {type(made).__name__}, which is neither a gymnasium.Env, "
            "a VectorEnv, a PettingZoo env nor a TF-Agents PyEnvironment."
        )
    if env.max_episode_steps:
        return gymnasium.wrappers.TimeLimit(made, env.max_episode_steps)
    return made


def _wrapped(made: gymnasium.Env, env: Env) -> gymnasium.Env:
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


def _check_normalizers(made: AnyEnv, env: Env) -> None:
    """Refuses wrappers whose statistics would differ in training, evaluation and an export."""
    for statistics, (usual_wrapper, setting) in _NORMALIZERS.items():
        wrapper = _updater(made, statistics, usual_wrapper)
        if wrapper is None:
            continue
        problem = (
            f"{wrapper} keeps statistics that are in no checkpoint or export, so evaluation and "
            f"a resume start with fresh ones. Remove it, and use the agent's {setting} instead."
        )
        if not env.allow_running_statistics:
            raise ConfigError(f"{problem} If it is meant, set Env.allow_running_statistics = True.")
        _log.warning(problem)


def _updater(env: AnyEnv, statistics: str, usual_wrapper: str) -> str | None:
    """Names a wrapper on or in the env that has these statistics, and has not frozen them."""
    for layer in reversed(list(layers(env))):
        if hasattr(layer, statistics) and getattr(layer, "update_running_mean", True):
            return type(layer).__name__
    if isinstance(env.unwrapped, SyncVectorEnv):
        names = (_updater(sub_env, statistics, usual_wrapper) for sub_env in env.unwrapped.envs)
        return next(filter(None, names), None)
    if attributes.sub_envs_with(env, statistics) is None:
        return None
    if any(layer.name == usual_wrapper for layer in stack.of(env)):
        return usual_wrapper
    return f"The wrapper with the attribute {statistics}"
