"""The commands behind the stored run folders and weights of `tests/fixtures`.

To store those of a new format:
PYTHONPATH=tests/support python tests/release/released_runs.py NEW_FOLDER [--weights]
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from helpers import REPOSITORY, bind, call

import antics

SB3 = REPOSITORY / "tests/fixtures/sb3/trpo"
_SMALL = bind("Env.count=2", "Mlp.sizes=(6,)", "Evaluation.episodes=2", "Machine.workers=0")
_SMALL += ["--seed=1", *bind("Rollouts.horizon=16", "Machine.threads=1")]
_SHORT = "--steps=90", *bind("Env.max_episode_steps=20")
_PENDULUM = "--env=Pendulum-v1"


def _replay(agent):
    settings = "replay_capacity=256", "random_steps=30", "batch_size=16", "updates_per_step=0.25"
    return bind(*(f"{agent}.{setting}" for setting in settings))


_CRITIC = bind("critic/Mlp.sizes=(5,)")
AGENTS = {
    "ppo_kl": ["--gin_file=ppo_kl_pendulum", *bind("PPO.minibatch_size=16", "PPO.epochs=2")],
    "ppo_clipped": [
        "--gin_file=ppo_envpool_ant",
        "--env=CartPole-v1",
        *bind("PPO.minibatch_size=16"),
    ],
    "muon": ["--gin_file=ppo_kl_ant", _PENDULUM, *_CRITIC],
    "a2c": ["--gin_file=a2c_panda_reach", "--env=toy_envs:Choices-v0"],
    "trpo": ["--gin_file=trpo_ant", _PENDULUM, *bind("TRPO.epochs=2")],
    "ddpg": ["--gin_file=ddpg_pendulum", *_replay("DDPG"), *bind("DDPG.noise_correlation=0")],
    "td3": ["--gin_file=td3_ant", _PENDULUM, *_replay("TD3")],
    "soft": ["--gin_file=sac_ant", _PENDULUM, *_replay("SAC")],
    "hindsight": [
        "--gin_file=ddpg_her_pendulum",
        *_replay("DDPG"),
        *bind("DDPG.noise_correlation=0"),
    ],
    "own": [
        *bind(
            "import released_user_code",
            "Experiment.agent=@Imitator",
            "Imitator.policy_network=@residual_network",
            "Imitator.optimizer=@momentum_descent",
            "Imitator.epochs=2",
        ),
        "--gin_file=ppo_kl_pendulum",
    ],
}
COMMANDS = {name: [*flags, *_SMALL, *_SHORT] for name, flags in AGENTS.items()} | {"imported": []}
# What the experiments had when the weights were stored.
_RETUNED = {
    "muon": bind(
        *("PPO.bounds_weight=0.01", "PPO.entropy_weight=[(0.25, 0.015), (0.5, 0)]"),
        *("PPO.gae_lambda=0.85", "PPO.learning_rate=[(0.25, 1e-3), (1, 0)]"),
    )
}


def three_updates(name, root):
    """Returns the model's arrays, in the order that they are stored."""
    flags = *AGENTS[name], *_SMALL, *_RETUNED.get(name, ())
    call("train", f"--root_dir={root}", *flags, "--steps=90").expect(0)
    with np.load(max(Path(root, "checkpoints").glob("*.npz"))) as arrays:
        return [arrays[key] for key in arrays if key.startswith("model/")]


def actions_of(root):
    """Returns the stored policy's actions on fixed observations."""
    policy, random = antics.load_policy(root), np.random.default_rng(0)

    def observations(spec):
        if isinstance(spec, dict):
            return {key: observations(spec[key]) for key in sorted(spec)}
        values = np.clip(2 * random.normal(size=(5, *spec.shape)), spec.minimum, spec.maximum)
        return values.astype(spec.dtype.as_numpy_dtype)

    return policy.serve(observations(policy.time_step_spec.observation)).numpy().tolist()


def score_of(root):
    return antics.evaluate(root, episodes=2, seed=1, gin_params="Machine.workers=0")["return_mean"]


def store_runs(destination, scratch):
    expected = {}
    for name, flags in COMMANDS.items():
        root = scratch / name
        if flags:
            call("train", f"--root_dir={root}", *flags).expect(0)
        else:
            statistics, here = SB3 / "vecnormalize.pkl", "Machine.workers=0"
            antics.import_sb3(
                SB3 / "model.zip",
                root,
                env="CartPole-v1",
                vec_normalize=statistics,
                gin_params=here,
            )
        expected[name] = {"score": score_of(root), "actions": actions_of(root)}
        shutil.copytree(root, destination / name)
    (destination / "expected.json").write_text(json.dumps(expected) + "\n")


def store_weights(destination, scratch):
    for name in AGENTS:
        np.savez_compressed(destination / f"{name}.npz", *three_updates(name, scratch / name))


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    (folder := Path(sys.argv[1])).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        (store_weights if "--weights" in sys.argv else store_runs)(folder, Path(temporary))
