"""A Gymnasium `VectorEnv` as a batch, in each of its autoreset modes."""

import contextlib
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from .....base.errors import ConfigError
from .....base.roles import ACTION_MASK
from .... import spaces
from ....batch import FIRST, GAME_LENGTH, GAME_SCORE, LAST, MID, EnvBatch, Steps, Task
from ....env import Env
from ....spaces import Observation
from ....wrappers import time_limit
from ... import masks
from .. import attributes, counters, results, scores, stack
from ..infos import InfoReader
from . import resets, unbatching
from .unbatching import Info

_MASK_FIELD = f"observation[{ACTION_MASK!r}]"


class VectorBatch(EnvBatch):
    """The first `size` envs of as many `VectorEnv`s as that takes.

    Args:
        first: A vector that has been made already.
        make: Makes another, of the given number of envs if it can be told that.
        size: The number of envs to use.
        settings: The description of the env.
    """

    def __init__(
        self, first: VectorEnv, make: Callable[[int], VectorEnv], size: int, settings: Env
    ):
        self.size = size
        with contextlib.ExitStack() as opened:
            opened.callback(first.close)
            if settings.wrappers:
                raise ConfigError(
                    "A VectorEnv takes no Env.wrappers. Wrap it in the function that makes it."
                )
            mode = resets.autoreset_mode(first, settings)
            mask_reader = unbatching.mask_reader_for(first, settings)
            self.task = Task(
                mask_reader.observation_space if mask_reader else first.single_observation_space,
                first.single_action_space,
                settings.max_episode_steps or _own_time_limit(first),
                frames_per_second=first.metadata.get("render_fps") or 30,
                needs_one_process=True,
                resets_singly=False,
                changing_wrappers=stack.changing_wrappers(first),
            )

            width = resets.usable_envs(first, mode, settings)
            self._vectors: list[_Vector] = []
            for start in range(0, size, width):
                vector = first
                if start > 0:
                    vector = make(width)
                    opened.callback(vector.close)
                share = slice(start, min(start + width, size))
                self._vectors.append(_Vector(vector, share, self.task, mask_reader, settings))
            self._opened = opened.pop_all()

    def reset(self, seeds: Sequence[int], seed_every_episode: bool = False) -> Steps:
        steps = self._blank_steps()
        for vector in self._vectors:
            vector.reset(steps, seeds[vector.share.start])
        return steps

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        steps = self._blank_steps()
        restarts = np.zeros(self.size, bool)
        for index in restart:
            restarts[index] = True
        for vector in self._vectors:
            vector.step(steps, actions[vector.share], restarts[vector.share])
        return steps

    def set_attribute(self, name: str, value: object) -> None:
        for vector in self._vectors:
            attributes.set_attribute(vector.env, name, value)

    def attribute_is_float(self, name: str) -> bool:
        return attributes.is_float(self._vectors[0].env, name)

    def shared_counters(self) -> dict[str, str]:
        return counters.shared_counters(self._vectors[0].env)

    def render(self) -> np.ndarray:
        frames = self._vectors[0].env.render()
        return results.picture(None if frames is None else frames[0])

    def close(self) -> None:
        self._opened.close()


def _own_time_limit(vector: VectorEnv) -> int | None:
    if isinstance(vector.unwrapped, SyncVectorEnv):
        return time_limit(vector.unwrapped.envs[0])
    return getattr(vector.spec, "max_episode_steps", None)


