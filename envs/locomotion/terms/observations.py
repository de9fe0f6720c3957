"""What the robot observes."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

from .state import Term


class Observation(NamedTuple):
    """A part of the observation.

    Attributes:
        term: Returns a number or a row for each env.
        mirror: The sign that each entry takes when left and right are swapped. Or "joints" or
            "feet", for a part with an entry for each of those, which then change places.
        noise: The most that the sensor is off by.
    """

    term: Term
    mirror: Sequence[int] | str
    noise: float = 0.0

    @classmethod
    def of(cls, function: Term) -> "Observation":
        """A user's function may have the other two as its attributes."""
        return cls(function, getattr(function, "mirror", ()), getattr(function, "noise", 0.0))


def _fields(**specs: tuple[Sequence[int] | str, float]) -> dict[str, Observation]:
    """Takes the mirror and the noise of some fields of `State`."""
    return {name: Observation(operator.attrgetter(name), *spec) for name, spec in specs.items()}


_SCALAR_SIGNS = (1,)
_VECTOR_SIGNS = (1, -1, 1)  # Only y, which points left, changes.
_ROTATION_SIGNS = (-1, 1, -1)  # Roll and yaw change, and pitch does not.

# What a real robot can measure.
SENSORS = _fields(
    angular_velocity=(_ROTATION_SIGNS, 0.2),
    gravity=(_VECTOR_SIGNS, 0.05),
    command=((1, -1, -1), 0),
    angles=("joints", 0.01),
    speeds=("joints", 1.5),
    action=("joints", 0),
    clock=("clock", 0),
)
# What only a simulator knows. It helps the critic, which is not deployed.
PRIVILEGED = _fields(
    velocity=(_VECTOR_SIGNS, 0),
    angular_velocity=(_ROTATION_SIGNS, 0),
    gravity=(_VECTOR_SIGNS, 0),
    height=(_SCALAR_SIGNS, 0),
    foot_heights=("feet", 0),
    foot_contacts=("feet", 0),
    friction=(_SCALAR_SIGNS, 0),
    mass_factor=(_SCALAR_SIGNS, 0),
)
