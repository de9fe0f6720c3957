"""TF-Agents specs from the plain description of a task, as stored in `run.json`."""

import numpy as np

from ..base.startup import load_tf_agents
from .spaces import Description

load_tf_agents()

from tf_agents.specs import BoundedTensorSpec  # noqa: E402
from tf_agents.trajectories import time_step  # noqa: E402
from tf_agents.typing import types  # noqa: E402


def task_specs(description: Description) -> tuple[time_step.TimeStep, types.NestedTensorSpec]:
    """Returns the time step spec and the action spec."""
    observation = from_description(description["observation"], "observation")
    return time_step.time_step_spec(observation), from_description(description["action"], "action")


def from_description(description: Description, name: str) -> types.NestedTensorSpec:
    if "dict" in description:
        return {key: from_description(part, key) for key, part in description["dict"].items()}
    if "tuple" in description:
        parts = enumerate(description["tuple"])
        return tuple(from_description(part, f"{name}_{index}") for index, part in parts)
    shape, dtype = description["shape"], description["dtype"]
    low, high = (np.array(description[key], np.float64) for key in ("minimum", "maximum"))
    low, high = (bound.reshape(shape if bound.ndim else ()).astype(dtype) for bound in (low, high))
    return BoundedTensorSpec(shape, dtype, low, high, description.get("role", name))
