"""What learns: tensors in, tensors out, no I/O."""

from ..base.startup import load_tf_agents

load_tf_agents()

# ruff: noqa: E402
from .agent import Agent
from .algorithms.a2c import A2C
from .algorithms.actor_critic import ActorCriticAgent
from .algorithms.bc import BC
from .algorithms.ddpg import DDPG
from .algorithms.distill import Distill
from .algorithms.dqn import DQN
from .algorithms.off_policy import OffPolicyAgent, ReplayBatch
from .algorithms.on_policy import OnPolicyAgent
from .algorithms.ppo import PPO
from .algorithms.sac import SAC
from .algorithms.td3 import TD3
from .algorithms.tqc import TQC
from .algorithms.trpo import TRPO
from .data.hindsight import Hindsight
from .data.minibatches import Batch
from .data.priorities import Prioritized
from .maths.tensors import masked_mean
from .networks.bodies import ByKey, Mlp
from .networks.convolutions import Cnn
from .networks.memory import Gru, Lstm
from .optimizing.objectives import ClippedRatio, KLAdaptiveRate, KLPenalty
from .optimizing.optimizers import Loss
from .types import Inputs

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
    "ActorCriticAgent",
    "Agent",
    "Batch",
    "ByKey",
    "ClippedRatio",
    "Cnn",
    "Distill",
    "Gru",
    "Hindsight",
    "Inputs",
    "KLAdaptiveRate",
    "KLPenalty",
    "Loss",
    "Lstm",
    "Mlp",
    "OffPolicyAgent",
    "OnPolicyAgent",
    "Prioritized",
    "ReplayBatch",
    "masked_mean",
]
