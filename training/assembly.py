"""All that a run needs, built and tried before anything is written."""

import contextlib
import dataclasses
from collections.abc import Callable

from ..agents import Agent
from ..agents.algorithms.off_policy import OffPolicyAgent
from ..agents.data.replay import ReplayBuffer
from ..agents.optimizing.replicas import Replicas
from ..base import gin_text
from ..base.errors import ConfigError, Interrupted, cause_line
from ..config.bindings import Config
from ..envs import trial
from ..envs.backends.registry import backend_for
from ..envs.tf_environment import BatchedEnvironment
from ..runs import folder
from ..runs.archives import Record
from .callbacks import by_name
from .evaluation import Evaluator
from .request import Plan, Request, configure
from .sources.source import Source


@dataclasses.dataclass
class Components:
    env: BatchedEnvironment
    agent: Agent
    replay: ReplayBuffer | None
    source: Source
    evaluator: Evaluator

    @classmethod
    def build(
        cls,
        plan: Plan,
        config: Config,
        replicas: Replicas,
        cleanup: contextlib.ExitStack,
        check_for_stop: Callable[[], None] = lambda: None,
    ) -> "Components":
        seed = plan.experiment.seed or 0
        collector = plan.experiment.make_collector()
        if replicas.count > 1 and not collector.distributable:
            name = type(collector).__name__
            raise ConfigError(f"{name} cannot run on several replicas; use Rollouts.")
        env = cleanup.enter_context(plan.machine.open(plan.env, [seed], check_for_stop))
        simulation, specs = env.simulation, env.task.describe()
        agent = plan.experiment.make_agent(specs, replicas)
        score_goals = simulation.batch.score_goals if env.task.has_goals else None
        agent.connect(*collector.connect(env, agent), score_goals)
        simulation.current()  # An env may read bindings at its first reset.
        if runs_user_code := backend_for(plan.env).runs_user_code:
            rows = trial.try_out(simulation)
            if isinstance(agent, OffPolicyAgent) and agent.hindsight:
                trial.check_goal_functions(simulation, rows)
        evaluator = Evaluator(
            agent, plan.eval_env, specs, plan.evaluation, plan.machine, seed, check_for_stop
        )
        cleanup.callback(evaluator.close)
        if plan.evaluation.on_training_env:
            evaluator.borrow(env)
        elif plan.evaluation.env:
            evaluator.open()
        elif runs_user_code:
            _open_second_copy(evaluator, plan, simulation.seed_every_episode)
        config.check_all_used()
        replay = agent.replay if isinstance(agent, OffPolicyAgent) else None
        return cls(env, agent, replay, collector, evaluator)

    def info(self, plan: Plan, config: Config) -> Record:
        """Returns the contents of `run.json`."""
        return folder.run_info(plan.env.name, self.env.task.describe()) | {
            "env_is_function": "Env.id" not in gin_text.bindings(config.text())
        }


def _open_second_copy(evaluator: Evaluator, plan: Plan, seed_every_episode: bool) -> None:
    try:
        evaluator.open(seed_every_episode)
    except Interrupted:
        raise
    except Exception as error:
        raise ConfigError(
            f"Evaluation needs a second copy of {plan.env.name}, which did not start "
            f"({cause_line(error)}). If there can be only one, set "
            "Evaluation.on_training_env = True."
        ) from error


def check(request: Request, replica_count: int) -> None:
    """Raises what a new run would raise at start-up."""
    ancestor = None
    if request.init_from and not request.gin_files:
        ancestor = folder.RunFolder.existing(request.init_from)
    replicas = Replicas()
    replicas.count = replica_count
    with Config() as config, contextlib.ExitStack() as cleanup:
        configure(config, request, ancestor=ancestor)
        plan = Plan.from_gin()
        by_name(plan.experiment.callbacks)
        Components.build(plan, config, replicas, cleanup)
