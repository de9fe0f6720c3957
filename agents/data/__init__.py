"""What an update learns from: minibatches of a rollout, or draws from a replay buffer."""
