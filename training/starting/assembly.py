"""Builds all that a run needs, and tries it, before anything is written."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ...agents import Agent
from ...agents.optimizing.replicas import Replicas
from ...agents.policies.spec import PolicySpec
from ...base import gin_text
from ...base.errors import ConfigError, Interrupted, cause_line, first_message
from ...config.bindings import Config
from ...config.request import Request
from ...envs import Env, symmetry
from ...envs.backends.registry import backend_for
from ...envs.batch import Task
from ...envs.checking import trial
from ...envs.checking.symmetry import check_symmetries
from ...envs.env import SELF
from ...envs.spaces import Description
from ...envs.tf_environment import BatchedEnvironment
from ...runs import folder
from ...runs.archives import Record
from .. import choices, descriptions, robots
from ..callbacks import by_name
from ..descriptions import check_same_spaces
from ..evaluation import Evaluator
from ..games.self_play import OpponentPool, SelfPlay, SelfPlayOthers
from ..plan import Plan, configure
from ..playing import opponents
from ..running.components import Components
from ..sources.players import PolicyPlayer
from ..sources.source import OpenDataset, Source
from .origins import Origin, StoredTeacher

if TYPE_CHECKING:
    from ...formats.datasets import Dataset

_log = logging.getLogger(__name__)


def build(
    plan: Plan,
    config: Config,
    replicas: Replicas,
    cleanup: contextlib.ExitStack,
    check_for_stop: Callable[[], None] = lambda: None,
    origin: Origin | None = None,
    reads_dataset: bool = True,
    teacher: StoredTeacher | None = None,
    trust: bool = False,
) -> Components:
    """`cleanup` closes the envs. The agent has the policy of `origin`, but not yet its weights."""
    seed = plan.experiment.seed or 0
    collector = plan.experiment.make_collector(replicas)
    replicas.splits_batches = plan.experiment.split_over_replicas
    env_settings = dataclasses.replace(plan.env, count=replicas.share(plan.env.count))
    if origin and not origin.resumes and plan.env.action_mask is None:
        env_settings = env_settings.masked_as(descriptions.task_of(origin.stored.spec()))
    env = cleanup.enter_context(plan.machine.open(env_settings, [seed], check_for_stop))

    specs = env.task.describe()
    if symmetries := _symmetries(plan.env, env.task, origin):
        specs["symmetries"] = symmetries
    agent = _make_agent(plan, config, env.task, specs, replicas, origin, teacher)
    dataset = dataset_opener(plan, env.task) if reads_dataset else None
    source = collector.open(env, agent, dataset)
    if (
        source.replay
        and not origin
        and source.replay.settings.random_steps >= plan.experiment.steps
    ):
        _log.warning(
            "It will learn nothing, as the budget is within %s.random_steps = %d.",
            type(agent).__name__,
            source.replay.settings.random_steps,
        )
    _try_out(env, plan.env, source, symmetries_to_check=[] if origin else symmetries)
    own_callbacks = _seat_others(env, plan.env, agent, trust)

    evaluator = Evaluator(
        PolicyPlayer(agent.policy, plan.evaluation.deterministic, seed, replicas.index),
        plan.eval_env,
        specs,
        plan.evaluation,
        plan.machine,
        seed,
        replicas,
        opponents.for_env(plan.eval_env, agent.policy, plan.evaluation.deterministic, trust),
        check_for_stop,
    )
    cleanup.callback(evaluator.close)
    _open_evaluator(evaluator, plan, env)
    config.check_all_used()
    return Components(env, agent, source, evaluator, specs, own_callbacks)


def _seat_others(env: BatchedEnvironment, settings: Env, agent: Agent, trust: bool) -> list[object]:
    """Gives a game its other players, and returns the callbacks that keep those up to date."""
    if settings.opponent != SELF:
        env.seat(opponents.for_env(settings, agent.policy, deterministic=False, trust=trust))
        return []
    pool = OpponentPool(SelfPlay(), agent)
    env.seat(functools.partial(SelfPlayOthers, pool=pool))
    return [pool]


def _make_agent(
    plan: Plan,
    config: Config,
    task: Task,
    specs: Description,
    replicas: Replicas,
    origin: Origin | None,
    teacher: StoredTeacher | None,
) -> Agent:
    def choose_policy(configured: PolicySpec) -> PolicySpec:
        spec = origin.choose_policy(configured) if origin else configured
        spec = descriptions.with_deployment(spec, plan.env.name, specs, config.text())
        return _with_inner_wrappers(spec, task)

    load_teacher = functools.partial(teacher.policy, specs, plan.env.name) if teacher else None
    try:
        return plan.experiment.make_agent(specs, replicas, choose_policy, load_teacher)
    except ConfigError as error:
        # An experiment has an env of its own, which is easily taken by mistake.
        stored_env = origin.stored.spec().deployment.get("env_id") if origin else None
        if not stored_env or stored_env == plan.env.name:
            raise
        raise ConfigError(
            f"{first_message(error)} The env is {plan.env.name}, "
            f"and the stored policy is from {stored_env}."
        ) from None


def _with_inner_wrappers(spec: PolicySpec, task: Task) -> PolicySpec:
    """Adds those that an env function or a registration applies, which the config does not show."""
    configured = spec.deployment["wrappers"]
    configured_names = {gin_text.Reference(text).name.rpartition(".")[2] for text in configured}
    inner = [name for name in task.changing_wrappers if name not in configured_names]
    deployment = {**spec.deployment, "wrappers": [*inner, *configured]}
    return dataclasses.replace(spec, deployment=deployment)


def dataset_opener(plan: Plan, task: Task) -> OpenDataset | None:
    """Returns what opens the run's dataset and checks it against the env, if the run has one."""
    name = plan.experiment.dataset
    return functools.partial(_opened_dataset, name, task, plan.env.name) if name else None


