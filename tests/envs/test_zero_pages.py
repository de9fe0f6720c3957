import subprocess
import sys

import numpy as np
import psutil
import pytest

from antics.envs import Env
from antics.envs.pool import WorkerPool

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")

PROGRAM = """
import threading, numpy as np, psutil
from antics.envs import zero_pages
{before}
start = psutil.Process().memory_info().rss
with zero_pages.released():
    data = np.full(40 << 20, 0, np.uint8)
    data[[0, 17 << 20, -1]] = 1, 2, 3
kept = psutil.Process().memory_info().rss - start
print(kept >> 20, *data[data > 0])
"""
NEW_THREAD = "threading.Thread(target=threading.Event().wait, daemon=True).start()"


@pytest.mark.parametrize(
    ("before", "releases"),
    [("zero_pages.enable()", True), ("", False), (f"zero_pages.enable(); {NEW_THREAD}", False)],
)
def test_only_zeros_go_and_only_while_no_other_thread_could_write(before, releases):
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM.format(before=before)])
    megabytes, *others = map(int, printed.split())
    assert others == [1, 2, 3]
    assert megabytes < 10 if releases else megabytes > 35


def test_an_ant_in_a_worker_takes_under_20_mb():
    def worker_bytes(count):
        pool = WorkerPool(Env("AntBulletEnv-v0", count), 1, 60, 0, lambda: None)
        try:
            pool.reset(range(count))
            pool.step(np.zeros((count, 8), np.float32))
            return psutil.Process(pool._workers[0]._process.pid).memory_info().rss
        finally:
            pool.close()

    assert worker_bytes(9) - worker_bytes(1) < 8 * 20e6
