"""The settings of a run, beside those of its agent and its environment."""

import contextlib
import copy
import dataclasses
import re
import typing
from collections.abc import Callable, Sequence
from typing import Annotated

from .. import agents
from ..agents.optimizing.replicas import Replicas
from ..agents.policies.policy import Policy
from ..agents.policies.spec import PolicySpec
from ..base.errors import ConfigError
from ..base.limits import OUTAGE_SECONDS, WORKER_TIMEOUT, available_cpus
from ..base.settings import (
    Count,
    Natural,
    NonNegative,
    Positive,
    Rule,
    Settings,
    configurable,
    whole_number,
)
from ..envs import Env
from ..envs.spaces import Description
from ..envs.specs import task_specs
from ..envs.tf_environment import BatchedEnvironment
from . import curricula, devices, resolving  # noqa: F401 (the first registers its gin name)
from .games import self_play  # noqa: F401 (it registers its gin name)
from .sources import episodes, offline  # noqa: F401 (they register their gin names)
from .sources.rollouts import Rollouts
from .sources.source import Collector

_Device = Annotated[
    str,
    Rule[str](
        "such as 'cpu', 'gpu' or 'gpu:1'",
        lambda name: bool(re.fullmatch(r"(?i)[cg]pu(:\d+)?", name)),
    ),
]
_Threads = Annotated[int, whole_number(1, 1024)]
_Episodes = Annotated[int, whole_number(1, 10_000_000)]


@configurable
@dataclasses.dataclass
class Experiment(Settings):
    """What learns, from what, and for how long.

    Attributes:
        agent: Such as `@PPO` or `@SAC`.
        collector: `@Rollouts`, `@Episodes` for whole episodes, or `@Offline` for a dataset alone.
        dataset: A Minari dataset, as a folder or an id, that fills the replay buffer.
        teacher: The run whose policy `Distill` learns from, and whose env a new run gets.
        steps: The budget of training steps. A run ends at the first update at or past it.
        seed: None chooses one, which the stored config then holds.
        stop_at_score: Ends the run early, at an evaluation with this mean return.
        log_every: The fewest steps between two updates that are logged and summarized.
        callbacks: Such as `[@MyCallback()]`.
        split_over_replicas: Whether replicas share `Env.count` and each minibatch, so that they
            learn as one machine would. Otherwise each has that many.
        suit_env: Whether a new run looks at its env, and chooses those of PPO's settings that
            depend on it and that nothing has bound.
    """

    agent: Callable = agents.PPO
    collector: Callable = Rollouts
    steps: Count = 1_000_000
    seed: Natural | None = None
    stop_at_score: float | None = None
    log_every: Natural = 0
    callbacks: Sequence[object] = ()
    split_over_replicas: bool = True
    dataset: str | None = None
    teacher: str | None = None
    suit_env: bool = False

    def make_agent(
        self,
        specs: Description,
        replicas: Replicas | None = None,
        choose_policy: Callable[[PolicySpec], PolicySpec] = lambda configured: configured,
        load_teacher: Callable[[], Policy] | None = None,
    ) -> agents.Agent:
        """`choose_policy` maps the policy that the settings describe to the one to build."""
        agent = self._agent_class()
        if self.teacher and not agent.needs_teacher:
            raise ConfigError(f"{agent.__name__} takes no --teacher. Use --gin_file=distill.")
        of_a_student = {"load_teacher": load_teacher} if agent.needs_teacher else {}
        return resolving.make_agent(
            agent,
            *task_specs(specs),
            seed=self.seed or 0,
            replicas=replicas or Replicas(),
            # A copy, as a tf.Module turns the lists and dicts that it is given into its own types.
            symmetries=copy.deepcopy(specs.get("symmetries", ())),
            choose_policy=choose_policy,
            **of_a_student,
        )

    def _agent_class(self) -> type[agents.Agent]:
        _require_subclass("Experiment.agent", self.agent, agents.Agent, "@PPO")
        return typing.cast(type[agents.Agent], self.agent)

    def make_collector(self, replicas: Replicas) -> Collector:
        """Refuses a collector that does not go with the agent, the dataset or the replicas."""
        _require_subclass("Experiment.collector", self.collector, Collector, "@Rollouts")
        collector: Collector = self.collector()
        agent = self._agent_class()
        if replicas.count > 1 and not collector.supports_replicas:
            name = type(collector).__name__
            raise ConfigError(f"{name} cannot run on several replicas; use Rollouts.")
        if agent.needs_dataset and not collector.needs_dataset:
            raise ConfigError(
                f"{agent.__name__} learns from a dataset alone. "
                "Set Experiment.collector = @Offline."
            )
        if (collector.needs_dataset or self.dataset) and not agent.supports_dataset:
            raise ConfigError(
                f"{agent.__name__} has no replay buffer for a dataset. Clone the dataset with "
                "--gin_file=bc, and start from that run with --init_from."
            )
        if collector.needs_dataset and not self.dataset:
            raise ConfigError("This experiment learns from recorded episodes. Give it a --dataset.")
        return collector


