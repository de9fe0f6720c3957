"""PettingZoo envs whose rewards can be worked out on paper."""

import gin
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


@gin.configurable
class Tolls(AECEnv):
    """The agents move in turn, `moves` times in all. An agent sees the number of the move.

    For move n, counted from 1, the mover is paid n, and each of the others 100 n times the action.
    """

    metadata = {"name": "tolls"}  # noqa: RUF012

    def __init__(self, moves=4, players=2, truncates=False):
        super().__init__()
        self.possible_agents = [f"p{seat}" for seat in range(players)]
        self.moves = moves
        self.truncates = truncates

    def observation_space(self, agent):
        return spaces.Box(0, 100, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {"action_mask": np.int8([0, 1, 1])} for agent in self.agents}
        self.agent_selection = self.agents[0]
        self.move = 1

    def observe(self, agent):
        return np.float32([self.move])

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        assert action in (1, 2)
        self._cumulative_rewards[mover] = 0
        self.rewards = dict.fromkeys(self.agents, 100 * self.move * action) | {mover: self.move}
        self._accumulate_rewards()
        if self.move == self.moves:
            ends = self.truncations if self.truncates else self.terminations
            ends.update(dict.fromkeys(self.agents, True))
        self.agent_selection = self.agents[self.move % len(self.agents)]
        self.move += 1


@gin.configurable
class Shifts(ParallelEnv):
    """'early' terminates in step 1, 'late' joins in step 2, and time runs out in step 4.

    An agent sees the step, and is paid 10 times the step plus its action.
    """

    metadata = {"name": "shifts"}  # noqa: RUF012
    possible_agents = ("early", "steady", "late")
    state_space = spaces.Box(0, 10, (2,))

    def __init__(self, odd_one=None):
        self.odd_one = odd_one

    def observation_space(self, agent):
        return spaces.Box(0, 10, (2 if agent == self.odd_one else 1,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def state(self):
        return np.float32([self.time, len(self.agents)])

    def reset(self, seed=None, options=None):
        self.agents = ["early", "steady"]
        self.time = 0
        return {agent: np.float32([0]) for agent in self.agents}, {}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents)
        self.time += 1
        rewards = {agent: 10 * self.time + action for agent, action in actions.items()}
        present = [*actions, "late"] if self.time == 2 else list(actions)
        terminations = {agent: agent == "early" for agent in present}
        truncations = dict.fromkeys(present, self.time == 4)
        self.agents = [each for each in present if not (terminations[each] or truncations[each])]
        observations = {agent: np.float32([self.time]) for agent in present}
        infos = {agent: {"is_success": agent != "early"} for agent in present}
        return observations, rewards, terminations, truncations, infos


@gin.configurable
class Roles(ParallelEnv):
    """Both agents see the same, and each is paid for naming its own seat."""

    metadata = {"name": "roles"}  # noqa: RUF012
    possible_agents = ("a", "b")

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return {agent: np.float32([0]) for agent in self.agents}, {}

    def step(self, actions):
        rewards = {agent: float(actions[agent] == seat) for seat, agent in enumerate(self.agents)}
        self.agents = []
        return {}, rewards, dict.fromkeys(rewards, True), {}, {}


@gin.configurable
def first_valid(observation):
    return observation["action_mask"].argmax()
