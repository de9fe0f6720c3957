"""One run of a sweep or a search: `python -m antics.cli.child`.

It reads the arguments of `train` from its standard input and reports on its standard output, one
line of JSON each time. It stops as for SIGTERM when its standard input closes.
"""

import contextlib
import functools
import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Mapping
from typing import TextIO

import numpy as np

from .. import api
from ..base.state import Arrays
from ..training.callbacks import Callback, Run
from . import main

_SECONDS_BETWEEN_REPORTS = 1.0


class Parent(Callback):
    """Tells the parent of the run's progress, and lets it end the run at an evaluation."""

    def __init__(self, reports: TextIO):
        self._reports, self._answers = reports, queue.SimpleQueue[str | None]()
        self._evaluations, self._told_at = 0, 0.0
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in sys.stdin:
            self._answers.put(json.loads(line))
        os.kill(os.getpid(), signal.SIGTERM)
        self._answers.put(None)

    def tell(self, **report: object) -> None:
        with contextlib.suppress(OSError):  # The parent is gone, and we must still save.
            print(json.dumps(report), file=self._reports, flush=True)

    def on_update(self, run: Run, metrics: Mapping[str, float]) -> None:
        if time.monotonic() - self._told_at >= _SECONDS_BETWEEN_REPORTS:
            self._told_at = time.monotonic()
            self.tell(share=run.steps / run.budget)

    def on_evaluation(self, run: Run, report: Mapping[str, float]) -> None:
        self._evaluations += 1
        if not run.is_finished:
            self.tell(evaluation=self._evaluations, score=report["return_mean"])
            if reason := self._answers.get():
                run.stop(reason)

    def snapshot(self) -> Arrays:
        return {"evaluations": np.array(self._evaluations)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._evaluations = int(arrays["evaluations"])


def _train(reports: TextIO) -> str:
    arguments = json.loads(sys.stdin.readline())
    return json.dumps({"result": api.train(**arguments, callbacks=[Parent(reports)])})


if __name__ == "__main__":
    main.exit_after(lambda: main.reported(functools.partial(_train, sys.stdout)))
