"""The symmetries of a task, as signed permutations of its observations and actions."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete, MultiDiscrete

from ..base.errors import ConfigError
from ..base.settings import Natural, Settings, configurable
from . import spaces


@configurable
@dataclasses.dataclass
class Symmetry(Settings):
    """A mirror image or a rotation that leaves the task the same.

    Entries count from 0 through the flattened space, with a Dict's keys in sorted order.

    Attributes:
        observations: For each entry of the image, the entry that it is taken from. None leaves
            all in place.
        negated_observations: The entries of the image that change their sign.
        actions: As `observations`.
        negated_actions: As `negated_observations`.
    """

    observations: Sequence[Natural] | None = None
    negated_observations: Sequence[Natural] = ()
    actions: Sequence[Natural] | None = None
    negated_actions: Sequence[Natural] = ()

    def describe(self, observation_space: Space, action_space: Space) -> spaces.Description:
        """Returns both maps in full, as JSON-ready data, or refuses one that does not fit."""
        return {
            "observation": _checked(
                "observations", self.observations, self.negated_observations, observation_space
            ),
            "action": _checked("actions", self.actions, self.negated_actions, action_space),
        }


def declared(value: object) -> tuple[Symmetry, ...]:
    """Reads an env's `symmetries`: one or several, each a `Symmetry` or a dict of its settings."""
    listed: Sequence = value if isinstance(value, Sequence) else [value]
    try:
        return tuple(each if isinstance(each, Symmetry) else Symmetry(**each) for each in listed)
    except TypeError as error:
        raise ConfigError(
            f"A symmetry is a Symmetry, or a dict of its settings: {str(error).splitlines()[0]}."
        ) from None


def mirrored(values: np.ndarray, map_: Mapping[str, Sequence[int]]) -> np.ndarray:
    """Applies one of the maps of `Symmetry.describe` along the last axis."""
    return values[..., map_["sources"]] * np.array(map_["signs"], np.float32)


def _checked(
    what: str, sources: Sequence[int] | None, negated: Sequence[int], space: Space
) -> dict[str, list[int]]:
    for name, leaf in spaces.leaf_spaces(space):
        if isinstance(leaf, Discrete | MultiDiscrete) or (
            what == "actions" and spaces.action_dtype(leaf).kind != "f"
        ):
            part = name.replace("observation", what, 1)
            raise ConfigError(f"A Symmetry needs continuous {what}, and {part} is {leaf}.")
    low, high = ends = spaces.flat_bounds(space)
    entries = range(len(low))
    sources = entries if sources is None else sources
    if sorted(sources) != list(entries):
        faults = {
            "lacks": sorted(set(entries) - set(sources)),
            "repeats": sorted({each for each in sources if sources.count(each) > 1}),
            "has": sorted(set(sources) - set(entries)),
        }
        found = " and ".join(f"{verb} {listed}" for verb, listed in faults.items() if listed)
        raise ConfigError(
            f"Symmetry.{what} must be a permutation of 0 to {len(low) - 1}, and it {found}."
        )
    if strays := sorted(set(negated) - set(entries)):
        raise ConfigError(f"Symmetry.negated_{what} has {strays}, of only {len(low)} entries.")
    map_ = {"sources": list(sources), "signs": [-1 if each in negated else 1 for each in entries]}
    image = np.sort(mirrored(ends, map_), axis=0)
    if (wrong := np.flatnonzero(~np.isclose(image, ends, 1e-4, 1e-6).all(axis=0))).size:
        at = wrong[0]
        raise ConfigError(
            f"The Symmetry does not fit the bounds of {what} {wrong.tolist()}: it takes "
            f"[{image[0, at]:g}, {image[1, at]:g}] to an entry of [{low[at]:g}, {high[at]:g}]."
        )
    return map_
