"""What learns: tensors in, tensors out, no I/O."""

from ..base.startup import load_tf_agents

load_tf_agents()

# ruff: noqa: E402
from .agent import Agent
from .algorithms.a2c import A2C
from .algorithms.ddpg import DDPG
from .algorithms.on_policy import OnPolicyAgent
from .algorithms.ppo import PPO
from .algorithms.sac import SAC
from .algorithms.td3 import TD3
from .algorithms.trpo import TRPO
from .data.hindsight import Hindsight
from .maths.tensors import masked_mean
from .networks.bodies import ByKey, Mlp
from .networks.convolutions import Cnn
from .networks.memory import Gru, Lstm
from .optimizing.epochs import Loss
from .optimizing.objectives import ClippedRatio, KLAdaptiveRate, KLPenalty

__all__ = [
    "A2C",
    "DDPG",
    "PPO",
    "SAC",
    "TD3",
    "TRPO",
    "Agent",
    "ByKey",
    "ClippedRatio",
    "Cnn",
    "Gru",
    "Hindsight",
    "KLAdaptiveRate",
    "KLPenalty",
    "Loss",
    "Lstm",
    "Mlp",
    "OnPolicyAgent",
    "masked_mean",
]
