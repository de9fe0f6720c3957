"""Picks the numbers that are to be logged out of an env's `info`."""

import collections
import logging
import re
from collections.abc import Mapping

import numpy as np

from ...base.errors import suggestion
from ..env import Env

_log = logging.getLogger(__name__)


class InfoReader:
    """A key may be nested, as "reward/forward" or "reward.forward"."""

    def __init__(self, env: Env):
        self._env, self._warned = env, set[str]()
        self.each_step = tuple(dict.fromkeys((*env.log_info_sum, *env.log_info_mean)))
        # By env and key, over the steps that have it.
        self._sums = collections.defaultdict[int, collections.Counter[str]](collections.Counter)
        self._counts = collections.defaultdict[int, collections.Counter[str]](collections.Counter)

    def start(self, index: int) -> None:
        self._sums[index].clear()
        self._counts[index].clear()

    def add(self, index: int, info: object) -> None:
        for key in self.each_step:
            if (number := _number(_look_up(info, key))) is not None:
                self._sums[index][key] += number  # type: ignore[assignment]
                self._counts[index][key] += 1

    def numbers(self, index: int, info: object) -> dict[str, float]:
        """Returns those of `Env.info_keys`. `info` is the episode's last, and has been added."""
        env, sums, counts = self._env, self._sums[index], self._counts[index]
        found = {key: _number(_look_up(info, key)) for key in env.info_keys}
        for key in env.log_info:
            if found[key] is None:
                self._warn("log_info", key, info, "the last info of an episode lacked it.")
        for key in self.each_step:
            if not counts[key]:
                self._warn("log_info_sum or _mean", key, info, "no info of an episode had it.")
        found |= {f"sum/{key}": sums[key] for key in env.log_info_sum}
        found |= {
            f"mean/{key}": sums[key] / counts[key] for key in env.log_info_mean if counts[key]
        }
        return {key: number for key, number in found.items() if number is not None}

    def _warn(self, setting: str, key: str, info: object, if_absent: str) -> None:
        if key not in self._warned:
            self._warned.add(key)
            known = list(map(str, info)) if isinstance(info, Mapping) else []
            is_absent = _look_up(info, key) is None
            problem = if_absent + suggestion(key, known) if is_absent else "it is not one number."
            _log.warning("Env.%s drops '%s': %s", setting, key, problem)


def _number(value: object) -> float | None:
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    if value is None or isinstance(value, Mapping | list | tuple):
        return None
    array = np.asarray(value)
    return float(array.item()) if array.size == 1 and array.dtype.kind in "biuf" else None


def _look_up(info: object, key: str) -> object:
    if not isinstance(info, Mapping):
        return None
    if key in info:
        return info[key]
    outer, *inner = re.split(r"[./]", key, maxsplit=1)
    return _look_up(info.get(outer), inner[0]) if inner else None
