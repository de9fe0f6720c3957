"""Picks the numbers that are to be logged out of an env's `info`."""

import collections
import logging
import re
from collections.abc import Mapping

import numpy as np

from ....base.errors import suggestion
from ...env import Env

_log = logging.getLogger(__name__)
_PLAIN_NUMBERS = int | float | np.integer | np.floating | np.bool_


class InfoReader:
    """Collects `Env.info_keys` for each env of a batch, episode by episode.

    A key may be nested, as "reward/forward" or "reward.forward".

    Attributes:
        step_keys: The keys that are summed or averaged, and so are read at every step.
    """

    def __init__(self, env: Env, size: int):
        self._env = env
        self._info_keys = env.info_keys
        self.step_keys = tuple(dict.fromkeys((*env.log_info_sum, *env.log_info_mean)))
        # For each env, the sum of each key in this episode, and the number of steps that had it.
        self._sums = [collections.defaultdict[str, float](float) for _ in range(size)]
        self._counts = [collections.Counter[str]() for _ in range(size)]
        self._warned_keys: set[str] = set()

    def start(self, index: int) -> None:
        self._sums[index].clear()
        self._counts[index].clear()

    def add(self, index: int, info: object) -> None:
        for key in self.step_keys:
            number = as_number(_look_up(info, key))
            if number is not None:
                self._sums[index][key] += number
                self._counts[index][key] += 1

    def numbers(self, index: int, info: object) -> dict[str, float]:
        """Returns the numbers of an episode. `info` is its last, and has been added."""
        found = _all_numbers(info)  # For `eval --per_episode`.
        for key in self._info_keys:
            number = as_number(_look_up(info, key))
            if number is not None:
                found[key] = number
            elif key in self._env.log_info:
                self._warn("log_info", key, info, "the last info of an episode lacked it.")

        sums, counts = self._sums[index], self._counts[index]
        for key in self.step_keys:
            if not counts[key]:
                self._warn("log_info_sum or _mean", key, info, "no info of an episode had it.")
        for key in self._env.log_info_sum:
            # An event that never happened sums to 0. A value that is no number has no sum.
            if counts[key] or _look_up(info, key) is None:
                found[f"sum/{key}"] = sums[key]
        for key in self._env.log_info_mean:
            if counts[key]:
                found[f"mean/{key}"] = sums[key] / counts[key]
        return found

    def _warn(self, setting: str, key: str, info: object, if_absent: str) -> None:
        if key in self._warned_keys:
            return
        self._warned_keys.add(key)
        if _look_up(info, key) is None:
            known = list(map(str, info)) if isinstance(info, Mapping) else []
            problem = if_absent + suggestion(key, known)
        else:
            problem = "it is not one number."
        _log.warning("Env.%s drops '%s': %s", setting, key, problem)


def as_number(value: object) -> float | None:
    """Returns the one number that a value holds, or None if it holds anything else."""
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    if value is None or isinstance(value, Mapping | list | tuple):
        return None
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        return None
    return float(array.item())


def _all_numbers(info: object) -> dict[str, float]:
    """Returns the entries that are plain numbers. A vector env's flags begin with an underscore."""
    if not isinstance(info, Mapping):
        return {}
    return {
        str(key): float(value)
        for key, value in info.items()
        if isinstance(value, _PLAIN_NUMBERS) and not str(key).startswith("_")
    }


def _look_up(info: object, key: str) -> object:
    if not isinstance(info, Mapping):
        return None
    if key in info:
        return info[key]
    outer, *inner = re.split(r"[./]", key, maxsplit=1)
    return _look_up(info.get(outer), inner[0]) if inner else None
