"""Keeps the episodes of an evaluation, for a dataset."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from gymnasium.envs.registration import EnvSpec
from tf_agents.trajectories import StepType

from ..envs.backends.gymnasium_ids import registered
from ..envs.batch import Attributes
from ..formats.datasets import Recording
from .evaluation import Evaluator
from .reporting.totals import EpisodeTotals
from .sources.driver import Driver

_HORIZON = 64


class Recorder:
    def __init__(self, evaluator: Evaluator):
        self._evaluator, self._env = evaluator, evaluator.described
        self.totals = EpisodeTotals.of(self._env.info_keys)

    def env_spec(self) -> EnvSpec | None:
        """Returns what lets Minari make the env again, where Gymnasium alone can."""
        env = self._env
        is_plain = isinstance(env.id, str) and not (env.wrappers or env.action_mask)
        if not (is_plain and (spec := registered(env.name.rpartition(":")[2]))):
            return None
        limit = env.max_episode_steps or spec.max_episode_steps
        spec = dataclasses.replace(spec, kwargs=spec.kwargs | env.kwargs, max_episode_steps=limit)
        return spec if isinstance(spec.entry_point, str) else None

    def episodes(self, attributes: Attributes) -> Iterator[Recording]:
        """Yields each as it ends, so that only those under way are in memory."""
        evaluator, env = self._evaluator, self._evaluator.env
        evaluator.begin(attributes)
        lanes: list[list[list[np.ndarray]]] = [[] for _ in range(env.batch_size)]
        for stretch, ended in evaluator.play(Driver(env, evaluator.policy, _HORIZON)):
            assert stretch
            observations, actions = map(tf.nest.flatten, (stretch.observation, stretch.action))
            columns = [stretch.reward, stretch.discount, *actions, *observations]
            columns, step_types = (
                [np.asarray(each) for each in columns],
                np.asarray(stretch.step_type),
            )
            finished: list[list[list[list[np.ndarray]]]] = [[] for _ in lanes]
            for lane, time in np.ndindex(step_types.shape):
                rows, is_last = lanes[lane], step_types[lane, time] == StepType.LAST
                # A stretch's last row comes again as the next one's first, with its transition.
                if is_last and rows:
                    finished[lane].append([*rows, [each[lane, time] for each in columns]])
                    lanes[lane] = []
                elif not is_last and time < step_types.shape[1] - 1:
                    rows.append([each[lane, time].copy() for each in columns])
            for episode in ended:
                self.totals += EpisodeTotals.of(self._env.info_keys, episode.length, [episode])
                rewards, discounts, *rest = map(
                    np.stack, zip(*finished[episode.env].pop(0), strict=True)
                )
                taken = [each[:-1] for each in rest[: len(actions)]]
                yield Recording(rest[len(actions) :], taken, rewards[:-1], discounts[-2] == 0)
