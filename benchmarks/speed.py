"""Antics beside its peers, with the same settings, on a machine that does nothing else.

The contestants of a case take turns, so that a change in the machine's speed hits them alike.
"""

import argparse
import os
import re
import statistics
import sys
import uuid
from collections.abc import Callable
from functools import partial

from contestants import (
    HERE,
    TEST_SUPPORT,
    Figures,
    antics,
    available_cpus,
    bare_mujoco,
    bare_physics,
    peer,
)

sys.path.append(str(TEST_SUPPORT))
from fake_gcs import FakeGcs

Contestant = Callable[[], Figures]
Case = dict[str, Contestant]  # By label. The others are compared with the first.

ANT = "ppo_kl_ant"
A1 = "ppo_kl_a1"
LOCOMOTION = "antics.envs:Locomotion-v0"
NATURE_CNN = str(HERE / "experiments/nature_cnn.gin")
LSTM = str(HERE / "experiments/lstm.gin")
REFERENCE_ANT = "Env.id='pybullet_envs_gymnasium:AntBulletEnv-v0'"


def in_a_bucket(steps: int) -> Figures:
    with FakeGcs() as gcs:
        gcs.behave(latency=0.1)
        os.environ["STORAGE_EMULATOR_HOST"] = gcs.url
        return antics(ANT, steps, root=f"gs://{gcs.BUCKET}/{uuid.uuid4().hex}")


def cases(seconds: float) -> dict[str, Case]:
    """Our budgets are steps that take about `seconds` on two cores."""

    def ours(experiment: str, steps_per_second: int, *bindings: str) -> Contestant:
        return partial(antics, experiment, int(steps_per_second * seconds), *bindings)

    def torch(name: str, experiment: str, **changes: object) -> Case:
        """A peer on PyTorch gets a turn with one thread, and one with all."""
        return {
            f"{name}, {threads} thread(s)": partial(
                peer, name, experiment, seconds, torch_threads=threads, **changes
            )
            for threads in sorted({1, available_cpus()})
        }

    def against_sbx(agent: str) -> Case:
        experiment = str(HERE / f"experiments/{agent.lower()}_pendulum.gin")
        return {"antics": ours(experiment, 700), "sbx": partial(peer, "sbx", experiment, seconds)}

    subprocesses = partial(peer, "sb3", seconds=seconds, subprocesses=True)
    return {
        "ant": {
            "antics": ours(ANT, 5500),
            "antics, reference env": ours(ANT, 2200, REFERENCE_ANT),
            "sb3, DummyVecEnv": partial(peer, "sb3", ANT, seconds),
            "sb3, SubprocVecEnv": partial(subprocesses, ANT),
            "tf_agents": partial(peer, "tf_agents", ANT, seconds),
            "bare physics, reference": partial(bare_physics, ANT, seconds / 2, True),
            "bare physics, ours": partial(bare_physics, ANT, seconds / 2, False),
        },
        "bucket": {
            "bucket, 100 ms": partial(in_a_bucket, int(5500 * seconds)),
            "disk": ours(ANT, 5500),
        },
        "envpool": {
            "antics": ours("ppo_envpool_ant", 6000),
            **torch("rl_games", "ppo_envpool_ant"),
        },
        "trpo": {"antics": ours("trpo_ant", 4000), **torch("sb3", "trpo_ant")},
        "trpo_reference": {  # The envs, horizon and epochs of sb3-contrib's published run.
            "antics": ours(
                "trpo_ant", 2400, "Env.count=2", "Rollouts.horizon=1024", "TRPO.epochs=20"
            ),
            **torch("sb3", "trpo_ant", count=2, horizon=1024, epochs=20),
        },
        "a2c": {
            "antics": ours("a2c_panda_reach", 800),
            "sb3, DummyVecEnv": partial(peer, "sb3", "a2c_panda_reach", seconds),
            "sb3, SubprocVecEnv": partial(subprocesses, "a2c_panda_reach"),
        },
        "ddpg": {"antics": ours("ddpg_pendulum", 450), **torch("sb3", "ddpg_pendulum")},
        "dqn": {"antics": ours("dqn_cartpole", 3000), **torch("sb3", "dqn_cartpole")},
        "sac": against_sbx("SAC"),
        "tqc": against_sbx("TQC"),
        "robot": {
            "antics": ours(A1, 15_000),
            "sb3, DummyVecEnv": partial(peer, "sb3", A1, seconds, id=LOCOMOTION),
            "sb3, SubprocVecEnv": partial(subprocesses, A1, id=LOCOMOTION),
            "bare physics": partial(bare_mujoco, A1, seconds / 2),
        },
        "pixels": {"antics": ours(NATURE_CNN, 400), **torch("sb3", NATURE_CNN)},
        "recurrent": {"antics": ours(LSTM, 5000), **torch("sb3", LSTM)},
        "growth": {
            "default": ours(ANT, 5500),
            "16 envs": ours(ANT, 5500, "Env.count=16"),
            "160 envs": ours(ANT, 5500, "Env.count=160"),
            "horizon x 10": ours(ANT, 5500, "Rollouts.horizon=160"),
        },
        "buffer": {
            "default": ours("ddpg_pendulum", 450),
            "buffer x 10": ours("ddpg_pendulum", 450, "DDPG.replay_capacity=300_000"),
        },
    }


def take_turn(label: str, run: Contestant) -> Figures:
    figures = run()
    print(f"{label}: {figures['steps/s']:.0f} steps/s", file=sys.stderr)
    return figures


def print_line(label: str, turns: list[Figures], turns_of_first: list[Figures]) -> None:
    def spread(values: list[float], form: str) -> str:
        median = statistics.median(values)
        return f"{median:{form}} ({min(values):{form}} to {max(values):{form}})"

    pairs = zip(turns_of_first, turns, strict=True)
    ratios = [first["steps/s"] / this["steps/s"] for first, this in pairs]
    parts = [f"first / this {spread(ratios, '.2f')}"]
    for figure in turns[0]:
        parts.append(f"{figure} {spread([turn[figure] for turn in turns], '.5g')}")
    print(f"  {label:24} {'; '.join(parts)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["ant"], help=", ".join(cases(0)))
    parser.add_argument("--seconds", type=float, default=15, help="for each turn")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", help="a regular expression for the contestants' labels")
    arguments = parser.parse_args()
    for name in arguments.names:
        case = {
            label: run
            for label, run in cases(arguments.seconds)[name].items()
            if re.search(arguments.only or "", label)
        }
        turns: dict[str, list[Figures]] = {label: [] for label in case}
        for _ in range(arguments.rounds):
            for label, run in case.items():
                turns[label].append(take_turn(label, run))
        rounds = f"{arguments.rounds} round(s) on {available_cpus()} cores"
        print(f"\n{name}: medians and ranges of {rounds}")
        first = next(iter(case))
        for label in case:
            print_line(label, turns[label], turns[first])


if __name__ == "__main__":
    main()
