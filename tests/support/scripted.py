"""Agents and trajectories made by hand."""

import numpy as np

from antics.envs.batch import FIRST, LAST, MID
from antics.envs.specs import task_specs

# isort: split
import tensorflow as tf
from tf_agents.trajectories import Trajectory

ENDINGS = {
    "goes_on": (MID, 1),
    "truncated": (LAST, 1),
    "terminated": (LAST, 0),
    "reset": (FIRST, 1),
}


def vector(size, low="-inf", high="inf"):
    return {"shape": [size], "dtype": "float32", "minimum": low, "maximum": high}


def specs(observations=1, actions=1, low=-1, high=1):
    return task_specs({"observation": vector(observations), "action": vector(actions, low, high)})


def trajectory(observations, rewards, endings, samples=None):
    """Takes [envs, time] of rewards and endings, and one more step of observations."""
    types, discounts = np.moveaxis([[ENDINGS[each] for each in row] for row in endings], -1, 0)

    def padded(column, dtype=np.float32):
        column = np.asarray(column, dtype)
        return tf.constant(np.pad(column, [(0, 0), (0, 1), *[(0, 0)] * (column.ndim - 2)]))

    samples = padded(np.zeros((*types.shape, 1)) if samples is None else samples)
    return Trajectory(
        tf.constant(np.pad(types, [(0, 0), (1, 0)]), tf.int32),
        tf.constant(np.asarray(observations, np.float32)),
        samples,
        {"sample": samples},
        padded(types, np.int32),
        padded(rewards),
        padded(discounts),
    )


def random_trajectory(envs, time, observations=1, actions=1, seed=0):
    random = np.random.default_rng(seed)
    endings = np.full((envs, time), "goes_on", object)
    for env in range(0, envs, 3):  # So that the envs differ in their number of transitions.
        endings[env, 2:4] = "truncated", "reset"
    return trajectory(
        random.normal(3, 2, (envs, time + 1, observations)),
        random.normal(size=(envs, time)),
        endings,
        random.normal(size=(envs, time, actions)),
    )


def weights(agent, prefix="model/"):
    return {name: array for name, array in agent.snapshot().items() if name.startswith(prefix)}


def assert_same(left, right, tolerance=0):
    assert left.keys() == right.keys()
    for name in left:
        np.testing.assert_allclose(left[name], right[name], tolerance, tolerance, err_msg=name)
