"""What a game is to Antics: seats with the same spaces, and a record of each."""

import dataclasses
import enum
import functools

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from ....base import roles
from ....base.errors import ConfigError
from ... import spaces
from ...batch import Task
from ...spaces import Observation
from ..masks import MaskReader


class Status(enum.IntEnum):
    ABSENT = 0  # It has not been seen in this game yet.
    WAITING = 1
    TO_ACT = 2
    TERMINATED = 3
    TRUNCATED = 4


@dataclasses.dataclass(frozen=True)
class Game:
    """What all the copies of a game have in common.

    Attributes:
        agents: The name of each seat.
        is_turn_based: Otherwise all the agents act at once.
        observation_space: Of one agent, as the env declares it.
        action_space: Of one agent.
        mask_size: The options of an agent's action mask, or 0 if the game has none.
        state_space: That of the env's `state()`, if the critic is to see it.
    """

    agents: tuple[str, ...]
    is_turn_based: bool
    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    mask_size: int
    state_space: Box | None

    @property
    def seats(self) -> int:
        return len(self.agents)

    @functools.cached_property
    def action_size(self) -> int:
        return spaces.entry_count(self.action_space)

    @functools.cached_property
    def observation_leaves(self) -> dict[str, gymnasium.Space]:
        return dict(spaces.leaf_spaces(self.observation_space))

    @functools.cached_property
    def record_dtype(self) -> np.dtype:
        """What an agent saw last, with its `Status` and the total of its rewards in this game."""
        fields: list[tuple[str, str, tuple[int, ...]]] = [
            ("status", "i1", ()),
            ("total", "f8", ()),
            ("mask", "?", (self.mask_size,)),
            ("state", "f4", self.state_space.shape if self.state_space else (0,)),
        ]
        for name, leaf in self.observation_leaves.items():
            fields.append((name, spaces.leaf_dtype(leaf).str, leaf.shape or ()))
        return np.dtype(fields)

    def own_observation(self, records: np.ndarray) -> Observation:
        """Returns the observation of one record, or of several, in the env's own structure."""
        leaves = (records[name] for name in self.observation_leaves)
        return spaces.nested(self.observation_space, leaves)


@dataclasses.dataclass
class GameTask(Task):
    """A whole game as one env. Its observation is the bytes of its seats' records.

    Its action has the entries of each seat's, which are NaN for a seat that does not act.
    """

    game: Game = dataclasses.field(kw_only=True)


@dataclasses.dataclass(frozen=True)
class SeatView:
    """What a policy observes from a seat: the agent's own observation, and what is added to it."""

    game: Game
    has_mask: bool
    has_index: bool
    has_state: bool

    @functools.cached_property
    def space(self) -> gymnasium.Space:
        game = self.game
        own = game.observation_space
        added: dict[str, gymnasium.Space] = {}
        if self.has_index:
            added[roles.AGENT_INDEX] = Discrete(game.seats)
        if self.has_state and game.state_space:
            added[roles.CENTRAL_STATE] = game.state_space
        if isinstance(own, Dict) and (taken := sorted(added.keys() & own.keys())):
            raise ConfigError(f"Antics adds the key '{taken[0]}', which the observation has.")
        if self.has_mask:
            own = MaskReader(own, game.action_space).observation_space
        if not added:
            return own
        return Dict({**(own.spaces if isinstance(own, Dict) else {"observation": own}), **added})

    def observe(self, records: np.ndarray, seats: np.ndarray) -> Observation:
        """Returns a batch of observations, with a row for each record."""
        own = self.game.own_observation(records)
        if not isinstance(self.space, Dict):
            return own
        by_key = own if isinstance(self.game.observation_space, Dict) else {"observation": own}
        added = {
            roles.AGENT_INDEX: (self.has_index, seats),
            roles.CENTRAL_STATE: (self.has_state, records["state"]),
            roles.ACTION_MASK: (self.has_mask, records["mask"]),
        }
        return by_key | {key: values for key, (is_seen, values) in added.items() if is_seen}
