"""Lets any agent go on from a policy that `BC` has cloned."""

import logging
import re
from collections.abc import Mapping

import gin
import numpy as np

from ..agents import Agent, OnPolicyAgent
from ..agents.algorithms.bc import squashes_mean
from ..agents.networks.actions import ActionDecoder
from ..agents.networks.heads import DeterministicHead, SquashedHead
from ..base.gin_text import GinText
from ..base.state import Arrays
from ..config.bindings import Config
from ..envs.specs import task_specs
from ..runs.folder import RunFolder

_log = logging.getLogger(__name__)
_SCOPE = "cloned/"
_OF_THE_POLICY = (
    *("policy_network", "policy_inputs", "frame_stack"),
    *("normalize_observations", "observation_clip", "scale_observation_ranges"),
)
_HEAD = "model/actor/head/"


def keep_policy_settings(config: Config, stored: RunFolder, resumes: bool) -> None:
    """Binds what gives a clone's weights their meaning, over the new experiment's own values.

    Its network's settings get a scope of their own, which also marks the runs that descend from it.
    """
    settings = stored.settings
    before = settings.get("Experiment.agent", "@PPO").removeprefix("@")
    is_clone = before.removeprefix("antics.") == "BC" and not resumes
    if not (is_clone or settings.get(f"{before}.policy_network", "").startswith(f"@{_SCOPE}")):
        return
    agent = gin.get_bindings("Experiment", resolve_references=False).get("agent")
    name, is_on_policy = "PPO", True
    if isinstance(agent, gin.config.ConfigurableReference):
        name, is_on_policy = agent.selector, issubclass(agent.configurable.wrapped, OnPolicyAgent)
    kept = {f"{name}.{each}": settings[f"{before}.{each}"] for each in _OF_THE_POLICY}
    kept |= _reachable(settings, kept[f"{name}.policy_network"])
    if is_on_policy:
        actions = ActionDecoder(task_specs(stored.specs)[1])
        kept["PolicyHead.squash_mean"] = str(squashes_mean(actions))
    scope = _SCOPE if is_clone else ""
    lines = [
        f"{'' if key.startswith((f'{name}.', 'PolicyHead.')) else scope}{key} = "
        + value.replace("@", f"@{scope}")
        for key, value in kept.items()
    ]
    config.apply([GinText("\n".join(lines), stored.root, is_users=False)])
    if not resumes:
        _log.info("The policy keeps the network and the inputs that it has in %s.", stored.root)


def _reachable(settings: Mapping[str, str], value: str) -> dict[str, str]:
    """Returns the settings of all that a value refers to, at any depth."""
    found: dict[str, str] = {}
    for owner in re.findall(r"@([\w./]+)", value):
        for key, each in settings.items():
            if key.rpartition(".")[0] == owner:
                found |= {key: each} | _reachable(settings, each)
    return found


def with_head_for(agent: Agent, arrays: Arrays) -> Arrays:
    """Turns a Gaussian with a tanh on its mean into the head of SAC or DDPG, with the same mode."""
    is_clone = "steps_seen" in arrays and f"{_HEAD}log_std" in arrays
    if not (is_clone and isinstance(agent.actor.head, SquashedHead | DeterministicHead)):
        return arrays
    arrays = dict(arrays)
    log_std = arrays.pop(f"{_HEAD}log_std")
    if isinstance(agent.actor.head, SquashedHead):
        kernel, bias = (arrays[f"{_HEAD}dense/{name}"] for name in ("kernel", "bias"))
        arrays[f"{_HEAD}dense/kernel"] = np.hstack([kernel, 0 * kernel])
        arrays[f"{_HEAD}dense/bias"] = np.hstack([bias, log_std])
    return arrays
