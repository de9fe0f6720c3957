"""What learns: tensors in, tensors out, no I/O."""

from ..base.startup import load_tf_agents

load_tf_agents()

from .agent import Agent
from .epochs import Loss
from .networks import Mlp
from .objectives import ClippedRatio, KLAdaptiveRate, KLPenalty
from .on_policy import OnPolicyAgent
from .ppo import PPO