def _require_subclass(setting: str, value: object, base: type, example: str) -> None:
    if not (isinstance(value, type) and issubclass(value, base)):
        name = getattr(value, "__name__", value)
        raise ConfigError(
            f"{setting} must be a subclass of {base.__name__} such as {example}, not {name}."
        )


@configurable
@dataclasses.dataclass
class Evaluation(Settings):
    """The phases in which the policy is scored. One also ends each run.

    Attributes:
        every: Training steps between evaluations.
        episodes: How many to score.
        steps: Evaluates for this many steps instead, and scores the episodes that end in them.
        deterministic: Whether to take the most likely action, not a sample.
        env: Another environment to evaluate on, as `@eval/Env()`.
        max_episode_steps: Where to cut the episodes of an env that has no time limit.
        on_training_env: Evaluates on the envs that train, for an env that can exist only once.
            Training then starts fresh episodes after each evaluation.
        sequential: Whether one newly made copy of the env plays all the episodes in order, as an
            env that walks through data needs. None finds that out from a few steps.
        opponent: Whom a learner that has an `Env.opponent` is scored against. None takes that one,
            or a random player in place of "self", against whom no progress would show.
    """

    every: Count = 100_000
    episodes: _Episodes = 10
    steps: Count | None = None
    deterministic: bool = True
    env: Env | None = None
    max_episode_steps: Count = 20_000
    on_training_env: bool = False
    sequential: bool | None = None
    opponent: str | Callable | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.env and self.on_training_env:
            raise ConfigError("Set Evaluation.env or Evaluation.on_training_env, not both.")


@configurable
@dataclasses.dataclass
class Machine(Settings):
    """How a run uses the machine. These may change freely between one start and the next.

    Attributes:
        workers: Processes that step the envs (threads, on EnvPool). None is one per available
            CPU, and 0 steps them in the trainer.
        threads: That TensorFlow may use for one op. None is one per available CPU. They can
            change the last bits of results.
        worker_timeout: Seconds after which a silent worker counts as hung.
        worker_restarts: How many failures of workers are ridden out.
        checkpoint_seconds: The time between checkpoints.
        keep_checkpoints: How many of the newest are kept, beside the best and the finished.
        outage_seconds: For how long a failing bucket is retried.
        replica_timeout: Seconds after which a silent replica counts as lost.
        replica_start_timeout: Seconds to wait for all replicas to start.
        replay_seconds: The longest that a resume may spend on playing open episodes again.
        device: Such as "cpu" or "gpu:1". None takes a GPU for a `Cnn`, if there is one.
        verbose: Whether the console shows every line of the log.
    """

    workers: Natural | None = None
    threads: _Threads | None = 1
    worker_timeout: Positive = WORKER_TIMEOUT
    worker_restarts: Natural = 3
    checkpoint_seconds: Positive = 60.0
    keep_checkpoints: Count = 3
    outage_seconds: Positive = OUTAGE_SECONDS
    replica_timeout: Positive = 300.0
    replica_start_timeout: Positive = 600.0
    replay_seconds: NonNegative = 60.0
    device: _Device | None = None
    verbose: bool = False

    def computing(self) -> contextlib.AbstractContextManager[None]:
        """Sets TensorFlow up. Build and run the agent inside the result."""
        threads = self.threads or available_cpus()
        devices.reuse_compiled_code(threads)
        devices.limit_threads(threads)
        return devices.placed_on(devices.choose(self.device))

    def open(
        self, env: Env, seed: Sequence[int], check_for_stop: Callable[[], None] = lambda: None
    ) -> BatchedEnvironment:
        opened = BatchedEnvironment(
            env,
            workers=self.workers,
            seed=seed,
            worker_timeout=self.worker_timeout,
            worker_restarts=self.worker_restarts,
            check_for_stop=check_for_stop,
        )
        # A worker that is silent for longer would count as hung.
        opened.simulation.max_replay_seconds = min(self.replay_seconds, self.worker_timeout / 2)
        return opened
