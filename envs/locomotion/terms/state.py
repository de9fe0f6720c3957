"""What a term is given, and how the user's terms join the stock ones."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np

from ....base.errors import ConfigError, suggestion

_T = TypeVar("_T")


@dataclasses.dataclass
class State:
    """Each array has one row for each env. Vectors are in the trunk's frame, and units are SI."""

    command: np.ndarray  # The forward speed, the sideways speed and the yaw rate that are wanted.
    velocity: np.ndarray
    angular_velocity: np.ndarray
    gravity: np.ndarray  # Its direction, which is (0, 0, -1) when the trunk is level.
    position: np.ndarray  # Of the trunk, in the world.
    height: np.ndarray  # Of the trunk, above the ground under its feet.
    scan: np.ndarray  # The ground's heights around it, from where its feet would stand.
    angles: np.ndarray  # Of the joints, from the standing pose.
    beyond_limits: np.ndarray  # How far each joint is into the outer 5% of its range.
    speeds: np.ndarray
    torques: np.ndarray
    action: np.ndarray  # The one that led to this state.
    last_action: np.ndarray  # The one before that.
    foot_heights: np.ndarray  # Above the ground under each.
    foot_speeds: np.ndarray  # Along the floor.
    foot_tilts: np.ndarray  # The sine of each sole's tilt, or 0 for a foot without a sole.
    foot_contacts: np.ndarray
    other_contacts: np.ndarray  # How many there are, besides those of feet and trunk.
    trunk_contact: np.ndarray
    clock: np.ndarray  # The sine and cosine of the gait's phase, or zeros while it stands.
    wanted_foot_heights: np.ndarray  # What the gait asks for now.
    friction: np.ndarray  # Of the floor.
    mass_factor: np.ndarray  # On the trunk's mass in the file.
    seconds: np.ndarray  # Since the episode began.
    # These are the same for all envs.
    standing_height: float
    leg_length: float
    weight: float  # In newtons.
    is_sideways: np.ndarray  # Whether each joint turns a leg out of the plane of its knee.


Term = Callable[[State], np.ndarray]


def evaluate(name: str, term: Term, state: State, *, allow_rows: bool = False) -> np.ndarray:
    """Calls a term, which may be a user's. It must return a number, or a row, for each env."""
    values = term(state)
    envs = len(state.command)
    allowed_ranks = (1, 2) if allow_rows else (1,)
    if np.ndim(values) not in allowed_ranks or len(values) != envs:
        raise ConfigError(
            f"The term '{name}' returned the shape {np.shape(values)} for {envs} envs. "
            f"It must return one {'row' if allow_rows else 'number'} for each."
        )
    return values


def combined(setting: str, stock: Mapping[str, _T], own: Mapping[str, _T | None]) -> dict[str, _T]:
    """Returns the stock terms and then the user's, which may replace or remove stock ones."""
    terms = dict(stock)
    for name in sorted(own):  # A stored config does not keep the order of a dict.
        if (term := own[name]) is not None:
            terms[name] = term
        elif name in stock:
            del terms[name]
        else:
            hint = suggestion(name, list(stock))
            raise ConfigError(f"Locomotion.{setting} removes '{name}', which is no term.{hint}")
    return terms
