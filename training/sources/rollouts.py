"""Experience in rollouts of a fixed length."""

import dataclasses
from collections.abc import Sequence

from tf_agents.trajectories import Trajectory

from ...agents import Agent
from ...base.settings import Count, configurable
from ...envs.tf_environment import BatchedEnvironment
from .source import Collector, check_rows_fit


@configurable
@dataclasses.dataclass
class Rollouts(Collector):
    """Gathers `horizon` steps of every env. Episodes carry on from one rollout to the next.

    Attributes:
        horizon: The steps of each env in one update.
        restart_every: Restarts episodes after this many steps, so that training sees more starts.
            One env in eight still plays whole episodes, for the score.
    """

    horizon: Count = 128
    restart_every: Count | None = None

    def connect(self, env: BatchedEnvironment, agent: Agent) -> tuple[int, int]:
        what = f"Rollouts.horizon = {self.horizon} with Env.count = {env.batch_size}"
        check_rows_fit(self.horizon * env.batch_size, env, agent, what)
        self._attach(env, agent, self.horizon)
        return env.batch_size, self.horizon

    def next(self, steps_left: int) -> tuple[int, list[Trajectory]]:
        before = self._simulation.episodes.steps
        start = self._agent.collect_policy.start_info(self.driver.policy_state)
        experience = self.driver.run()
        assert experience
        experience = experience.replace(policy_info=experience.policy_info | start)
        return self._simulation.episodes.steps - before, [experience]

    def start_afresh(self, seed: Sequence[int]) -> None:
        super().start_afresh(seed)
        self._simulation.restart_every(self.restart_every)
