"""Compares the spaces that a model was trained on with those of the env."""

import contextlib
import io
import logging
from collections.abc import Iterator
from typing import NamedTuple

import gymnasium
import numpy as np

from ...base.errors import ConfigError
from ...envs import spaces
from ...envs.batch import Task
from . import inert_pickle
from .files import Model
from .inert_pickle import Call, to_array

_log = logging.getLogger(__name__)


class _Leaf(NamedTuple):
    kind: str
    low: np.ndarray
    high: np.ndarray
    is_image: bool = False

    def __str__(self) -> str:
        ends = (np.unique(e)[0] if np.unique(e).size == 1 else e.ravel() for e in self[1:3])
        return "{}{} from {} to {}".format(self.kind, self.low.shape, *ends)


def observed(model: Model) -> dict[str, _Leaf]:
    """Is empty if the model's space cannot be read."""
    with contextlib.suppress(ValueError):
        return _stored(model, "observation")
    return {}


def _stored(model: Model, role: str) -> dict[str, _Leaf]:
    return dict(_stored_leaves(inert_pickle.read(io.BytesIO(model.pickled(f"{role}_space"))), role))


def check_same(model: Model, task: Task, frames: int) -> None:
    """`frames` is how many observations the model sees together."""
    for role, space in (("observation", task.observation_space), ("action", task.action_space)):
        try:
            theirs = _stored(model, role)
        except ValueError as error:
            _log.warning("The model's %s space cannot be compared with the env's: %s.", role, error)
            continue
        found = dict(spaces.leaves(space, space, role))
        for name in [name for name, each in found.items() if isinstance(each, spaces.ActionMask)]:
            del found[name]
            theirs.pop(name, None)
            if role in theirs and len(found) == 1:  # The mask has made a Dict of it.
                found = {role: found.popitem()[1]}
        if theirs.keys() != found.keys():
            raise ConfigError(f"The model has {sorted(theirs)}, and the env has {sorted(found)}.")
        for name, leaf in theirs.items():
            ours = _leaf(found[name])
            if leaf.is_image and ours.low.ndim == 3:
                ours = _as_they_see_it(ours, frames)
            _compare(name, leaf, ours, is_action=role == "action")


def _as_they_see_it(image: _Leaf, frames: int) -> _Leaf:
    axes = (0, 1, 2) if np.argmin(image.low.shape) == 0 else (2, 0, 1)
    low, high = (np.tile(end.transpose(axes), (frames, 1, 1)) for end in (image.low, image.high))
    return image._replace(low=low, high=high)


def _compare(name: str, theirs: _Leaf, ours: _Leaf, is_action: bool) -> None:
    message = f"The model's {name} is {theirs}, and the env's is {ours}."
    if theirs.kind != ours.kind or theirs.low.shape != ours.low.shape:
        raise ConfigError(message)
    first, second = (np.clip([leaf.low, leaf.high], -1e30, 1e30) for leaf in (theirs, ours))
    if not np.allclose(first, second, 1e-5, 1e-6):
        if is_action or theirs.is_image or ours.kind != "Box":
            raise ConfigError(message)
        _log.warning("%s Is it the same env?", message)


def _leaf(space: gymnasium.Space) -> _Leaf:
    kinds = (
        kind.__name__ for kind in type(space).__mro__ if kind.__module__.startswith("gymnasium")
    )
    low, high = (np.broadcast_to(end, space.shape or ()) for end in spaces.bounds(space))
    return _Leaf(next(kinds), low, high)


def _stored_leaves(space: Call, name: str) -> Iterator[tuple[str, _Leaf]]:
    """Stable-Baselines3 counts choices from 0, whatever a space's start."""
    kind, fields = space.name.rpartition(".")[2], space.state
    if kind == "Dict":
        parts = fields["spaces"].items if isinstance(fields["spaces"], Call) else fields["spaces"]
        for key, part in parts.items():
            yield from _stored_leaves(part, f"{name}[{key!r}]")
    elif kind == "Box":
        low, high = to_array(fields["low"]), to_array(fields["high"])
        is_bytes = fields["dtype"].arguments[0] == "u1" and (low == 0).all() and (high == 255).all()
        yield name, _Leaf(kind, low, high, is_image=is_bytes and low.ndim == 3)
    elif kind in ("Discrete", "MultiDiscrete"):
        counts = to_array(fields["n" if kind == "Discrete" else "nvec"])
        yield name, _Leaf(kind, 0 * counts, counts - 1)
    elif kind == "MultiBinary":
        shape = fields.get("_shape") or fields["shape"]
        yield name, _Leaf(kind, np.zeros(shape), np.ones(shape))
    else:
        raise ValueError(f"it is a {kind}")
