"""Lays a state out as the observation, and says what that layout's mirror image is."""

import logging
import operator
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from ...base.errors import ConfigError
from ..symmetry import Symmetry
from . import terms
from .robot import Robot
from .settings import Locomotion
from .terms import Reading, State, Term

_log = logging.getLogger(__name__)


class _Part(NamedTuple):
    name: str
    read: Term
    size: int
    reading: Reading


class Observer:
    """The policy gets the key "sensors", and the critic "privileged" too."""

    def __init__(self, settings: Locomotion, robot: Robot, example: State):
        self._robot = robot
        self._parts = {
            "privileged": _parts(terms.PRIVILEGED, settings.privileged_observations, example),
            "sensors": _parts(terms.SENSORS, settings.observations, example),
        }
        sizes = {key: sum(part.size for part in parts) for key, parts in self._parts.items()}
        self.space = spaces.Dict(
            {key: spaces.Box(-np.inf, np.inf, (n,)) for key, n in sizes.items()}
        )
        sensors = self._parts["sensors"]
        self.noise = np.repeat(
            [part.reading.noise for part in sensors], [part.size for part in sensors]
        )

    def __call__(self, state: State) -> dict[str, np.ndarray]:
        return {
            key: np.column_stack([part.read(state) for part in parts])
            for key, parts in self._parts.items()
        }

    def layout(self) -> list[dict[str, str | int]]:
        sensors = self._parts["sensors"]
        starts = np.cumsum([0, *(part.size for part in sensors)]).tolist()
        return [
            {"name": part.name, "start": start, "size": part.size}
            for part, start in zip(sensors, starts, strict=False)
        ]

    def symmetries(self) -> list[Symmetry]:
        if not (mirror := self._robot.mirror):
            return []
        maps = {
            "joints": (mirror.joints, mirror.signs),
            "feet": (mirror.feet, [1] * len(mirror.feet)),
        }
        sources: list[int] = []
        signs: list[int] = []
        for part in (part for parts in self._parts.values() for part in parts):
            kind = part.reading.mirror
            own, own_signs = (
                maps.get(kind, ((), ())) if isinstance(kind, str) else (range(len(kind)), kind)
            )
            if len(own) != part.size:
                _log.warning(
                    "The robot's symmetry is not used, as the observation '%s' does not say how it "
                    "is mirrored. Give its function an attribute `mirror`.",
                    part.name,
                )
                return []
            sources += [len(signs) + each for each in own]
            signs += own_signs
        return [Symmetry(sources, _negated(signs), mirror.joints, _negated(mirror.signs))]


def checked(name: str, values: np.ndarray, state: State, ranks: tuple[int, ...]) -> np.ndarray:
    """Refuses what a user's term has returned, unless it has one row for each env."""
    if np.ndim(values) not in ranks or len(values) != len(state.command):
        raise ConfigError(
            f"The term '{name}' returned the shape {np.shape(values)} for {len(state.command)} "
            f"envs. It must return one {'row' if 2 in ranks else 'number'} for each."
        )
    return values


def _parts(stock: Mapping[str, Reading], own: Mapping[str, Term], example: State) -> list[_Part]:
    listed: list[tuple[str, Term, Reading]]
    listed = [(name, operator.attrgetter(name), reading) for name, reading in stock.items()]
    # Sorted, as a stored config does not keep the order of a dict.
    others = [(name, own[name], Reading(getattr(own[name], "mirror", ()))) for name in sorted(own)]
    return [
        _Part(name, term, np.size(checked(name, term(example), example, (1, 2))[0]), reading)
        for name, term, reading in (*listed, *others)
    ]


def _negated(signs: list[int]) -> list[int]:
    return [entry for entry, sign in enumerate(signs) if sign < 0]
