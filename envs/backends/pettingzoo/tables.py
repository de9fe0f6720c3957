"""One copy of a PettingZoo env, which keeps the records of its seats up to date."""

import abc
import collections
import functools
import logging
import math
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ....base.errors import ConfigError
from ... import spaces
from ...batch import Task
from ...env import Env
from ...spaces import Observation
from .. import masks
from ..gymnasium import results
from .game import Game, Status

if TYPE_CHECKING:
    from pettingzoo import AECEnv, ParallelEnv

_log = logging.getLogger(__name__)
_Actions = Mapping[Hashable, Observation]


class Table(abc.ABC):
    """Writes into `records`, which has a `Game.record_dtype` for each seat.

    Attributes:
        infos: The latest of each seat.
        age: The moves of this game so far.
    """

    def __init__(self, env: "AECEnv | ParallelEnv", game: Game, settings: Env, records: np.ndarray):
        self.env = env
        self.infos: list[object] = [None] * game.seats
        self.age = 0
        self._game = game
        self._records = records
        self._status = records["status"]
        self._totals = records["total"]
        self._agents = list(env.possible_agents)
        self._seats = {agent: seat for seat, agent in enumerate(self._agents)}
        own_task = Task(game.observation_space, game.action_space, None)
        self._observations = results.ObservationReader(own_task, settings)
        self._masks = None
        if game.mask_size:
            self._masks = masks.MaskReader(game.observation_space, game.action_space)

    @abc.abstractmethod
    def _reset(self, seed: int) -> None: ...

    @abc.abstractmethod
    def _step(self, actions: _Actions) -> None: ...

    def start(self, seed: int) -> None:
        self._records[...] = np.zeros((), self._records.dtype)
        self._records["mask"] = True
        self.age = 0
        self._reset(seed)
        if not (self._status == Status.TO_ACT).any():
            raise ConfigError(
                "After the env's reset(), none of its agents can act. Have it set "
                "self.agents = list(self.possible_agents), as a copy."
            )
        self._read_state()

    def play(self, actions: np.ndarray) -> None:
        """Takes a row for each seat, and gives the env those of the seats that are to act."""
        seats = np.flatnonzero(self._status == Status.TO_ACT)
        self._status[seats] = Status.WAITING
        self.age += 1
        own = spaces.unflattened(self._game.action_space, actions[seats])
        self._step({self._agents[seat]: each for seat, each in zip(seats, own, strict=True)})
        self._read_state()

    @property
    def is_over(self) -> bool:
        return not self.env.agents

    def _read_state(self) -> None:
        if not self._game.state_space:
            return
        state = np.asarray(self.env.state())
        if state.shape != self._game.state_space.shape:
            raise ConfigError(
                f"The env's state() has the shape {state.shape}, but its state_space says "
                f"{self._game.state_space.shape}. To do without it, set Env.central_critic = False."
            )
        self._records["state"] = state

    def _seat_of(self, agent: Hashable) -> int:
        if agent not in self._seats:
            raise ConfigError(f"The env's agent {agent!r} is not among its possible_agents.")
        return self._seats[agent]

    def _pay(self, agent: Hashable, reward: object) -> None:
        self._totals[self._seat_of(agent)] += results.one_number("reward", reward)

    def _show(
        self, agent: Hashable, status: Status, observation: Observation, info: object
    ) -> None:
        """An agent that is done may have no observation, and then keeps its last."""
        seat = self._seat_of(agent)
        is_done = status != Status.TO_ACT
        self._status[seat] = status
        self.infos[seat] = info
        if observation is None:
            if is_done:
                return
            raise ConfigError(f"The env has no observation for {agent!r}, which is to act.")
        record = self._records[seat]
        leaves = self._observations.leaves(observation)
        for name, leaf in zip(self._game.observation_leaves, leaves, strict=True):
            record[name] = leaf
        if self._masks:
            record["mask"] = self._masks.read(masks.find(observation, info), is_done)

    def _end_those_that_left(self) -> None:
        """Terminates the agents that the env has dropped without saying that they were done."""
        for seat in np.flatnonzero(self._status == Status.WAITING):
            if self._agents[seat] not in self.env.agents:
                self._status[seat] = Status.TERMINATED