@contextlib.contextmanager
def _opened_dataset(name: str, task: Task, env_name: str) -> Iterator["Dataset"]:
    from ...formats import datasets  # Other runs need not wait for Minari to load.

    with datasets.opened(name) as dataset:
        dataset.check_fits(task, env_name)
        yield dataset


def _try_out(
    env: BatchedEnvironment, settings: Env, source: Source, symmetries_to_check: list[Description]
) -> None:
    """Takes the few steps that show whether training on this env would give a right result."""
    simulation = env.simulation
    simulation.current()  # An env may read bindings at its first reset.
    is_users_env = backend_for(settings).runs_user_code
    if is_users_env:
        rows = trial.try_out(simulation)
        if source.replay and source.replay.settings.hindsight:
            trial.check_goal_functions(simulation, rows)
    # Those that our own simulators declare are checked by our tests.
    are_users_symmetries = is_users_env or settings.symmetry not in (True, "first")
    if symmetries_to_check and are_users_symmetries:
        check_symmetries(simulation, symmetries_to_check)


def _symmetries(env: Env, task: Task, origin: Origin | None) -> list[Description]:
    """Weights mean something only with the symmetries that they were trained with."""
    selected = symmetry.selected(env.symmetry, task.symmetries)
    wanted = [each.describe(task.observation_space, task.action_space) for each in selected]
    if origin is None:
        if env.symmetry and not wanted:
            _log.info("%s declares no symmetry, so it trains without one.", env.name)
        return wanted
    stored_task = descriptions.task_of(origin.stored.spec())
    stored = stored_task.get("symmetries", [])
    if _permutations(stored) != _permutations(wanted):
        _log.warning(
            "The policy keeps the symmetry that it has in %s%s, whatever Env.symmetry says.",
            origin.root,
            "" if stored else ", which is none",
        )
    if stored:
        check_same_spaces(stored_task, task.describe(), env.name)
    return stored


def _permutations(symmetries: list[Description]) -> list[tuple[Description, Description]]:
    return [(each["observation"], each["action"]) for each in symmetries]


def _open_evaluator(evaluator: Evaluator, plan: Plan, training_env: BatchedEnvironment) -> None:
    """Opens now what could fail. Our own simulators can wait for the first evaluation."""
    if plan.evaluation.on_training_env:
        evaluator.borrow(training_env)
    elif plan.evaluation.env:
        evaluator.open()
    elif backend_for(plan.env).runs_user_code:
        try:
            evaluator.open(training_env.simulation.seed_every_episode)
        except Interrupted:
            raise
        except Exception as error:
            raise ConfigError(
                f"Evaluation needs a second copy of {plan.env.name}, which did not start "
                f"({cause_line(error)}). If there can be only one, set "
                "Evaluation.on_training_env = True."
            ) from error


def run_info(components: Components, plan: Plan, config: Config) -> Record:
    """Returns the contents of `run.json`."""
    env_is_function = "Env.id" not in gin_text.bindings(config.text())
    return folder.run_info(plan.env.name, components.specs) | {"env_is_function": env_is_function}


def check(request: Request, replica_count: int) -> None:
    """Raises what a new run would raise at start-up, without reading its dataset or weights."""
    ancestor = None
    if request.init_from and not request.gin_files:
        ancestor = folder.RunFolder.existing(request.init_from)
    replicas = Replicas()
    replicas.count = replica_count
    with Config() as config, contextlib.ExitStack() as cleanup:
        configure(config, request, ancestor=ancestor)
        choices.bind(config)
        plan = Plan.from_gin()
        teacher = StoredTeacher.of(plan, None, request)
        robots.use_stored(plan.envs, teacher.run if teacher else ancestor)
        by_name(plan.experiment.callbacks)
        build(
            plan,
            config,
            replicas,
            cleanup,
            reads_dataset=False,
            teacher=teacher,
            trust=request.trust,
        )
