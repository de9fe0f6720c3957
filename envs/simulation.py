"""A batch of envs in use: seeded, checked, counted, and able to come back after a resume."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..base.state import Arrays, under, with_prefix
from ..base.typed_json import EncodedAttributes, are_identical, decode
from . import journal
from .batch import CannotReplay, EnvBatch, Steps
from .checks import RowCheck
from .episodes import EpisodeCounter, RestartSchedule
from .journal import Journal

# What the names of arrays begin with in a snapshot.
_JOURNAL = "journal/"
_BATCH = "batch/"


class _Mark(NamedTuple):
    """The moment that a snapshot describes."""

    rows: np.ndarray
    counters: Arrays
    journal: Journal


class Simulation:
    """Steps a batch of envs. A time step is an array of `Task.row_dtype`, with a row for each env.

    Attributes:
        episodes: The steps and the scores so far.
        seconds_stepping: The time spent in the envs' steps.
        is_deterministic: Whether the same seeds and actions always give the same rows.
        seed_every_episode: Whether that takes a seed at every reset, and not only at the first.
            `trial.try_out` finds these two out.
        max_replay_seconds: The longest that `restore` may take.
        first_seeds: Those of the last `reset`, by env, if the backend seeds each env by itself.
    """

    def __init__(self, batch: EnvBatch, check_for_stop: Callable[[], None]):
        """`check_for_stop` is called before each step, and may raise."""
        self.batch = batch
        self.task = batch.task
        self.episodes = EpisodeCounter(batch.size, self.task.rows_per_env)
        self.seconds_stepping = 0.0
        self.is_deterministic = True
        self.seed_every_episode = False
        self.max_replay_seconds = 60.0
        self.first_seeds: dict[int, int] = {}
        self._check_for_stop = check_for_stop
        self._check_rows = RowCheck(self.task)
        self._journal = Journal(batch.size)
        self._restarts: RestartSchedule | None = None
        self._steps_since_reset = 0  # Batched steps.
        self._env_steps = 0  # Those that took `seconds_stepping`.
        self._attributes: EncodedAttributes = {}
        self._retired_attributes: set[str] = set()
        self.seed(None)

    def seed(self, seed: int | Sequence[int] | None) -> None:
        """Sets the seeds of the resets to come, and drops the episodes under way."""
        self._seed_source = np.random.SeedSequence(seed)
        self._rows: np.ndarray | None = None
        self._mark: _Mark | None = None

    def replace_batch(self, make: Callable[[], EnvBatch]) -> None:
        """Closes the envs, and goes on with new ones of the same kind and number."""
        self.batch.close()
        self.batch = make()
        self._attributes = {}
        self._rows = None

    def restart_every(self, steps: int | None) -> None:
        """Has most envs abandon their episodes that often. Only the others are then scored."""
        rows_per_env = self.task.rows_per_env
        self._restarts = RestartSchedule(self.batch.size, steps, rows_per_env) if steps else None
        self.episodes.scored[:] = self._restarts.spared if self._restarts else True

    def set_attributes(self, attributes: EncodedAttributes) -> None:
        """Sets them on every env, except those that were last set to the very same value."""
        for name, value in attributes.items():
            if name in self._attributes and are_identical(value, self._attributes[name]):
                continue
            self.batch.set_attribute(name, decode(value))
            self._attributes[name] = value
            self._journal.add_attributes(self._attributes)

    def retire_attributes(self, names: Collection[str]) -> None:
        """Keeps `restore` from setting these, since a value once set cannot be taken back."""
        self._retired_attributes.update(names)

    def current(self) -> np.ndarray:
        """Returns the latest rows, after a reset if no episodes are under way."""
        return self.reset() if self._rows is None else self._rows

    def reset(self) -> np.ndarray:
        children = self._seed_source.spawn(self.batch.size)
        # Of 31 bits, as some simulators take a signed seed.
        seeds = [int(child.generate_state(1)[0]) >> 1 for child in children]
        self._steps_since_reset = 0
        steps = self.batch.reset(seeds, self.seed_every_episode)
        self.first_seeds = {env: seeds[env] for env in steps.starts}
        return self._record(None, steps)

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> np.ndarray:
        """The envs that `restart` lists begin a new episode, in place of their step."""
        self._check_for_stop()
        self.current()
        self._steps_since_reset += 1
        if self._restarts and not restart:
            restart = self._restarts.envs_at(self._steps_since_reset)
        started = time.perf_counter()
        steps = self.batch.step(actions, restart)
        self.seconds_stepping += time.perf_counter() - started
        self._env_steps += self.batch.size
        return self._record(actions, steps)

    def _record(self, actions: np.ndarray | None, steps: Steps) -> np.ndarray:
        self._check_rows(steps.rows, self.episodes.lengths)
        self._rows = steps.rows
        self.episodes.add(steps)
        self._journal.add_step(actions, steps)
        return steps.rows

    def mark(self) -> None:
        """Makes now the moment that `snapshot` describes, however the envs go on."""
        rows = self.current()
        seconds_per_step = self.seconds_stepping / max(self._env_steps, 1)
        counters = {"clock": np.array(self._steps_since_reset), "pace": np.array(seconds_per_step)}
        self._set_mark(rows, counters)

    def _set_mark(self, rows: np.ndarray, counters: Arrays) -> None:
        arrays = counters | self.episodes.snapshot() | with_prefix(_BATCH, self.batch.snapshot())
        self._mark = _Mark(rows, arrays, self._journal.copy())

    def snapshot(self) -> Arrays:
        """Returns no arrays if there is no mark, or if its episodes cannot be played again."""
        if self._mark is None:
            return {}
        history = self._mark.journal.snapshot()
        if not history:
            return {}
        rows = {"rows": self._mark.rows.view(np.uint8)}
        return rows | self._mark.counters | with_prefix(_JOURNAL, history)

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> None:
        """Plays the episodes again. If that raises `CannotReplay`, seed the envs afresh."""
        self._check_can_replay(snapshot)
        history = under(_JOURNAL, snapshot)
        self.current()
        self._attributes = {}  # The envs are about to get those of the past.
        self.batch.restore(under(_BATCH, snapshot))
        replayed = self.batch.replay(journal.open_episodes(history)).rows
        rows = snapshot["rows"].view(self.task.row_dtype)
        for name in ("step_type", *self.task.observation_leaves):
            if not np.array_equal(replayed[name], rows[name]):
                raise CannotReplay("the same seeds and actions led the envs elsewhere")
        self._rows = rows
        self._steps_since_reset = int(snapshot["clock"])
        self.episodes.restore(snapshot)
        self._journal.restore(history)
        counters = {"clock": snapshot["clock"], "pace": snapshot["pace"]}
        self._set_mark(rows, counters)

    def _check_can_replay(self, snapshot: Mapping[str, np.ndarray]) -> None:
        history = under(_JOURNAL, snapshot)
        if not history:
            raise CannotReplay("the checkpoint does not hold them")
        if not self.is_deterministic:
            raise CannotReplay("the env does not repeat, given the same seeds and actions")
        lengths = history["ages"]
        row_bytes = self.batch.size * self.task.row_dtype.itemsize
        if len(lengths) != self.batch.size or snapshot["rows"].size != row_bytes:
            raise CannotReplay("the envs have changed")
        retired = sorted(self._retired_attributes & journal.attribute_names(history))
        if retired:
            raise CannotReplay(f"they were played with {', '.join(retired)} set by a callback")
        seconds = lengths.sum() * snapshot["pace"]
        if seconds > self.max_replay_seconds:
            raise CannotReplay(
                f"playing them again would take {seconds:.3g} s, over Machine.replay_seconds"
            )
