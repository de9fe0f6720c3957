"""Lays a state out as the observation, and says how that layout is mirrored."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from ...base.errors import ConfigError
from ..symmetry import Symmetry
from .anatomy.mirror import Mirror
from .robot import LeggedRobot
from .settings import Locomotion
from .terms import observations
from .terms.observations import Observation
from .terms.state import State, Term, combined, evaluate

_log = logging.getLogger(__name__)


class _Part(NamedTuple):
    """Some neighbouring entries of the observation, which one term fills."""

    name: str
    size: int
    observation: Observation


class Observer:
    """Makes observations with two keys. The policy sees "sensors", and the critic "privileged" too.

    Attributes:
        space: Of one env's observation.
        noise_amplitudes: The most that each entry of "sensors" is off by. The caller adds noise.
    """

    def __init__(self, settings: Locomotion, robot: LeggedRobot, example: State):
        """Each term is tried on the `example`, to learn its size."""
        self._mirror = robot.mirror
        self._privileged = _parts(
            "privileged_observations",
            observations.PRIVILEGED,
            settings.privileged_observations,
            example,
        )
        self._sensors = _parts("observations", observations.SENSORS, settings.observations, example)
        self.space = spaces.Dict(
            {"privileged": _space_of(self._privileged), "sensors": _space_of(self._sensors)}
        )
        self.noise_amplitudes = np.concatenate(
            [np.full(part.size, part.observation.noise) for part in self._sensors]
        )

    def observe(self, state: State) -> dict[str, np.ndarray]:
        """Returns the observation of each env, without noise."""
        return {
            "privileged": np.column_stack(
                [part.observation.term(state) for part in self._privileged]
            ),
            "sensors": np.column_stack([part.observation.term(state) for part in self._sensors]),
        }

    def sensor_layout(self) -> list[dict[str, str | int]]:
        """Returns where each part of "sensors" lies, for whoever fills it on a real robot."""
        layout: list[dict[str, str | int]] = []
        start = 0
        for part in self._sensors:
            layout.append({"name": part.name, "start": start, "size": part.size})
            start += part.size
        return layout

    def symmetries(self) -> list[Symmetry]:
        """Returns the swap of left and right, if the robot and all its observations have one."""
        if self._mirror is None:
            return []
        sources: list[int] = []
        signs: list[int] = []
        for part in self._privileged + self._sensors:  # A Symmetry takes keys in sorted order.
            part_sources, part_signs = _signed_permutation(part.observation.mirror, self._mirror)
            if len(part_sources) != part.size:
                _log.warning(
                    "The robot's symmetry is not used, as the observation '%s' does not say how it "
                    "is mirrored. Give its function an attribute `mirror`.",
                    part.name,
                )
                return []
            start = len(sources)
            sources += [start + source for source in part_sources]
            signs += part_signs
        symmetry = Symmetry(
            observations=sources,
            negated_observations=_negated_entries(signs),
            actions=self._mirror.joints,
            negated_actions=_negated_entries(self._mirror.signs),
        )
        return [symmetry]


def _parts(
    setting: str, stock: Mapping[str, Observation], own: Mapping[str, Term | None], example: State
) -> list[_Part]:
    """Returns the stock parts of one key, followed by the user's own."""
    own_observations = {name: Observation.of(term) if term else None for name, term in own.items()}
    parts = []
    for name, observation in combined(setting, stock, own_observations).items():
        values = evaluate(name, observation.term, example, allow_rows=True)
        parts.append(_Part(name, np.size(values[0]), observation))
    if not parts:
        raise ConfigError(f"Locomotion.{setting} removes every term.")
    return parts


def _space_of(parts: list[_Part]) -> spaces.Box:
    size = sum(part.size for part in parts)
    return spaces.Box(-np.inf, np.inf, (size,))


def _signed_permutation(rule: Sequence[int] | str, mirror: Mirror) -> tuple[list[int], list[int]]:
    """Returns the entry that each of a mirrored part's entries is taken from, and its sign.

    Both lists are empty if the part does not say.
    """
    if not isinstance(rule, str):
        signs = list(rule)
        return list(range(len(signs))), signs
    if rule == "joints":
        return mirror.joints, mirror.signs
    if rule == "feet":
        return mirror.feet, [1] * len(mirror.feet)
    if rule == "clock":
        return [0, 1], [mirror.clock_sign] * 2
    return [], []


def _negated_entries(signs: list[int]) -> list[int]:
    return [entry for entry, sign in enumerate(signs) if sign < 0]
