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


def replay_settings():
    """Returns those of an off-policy agent, by Stable-Baselines3's names."""
    steps = SETTINGS["horizon"] * SETTINGS["count"]
    return {
        "batch_size": SETTINGS["batch_size"],
        "buffer_size": SETTINGS["replay_capacity"],
        "n_steps": SETTINGS.get("n_step", 1),
        "train_freq": SETTINGS["horizon"],
        "gradient_steps": round(steps * SETTINGS["updates_per_step"]),
    }
