"""Simulators, batched. NumPy only, but for `specs` and `tf_environment`."""

from typing import TYPE_CHECKING

from .env import Env
from .locomotion.settings import Commands, Locomotion, Randomization, Rewards
from .locomotion.terrain.settings import Terrain
from .symmetry import Symmetry
from .wrappers import PendulumGoal, RemainingTime

if TYPE_CHECKING:
    from .tf_environment import BatchedEnvironment

__all__ = [
    "BatchedEnvironment",
    "Commands",
    "Env",
    "Locomotion",
    "PendulumGoal",
    "Randomization",
    "RemainingTime",
    "Rewards",
    "Symmetry",
    "Terrain",
]


def __getattr__(name: str) -> type:
    if name != "BatchedEnvironment":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .tf_environment import BatchedEnvironment  # Late, as workers must not load TensorFlow.

    return BatchedEnvironment
