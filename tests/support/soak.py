"""Kills a run again and again at random moments, and checks that nothing is lost: `make soak`."""

import argparse
import itertools
import os
import random
import re
import signal
import tempfile
import time

import numpy as np
from fake_gcs import FakeGcs
from helpers import TINY, Process, bind, checkpoint, curve, is_gone, latest_step, learnt, wait_until

_TIME_BETWEEN_KILLS = 1.5
_FAULTS = {"faults": 0.02, "page_size": 5}
PLACES = {  # How the bucket behaves, and bindings.
    "disk": ({}, []),
    "bucket": (_FAULTS, []),
    # Its checkpoints take 1.7 MB, so they come faster than the link can carry them.
    "slow": (
        _FAULTS | {"bytes_per_second": 1e6, "kinds": (403, 403, 429, 503, "dropped")},
        ["Mlp.sizes=(256, 256)"],
    ),
}
_SMALL = ["--seed=1", *bind("Env.count=4", "Rollouts.horizon=25", "Mlp.sizes=(8,)")]
_SMALL += bind("Evaluation.episodes=2", "Evaluation.every=400", "Machine.verbose=True")
_SMALL += ["--env=Pendulum-v1", *bind("Experiment.log_every=0")]
AGENTS = {
    "on_policy": TINY,
    "recurrent": ["--gin_file=ppo_recurrent", *_SMALL, *bind("Gru.size=8", "PPO.epochs=2")],
    "off_policy": [
        *("--gin_file=tqc_ant", *_SMALL),
        *bind("TQC.random_steps=0", "TQC.replay_capacity=3000", "TQC.batch_size=8"),
    ],
}


def soak(root, kills, seed, stop_seconds=15, bindings=(), flags=TINY):
    """`stop_seconds` is what a spot machine allows. Tests, which are not timed, allow more."""
    chance, slowest_stop = random.Random(seed), 0.0
    # Slowed to at most 1000 steps/s, so that no start can reach the end before it is killed.
    budget = round(kills * (_TIME_BETWEEN_KILLS + 0.5) * 1000)
    plain = ["train", *flags, f"--steps={budget}", *bind("Env.max_episode_steps=20", *bindings)]
    command = [*plain, f"--root_dir={root}", *bind("import toy_envs", "Env.wrappers=[@Sluggish]")]
    command += bind("Machine.checkpoint_seconds=0.3", "Machine.workers=2")
    for kill in range(kills):
        number, stored = (signal.SIGKILL, signal.SIGTERM)[kill % 2], latest_step(root)
        with Process(*command) as trainer:
            in_start_up = kill > 1 and chance.random() < 0.25
            trainer.wait_for_log("Graph contains" if in_start_up else "steps/s")
            time.sleep(chance.uniform(0, _TIME_BETWEEN_KILLS))
            workers, sent = trainer.children(), time.monotonic()
            os.killpg(trainer.pid, number)
            outcome = trainer.finish(stop_seconds)
        if number == signal.SIGTERM:
            slowest_stop = max(slowest_stop, time.monotonic() - sent)
            finished = max(map(int, re.findall(r"Step (\d+):", outcome.expect(75).err)), default=0)
            assert checkpoint(root).progress.steps >= finished, "a finished update was lost"
        # On a slow link, the last upload of the start before can land after that has died.
        resumed = re.search(r"Resume the run .* from step (\d+)", outcome.err)
        assert not stored or int(resumed[1]) >= stored, outcome.err
        assert checkpoint(root).progress.steps >= stored, "the run went back"
        wait_until(lambda workers=workers: all(map(is_gone, workers)), stop_seconds / 3)
    patience = 300 + budget / 50  # In seconds. Most of the steps are still to come.
    steps = Process(*command).finish(patience).json()["env_steps"]
    assert budget <= steps < budget + 100
    for phase, tag in (("eval", "episode/mean_score"), ("train", "loss/total")):
        points = [step for step, _ in curve(root, phase, tag)]
        assert points == sorted(set(points)), f"{tag} doubles back"
        assert points[-1] == steps
    with tempfile.TemporaryDirectory() as undisturbed:
        Process(*plain, f"--root_dir={undisturbed}").finish(patience).expect(0)
        np.testing.assert_equal(learnt(root), learnt(undisturbed))
        assert curve(root, "train", "loss/total") == curve(undisturbed, "train", "loss/total")
    return {"kills": kills, "env_steps": steps, "slowest_stop_seconds": round(slowest_stop, 2)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=34, help="for each place and agent")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--on", nargs="+", choices=PLACES, default=list(PLACES))
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=list(AGENTS))
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = os.path.dirname(os.path.abspath(__file__))
    with tempfile.TemporaryDirectory() as folder, FakeGcs() as gcs:
        os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory={folder}"
        os.environ["STORAGE_EMULATOR_HOST"] = gcs.url
        for place, agent in itertools.product(arguments.on, arguments.agents):
            behaviour, bindings = PLACES[place]
            gcs.behave(**behaviour)
            root = f"{folder if place == 'disk' else f'gs://{gcs.BUCKET}'}/{place}_{agent}"
            result = soak(root, arguments.kills, arguments.seed, 15, bindings, AGENTS[agent])
            print(place, agent, result, flush=True)


if __name__ == "__main__":
    main()
