"""Keeps the command that started a run good for it, after its experiment has been retuned."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from . import gin_files
from .gin_files import Source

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


def as_they_were(sources: Iterable[Source], stored_config: str | None) -> Iterator[Source]:
    """Follows each shipped source with those of its earlier values that the stored run has."""
    stored = gin_files.bindings(stored_config or "").items()
    for source in sources:
        yield source
        if not source.is_users:
            for binding in EARLIER.get(Path(source.origin).stem, ()):
                if gin_files.bindings(binding).items() <= stored:
                    yield source._replace(text=binding)
