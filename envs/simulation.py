"""A batch of envs in use: seeded, checked, counted, and able to come back after a resume."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..base.state import Arrays, under, with_prefix
from .batch import Attributes, CannotReplay, EnvBatch, Steps
from .checks import RowCheck
from .episodes import EpisodeCounter, RestartSchedule
from .journal import Journal, open_episodes


class Simulation:
    def __init__(self, batch: EnvBatch, check_for_stop: Callable[[], None]):
        self.batch, self.task = batch, batch.task
        self.episodes = EpisodeCounter(batch.size)
        self.seconds_stepping = 0.0
        self.seed_every_episode, self.repeats = False, True  # A trial may find otherwise.
        self.max_replay_seconds = 60.0
        self._check_for_stop, self._check = check_for_stop, RowCheck(self.task)
        self._journal = Journal(batch.size)
        self._restarts: RestartSchedule | None = None
        self._clock = 0  # Batched steps since the last reset.
        self._steps_timed = 0
        self._attributes: Attributes = {}
        self.seed(None)

    def seed(self, seed: int | Sequence[int] | None) -> None:
        """Sets the seeds of the resets to come, and drops the episodes under way."""
        self._seed_source = np.random.SeedSequence(seed)
        self._rows: np.ndarray | None = None
        self._marked: tuple[Arrays, Journal] | None = None

    def restart_every(self, steps: int | None) -> None:
        """Has most envs abandon their episodes that often. Only the others are then scored."""
        self._restarts = RestartSchedule(self.batch.size, steps) if steps else None
        self.episodes.scored[:] = self._restarts.spared if self._restarts else True

    def set_attributes(self, attributes: Attributes) -> None:
        if changed := {
            k: v for k, v in attributes.items() if (k, v) not in self._attributes.items()
        }:
            for name, value in changed.items():
                self.batch.set_attribute(name, value)
            self._attributes |= changed
            self._journal.note(self._attributes)

    def current(self) -> np.ndarray:
        """Returns the latest rows, after a reset if no episodes are under way."""
        return self.reset() if self._rows is None else self._rows

    def reset(self) -> np.ndarray:
        children = self._seed_source.spawn(self.batch.size)
        seeds = [int(each.generate_state(1)[0]) >> 1 for each in children]
        self._clock = 0
        return self._accept(None, self.batch.reset(seeds, self.seed_every_episode))

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> np.ndarray:
        self._check_for_stop()
        self.current()
        self._clock += 1
        if self._restarts and not restart:
            restart = self._restarts.envs_at(self._clock)
        started = time.perf_counter()
        steps = self.batch.step(actions, restart)
        self.seconds_stepping += time.perf_counter() - started
        self._steps_timed += self.batch.size
        return self._accept(actions, steps)

    def _accept(self, actions: np.ndarray | None, steps: Steps) -> np.ndarray:
        self._check(steps.rows, self.episodes.lengths)
        self._rows = steps.rows
        self.episodes.add(steps)
        self._journal.add(actions, steps)
        return steps.rows

    def mark(self) -> None:
        """Makes now the moment that `snapshot` describes, however the envs go on."""
        pace = self.seconds_stepping / max(self._steps_timed, 1)
        arrays = {"rows": self.current(), "clock": np.array(self._clock), "pace": np.array(pace)}
        self._marked = arrays | self.episodes.snapshot(), self._journal.frozen()

    def snapshot(self) -> Arrays:
        if not self._marked or not (journal := self._marked[1].snapshot()):
            return {}
        rows = self._marked[0]["rows"]
        return self._marked[0] | {"rows": rows.view(np.uint8)} | with_prefix("journal/", journal)

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Plays the episodes again. If that raises `CannotReplay`, seed the envs afresh."""
        if not (journal := under("journal/", arrays)):
            raise CannotReplay("the checkpoint does not hold them")
        if not self.repeats:
            raise CannotReplay("the env does not repeat, given the same seeds and actions")
        size, dtype = self.batch.size, self.task.row_dtype
        if len(journal["ages"]) != size or arrays["rows"].size != size * dtype.itemsize:
            raise CannotReplay("the envs have changed")
        if (seconds := journal["ages"].sum() * arrays["pace"]) > self.max_replay_seconds:
            raise CannotReplay(
                f"playing them again would take {seconds:.3g} s, over Machine.replay_seconds"
            )
        self.current()
        self._attributes = {}  # Playing again sets those of the past.
        rows, found = arrays["rows"].view(dtype), self.batch.replay(open_episodes(journal)).rows
        for name in ("step_type", *self.task.observation_leaves):
            if not np.array_equal(found[name], rows[name]):
                raise CannotReplay("the same seeds and actions led the envs elsewhere")
        self._rows, self._clock = rows, int(arrays["clock"])
        self.episodes.restore(arrays)
        self._journal.restore(journal)
        own = {name: array for name, array in arrays.items() if not name.startswith("journal/")}
        self._marked = own | {"rows": rows}, self._journal.frozen()
