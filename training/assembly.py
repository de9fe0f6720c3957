"""All that a run needs, built and tried before anything is written."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable

from ..agents import Agent
from ..agents.algorithms.off_policy import OffPolicyAgent
from ..agents.data.replay import ReplayBuffer
from ..agents.optimizing.replicas import Replicas
from ..base import gin_text
from ..base.errors import ConfigError, Interrupted, cause_line
from ..config.bindings import Config
from ..envs import Env, symmetry, trial
from ..envs.backends.registry import backend_for
from ..envs.batch import Task
from ..envs.spaces import Description
from ..envs.symmetry_check import check_symmetries
from ..envs.tf_environment import BatchedEnvironment
from ..runs import folder
from ..runs.archives import Record
from . import robots
from .callbacks import by_name
from .evaluation import Evaluator, check_same_spaces
from .request import Plan, Request, configure
from .sources.offline import Offline, fill
from .sources.source import Source

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Components:
    env: BatchedEnvironment
    agent: Agent
    source: Source
    evaluator: Evaluator
    specs: Description  # What the agent is for, as `run.json` holds it.

    @classmethod
    def build(
        cls,
        plan: Plan,
        config: Config,
        replicas: Replicas,
        cleanup: contextlib.ExitStack,
        check_for_stop: Callable[[], None] = lambda: None,
        origin: folder.RunFolder | None = None,
    ) -> "Components":
        """`origin` is the run whose weights the agent will get."""
        seed = plan.experiment.seed or 0
        collector = plan.experiment.make_collector()
        if replicas.count > 1 and not collector.distributable:
            name = type(collector).__name__
            raise ConfigError(f"{name} cannot run on several replicas; use Rollouts.")
        replicas.splits_batches = plan.experiment.split_over_replicas
        own = dataclasses.replace(plan.env, count=replicas.share(plan.env.count))
        env = cleanup.enter_context(plan.machine.open(own, [seed], check_for_stop))
        simulation, specs = env.simulation, env.task.describe()
        if symmetries := _symmetries(plan.env, env.task, origin):
            specs["symmetries"] = symmetries
        agent = plan.experiment.make_agent(specs, replicas)
        score_goals = simulation.batch.score_goals if env.task.has_goals else None
        agent.connect(*collector.connect(env, agent), score_goals)
        simulation.current()  # An env may read bindings at its first reset.
        if runs_user_code := backend_for(plan.env).runs_user_code:
            rows = trial.try_out(simulation)
            if isinstance(agent, OffPolicyAgent) and agent.hindsight:
                trial.check_goal_functions(simulation, rows)
        if (
            symmetries
            and not origin
            and (runs_user_code or plan.env.symmetry not in (True, "first"))
        ):
            check_symmetries(simulation, symmetries)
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
        return cls(env, agent, collector, evaluator, specs)

    @property
    def replay(self) -> ReplayBuffer | None:
        """The buffer that the run must store. An offline one is read from its dataset again."""
        is_stored = not isinstance(self.source, Offline)
        return self.agent.replay if is_stored and isinstance(self.agent, OffPolicyAgent) else None

    def load_dataset(self, plan: Plan) -> None:
        if not (plan.experiment.dataset and isinstance(self.agent, OffPolicyAgent)):
            return
        from ..formats import datasets  # Other runs need not wait for Minari to load.

        with datasets.opened(plan.experiment.dataset) as dataset:
            dataset.check_fits(self.env.task, plan.env.name)
            if isinstance(self.source, Offline):
                self.source.load(self.agent, dataset, self.env.task)
            else:
                fill(self.agent, dataset, self.env.task)

    def info(self, plan: Plan, config: Config) -> Record:
        """Returns the contents of `run.json`."""
        return folder.run_info(plan.env.name, self.specs) | {
            "env_is_function": "Env.id" not in gin_text.bindings(config.text())
        }


def _symmetries(env: Env, task: Task, origin: folder.RunFolder | None) -> list[Description]:
    """Weights mean something only with the symmetries that they were trained with."""
    if env.symmetry is False and task.symmetries and backend_for(env).runs_user_code:
        _log.warning("The env declares a symmetry, which is not used. Set Env.symmetry = True.")
    if env.symmetry in (True, "first"):
        listed = task.symmetries[: 1 if env.symmetry == "first" else None]
    else:
        listed = symmetry.declared(env.symmetry or ())
    wanted = [each.describe(task.observation_space, task.action_space) for each in listed]
    if origin is None:
        if env.symmetry and not wanted:
            _log.info("%s declares no symmetry, so it trains without one.", env.name)
        return wanted
    if (stored := origin.specs.get("symmetries", [])) != wanted:
        _log.warning(
            "The policy keeps the symmetry that it has in %s%s, whatever Env.symmetry says.",
            origin.root,
            "" if stored else ", which is none",
        )
    if stored:
        check_same_spaces(origin.specs, task.describe(), env.name)
    return stored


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
        robots.use_stored(plan.envs, ancestor)
        by_name(plan.experiment.callbacks)
        Components.build(plan, config, replicas, cleanup)
