"""What learns: tensors in, tensors out, no I/O."""

from ..base.startup import load_tf_agents

load_tf_agents()

# ruff: noqa: E402
from .a2c import A2C
from .agent import Agent
from .ddpg import DDPG
from .epochs import Loss
from .hindsight import Hindsight
from .networks import Mlp
from .objectives import ClippedRatio, KLAdaptiveRate, KLPenalty
from .on_policy import OnPolicyAgent
from .ppo import PPO
from .sac import SAC
from .td3 import TD3
from .tensors import masked_mean
from .trpo import TRPO

__all__ = [
    "A2C",
    "DDPG",
    "PPO",
    "SAC",
    "TD3",
    "TRPO",
    "Agent",
    "ClippedRatio",
    "Hindsight",
    "KLAdaptiveRate",
    "KLPenalty",
    "Loss",
    "Mlp",
    "OnPolicyAgent",
    "masked_mean",
]
