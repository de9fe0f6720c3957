"""What learns: tensors in, tensors out, no I/O."""

from ..base.startup import load_tf_agents

load_tf_agents()

from .ppo import PPO
