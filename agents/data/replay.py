"""The replay buffer: a ring of [time, envs] rows in NumPy, with n-step targets and hindsight."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...base.errors import ConfigError
from ...base.state import Arrays
from ..types import Nest

_CHUNK_BYTES = 4 << 20
_LEAST_CHUNK_ROWS = 16  # A chunk repeats one row of observations.
_Array = tuple[tuple[int, ...], np.dtype]  # A shape and a dtype.


def observation_column(leaf: int) -> str:
    return f"observation/{leaf}"


class Layout(NamedTuple):
    """What a row holds of each env."""

    leaves: Sequence[_Array]  # Of the observation.
    sample_size: int
    frames: int = 1  # In a stack that is drawn.

    @property
    def observations(self) -> dict[str, _Array]:
        return {observation_column(number): leaf for number, leaf in enumerate(self.leaves)}

    @property
    def steps(self) -> dict[str, _Array]:
        number, flag = np.dtype(np.float32), np.dtype(bool)
        return {
            "sample": ((self.sample_size,), number),
            "reward": ((), number),
            "bootstraps": ((), number),
            "starts_episode": ((), flag),
            "valid": ((), flag),  # False for a reset, which is no transition.
        }

    @property
    def bytes_per_step(self) -> int:
        arrays = (self.observations | self.steps).values()
        return 16 + sum(math.prod(shape) * dtype.itemsize for shape, dtype in arrays)


class Transitions(NamedTuple):
    """The target for (observation, sample) is reward + discount * Q(next_observation)."""

    observation: Nest  # As drawn, raw `Frames`. As learnt from, `Inputs`.
    sample: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    next_observation: Nest
    weight: Nest = ()  # In the loss, where they were not drawn uniformly.


class Draws(NamedTuple):
    row: np.ndarray
    env: np.ndarray
    weight: Nest = ()


class Goals(NamedTuple):
    """Other values for one leaf of the observations, in some of the drawn transitions."""

    leaf: int
    chosen: np.ndarray
    values: np.ndarray


class Windows(NamedTuple):
    """Drawn transitions, each with the n - 1 after it, as far as its episode goes."""

    env: np.ndarray  # [batch]
    rows: np.ndarray  # [batch, n], counted from the first row ever added.
    episode_start: np.ndarray  # [batch]: the oldest transition of the episode that is still held,
    episode_end: np.ndarray  # and its newest.
    reward: np.ndarray  # [batch, n]
    bootstraps: np.ndarray  # [batch, n]: 0 where the task ended.
    goals: Goals | None = None


class ReplayBuffer:
    """Holds each frame once: a row's next observation is the following row's.

    So a block of rows, as it is added or stored, has one more row of observations than of steps.
    For storage, the rows are cut into immutable chunks.
    """

    def __init__(self, capacity: int, env_count: int, layout: Layout):
        self._length = max(-(-capacity // env_count), 2)  # Of the rows that can be drawn.
        # The ring also holds the frames before the oldest row, the one after the newest, and a gap.
        self._ring = self._length + layout.frames + 1
        self.env_count, self._layout = env_count, layout
        self._columns: Arrays = {
            name: np.zeros((self._ring, env_count, *shape), dtype)
            for name, (shape, dtype) in (layout.observations | layout.steps).items()
        }
        self._episode_start, self._episode_end = np.zeros((2, self._ring, env_count), np.int64)
        self._open_since = np.zeros(env_count, np.int64)
        self._added = self._chunked = 0
        fitting = _CHUNK_BYTES // (env_count * layout.bytes_per_step)
        self._chunk_length = max(1, min(max(fitting, _LEAST_CHUNK_ROWS), self._length // 4))
        self._chunk_ends: list[int] = []

    @property
    def chunks_held(self) -> int:
        """How many of the latest chunks have rows that are still needed."""
        return sum(end > self._oldest - self._layout.frames + 1 for end in self._chunk_ends)

    @property
    def _oldest(self) -> int:
        return max(0, self._added - self._length)

    @property
    def size(self) -> int:
        """The number of rows held, times the number of envs."""
        return (self._added - self._oldest) * self.env_count

    def check_takes(self, count: int) -> None:
        """Refuses rollouts of so many rows that a chunk would be overwritten before it is taken."""
        if count + self._chunk_length > self._length:
            raise ConfigError(
                f"replay_capacity must be at least {2 * count * self.env_count}, "
                "twice what one rollout adds."
            )

    def add(self, columns: Mapping[str, np.ndarray]) -> None:
        self.check_takes(len(columns["valid"]))
        newest = {
            name: self._columns[name][self._added % self._ring]
            for name in self._layout.observations
        }
        if self._added and not all(np.array_equal(newest[n], columns[n][0]) for n in newest):
            # The envs have started afresh. A row that is no transition keeps their last frames.
            gap = {n: np.zeros_like(columns[n][:1]) for n in self._layout.steps}
            self._write(gap | {name: each[None] for name, each in newest.items()})
            starts = np.concatenate([~gap["starts_episode"], columns["starts_episode"][1:]])
            columns = {**columns, "starts_episode": starts}
        self._write(columns)

    def _write(self, columns: Mapping[str, np.ndarray]) -> None:
        for name, column in self._columns.items():
            column[(self._added + np.arange(len(columns[name]))) % self._ring] = columns[name]
        rows = self._added + np.arange(len(columns["valid"]))
        self._added += len(rows)
        starts = np.where(columns["starts_episode"], rows[:, None], self._open_since)
        self._episode_start[rows % self._ring] = starts = np.maximum.accumulate(starts)
        # The episodes that these rows touch now reach further.
        for env in range(self.env_count):
            valid = columns["valid"][:, env]
            for start, end in dict(zip(starts[valid, env], rows[valid], strict=True)).items():
                held = np.arange(max(start, self._oldest), end + 1)
                self._episode_end[held % self._ring, env] = end
        self._open_since = starts[-1]

    def next_observations(self, leaf: int, rows: np.ndarray, env: np.ndarray) -> np.ndarray:
        return self._columns[observation_column(leaf)][(rows + 1) % self._ring, env]

    def _stacks(
        self, row: np.ndarray, env: np.ndarray, start: np.ndarray, goals: Goals | None
    ) -> dict[int, np.ndarray]:
        """Frames from before the episode's `start` are zeros."""
        rows = row[:, None] + np.arange(1 - self._layout.frames, 1)
        columns = (self._columns[name] for name in self._layout.observations)
        stacks = dict(enumerate(column[rows % self._ring, env[:, None]] for column in columns))
        if goals:
            stacks[goals.leaf][goals.chosen] = goals.values[:, None]
        if self._layout.frames > 1:
            for stack in stacks.values():
                stack[rows < start[:, None]] = 0
        return stacks

    def sample(
        self,
        count: int,
        n_step: int,
        discount: float,
        random: np.random.Generator,
        relabel: Callable[["ReplayBuffer", Windows, np.random.Generator], Windows] | None = None,
        part: tuple[float, float] = (0, 1),
    ) -> Transitions:
        """`part` limits the draws to that range of the rows, where 0 is the oldest."""
        row, env, weight = self._draw(count, random, part)
        at = row % self._ring, env
        start, end = self._episode_start[at], self._episode_end[at]
        wanted = row[:, None] + np.arange(n_step)
        rows = np.minimum(wanted, end[:, None])
        window = rows % self._ring, env[:, None]
        windows = Windows(
            env,
            rows,
            np.maximum(start, self._oldest),
            end,
            *(self._columns[name][window] for name in ("reward", "bootstraps")),
        )
        if relabel:
            windows = relabel(self, windows, random)
        # A step counts if it is in the episode, and the task had not ended before it.
        counts = rows == wanted
        counts[:, 1:] &= np.cumprod(windows.bootstraps[:, :-1], axis=1) > 0
        last = np.arange(count), counts.sum(axis=1) - 1
        return Transitions(
            self._stacks(row, env, start, windows.goals),
            self._columns["sample"][at],
            ((windows.reward * counts) @ discount ** np.arange(n_step)).astype(np.float32),
            (discount ** (last[1] + 1) * windows.bootstraps[last]).astype(np.float32),
            self._stacks(rows[last] + 1, env, start, windows.goals),
            weight,
        )

    def _draw(self, count: int, random: np.random.Generator, part: tuple[float, float]) -> Draws:
        """Uniformly among the transitions."""
        held = self._added - self._oldest
        start, stop = self._oldest + int(part[0] * held), self._oldest + math.ceil(part[1] * held)
        row, env = np.zeros((2, count), np.int64)
        missing = np.arange(count)
        while len(missing):
            row[missing] = random.integers(start, stop, len(missing))
            env[missing] = random.integers(self.env_count, size=len(missing))
            missing = missing[~self._columns["valid"][row[missing] % self._ring, env[missing]]]
        return Draws(row, env)

    def _rows(self, start: int, stop: int) -> Arrays:
        rows, steps = np.arange(start, stop + 1) % self._ring, self._layout.steps
        return {n: column[rows[:-1] if n in steps else rows] for n, column in self._columns.items()}

    def take_full_chunks(self) -> Iterator[Arrays]:
        """Yields each chunk once, when it has filled."""
        while (end := self._chunked + self._chunk_length) <= self._added:
            start, self._chunked = self._chunked, end
            self._chunk_ends = [*self._chunk_ends[len(self._chunk_ends) - self.chunks_held :], end]
            yield self._rows(start, end)

    def snapshot(self) -> Arrays:
        """Returns the rows after the last chunk that was taken."""
        return self._rows(self._chunked, self._added)

    def check_fits(self, columns: Mapping[str, np.ndarray]) -> None:
        if columns and (stored := columns["valid"].shape[1]) != self.env_count:
            raise ConfigError(f"The stored replay buffer needs Env.count = {stored}.")

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Adds stored rows."""
        self.check_fits(arrays)
        size, steps = self._chunk_length, self._layout.steps
        for start in range(0, len(arrays.get("valid", ())), size):
            self.add({n: arrays[n][start : start + size + (n not in steps)] for n in self._columns})

    def end_chunk(self) -> None:
        """Says that all rows so far are stored, the latest of them as one chunk."""
        self._chunked = self._added
        self._chunk_ends.append(self._added)
