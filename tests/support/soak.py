"""Kills a run again and again at random moments, and checks that nothing is lost: `make soak`."""

import argparse
import os
import random
import re
import signal
import tempfile
import time

from fake_gcs import FakeGcs
from helpers import TINY, Process, bind, checkpoint, curve, is_gone, latest_step, wait_until

_TIME_BETWEEN_KILLS = 1.5


def soak(root, kills, seed, stop_seconds=15):
    """`stop_seconds` is what a spot machine allows. Tests, which are not timed, allow more."""
    chance, slowest_stop = random.Random(seed), 0.0
    # Slowed to at most 1000 steps/s, so that no start can reach the end before it is killed.
    budget = round(kills * (_TIME_BETWEEN_KILLS + 0.5) * 1000)
    command = ["train", f"--root_dir={root}", *TINY, f"--steps={budget}"]
    command += bind("import toy_envs", "Env.wrappers=[@Sluggish]", "Env.max_episode_steps=20")
    command += bind("Machine.checkpoint_seconds=0.3", "Machine.workers=2")
    for kill in range(kills):
        number, stored = (signal.SIGKILL, signal.SIGTERM)[kill % 2], latest_step(root)
        with Process(*command) as trainer:
            in_start_up = kill > 1 and chance.random() < 0.25
            trainer.wait_for_log("Graph contains" if in_start_up else "kl change")
            time.sleep(chance.uniform(0, _TIME_BETWEEN_KILLS))
            workers, sent = trainer.children(), time.monotonic()
            os.killpg(trainer.pid, number)
            outcome = trainer.finish(stop_seconds)
        if number == signal.SIGTERM:
            slowest_stop = max(slowest_stop, time.monotonic() - sent)
            finished = max(map(int, re.findall(r"Step (\d+):", outcome.expect(75).err)), default=0)
            assert checkpoint(root).progress.steps >= finished, "a finished update was lost"
        assert not stored or f"from step {stored}." in outcome.err, outcome.err
        assert checkpoint(root).progress.steps >= stored, "the run went back"
        wait_until(lambda workers=workers: all(map(is_gone, workers)), stop_seconds / 3)
    steps = Process(*command).finish().json()["env_steps"]
    assert budget <= steps < budget + 100
    for phase, tag in (("eval", "episode/mean_score"), ("train", "policy/kl_change")):
        points = [step for step, _ in curve(root, phase, tag)]
        assert points == sorted(set(points)), f"{tag} doubles back"
        assert points[-1] == steps
    assert len(points) == checkpoint(root).arrays["updates"], "an update has no point"
    return {"kills": kills, "env_steps": steps, "slowest_stop_seconds": round(slowest_stop, 2)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--on", nargs="+", choices=["disk", "bucket"], default=["disk", "bucket"])
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = os.path.dirname(os.path.abspath(__file__))
    with tempfile.TemporaryDirectory() as folder, FakeGcs() as gcs:
        os.environ["STORAGE_EMULATOR_HOST"] = gcs.url
        gcs.behave(faults=0.02, page_size=5)
        roots = {"disk": folder, "bucket": f"gs://{gcs.BUCKET}/soak"}
        for place in arguments.on:
            print(place, soak(roots[place], arguments.kills, arguments.seed), flush=True)


if __name__ == "__main__":
    main()
