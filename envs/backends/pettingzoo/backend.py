"""The backend for the ids of PettingZoo's registry."""

import functools
import importlib.util
import re
from collections.abc import Callable

from ....base.errors import ConfigError, missing_extra, suggestion
from ...batch import EnvBatch
from ...env import Env
from ..gymnasium import ids
from ..gymnasium.backend import GymnasiumBackend
from .batch import GamesBatch

_NAMESPACE = "pettingzoo/"


class PettingZooBackend:
    """Finds the function that makes the game, which then runs as a user's own would."""

    has_own_threads = False
    runs_user_code = True

    def accepts(self, env: Env) -> bool:
        return isinstance(env.id, str) and env.id.rpartition(":")[2].startswith(_NAMESPACE)

    def prepare(self, env: Env) -> None:
        _maker(env.name)

    def bytes_per_copy(self, env: Env) -> int:
        return 0

    def for_filming(self, env: Env) -> Env:
        return env.with_kwargs(render_mode="rgb_array")

    def make(self, env: Env, size: int, threads: int = 1) -> EnvBatch:
        return GymnasiumBackend(GamesBatch).make(env.with_id(_maker(env.name)), size)


@functools.cache
def _maker(env_id: str) -> Callable[..., object]:
    module, _, name = env_id.rpartition(":")
    if not importlib.util.find_spec("pettingzoo"):
        raise missing_extra(name, "multi-agent")
    pettingzoo = ids.import_module("pettingzoo")
    if importlib.util.find_spec("mpe2"):
        ids.import_module("mpe2")  # It registers its tasks.
    if module:
        ids.import_module(module)
    # Where a game has both forms, the parallel one wins.
    specs = pettingzoo.aec_registry | pettingzoo.parallel_registry
    spec = specs[_full_id(name.removeprefix(_NAMESPACE), list(specs))]

    def make(**kwargs: object) -> object:
        try:
            return spec.make(**kwargs)
        except TypeError as error:
            raise ConfigError(
                f"{name} cannot be made with Env.kwargs = {kwargs}: {error}"
            ) from None

    make.__name__ = name
    return make


def _full_id(name: str, known: list[str]) -> str:
    """The family may be left out, and so may the version, which is then the newest."""
    wanted = re.sub(r"_v(\d+)$", r"-v\1", name).replace("mpe2/", "mpe/")
    matches = [each for each in known if re.fullmatch(rf"(.*/)?{re.escape(wanted)}(-v\d+)?", each)]
    if not matches:
        names = [each if "/" in wanted else each.rpartition("/")[2] for each in known]
        hint = suggestion(wanted, names) or " Name your own as module:pettingzoo/ID."
        raise ConfigError(f"PettingZoo has no env '{name}'.{hint}")
    return max(matches, key=lambda each: (len(each), each))
