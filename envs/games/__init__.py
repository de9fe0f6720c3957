"""Makes a batch of games look like envs for one agent, by playing the other seats."""
