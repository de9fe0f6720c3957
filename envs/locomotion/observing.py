"""Lays a state out as the observation, and says how that layout is mirrored."""

import itertools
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
from .terrain.ground import SCAN_SHAPE

_log = logging.getLogger(__name__)


class _Part(NamedTuple):
    """Some neighbouring entries of the observation, which one term fills."""

    name: str
    size: int
    observation: Observation


class Observer:
    """Makes observations with the keys "privileged", "sensors", and on terrain "scan".

    Attributes:
        space: Of one env's observation.
    """

    def __init__(self, settings: Locomotion, robot: LeggedRobot, example: State):
        """Each term is tried on the `example`, to learn its size."""
        self._mirror = robot.mirror
        self._ranges = settings.randomization
        privileged = settings.privileged_observations
        self._parts = {  # In sorted order, in which a Symmetry takes them.
            "privileged": _parts(
                "privileged_observations", observations.PRIVILEGED, privileged, example
            ),
            "scan": _parts("", observations.SCAN, {}, example),
            "sensors": _parts("observations", observations.SENSORS, settings.observations, example),
        }
        if not settings.terrain.kinds:
            del self._parts["scan"]
        self.space = spaces.Dict({key: _space_of(parts) for key, parts in self._parts.items()})

        parts = list(itertools.chain(*self._parts.values()))
        sizes = [part.size for part in parts]
        noise = np.repeat([part.observation.noise for part in parts], sizes)
        bias = np.repeat([part.observation.bias for part in parts], sizes)
        self._inexact = np.flatnonzero(noise + bias)
        self._most_noise = noise[self._inexact]
        self._most_bias = bias[self._inexact]
        self._biases = np.zeros((len(example.command), len(self._inexact)))
        self._ends_of_keys = np.cumsum([self.space[key].shape for key in self._parts])

    def draw_bias(self, env: int, random: np.random.Generator, difficulty: float) -> None:
        most = self._ranges.sensor_bias * difficulty * self._most_bias
        self._biases[env] = most * random.uniform(-1, 1, len(most))

    def observe(
        self, state: State, generators: Sequence[np.random.Generator], difficulty: float
    ) -> dict[str, np.ndarray]:
        """Returns the observation of each env, with noise from its own generator."""
        parts = itertools.chain(*self._parts.values())
        values = np.column_stack([part.observation.term(state) for part in parts]).astype(
            float, copy=False
        )
        uniform = np.empty_like(self._biases)
        for generator, row in zip(generators, uniform, strict=True):
            generator.random(out=row)
        noise = (2 * uniform - 1) * (self._ranges.noise * difficulty * self._most_noise)
        values[:, self._inexact] += noise + self._biases
        return dict(
            zip(self._parts, np.split(values, self._ends_of_keys[:-1], axis=1), strict=True)
        )

    def sensor_layout(self) -> list[dict[str, str | int]]:
        """Returns where each part of "sensors" lies, for whoever fills it on a real robot."""
        layout: list[dict[str, str | int]] = []
        start = 0
        for part in self._parts["sensors"]:
            layout.append(
                {
                    "name": part.name,
                    "start": start,
                    "size": part.size,
                    "own": part.observation is not observations.SENSORS.get(part.name),
                }
            )
            start += part.size
        return layout

    def symmetries(self) -> list[Symmetry]:
        """Returns the swap of left and right, if the robot and all its observations have one."""
        if self._mirror is None:
            return []
        sources: list[int] = []
        signs: list[int] = []
        for part in itertools.chain(*self._parts.values()):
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
    if rule == "scan":
        sources = np.arange(np.prod(SCAN_SHAPE)).reshape(SCAN_SHAPE)[:, ::-1].ravel()
        return sources.tolist(), [1] * sources.size
    if rule == "clock":
        return [0, 1], [mirror.clock_sign] * 2
    return [], []


def _negated_entries(signs: list[int]) -> list[int]:
    return [entry for entry, sign in enumerate(signs) if sign < 0]
