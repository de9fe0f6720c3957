"""Experience in rollouts of a fixed length."""

import dataclasses

from ...agents import Agent
from ...agents.data.replay import ExperienceShape
from ...agents.types import Nest
from ...base.settings import Count, Fraction, configurable
from ...envs.tf_environment import BatchedEnvironment
from .source import Collected, Collector, EnvSource, OpenDataset, check_rows_fit


@configurable
@dataclasses.dataclass(frozen=True)
class Rollouts(Collector):
    """Gathers `horizon` steps of every env. Episodes carry on from one rollout to the next.

    Attributes:
        horizon: The steps of each env in one update.
        restart_every: Restarts episodes after this many steps, so that training sees more starts.
            One env in eight still plays whole episodes, for the score.
        restart_until: The share of the budget after which every env plays whole episodes.
    """

    horizon: Count = 128
    restart_every: Count | None = None
    restart_until: Fraction = 1.0

    supports_replicas = True

    def open(
        self, env: BatchedEnvironment, agent: Agent, dataset: OpenDataset | None = None
    ) -> "RolloutSource":
        what = f"Rollouts.horizon = {self.horizon} with Env.count = {env.batch_size}"
        check_rows_fit(self.horizon * env.batch_size, env, agent, what)
        return RolloutSource(self, env, agent)


class RolloutSource(EnvSource):
    def __init__(self, settings: Rollouts, env: BatchedEnvironment, agent: Agent):
        shape = ExperienceShape(env.batch_size, settings.horizon)
        super().__init__(env, agent, shape, settings.horizon)
        self._settings = settings

    def next(self, steps_left: int) -> Collected:
        self._schedule_restarts()
        steps_before = self._simulation.episodes.steps
        start_info = self._start_info()
        experience = self.driver.run()
        assert experience
        experience = experience.replace(policy_info=experience.policy_info | start_info)
        return self._for_update(self._simulation.episodes.steps - steps_before, experience)

    def _start_info(self) -> dict[str, Nest]:
        return self._agent.collect_policy.start_info(self.driver.policy_state)

    def _schedule_restarts(self) -> None:
        is_early = self._agent.progress.numpy() <= self._settings.restart_until
        self._simulation.restart_every(self._settings.restart_every if is_early else None)
