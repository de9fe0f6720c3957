"""Antics beside its peers, with the same settings, on a machine that does nothing else.

The contestants of a case take turns, so that a change in the machine's speed hits them alike.
"""

import argparse
import os
import statistics
import sys
import uuid
from functools import partial

from contestants import HERE, antics, available_cpus, bare_physics, peer

sys.path.append(str(HERE.parent / "tests/support"))
from fake_gcs import FakeGcs

ANT, A1 = "ppo_kl_ant", "ppo_kl_a1"
LOCOMOTION = "antics.envs:Locomotion-v0"
NATURE_CNN, LSTM = str(HERE / "nature_cnn.gin"), str(HERE / "lstm.gin")
REFERENCE_ANT = "Env.id='pybullet_envs_gymnasium:AntBulletEnv-v0'"


def in_a_bucket(steps):
    with FakeGcs() as gcs:
        gcs.behave(latency=0.1)
        os.environ["STORAGE_EMULATOR_HOST"] = gcs.url
        return antics(ANT, steps, root=f"gs://{gcs.BUCKET}/{uuid.uuid4().hex}")


def cases(seconds):
    """Our budgets are steps that take about `seconds` on two cores."""

    def ours(experiment, rate, *bindings):
        return partial(antics, experiment, int(rate * seconds), *bindings)

    def torch(name, experiment, **changes):
        return {
            f"{name}, {threads} thread(s)": partial(
                peer, name, experiment, seconds, torch_threads=threads, **changes
            )
            for threads in sorted({1, available_cpus()})
        }

    def against_sbx(agent):
        experiment = str(HERE / f"{agent.lower()}_pendulum.gin")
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
            "antics": ours(A1, 3500),
            "sb3, DummyVecEnv": partial(peer, "sb3", A1, seconds, id=LOCOMOTION),
            "sb3, SubprocVecEnv": partial(subprocesses, A1, id=LOCOMOTION),
            "bare physics": partial(bare_physics, A1, seconds / 2, False),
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


def take_turn(label, run):
    figures = run()
    print(f"{label}: {figures['steps/s']:.0f} steps/s", file=sys.stderr)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["ant"], help=", ".join(cases(0)))
    parser.add_argument("--seconds", type=float, default=15, help="for each turn")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.names:
        case = cases(arguments.seconds)[name]
        rounds = [
            {label: take_turn(label, run) for label, run in case.items()}
            for _ in range(arguments.rounds)
        ]
        print(f"\n{name}: medians of {len(rounds)} round(s) on {available_cpus()} cores")
        for label in case:
            ratios = [each[next(iter(case))]["steps/s"] / each[label]["steps/s"] for each in rounds]
            figures = "; ".join(
                f"{figure} {statistics.median(each[label][figure] for each in rounds):.4g}"
                for figure in rounds[0][label]
            )
            spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
            print(f"  {label:24} first / this {spread}; {figures}", flush=True)


if __name__ == "__main__":
    main()
