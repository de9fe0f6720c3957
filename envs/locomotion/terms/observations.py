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
        noise: The most that the sensor is off by, anew at each step.
        bias: Likewise, for a whole episode.
    """

    term: Term
    mirror: Sequence[int] | str
    noise: float = 0.0
    bias: float = 0.0

    @classmethod
    def of(cls, function: Term) -> "Observation":
        """A user's function may have the other three as its attributes."""
        noise, bias = (getattr(function, name, 0.0) for name in ("noise", "bias"))
        return cls(function, getattr(function, "mirror", ()), noise, bias)


def _field(
    name: str, mirror: Sequence[int] | str, noise: float = 0, bias: float = 0
) -> Observation:
    return Observation(operator.attrgetter(name), mirror, noise, bias)


_SCALAR_SIGNS = (1,)
_VECTOR_SIGNS = (1, -1, 1)  # Only y, which points left, changes.
_ROTATION_SIGNS = (-1, 1, -1)  # Roll and yaw change, and pitch does not.

# What a real robot can measure.
SENSORS = {
    "angular_velocity": _field("angular_velocity", _ROTATION_SIGNS, noise=0.2, bias=0.02),
    "gravity": _field("gravity", _VECTOR_SIGNS, noise=0.05, bias=0.02),
    "command": _field("command", (1, -1, -1)),
    "angles": _field("angles", "joints", noise=0.01, bias=0.01),
    "speeds": _field("speeds", "joints", noise=1.5),
    "action": _field("action", "joints"),
    "clock": _field("clock", "clock"),
}
# What only a simulator knows. It helps the critic, which is not deployed.
PRIVILEGED = {
    "velocity": _field("velocity", _VECTOR_SIGNS),
    "angular_velocity": _field("angular_velocity", _ROTATION_SIGNS),
    "gravity": _field("gravity", _VECTOR_SIGNS),
    "height": _field("height", _SCALAR_SIGNS),
    "foot_heights": _field("foot_heights", "feet"),
    "foot_contacts": _field("foot_contacts", "feet"),
    "friction": _field("friction", _SCALAR_SIGNS),
    "mass_factor": _field("mass_factor", _SCALAR_SIGNS),
}
# What a robot with a map of the ground around it knows.
SCAN = {"scan": _field("scan", "scan", noise=0.01)}
