"""The migration of a stored config: it gets the values that were its defaults.

A config lists every setting that its release had. So a default can change freely, unless some
stored config leaves that setting out. To add a setting whose default changes how an older run
behaves, raise `migrations.FORMAT_VERSION` and add a step here that writes the old behaviour.

It works on text alone, so it imports nothing that the config names.
"""

import collections
from collections.abc import Collection

from ..base import gin_text

# What formats 1 to 3 could leave out, as the settings came later than their classes. A user's class
# can have one of these names, so each is given with a setting that ours has always had.
_ADDED_TO_CLASSES = {
    ("Env", "count"): {
        "action_mask": "False",
        "symmetry": "False",
        "log_info_sum": "()",
        "log_info_mean": "()",
        "allow_running_statistics": "True",
        "allow_lossy_cast": "True",
        "own_score": "None",
    },
    ("Evaluation", "deterministic"): {"on_training_env": "False"},
    ("Experiment", "steps"): {"callbacks": "()", "dataset": "None", "split_over_replicas": "False"},
    ("KLPenalty", "cutoff_weight"): {
        "brake_at": "None",
        "least_penalty": "1e-6",
        "advantage_floor": "0",
    },
    ("Locomotion", "gait_seconds"): {
        "step_assist": "0.09",
        "stopping_seconds": "0.8",
        "forwards": "'x'",
        "up": "'z'",
    },
    ("Randomization", "push_speed"): {
        "centre_of_mass": "0",
        "motor_strength": "(1, 1)",
        "gains": "(1, 1)",
        "sensor_bias": "0",
    },
    ("Rollouts", "horizon"): {"restart_every": "None"},
    ("Symmetry", "negated_actions"): {"approximate": "False"},
    ("TD3", "target_noise_clip"): {"bc_alpha": "None"},
}

# An agent can be a user's own class of any name, so it is known by the settings that it inherits.
_OF_EVERY_AGENT = {"normalize_observations", "observation_clip", "scale_observation_ranges"}
_OF_ON_POLICY_AGENTS = {"gae_lambda", "normalize_advantages", "normalize_rewards"}

# Format 1 left out every default that is not a plain value. A user's agent may have had others.
_NETWORKS = {"policy_network": "@Mlp", "value_network": "@Mlp"}
_NOT_IN_FORMAT_1 = {
    "Env": {"kwargs": "{}"},
    "Experiment": {"agent": "@PPO", "collector": "@Rollouts"},
    "A2C": _NETWORKS | {"optimizer": "@RMSprop"},
    "PPO": _NETWORKS | {"optimizer": "@Adam", "objective": "@KLPenalty()"},
    "TRPO": _NETWORKS | {"optimizer": "@Adam"},
    "DDPG": _NETWORKS | {"optimizer": "@Adam"},
    "TD3": _NETWORKS | {"optimizer": "@Adam"},
    "SAC": _NETWORKS | {"optimizer": "@Adam"},
}


def migrate(config: str, version: int) -> str:
    """Returns the config with a line for each setting that its format left out.

    It never replaces a value, so a config that is newer than `version` keeps its meaning.
    """
    if version >= 4:
        return config
    settings_by_owner = collections.defaultdict[str, set[str]](set)
    for key in gin_text.values(config):
        owner, _, setting = key.rpartition(".")
        settings_by_owner[owner].add(setting)
    lines = []
    for owner, present in settings_by_owner.items():
        for setting, value in _old_defaults(_unscoped(owner), present, version).items():
            if setting not in present:
                lines.append(f"{owner}.{setting} = {_as_spelt(value, settings_by_owner)}")
    if not lines:
        return config
    return "\n".join([config, f"# The defaults that format {version} left out:", *lines, ""])


def _old_defaults(name: str, present: set[str], version: int) -> dict[str, str]:
    """Returns what a config may have left out for the class `name`, whose settings it lists."""
    name = name.removeprefix("antics.")
    defaults: dict[str, str] = {}
    for (class_name, known_setting), added in _ADDED_TO_CLASSES.items():
        if name == class_name and known_setting in present:
            defaults |= added
    if present >= _OF_EVERY_AGENT:
        defaults |= {"training_mode": "False", "overrides_optimizer_rate": "True"}
        if version < 3:
            defaults |= {"frame_stack": "1", "policy_inputs": "None", "value_inputs": "None"}
        if present >= _OF_ON_POLICY_AGENTS:
            defaults |= {"normalize_values": "False", "sequence_length": "None"}
    is_recognized = bool(defaults)
    if version < 2 and is_recognized:
        defaults |= _NOT_IN_FORMAT_1.get(name, {})
    return defaults


def _unscoped(owner: str) -> str:
    return owner.rpartition("/")[2]


def _as_spelt(value: str, owners: Collection[str]) -> str:
    """Writes `@antics.Mlp` where the config does, which is where a user has an `Mlp` too."""
    name = value.removeprefix("@").removesuffix("()")
    if value.startswith("@") and f"antics.{name}" in map(_unscoped, owners):
        return f"@antics.{value[1:]}"
    return value
