"""An agent's variables as named arrays, and back."""

from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf

from ..base.errors import ConfigError
from ..base.state import Arrays
from .types import State, Weighted

Variables = dict[str, tf.Variable]


def named_variables(state: State) -> Variables:
    return dict(_walk("", state))


def _walk(prefix: str, state: State) -> Iterator[tuple[str, tf.Variable]]:
    for name, node in state.items():
        if isinstance(node, tf.Variable):
            yield prefix + name, node
        elif node is not None:
            yield from _walk(
                f"{prefix}{name}/", node if isinstance(node, Mapping) else node.state()
            )


def trainable_variables(**parts: Weighted) -> Variables:
    wanted = {id(variable) for part in parts.values() for variable in part.trainable}
    return {name: each for name, each in named_variables(parts).items() if id(each) in wanted}


def snapshot(state: State) -> Arrays:
    return {name: np.asarray(each.numpy()) for name, each in named_variables(state).items()}


def misfits(state: State, arrays: Mapping[str, np.ndarray], prefix: str = "") -> list[str]:
    """Says which of the names that start with `prefix` differ in shape, or are on one side only."""
    ours = {name: tuple(each.shape) for name, each in named_variables(state).items()}
    stored = {name: array.shape for name, array in arrays.items()}
    return [
        f"{name} is {stored.get(name, 'absent')} there and {ours.get(name, 'absent')} here"
        for name in ours | stored
        if name.startswith(prefix) and ours.get(name) != stored.get(name)
    ]


def restore(state: State, arrays: Mapping[str, np.ndarray], prefix: str = "") -> None:
    """Sets all the variables whose names start with `prefix`, or refuses and sets none."""
    if found := misfits(state, arrays, prefix):
        more = f", and {len(found) - 3} more" if len(found) > 3 else ""
        raise ConfigError(f"The checkpoint does not fit this agent: {'; '.join(found[:3])}{more}.")
    for name, variable in named_variables(state).items():
        if name.startswith(prefix):
            variable.assign(arrays[name])
