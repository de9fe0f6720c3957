"""The replay buffer: a ring of [time, envs] rows in NumPy, with n-step targets and hindsight."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ...base.errors import ConfigError
from ...base.state import Arrays

_CHUNK_BYTES = 4 << 20


class Transitions(NamedTuple):
    """The target for (observation, sample) is reward + discount * Q(next_observation)."""

    observation: np.ndarray  # Flattened, and neither scaled nor normalized.
    sample: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    next_observation: np.ndarray


class Windows(NamedTuple):
    """Drawn transitions, each with the n - 1 after it, as far as its episode goes."""

    env: np.ndarray  # [batch]
    rows: np.ndarray  # [batch, n], counted from the first row ever added.
    episode_start: np.ndarray  # [batch]: the oldest transition of the episode that is still held,
    episode_end: np.ndarray  # and its newest.
    observation: np.ndarray  # [batch, size], at the first row.
    next_observation: np.ndarray  # [batch, n, size]
    reward: np.ndarray  # [batch, n]
    bootstraps: np.ndarray  # [batch, n]: 0 where the task ended.


class ReplayBuffer:
    """Rows have the columns of `layout`. For storage, they are also cut into immutable chunks."""

    def __init__(self, capacity: int, env_count: int, observation_size: int, sample_size: int):
        self._length = max(-(-capacity // env_count), 2)
        self._env_count = env_count
        self._columns: Arrays = {
            name: np.zeros((self._length, env_count, *shape), dtype)
            for name, (shape, dtype) in self.layout(observation_size, sample_size).items()
        }
        self._episode_start, self._episode_end = np.zeros((2, self._length, env_count), np.int64)
        self._open_since = np.zeros(env_count, np.int64)
        self._added = self._chunked = 0
        row_bytes = env_count * self.bytes_per_step(observation_size, sample_size)
        self._chunk_length = max(1, min(_CHUNK_BYTES // row_bytes, self._length // 4))
        self.chunks_held = -(-self._length // self._chunk_length)

    @staticmethod
    def layout(observation_size: int, sample_size: int) -> dict[str, tuple[tuple[int, ...], type]]:
        return {
            "observation": ((observation_size,), np.float32),
            "next_observation": ((observation_size,), np.float32),
            "sample": ((sample_size,), np.float32),
            "reward": ((), np.float32),
            "bootstraps": ((), np.float32),
            "starts_episode": ((), np.bool_),
            "valid": ((), np.bool_),  # False for a reset, which is no transition.
        }

    @staticmethod
    def bytes_per_step(observation_size: int, sample_size: int) -> int:
        return 4 * (2 * observation_size + sample_size + 2) + 2 + 16

    @property
    def _oldest(self) -> int:
        return max(0, self._added - self._length)

    @property
    def size(self) -> int:
        """The number of rows held, times the number of envs."""
        return (self._added - self._oldest) * self._env_count

    def check_takes(self, count: int) -> None:
        """Refuses rollouts of so many rows that a chunk would be overwritten before it is taken."""
        if count + self._chunk_length > self._length:
            raise ConfigError(
                f"replay_capacity must be at least {2 * count * self._env_count}, "
                "twice what one rollout adds."
            )

    def add(self, columns: Mapping[str, np.ndarray]) -> None:
        self.check_takes(count := len(columns["valid"]))
        rows = self._added + np.arange(count)
        for name, column in self._columns.items():
            column[rows % self._length] = columns[name]
        self._added += count
        starts = np.where(columns["starts_episode"], rows[:, None], self._open_since)
        self._episode_start[rows % self._length] = starts = np.maximum.accumulate(starts)
        # The episodes that these rows touch now reach further.
        for env in range(self._env_count):
            valid = columns["valid"][:, env]
            for start, end in dict(zip(starts[valid, env], rows[valid], strict=True)).items():
                held = np.arange(max(start, self._oldest), end + 1)
                self._episode_end[held % self._length, env] = end
        self._open_since = starts[-1]

    def next_observations(self, rows: np.ndarray, env: np.ndarray) -> np.ndarray:
        return self._columns["next_observation"][rows % self._length, env]

    def sample(
        self,
        count: int,
        n_step: int,
        discount: float,
        random: np.random.Generator,
        relabel: Callable[["ReplayBuffer", Windows, np.random.Generator], Windows] | None = None,
    ) -> Transitions:
        row, env = self._draw(count, random)
        at = row % self._length, env
        end = self._episode_end[at]
        wanted = row[:, None] + np.arange(n_step)
        rows = np.minimum(wanted, end[:, None])
        window = rows % self._length, env[:, None]
        windows = Windows(
            env,
            rows,
            np.maximum(self._episode_start[at], self._oldest),
            end,
            self._columns["observation"][at],
            *(self._columns[name][window] for name in ("next_observation", "reward", "bootstraps")),
        )
        if relabel:
            windows = relabel(self, windows, random)
        # A step counts if it is in the episode, and the task had not ended before it.
        counts = rows == wanted
        counts[:, 1:] &= np.cumprod(windows.bootstraps[:, :-1], axis=1) > 0
        last = np.arange(count), counts.sum(axis=1) - 1
        return Transitions(
            windows.observation,
            self._columns["sample"][at],
            ((windows.reward * counts) @ discount ** np.arange(n_step)).astype(np.float32),
            (discount ** (last[1] + 1) * windows.bootstraps[last]).astype(np.float32),
            windows.next_observation[last],
        )

    def _draw(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Returns rows and envs, uniformly among the transitions."""
        row, env = np.zeros((2, count), np.int64)
        missing = np.arange(count)
        while len(missing):
            row[missing] = random.integers(self._oldest, self._added, len(missing))
            env[missing] = random.integers(self._env_count, size=len(missing))
            missing = missing[~self._columns["valid"][row[missing] % self._length, env[missing]]]
        return row, env

    def _rows(self, start: int, stop: int) -> Arrays:
        rows = np.arange(start, stop) % self._length
        return {name: column[rows] for name, column in self._columns.items()}

    def take_full_chunks(self) -> list[Arrays]:
        """Returns each chunk once, when it has filled."""
        size = self._chunk_length
        starts = range(self._chunked, self._added - size + 1, size)
        self._chunked += size * len(starts)
        return [self._rows(start, start + size) for start in starts]

    def snapshot(self) -> Arrays:
        """Returns the rows after the last chunk that was taken."""
        return self._rows(self._chunked, self._added)

    def check_fits(self, columns: Mapping[str, np.ndarray]) -> None:
        if columns and (stored := columns["valid"].shape[1]) != self._env_count:
            raise ConfigError(f"The stored replay buffer needs Env.count = {stored}.")

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Adds stored rows. Call it with each chunk in turn, and last with the snapshot."""
        self.check_fits(arrays)
        self._chunked = self._added
        for start in range(0, len(arrays.get("valid", ())), self._chunk_length):
            self.add({name: c[start : start + self._chunk_length] for name, c in arrays.items()})

    def end_episodes(self) -> None:
        """Keeps targets and goals from reaching across a gap before the next rows."""
        self._open_since = np.full(self._env_count, self._added)
