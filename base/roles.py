"""How the envs tell the agents what a part of an observation is, where its dtype does not."""

# Keys of the observation.
ACTION_MASK = "action_mask"
AGENT_INDEX = "agent_index"
CENTRAL_STATE = "central_state"  # The state of a whole game. A policy does not see it by default.

# The names of specs.
MASK_SPEC = "antics/action_mask"
CATEGORIES_SPEC = "antics/categories"  # A MultiDiscrete observation, and no vector of counts.
