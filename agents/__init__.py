"""What learns: tensors in, tensors out, no I/O."""

from ..base.startup import load_tf_agents

load_tf_agents()

# ruff: noqa: E402
from .agent import Agent
from .algorithms.a2c import A2C
from .algorithms.bc import BC
from .algorithms.ddpg import DDPG
from .algorithms.dqn import DQN
from .algorithms.on_policy import OnPolicyAgent
from .algorithms.ppo import PPO
from .algorithms.sac import SAC
from .algorithms.td3 import TD3
from .algorithms.tqc import TQC
from .algorithms.trpo import TRPO
from .data.hindsight import Hindsight
from .data.priorities import Prioritized
from .maths.tensors import masked_mean
from .networks.bodies import ByKey, Mlp
from .networks.convolutions import Cnn
from .networks.memory import Gru, Lstm
from .optimizing.epochs import Loss
from .optimizing.objectives import ClippedRatio, KLAdaptiveRate, KLPenalty

__all__ = [
    "A2C",
    "BC",
    "DDPG",
    "DQN",
    "PPO",
    "SAC",
    "TD3",
    "TQC",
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
    "Prioritized",
    "masked_mean",
]
