"""The players of a game beside the learner: stored policies, and those of self-play."""