class _Vector:
    """One `VectorEnv`, which fills the rows `share` of the batch. Its other envs are spare.

    In a batch an env spends a step on its reset, as in the mode NEXT_STEP. In the other modes it
    has to step with its neighbours then, so it is reset once more, alone, after that step.
    """

    def __init__(
        self,
        env: VectorEnv,
        share: slice,
        task: Task,
        mask_reader: masks.MaskReader | None,
        settings: Env,
    ):
        self.env = env
        self.share = share
        self._size = share.stop - share.start
        self._task = task
        self._mode = resets.autoreset_mode(env, settings)
        self._time_limit = settings.max_episode_steps or -1  # No age is -1.
        self._masks = mask_reader
        self._latest_masks = [masks.MISSING] * env.num_envs  # As the envs gave them.
        self._refuses_late_mask = not mask_reader and masks.depends_on_env(
            settings, task.action_space
        )
        self._observations = results.ObservationReader(task, settings)
        self._infos = InfoReader(settings, self._size)
        self._unclipped = scores.unclipped_rewards(env, settings)
        self._unclipped_sums = np.zeros(self._size)
        self._scorers = scores.for_vector(env, settings, self._size)
        self._ages = np.zeros(self._size, int)
        self._ended = np.zeros(self._size, bool)
        # Ended by our time limit, of which the env does not know.
        self._was_cut = np.zeros(self._size, bool)
        # Where more than a restart depends on it, `resets.usable_envs` has seen to it.
        self._restart_is_unproven = not resets.must_reset_single_envs(self._mode, settings)

    def reset(self, steps: Steps, seed: int | None) -> None:
        observation, info = self.env.reset(seed=seed)
        rows = steps.rows[self.share]
        rows["step_type"] = FIRST
        rows["discount"] = 1
        self._write(rows, observation, info, np.ones(self._size, bool))
        for index in range(self._size):
            self._abandon(index)
            self._infos.start(index)
        self._ages[:] = 0
        self._unclipped_sums[:] = 0
        self._ended[:] = False
        self._was_cut[:] = False

    def step(self, steps: Steps, actions: np.ndarray, restart: np.ndarray) -> None:
        if restart.any():
            if restart.all():
                self.reset(steps, None)
                return
            for index in np.flatnonzero(restart & ~self._ended).tolist():
                self._abandon(index)
        starts = self._ended | restart

        actions = self._for_every_env(actions, starts)
        observation, reward, terminated, truncated, info = self.env.step(actions)
        self._check_info(info)
        all_done = np.logical_or(terminated, truncated)  # With the spare envs.
        done = all_done[: self._size]
        terminated = np.asarray(terminated, bool)[: self._size]

        self._ages = np.where(starts, 0, self._ages + 1)
        if self._unclipped:
            sums = self._unclipped_sums + self._unclipped.latest[: self._size]
            self._unclipped_sums = np.where(starts, 0, sums)
        is_cut = self._ages == self._time_limit
        self._ended = ~starts & (done | is_cut)
        rows = steps.rows[self.share]
        rows["step_type"] = np.where(starts, FIRST, np.where(self._ended, LAST, MID))
        rows["reward"] = np.where(starts, 0, np.asarray(reward)[: self._size])
        rows["discount"] = starts | ~terminated

        next_step = self._mode == AutoresetMode.NEXT_STEP
        to_reset = restart | self._was_cut if next_step else starts
        self._was_cut = is_cut & ~done
        self._write(rows, observation, info, ~to_reset)
        self._end_episodes(steps, info, done, terminated)
        self._reset_some(rows, to_reset, all_done, observation)
        self._start_episodes(steps, starts)

    def _for_every_env(self, actions: np.ndarray, starts: np.ndarray) -> Observation:
        """Returns the vector's actions, in which the spare envs repeat those of the others."""
        space = self._task.action_space
        if self._size < self.env.num_envs:
            actions = np.resize(actions, (self.env.num_envs, *actions.shape[1:]))
        if self._masks:
            actions = actions.copy()
            # These steps are thrown away, but an env may still object to an invalid action.
            spare = range(self._size, self.env.num_envs)
            for index in [*np.flatnonzero(starts).tolist(), *spare]:
                mask = self._masks.read(self._latest_masks[index], is_last=True)
                actions[index] = self._masks.first_valid(actions[index], mask)
        return spaces.to_batched_action(space, actions)

    def _abandon(self, index: int) -> None:
        self._scorers[index].abandon(0 if self._ended[index] else int(self._ages[index]))

    def _check_info(self, info: Info) -> None:
        if self._refuses_late_mask:
            masks.check_none_appears(info)
        if self._mode != AutoresetMode.SAME_STEP and "final_obs" in info:
            raise ConfigError(
                f"The VectorEnv declares the autoreset mode {self._mode.name}, but its info has "
                "'final_obs', as in SAME_STEP. Correct its metadata['autoreset_mode']."
            )

    def _end_episodes(
        self, steps: Steps, info: Info, done: np.ndarray, terminated: np.ndarray
    ) -> None:
        """Reads each env's info, and completes the rows and infos of the episodes that end."""
        if self._infos.step_keys:
            indices = list(range(self._size))
        else:
            indices = np.flatnonzero(self._ended).tolist()
        for index in indices:
            own_info = unbatching.of_one_env(info, index)
            was_reset = self._mode == AutoresetMode.SAME_STEP and bool(done[index])
            if was_reset:
                # A recorder around the vector writes beside `final_info`, and not into it.
                record = {key: own_info[key] for key in own_info.keys() & {scores.RECORD}}
                own_info = (own_info.get("final_info") or {}) | record
            self._infos.add(index, own_info)
            if not self._ended[index]:
                continue
            score = self._scorers[index].end(
                own_info, int(self._ages[index]), bool(terminated[index]), was_reset
            )
            if self._unclipped and not score:
                score = {
                    GAME_SCORE: float(self._unclipped_sums[index]),
                    GAME_LENGTH: float(self._ages[index]),
                }
            steps.infos[self.share.start + index] = self._infos.numbers(index, own_info) | score
            if was_reset:
                self._write_final(steps.rows[self.share], index, info, own_info)

    def _start_episodes(self, steps: Steps, starts: np.ndarray) -> None:
        for index in np.flatnonzero(starts).tolist():
            self._infos.start(index)
            late_score = self._scorers[index].start()
            if late_score:
                steps.infos[self.share.start + index] = late_score

    def _reset_some(
        self, rows: np.ndarray, wanted: np.ndarray, all_done: np.ndarray, before: Observation
    ) -> None:
        """Resets the `wanted` envs alone, and writes their first observations."""
        reset_mask = np.zeros(self.env.num_envs, bool)
        reset_mask[: self._size] = wanted
        if self._mode == AutoresetMode.DISABLED:
            reset_mask |= all_done  # They could not take the next step otherwise.
        if not reset_mask.any():
            return
        if self._restart_is_unproven:
            result = resets.reset_only(self.env, reset_mask, before)
            if result is None:
                raise ConfigError(
                    "Rollouts.restart_every needs a VectorEnv that takes "
                    "reset(options={'reset_mask': ...}). Take that option, or set it to None."
                )
            self._restart_is_unproven = False
        else:
            result = self.env.reset(options={"reset_mask": reset_mask})
        observation, info = result
        self._write(rows, observation, info, wanted)
        under_way = np.flatnonzero(rows["step_type"] == MID)
        if under_way.size:
            self._scorers[under_way[0]].check_still_counting()

    def _write(
        self, rows: np.ndarray, observation: Observation, info: Info, chosen: np.ndarray
    ) -> None:
        """Writes the observations of the `chosen` envs into their rows."""
        if self._masks:
            mask = np.ones((self.env.num_envs, *rows[_MASK_FIELD].shape[1:]), bool)
            given = unbatching.find_masks(self.env, observation, info)
            for index, each in enumerate(given):
                if each is not masks.MISSING:  # The info of a reset tells only of those reset.
                    self._latest_masks[index] = each
            for index in np.flatnonzero(chosen).tolist():
                mask[index] = self._masks.read(given[index], rows["step_type"][index] == LAST)
            observation = self._masks.attach(observation, mask)
        leaves = self._observations.leaves(observation, self.env.num_envs)
        where = slice(None) if chosen.all() else chosen  # A slice saves a copy.
        for name, leaf in zip(self._task.observation_leaves, leaves, strict=True):
            rows[name][where] = leaf[: self._size][where]

    def _write_final(self, rows: np.ndarray, index: int, info: Info, final_info: Info) -> None:
        """In SAME_STEP the observation is the next episode's, and the last one is in the info."""
        if "final_obs" not in info:
            raise ConfigError(
                "In the autoreset mode SAME_STEP, the env's info must have 'final_obs'."
            )
        final = info["final_obs"]
        observation = (
            unbatching.of_one_env(final, index) if isinstance(final, Mapping) else final[index]
        )
        if self._masks:
            mask = self._masks.read(masks.find(observation, final_info), is_last=True)
            observation = self._masks.attach(observation, mask)
        leaves = self._observations.leaves(observation)
        for name, leaf in zip(self._task.observation_leaves, leaves, strict=True):
            rows[name][index] = leaf
