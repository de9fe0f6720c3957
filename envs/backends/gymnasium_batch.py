"""A batch of Gymnasium envs, stepped one after another."""

import contextlib
import copy
import functools
from collections.abc import Callable, Sequence

import gymnasium
import numpy as np

from ...base.errors import ConfigError, suggestion
from ...base.startup import native_output_silenced
from .. import spaces, symmetry
from ..batch import (
    FIRST,
    LAST,
    MID,
    Attributes,
    CannotReplay,
    EnvBatch,
    EpisodeStart,
    GoalScores,
    OpenEpisode,
    Steps,
    Task,
)
from ..env import Env
from ..wrappers import time_limit
from . import masks, results
from .goals import GoalFunctions
from .infos import InfoReader
from .shared_world import SharedWorldCheck


class GymnasiumBatch(EnvBatch):
    def __init__(self, make: Callable[[], gymnasium.Env], size: int, settings: Env):
        self.size = size
        self._world_check: SharedWorldCheck | None = SharedWorldCheck()
        self.envs: list[gymnasium.Env] = []
        with contextlib.ExitStack() as opened, native_output_silenced():
            for _ in range(size):
                self.envs.append(env := make())
                opened.callback(env.close)
            self._masks = masks.MaskReader(env) if settings.action_mask else None
            declares = env.has_wrapper_attr("symmetries")
            self.task = Task(
                (self._masks or env).observation_space,
                env.action_space,
                time_limit(env),
                has_goals=env.has_wrapper_attr("compute_reward"),
                frames_per_second=env.metadata.get("render_fps") or 30,
                symmetries=symmetry.declared(
                    env.get_wrapper_attr("symmetries") if declares else ()
                ),
            )
            self._opened = opened.pop_all()
        self._observations = results.ObservationWriter(self.task)
        self._infos = InfoReader(settings)
        self._may_hint = not settings.action_mask
        self._ended = [False] * size
        self._seeds = [0] * size  # The latest that each env was given.
        self._seed_every_episode = False

    def reset(self, seeds: Sequence[int], seed_every_episode: bool = False) -> Steps:
        self._seed_every_episode, steps = seed_every_episode, self._blank()
        with native_output_silenced():
            for index, seed in enumerate(seeds):
                self._start(index, steps, seed)
            if check := self._world_check:
                self._world_check = None
                if check.tries(self.envs, takes_any_action=not self._masks):
                    return self.reset(seeds, seed_every_episode)
        return steps

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        steps, each = self._blank(), spaces.to_actions(self.task.action_space, actions)
        for index in range(self.size):
            if not self._ended[index] and index not in restart:
                self._step(index, steps, each[index])
            elif self._seed_every_episode:
                seed = np.random.SeedSequence(self._seeds[index]).generate_state(1)[0]
                self._start(index, steps, int(seed) >> 1)
            else:
                self._start(index, steps, None)
        return steps

    def replay(self, episodes: Sequence[OpenEpisode]) -> Steps:
        steps = self._blank()
        for index, (start, actions, changes) in enumerate(episodes):
            try:
                _set(self.envs[index], changes.get(0, {}))
                self._start(index, steps, start)
                for age, action in enumerate(spaces.to_actions(self.task.action_space, actions), 1):
                    _set(self.envs[index], changes.get(age, {}))
                    if self._ended[index]:
                        raise ValueError("The episode ended sooner.")
                    self._step(index, steps, action)
            except Exception as error:  # An env that went another way may not take these actions.
                raise CannotReplay(f"playing env {index} again gave {error!r}") from None
        return steps

    def play_from(self, observations: np.ndarray, actions: np.ndarray) -> Steps | None:
        if not self.envs[0].has_wrapper_attr("set_observation"):
            return None
        steps, space = self._blank(), self.task.observation_space
        for index, action in enumerate(spaces.to_actions(self.task.action_space, actions)):
            results.reset(env := self.envs[index], 0)
            (observation,) = spaces.unflattened(space, observations[index : index + 1])
            env.get_wrapper_attr("set_observation")(observation)
            self._step(index, steps, action)
        return steps

    def set_attribute(self, name: str, value: object) -> None:
        if not self.envs[0].has_wrapper_attr(name):
            hint = suggestion(name, dir(self.envs[0].unwrapped))
            raise ConfigError(f"The env has no attribute '{name}' to set.{hint}")
        for env in self.envs:
            _set(env, {name: value})

    def _blank(self) -> Steps:
        return Steps(np.zeros(self.size, self.task.row_dtype), {}, {})

    def _start(self, index: int, steps: Steps, start: EpisodeStart | None) -> None:
        env, seed = self.envs[index], None
        if isinstance(start, int):
            steps.starts[index] = self._seeds[index] = seed = start
        elif isinstance(bits := getattr(env.np_random, "bit_generator", None), np.random.PCG64):
            if start:
                bits.state = start  # type: ignore[assignment]
            steps.starts[index] = dict(bits.state)
        observation, info = results.reset(env, seed)
        self._infos.start(index)
        if self._may_hint:
            self._may_hint = False
            masks.hint_at_unused_mask(env, observation, info)
        self._write(index, steps.rows, FIRST, 0.0, 1.0, observation, info)

    def _step(self, index: int, steps: Steps, action: spaces.Observation) -> None:
        observation, reward, terminated, truncated, info = results.step(self.envs[index], action)
        self._infos.add(index, info)
        if terminated or truncated:
            steps.infos[index] = self._infos.numbers(index, info)
        kind = LAST if terminated or truncated else MID
        self._write(index, steps.rows, kind, reward, float(not terminated), observation, info)

    def _write(
        self,
        index: int,
        rows: np.ndarray,
        kind: int,
        reward: float,
        discount: float,
        observation: spaces.Observation,
        info: object,
    ) -> None:
        """At once, as the next env may reuse the observation's memory."""
        if self._masks:
            observation = self._masks.add_mask(self.envs[index], observation, info, kind == LAST)
        rows[index] = (kind, reward, discount, *self._observations.leaves(observation))
        self._ended[index] = kind == LAST

    def render(self) -> np.ndarray:
        return results.picture(self.envs[0].render())

    @functools.cached_property
    def _goals(self) -> GoalFunctions:
        return GoalFunctions(self.envs[0])

    def score_goals(self, achieved: np.ndarray, desired: np.ndarray) -> GoalScores:
        return self._goals.score(achieved, desired)

    def close(self) -> None:
        self._opened.close()


def _set(env: gymnasium.Env, attributes: Attributes) -> None:
    for name, value in attributes.items():
        env.set_wrapper_attr(name, copy.deepcopy(value))
