"""A batch of envs spread over worker processes, which are restarted when they fail."""

import itertools
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..batch import EnvBatch, Steps
from ..env import Env
from . import transfer as parcel
from .cpus import own_cpus
from .handle import WorkerError, WorkerHandle

_log = logging.getLogger(__name__)


class WorkerPool(EnvBatch):
    def __init__(
        self,
        env: Env,
        workers: int,
        timeout: float,
        restarts: int,
        while_waiting: Callable[[], None],
    ):
        self.size = env.count
        self._parcel = parcel.Parcel.pack(env)
        self._timeout, self._while_waiting = timeout, while_waiting
        self._restarts_left = restarts
        edges = [env.count * number // workers for number in range(workers + 1)]
        self._shares = [slice(*pair) for pair in itertools.pairwise(edges)]
        self._cpus: Sequence[int | None] = own_cpus(workers) or [None] * workers
        self._seeds: Sequence[int] = ()
        self._workers: list[WorkerHandle] = []
        try:
            for number in range(workers):
                self._workers.append(self._start(number))
            for worker in self._workers:
                self.task, usage = self._reply(worker)
                parcel.record_usage(usage)
        except BaseException:
            self.close()
            raise

    def _start(self, number: int) -> WorkerHandle:
        worker, share = WorkerHandle(number, self._cpus[number]), self._shares[number]
        worker.request("make", self._parcel, share.stop - share.start)
        return worker

    def _reply(self, worker: WorkerHandle) -> Any:
        return worker.reply(self._timeout, self._while_waiting)

    def reset(self, seeds: Sequence[int]) -> Steps:
        self._seeds = list(seeds)
        for worker, share in zip(self._workers, self._shares, strict=True):
            worker.request("reset", self._seeds[share])
        replies = [self._reply(worker) for worker in self._workers]
        parcel.record_usage(replies[0][2])
        return self._join(replies)

    def step(self, actions: np.ndarray, restart: Sequence[int] = ()) -> Steps:
        for worker, share in zip(self._workers, self._shares, strict=True):
            its_own = [env - share.start for env in restart if share.start <= env < share.stop]
            worker.request("step", actions[share].tobytes(), actions.dtype.str, its_own)
        replies = []
        for number, worker in enumerate(self._workers):
            try:
                replies.append(self._reply(worker))
            except WorkerError as error:
                replies.append(self._restart(number, error))
        return self._join(replies)

    def _restart(self, number: int, error: WorkerError) -> Any:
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
                self._reply(worker)
                worker.request("reset", seeds)
                return self._reply(worker)
            except WorkerError as another:
                error = another
        raise WorkerError(f"{error}\nNo restarts are left (Machine.worker_restarts).") from None

    def _join(self, replies: list[Any]) -> Steps:
        rows = np.frombuffer(b"".join([reply[0] for reply in replies]), self.task.row_dtype)
        infos = {
            share.start + index: info
            for share, reply in zip(self._shares, replies, strict=True)
            for index, info in reply[1].items()
        }
        return Steps(rows, infos)

    def _ask_first(self, request: str, *arguments: Any) -> Any:
        self._workers[0].request(request, *arguments)
        # Not to be stopped: an update may be waiting for the answer.
        return self._workers[0].reply(self._timeout, lambda: None)

    def score_goals(self, achieved: np.ndarray, desired: np.ndarray) -> tuple[Any, Any]:
        return self._ask_first("score_goals", achieved, desired)

    def render(self) -> np.ndarray:
        return self._ask_first("render")

    def close(self) -> None:
        for worker in self._workers:
            worker.hang_up()
        deadline = time.monotonic() + 1
        while self._workers:
            self._workers.pop().close(deadline)