class ParallelTable(Table):
    def _reset(self, seed: int) -> None:
        observations, infos = first_results(self.env, seed)
        for agent in self.env.agents:
            self._show(agent, Status.TO_ACT, observations.get(agent), infos.get(agent))

    def _step(self, actions: _Actions) -> None:
        returned = self.env.step(actions)
        if len(returned) != 5 or not all(isinstance(part, Mapping) for part in returned):
            kinds = ", ".join(type(part).__name__ for part in returned)
            raise ConfigError(
                f"The env's step() returned ({kinds}). A ParallelEnv returns five dicts by agent: "
                "observations, rewards, terminations, truncations and infos."
            )
        observations, rewards, terminations, truncations, infos = returned
        for agent, reward in rewards.items():
            self._pay(agent, reward)
        for agent in dict.fromkeys([*actions, *self.env.agents]):
            status = _status(terminations.get(agent), truncations.get(agent))
            if status == Status.TO_ACT and agent not in self.env.agents:
                status = Status.TERMINATED
            self._show(agent, status, observations.get(agent), infos.get(agent))

    @property
    def is_over(self) -> bool:
        # Some envs end all their agents, and leave `agents` as it was.
        return not (self._status == Status.TO_ACT).any()


class TurnBasedTable(Table):
    def _reset(self, seed: int) -> None:
        self.env.reset(seed=seed)
        self._announced = collections.defaultdict[Hashable, float](float)
        self._go_to_next_turn()

    def _step(self, actions: _Actions) -> None:
        (action,) = actions.values()
        self._take(action)
        self._go_to_next_turn()

    def _take(self, action: Observation) -> None:
        self.env.step(action)
        for agent, reward in self.env.rewards.items():
            self._announced[agent] += results.one_number("reward", reward)

    def _check_accumulated(self, agent: Hashable, reward: float) -> None:
        """Either of the two may be the one that the env's author meant, so this only warns."""
        if self.age and not math.isclose(
            reward, self._announced[agent], rel_tol=1e-4, abs_tol=1e-4
        ):
            _warn_of_two_rewards()
        self._announced[agent] = 0

    def _go_to_next_turn(self) -> None:
        """Pays each agent as its turn comes, for all since its last. One that is done retires."""
        retired = set()
        while self.env.agents:
            agent = self.env.agent_selection
            if agent in retired:
                raise ConfigError(
                    f"The env still has {agent!r} after its step(None). Begin step() with "
                    "self._was_dead_step(action) for an agent that is done."
                )
            observation, reward, terminated, truncated, info = self.env.last()
            status = _status(terminated, truncated)
            self._pay(agent, reward)
            self._check_accumulated(agent, results.one_number("reward", reward))
            self._show(agent, status, observation, info)
            if status == Status.TO_ACT:
                break
            self._take(None)
            retired.add(agent)
        self._end_those_that_left()


@functools.cache  # So that it warns once.
def _warn_of_two_rewards() -> None:
    _log.warning(
        "The env's last() does not give the sum of its `rewards` since the agent's turn, and "
        "Antics goes by last(). In step(), set self._cumulative_rewards[agent] = 0 for the agent "
        "that moves, set all of self.rewards anew, and then call self._accumulate_rewards()."
    )


def first_results(env: "ParallelEnv", seed: int) -> tuple[Mapping, Mapping]:
    """Resets the env, and returns its observations and its infos."""
    returned = env.reset(seed=seed)
    if not (isinstance(returned, tuple) and len(returned) == 2):
        raise ConfigError("The reset() of a ParallelEnv must return (observations, infos).")
    observations, infos = returned
    return observations, infos or {}


def _status(terminated: object, truncated: object) -> Status:
    if terminated:
        return Status.TERMINATED
    return Status.TRUNCATED if truncated else Status.TO_ACT
