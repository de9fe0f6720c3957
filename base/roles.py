"""How the envs tell the agents what a part of an observation is, where its dtype does not."""

ACTION_MASK = "action_mask"  # The observation's key.

# The names of specs.
MASK_SPEC = "antics/action_mask"
CATEGORIES_SPEC = "antics/categories"  # A MultiDiscrete observation, and no vector of counts.
