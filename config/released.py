"""Keeps the command that started a run good for it, after its experiment has been retuned."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from . import files as gin_files
from .files import Source

# Values that a release has shipped, or left at their default, and that have changed since.
EARLIER = {
    "ddpg_pendulum": [
        "DDPG.discount = 0.99",
        "DDPG.replay_capacity = 8000",
        "DDPG.target_rate = 0.001",
        "DDPG.actor_learning_rate = 1e-4",
    ],
    "ppo_envpool_ant": [
        "Rollouts.horizon = 64",
        "PolicyHead.initial_log_std = 0",
        "PPO.gae_lambda = 0.95",
        "PPO.minibatch_size = 2048",
        "KLAdaptiveRate.target = 0.008",
    ],
    "ppo_kl_ant": [
        "Experiment.steps = 1_500_000",
        "Experiment.log_every = 0",
        "Env.count = 32",
        "Rollouts.horizon = 64",
        "Rollouts.restart_every = None",
        "Evaluation.every = 250_000",
        "critic/Mlp.sizes = (128, 128)",
        "PPO.entropy_weight = [(0.3, 0.015), (0.6, 0)]",
        "KLPenalty.target = 0.025",
        "PPO.epochs = 6",
        "PPO.learning_rate = [(0.5, 5e-4), (1, 0)]",
    ],
    "sac_ant": [
        "Evaluation.episodes = 8",
        "SAC.replay_capacity = 300_000",
        "SAC.batch_size = 256",
        "SAC.updates_per_step = 0.125",
        "SAC.actor_every = 1",
        "SAC.target_rate = 0.02",
    ],
    "td3_ant": [
        "Evaluation.episodes = 8",
        "TD3.replay_capacity = 300_000",
        "TD3.batch_size = 256",
        "TD3.updates_per_step = 0.125",
        "TD3.target_rate = 0.02",
        "TD3.noise = 0.2",
    ],
}
# Settings that an experiment has gained, and that its earlier runs did not store at all.
UNSTORED = {"ppo_kl_ant": ["Rollouts.restart_every", "PPO.optimizer"]}


def as_they_were(
    sources: Iterable[Source], stored: Mapping[str, str], resumes: bool
) -> Iterator[Source]:
    """Gives each shipped source those of its earlier values that the stored bindings have."""
    for source in sources:
        name = "" if source.is_users else Path(source.origin).stem
        for key in UNSTORED.get(name, ()) if resumes else ():
            if key not in stored:
                source = source._replace(
                    text=re.sub(f"(?m)^{re.escape(key)} = .*", "", source.text)
                )
        yield source
        for binding in EARLIER.get(name, ()):
            if gin_files.bindings(binding).items() <= stored.items():
                yield source._replace(text=binding)
