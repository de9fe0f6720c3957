"""A batch of envs spread over worker processes, which are restarted when they fail."""

import contextlib
import functools
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ...base.errors import ConfigError
from ...base.scheduling import own_cpus
from ...config import gin_state
from ..batch import Attributes, CannotReplay, EnvBatch, GoalScores, OpenEpisode, Steps
from ..env import Env
from .handle import WorkerError, WorkerHandle, close_all
from .messages import Answer, PackedSteps
from .transfer import PackedEnv

_log = logging.getLogger(__name__)


class WorkerPool(EnvBatch):
    def __init__(self, env: Env, workers: int, timeout: float):
        """Returns as soon as the workers have been told what to make. Call `ready` next."""
        self.size = env.count
        self._env, self._timeout = PackedEnv.pack(env), timeout
        edges = [env.count * number // workers for number in range(workers + 1)]
        self._shares = [slice(*pair) for pair in itertools.pairwise(edges)]
        self._cpus: Sequence[int | None] = own_cpus(workers) or [None] * workers
        self._seeds, self._seed_every_episode = [0] * self.size, False
        self._cut: list[int] = []  # Envs whose episodes a restart has ended between two steps.
        self._attributes: Attributes = {}  # For a worker that is restarted.
        self._warn_once = functools.cache(lambda message: _log.warning("%s", message))
        self._workers: list[WorkerHandle] = []
        with self._closed_on_failure():
            for number in range(workers):
                self._workers.append(self._start(number))

    def ready(self, restarts: int, while_waiting: Callable[[], None]) -> "WorkerPool":
        self._restarts_left, self._while_waiting = restarts, while_waiting
        with self._closed_on_failure():
            for worker in self._workers:
                self.task = worker.reply(while_waiting)
            self._note_used_bindings()
        return self

    @contextlib.contextmanager
    def _closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _start(self, number: int) -> WorkerHandle:
        worker = WorkerHandle(number, self._cpus[number], self._timeout, self._warn_once)
        share = self._shares[number]
        worker.request("make", self._env, share.stop - share.start)
        return worker

    def _note_used_bindings(self) -> None:
        gin_state.count_as_used(self._ask(0, "used_bindings"))

    def reset(self, seeds: Sequence[int], seed_every_episode: bool = False) -> Steps:
        self._seeds, self._seed_every_episode, self._cut = list(seeds), seed_every_episode, []
        for worker, share in zip(self._workers, self._shares, strict=True):
            worker.request("reset", self._seeds[share], seed_every_episode)
        steps = self._gather()
        self._note_used_bindings()  # An env may read some only when it resets.
        return steps

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        restart, self._cut = [*restart, *self._cut], []
        for worker, share in zip(self._workers, self._shares, strict=True):
            its_own = [env - share.start for env in restart if share.start <= env < share.stop]
            worker.request("step", actions[share].tobytes(), actions.dtype.str, its_own)
        return self._gather()

    def replay(self, episodes: Sequence[OpenEpisode]) -> Steps:
        for worker, share in zip(self._workers, self._shares, strict=True):
            worker.request("replay", episodes[share])
        return self._gather()

    def play_from(self, observations: np.ndarray, actions: np.ndarray) -> Steps | None:
        for worker, share in zip(self._workers, self._shares, strict=True):
            worker.request("play_from", observations[share], actions[share])
        replies = [worker.reply(self._while_waiting) for worker in self._workers]
        return self._joined(replies) if replies[0] else None

    def _gather(self) -> Steps:
        """Hears every worker out, even after a refusal, so that none is left with a reply."""
        replies: list[PackedSteps] = []
        refusal = None
        for number, worker in enumerate(self._workers):
            try:
                replies.append(worker.reply(self._while_waiting))
            except WorkerError as error:
                replies.append(self._restart(number, error, self._while_waiting))
            except (ConfigError, CannotReplay) as error:
                refusal = error
        if refusal:
            raise refusal
        return self._joined(replies)

    def _joined(self, replies: Sequence[PackedSteps]) -> Steps:
        rows = np.frombuffer(b"".join([reply[0] for reply in replies]), self.task.row_dtype)
        steps = Steps(rows, {}, {})
        for share, (_, infos, starts) in zip(self._shares, replies, strict=True):
            steps.infos.update({share.start + env: info for env, info in infos.items()})
            steps.starts.update({share.start + env: start for env, start in starts.items()})
        return steps

    def _restart(
        self, number: int, error: WorkerError, while_waiting: Callable[[], None]
    ) -> PackedSteps:
        """Returns FIRST rows, which keep the cut episodes' last steps out of training."""
        while self._restarts_left:
            self._restarts_left -= 1
            _log.warning("%s\nRestarting it (%d restarts left).", error, self._restarts_left)
            self._workers[number].close()
            self._workers[number] = worker = self._start(number)
            # Other seeds, or a failure that depends on the seed would come straight back.
            offset = self._restarts_left + 1
            seeds = [(seed + offset) % 2**31 for seed in self._seeds[self._shares[number]]]
            try:
                worker.reply(while_waiting)
                for attribute in self._attributes.items():
                    worker.request("set_attribute", *attribute)
                    worker.reply(while_waiting)
                worker.request("reset", seeds, self._seed_every_episode)
                return worker.reply(while_waiting)
            except WorkerError as another:
                error = another
        raise WorkerError(f"No restarts are left (Machine.worker_restarts). {error}") from None

    def _ask(self, number: int, request: str, *arguments: object) -> Answer:
        """Not to be stopped by a signal: an update may be waiting for the answer."""
        while True:
            self._workers[number].request(request, *arguments)
            try:
                return self._workers[number].reply(lambda: None)
            except WorkerError as error:
                self._restart(number, error, lambda: None)
                self._cut += range(self.size)[self._shares[number]]

    def set_attribute(self, name: str, value: object) -> None:
        for number in range(len(self._workers)):
            self._ask(number, "set_attribute", name, value)
        self._attributes[name] = value

    def score_goals(self, achieved: np.ndarray, desired: np.ndarray) -> GoalScores:
        return self._ask(0, "score_goals", achieved, desired)

    def render(self) -> np.ndarray:
        self._workers[0].request("render")
        return self._workers[0].reply(self._while_waiting)

    def close(self) -> None:
        close_all(self._workers)
