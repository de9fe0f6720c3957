"""Who plays the seats that are not the learner's."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Dict

from ...base.errors import ConfigError
from ...base.roles import ACTION_MASK
from ...base.state import Arrays
from .. import spaces
from ..backends import masks
from ..backends.pettingzoo.game import Game, SeatView
from ..spaces import Observation


class Turns(NamedTuple):
    """The seats that are to act now. Each array has a row for each of them."""

    games: np.ndarray  # Indices in the batch.
    seats: np.ndarray
    records: np.ndarray
    generators: Sequence[np.random.Generator]  # Of all games. A player draws from nothing else.

    def where(self, condition: np.ndarray) -> "Turns":
        columns = self.games[condition], self.seats[condition], self.records[condition]
        return Turns(*columns, self.generators)


class Others:
    """Players for a batch of games. These take any valid action, with equal chances."""

    def __init__(self, game: Game):
        self._game = game
        space = game.action_space
        self._lowest, self._highest = spaces.flat_bounds(space)
        self._is_discrete = spaces.discrete_entries(space)
        self._ends_in_mask = np.cumsum(masks.option_counts(space))
        self._is_continuous = any(isinstance(leaf, Box) for _, leaf in spaces.leaf_spaces(space))

    def begin(self, game: int) -> None:
        """Is told that a new game has started at that index."""

    def opening_moves(self, random: np.random.Generator) -> int:
        """Returns how many of a new game's first moves are random, those of the learner too."""
        return 0

    def act(self, turns: Turns) -> np.ndarray:
        """Returns the entries of an action for each turn."""
        return self.act_at_random(turns)

    def act_at_random(self, turns: Turns) -> np.ndarray:
        actions = np.zeros((len(turns.games), self._game.action_size))
        for action, game, mask in zip(actions, turns.games, turns.records["mask"], strict=True):
            random = turns.generators[game]
            if self._is_continuous:
                is_bounded = np.isfinite(self._highest - self._lowest)
                lowest = np.where(is_bounded, self._lowest, -1)
                highest = np.where(is_bounded, self._highest, 1)
                action[:] = np.clip(random.uniform(lowest, highest), self._lowest, self._highest)
            if self._ends_in_mask.size:
                preferences = random.random(self._ends_in_mask[-1]) + (mask if mask.size else 0)
                by_choice = np.split(preferences, self._ends_in_mask[:-1])
                options = [choice.argmax() for choice in by_choice]
                action[self._is_discrete] = self._lowest[self._is_discrete] + options
        return actions

    def snapshot(self) -> Arrays:
        """Returns what it remembers of the games under way."""
        return {}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Undoes `snapshot`."""


class FunctionOthers(Others):
    """Asks a user's function for each action.

    One that has a method `reset` may remember, so each seat of each game has a copy of its own.
    """

    def __init__(self, game: Game, function: Callable[[Observation], Observation]):
        super().__init__(game)
        name = getattr(function, "__name__", type(function).__name__)
        if isinstance(function, type):
            raise ConfigError(f"An opponent is a function or an instance, {name}(), not a class.")
        self._function = function
        self._copies: dict[int, dict[int, Callable]] = {}  # By game, and then by seat.
        self._actions = spaces.ActionReader(game.action_space, f"The function {name}")
        own_space = game.observation_space
        shows_mask = isinstance(own_space, Dict) and ACTION_MASK in own_space.spaces
        self._view = SeatView(game, bool(game.mask_size) and not shows_mask, False, False)

    def begin(self, game: int) -> None:
        self._copies.pop(game, None)

    def act(self, turns: Turns) -> np.ndarray:
        actions = []
        for game, seat, record in zip(turns.games, turns.seats, turns.records, strict=True):
            observation = self._view.observe(record.copy(), seat)
            if self._view.has_mask:  # Gymnasium's `sample` takes no other dtype.
                observation[ACTION_MASK] = observation[ACTION_MASK].astype(np.int8)
            action = self._player(game, seat)(observation)
            # Most games would count an invalid move as a loss, and so flatter the learner.
            actions.append(self._actions.entries(action, record["mask"]))
        return np.array(actions)

    def _player(self, game: int, seat: int) -> Callable:
        if not hasattr(self._function, "reset"):
            return self._function
        copies = self._copies.setdefault(game, {})
        if seat not in copies:
            player = copy.deepcopy(self._function)
            player.reset()
            copies[seat] = player
        return copies[seat]
