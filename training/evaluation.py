"""Scores a policy, on envs of its own."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np
from tf_agents.trajectories import Trajectory

from ..agents import Agent
from ..agents.randomness import RandomStream
from ..base.errors import ConfigError
from ..envs import Env, trial
from ..envs.backends.registry import backend_for
from ..envs.batch import Attributes
from ..envs.episodes import Episode
from ..envs.spaces import Description
from ..envs.tf_environment import BatchedEnvironment
from .experiment import Evaluation, Machine
from .reporting.totals import EpisodeTotals
from .sources.driver import Driver

_STREAM = 1  # Of seeds. Training has 0.
_NOISE_STREAM = 2  # Collecting has 0, and updates have 1.
_HORIZON = 250


class Evaluator:
    """Every evaluation starts from the same seeds, so that its scores compare."""

    def __init__(
        self,
        agent: Agent,
        env: Env,
        specs: Description,
        settings: Evaluation,
        machine: Machine,
        seed: int,
        check_for_stop: Callable[[], None] = lambda: None,
    ):
        self._settings, self._info_keys = settings, env.info_keys
        replicas = agent.replicas
        self._seed = [seed, _STREAM, replicas.index]
        self._episodes = len(range(replicas.index, settings.episodes, replicas.count))
        self._steps = len(range(replicas.index, settings.steps or 0, replicas.count))
        count = env.count if settings.steps else max(1, min(env.count, self._episodes))
        self.agent, self.described = agent, dataclasses.replace(env, count=count)
        self._specs, self._machine, self._check_for_stop = specs, machine, check_for_stop
        self._noise = RandomStream(seed, replicas.index, _NOISE_STREAM)
        self._is_open = self._owns_env = False

    def open(self, seed_every_episode: bool | None = None) -> None:
        """Starts the envs and checks them. The first `run` does, if nothing has.

        `seed_every_episode` is what a trial of the same env has found, and saves another.
        """
        self.borrow(self._machine.open(self.described, self._seed, self._check_for_stop))
        self._owns_env = True
        check_same_spaces(self._specs, self.env.task.describe(), self.described.name)
        if seed_every_episode is not None:
            self.env.simulation.seed_every_episode = seed_every_episode
            self.env.simulation.current()
        elif backend_for(self.described).runs_user_code:
            trial.try_out(self.env.simulation)

    def borrow(self, env: BatchedEnvironment) -> None:
        """Evaluates on envs that another opens and closes. Each run drops their episodes."""
        self.env, self._is_open = env, True
        self.policy = self.agent.policy
        if not self._settings.deterministic:
            self.policy = self.agent.sampling_policy(self._noise)
        self.driver = Driver(env, self.policy, _HORIZON, record=False)

    def run(self, attributes: Attributes | None = None) -> EpisodeTotals:
        self.begin(attributes)
        if self._settings.steps:
            return EpisodeTotals.of(self._info_keys, self._steps, self._run_steps())
        episodes = [each for _, ended in self.play(self.driver) for each in ended]
        return EpisodeTotals.of(self._info_keys, sum(each.length for each in episodes), episodes)

    def begin(self, attributes: Attributes | None = None) -> None:
        """Sets `attributes` on the envs, and starts their first episodes."""
        if not self._is_open:
            self.open()
            # A walker's very first reset differs from later ones, and a resume must not show.
            self.env.start()
        self.env.simulation.set_attributes(attributes or {})
        self._noise.counter.assign(0)
        self.env.seed(self._seed)
        self.env.simulation.restart_every(None)
        self.env.episodes.take_finished()

    def play(self, driver: Driver) -> Iterator[tuple[Trajectory | None, list[Episode]]]:
        """Yields each stretch that the driver runs, and the episodes that count among its ends."""
        # Each env has a quota. Taking the first to finish would favour short episodes.
        each, rest = divmod(self._episodes, self.env.batch_size)
        wanted = each + (np.arange(self.env.batch_size) < rest)
        while wanted.any():
            stretch, ended = driver.run(max_episodes=int(wanted.sum())), []
            for episode in self.env.episodes.take_finished():
                if wanted[episode.env]:
                    wanted[episode.env] -= 1
                    ended.append(episode)
            yield stretch, ended
            cap = self._settings.max_episode_steps
            if not self.env.task.max_episode_steps and self.env.episodes.lengths.max() >= cap:
                raise ConfigError(
                    f"An evaluation episode went on for {cap} steps. Give the env a time limit "
                    "with Env.max_episode_steps, or raise Evaluation.max_episode_steps."
                )

    def _run_steps(self) -> list[Episode]:
        end = self.env.episodes.steps + self._steps
        while self.env.episodes.steps < end:
            self.driver.run(max_steps=end - self.env.episodes.steps)
        if episodes := self.env.episodes.take_finished():
            return episodes
        raise ConfigError(
            f"No episode ended within Evaluation.steps = {self._settings.steps}. "
            "Raise it, or give the env a time limit with Env.max_episode_steps."
        )

    def close(self) -> None:
        if self._owns_env:
            self._owns_env = False
            self.env.close()


def check_same_spaces(expected: Description, found: Description, env_name: str) -> None:
    for part in ("observation", "action"):
        if _layout(expected[part]) != _layout(found[part]):
            raise ConfigError(
                f"The {part}s of {env_name} are {_layout(found[part])}, "
                f"but the run's policy is for {_layout(expected[part])}."
            )


def _layout(space: Description) -> str:
    if "dict" in space:
        return (
            "{" + ", ".join(f"{key}: {_layout(part)}" for key, part in space["dict"].items()) + "}"
        )
    if "tuple" in space:
        return "(" + ", ".join(map(_layout, space["tuple"])) + ")"
    choices = f" from {space['minimum']} to {space['maximum']}" if space["dtype"] == "int64" else ""
    # The narrower dtypes hold quantities too, and earlier releases widened them.
    dtype = space["dtype"] if space["dtype"] in ("uint8", "int64") or "role" in space else "float32"
    return f"{dtype}{space['shape']}{choices}"
