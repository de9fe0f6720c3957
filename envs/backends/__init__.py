"""The ways to run a batch of envs, and the choice among them."""
