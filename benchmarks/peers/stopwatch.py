"""Times a peer as Antics times itself: whole updates, from the end of the first one."""

import json
import os
import signal
import sys
import time

SETTINGS = json.loads(sys.argv[1])  # The experiment's gin bindings, without their owners' names.
_start = []


def after_update(steps):
    """Prints the speed and ends the process, with its workers, once the time is up."""
    now = time.perf_counter()
    if not _start:
        _start.extend([now, steps])
    elif now - _start[0] >= SETTINGS["seconds"]:
        print(f"\nsteps/s {(steps - _start[1]) / (now - _start[0])}", flush=True)
        os.killpg(os.getpid(), signal.SIGKILL)  # The benchmark gives each peer its own group.
