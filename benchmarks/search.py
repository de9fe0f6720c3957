"""A search on Pendulum from a poor start, killed twice, and the memory of one of 50 trials."""

import argparse
import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).absolute().parents[1] / "tests/support"))
from helpers import Process, bind, wait_until

STEPS, TRIALS = 80_000, 20
SEARCH = [
    "--gin_file=ppo_kl_pendulum",
    "--search=PPO.learning_rate=log(1e-5, 1e-2)",
    "--search=PPO.discount=uniform(0.8, 0.999)",
    *bind("PPO.learning_rate=1e-5", "PPO.discount=0.999", "Machine.workers=0"),
]


def score(root):
    evaluation = bind(f"Evaluation.every={STEPS // 8}", "Evaluation.episodes=32")
    command = "tune", f"--root_dir={root}", *SEARCH, *evaluation, f"--steps={STEPS}"
    for number in (5, 12):
        with Process(*command) as search:
            begun = Path(root, f"trial_{number}/checkpoints")
            wait_until(lambda: begun.exists() or search.popen.poll(), 3600)  # noqa: B023
    outcome = Process(*command).finish(3600).json()
    print(json.dumps(outcome))
    print(f"{len(list(Path(root).glob('trial_*')))} folders;", end=" ")
    print(f"pruning saved {1 - outcome['env_steps'] / (STEPS * TRIALS):.0%} of the steps")


def memory(root):
    tiny = bind("Env.count=1", "Rollouts.horizon=8", "Evaluation.episodes=1", "Mlp.sizes=()")
    flags = "--steps=8", "--trials=50", "--fresh_seeds=0"
    peaks = {}
    with Process("tune", f"--root_dir={root}", *SEARCH, *tiny, *flags) as search:
        while search.popen.poll() is None:
            with contextlib.suppress(psutil.Error):
                group = psutil.Process(search.pid), *search.children()
                tens = min(len(list(Path(root).glob("trial_*"))) // 10, 4)
                used = sum(each.memory_info().rss for each in group) / 1e9
                peaks[tens] = max(peaks.get(tens, 0), used)
            time.sleep(0.2)
        assert search.finish().json()["trials"] == 50
    print("peak GB in each ten trials:", *(f"{peak:.2f}" for peak in peaks.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["score", "memory"])
    with tempfile.TemporaryDirectory() as folder:
        {"score": score, "memory": memory}[parser.parse_args().case](folder)
