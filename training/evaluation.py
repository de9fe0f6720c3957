"""Scores a policy, on envs of its own."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ..agents import Agent
from ..base.errors import ConfigError
from ..envs import Env
from ..envs.episodes import Episode
from .experiment import Evaluation, Machine
from .reporting.totals import Tally
from .sources.driver import Driver

_STREAM = 1  # Of seeds. Training has 0.
_HORIZON = 250


class Evaluator:
    """Every evaluation starts from the same seeds, so that its scores compare."""

    def __init__(
        self,
        agent: Agent,
        env: Env,
        specs: dict[str, Any],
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
        self._agent, self._described = agent, dataclasses.replace(env, count=count)
        self._specs, self._machine, self._check_for_stop = specs, machine, check_for_stop
        self._is_open = False

    def open(self) -> None:
        """Starts the envs and checks their spaces. The first `run` does, if nothing has."""
        if self._is_open:
            return
        self.env = self._machine.open(self._described, self._seed, self._check_for_stop)
        self._is_open = True
        check_same_spaces(self._specs, self.env.task.describe(), self._described.name)
        policy = self._agent.policy if self._settings.deterministic else self._agent.collect_policy
        self.driver = Driver(self.env, policy, _HORIZON, record=False)

    def run(self) -> Tally:
        self.open()
        self.env.seed(self._seed)
        self.env.episodes.take_finished()
        if self._settings.steps:
            return Tally.of(self._info_keys, self._steps, self._run_steps())
        episodes = self._run_episodes()
        return Tally.of(self._info_keys, sum(each.length for each in episodes), episodes)

    def _run_episodes(self) -> list[Episode]:
        # Each env has a quota. Taking the first to finish would favour short episodes.
        wanted = np.bincount(
            np.arange(self._episodes) % self.env.batch_size, minlength=self.env.batch_size
        )
        episodes = []
        while wanted.any():
            self.driver.run(max_episodes=int(wanted.sum()))
            for episode in self.env.episodes.take_finished():
                if wanted[episode.env]:
                    wanted[episode.env] -= 1
                    episodes.append(episode)
            cap = self._settings.max_episode_steps
            if not self.env.task.max_episode_steps and self.env.episodes.lengths.max() >= cap:
                raise ConfigError(
                    f"An evaluation episode went on for {cap} steps. Give the env a time limit "
                    "with Env.max_episode_steps, or raise Evaluation.max_episode_steps."
                )
        return episodes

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
        if self._is_open:
            self.env.close()


def check_same_spaces(expected: dict[str, Any], found: dict[str, Any], env_name: str) -> None:
    for part in ("observation", "action"):
        if _layout(expected[part]) != _layout(found[part]):
            raise ConfigError(
                f"The {part}s of {env_name} are {_layout(found[part])}, "
                f"but the run's policy is for {_layout(expected[part])}."
            )


def _layout(space: dict[str, Any]) -> str:
    if "dict" in space:
        return (
            "{" + ", ".join(f"{key}: {_layout(part)}" for key, part in space["dict"].items()) + "}"
        )
    if "tuple" in space:
        return "(" + ", ".join(map(_layout, space["tuple"])) + ")"
    choices = f" from {space['minimum']} to {space['maximum']}" if space["dtype"] == "int64" else ""
    return f"{space['dtype']}{space['shape']}{choices}"
