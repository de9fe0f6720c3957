"""All that a run needs, built and checked before anything is written."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

from ..agents import Agent
from ..agents.optimizing.replicas import Replicas
from ..base.errors import ConfigError
from ..base.limits import check_fits
from ..config import files as gin_files
from ..config.bindings import Config
from ..envs.tf_environment import BatchedEnvironment
from ..runs import folder
from .evaluation import Evaluator
from .request import Plan, Request, configure
from .sources.rollouts import Collector


@dataclasses.dataclass
class Parts:
    env: BatchedEnvironment
    agent: Agent
    collector: Collector
    evaluator: Evaluator

    @classmethod
    def build(
        cls,
        plan: Plan,
        config: Config,
        replicas: Replicas,
        cleanup: contextlib.ExitStack,
        check_for_stop: Callable[[], None] = lambda: None,
    ) -> "Parts":
        seed = plan.experiment.seed or 0
        collector = plan.experiment.make_collector()
        if replicas.count > 1 and not collector.distributable:
            name = type(collector).__name__
            raise ConfigError(f"{name} cannot run on several replicas; use Rollouts.")
        env = cleanup.enter_context(plan.machine.open(plan.env, [seed], check_for_stop))
        specs = env.task.describe()
        agent = plan.experiment.make_agent(specs, replicas)
        score_goals = env.batch.score_goals if env.task.has_goals else None
        agent.connect(env.batch_size, score_goals, check_fits)
        collector.connect(env, agent.collect_policy)
        evaluator = Evaluator(
            agent, plan.eval_env, specs, plan.evaluation, plan.machine, seed, check_for_stop
        )
        cleanup.callback(evaluator.close)
        if plan.evaluation.env:  # The training env needs no second check.
            evaluator.open()
        env.start()  # A careless env shows at its first reset, and may read bindings there.
        config.check_all_used()
        return cls(env, agent, collector, evaluator)

    def info(self, plan: Plan, config: Config) -> dict[str, Any]:
        """Returns the contents of `run.json`."""
        return folder.run_info(plan.env.name, self.env.task.describe()) | {
            "env_is_function": "Env.id" not in gin_files.bindings(config.text())
        }


def check(request: Request, replica_count: int) -> None:
    """Raises what a new run would raise at start-up."""
    ancestor = None
    if request.init_from and not request.gin_files:
        ancestor = folder.RunFolder.existing(request.init_from)
    replicas = Replicas()
    replicas.count = replica_count
    with Config() as config, contextlib.ExitStack() as cleanup:
        configure(config, request, ancestor=ancestor)
        Parts.build(Plan.from_gin(), config, replicas, cleanup)
