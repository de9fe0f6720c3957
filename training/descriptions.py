"""What a checkpoint says of its agent, beside the arrays, so that it can stand alone."""

import dataclasses

from ..agents import Agent
from ..agents.policies.spec import PolicySpec
from ..base import gin_text
from ..base.errors import ConfigError
from ..envs.spaces import Description
from ..runs.archives import Record


def of_agent(agent: Agent) -> Record:
    policies = {
        name: {"spec": policy.spec.describe(), "arrays": prefix}
        for name, (policy, prefix) in agent.policies().items()
    }
    configured = agent.configured_policy.describe()
    return {
        "agent": type(agent).__name__,
        "policies": policies,
        # By this, a resume tells the user's changes from what a warm start has inherited.
        "configured": {
            part: configured[part] for part in ("encoding", "inputs", "network", "output")
        },
        "critic": agent.describe_critic(),
    }


def with_deployment(spec: PolicySpec, env_name: str, specs: Description, config: str) -> PolicySpec:
    """Adds what the user of an export must know of the env. `config` is the run's."""
    deployment = {"env_id": env_name, "wrappers": _wrappers(config)}
    if "robot" in specs:
        deployment["robot"] = specs["robot"]
    return dataclasses.replace(spec, deployment=deployment)


def _wrappers(config: str) -> list[str]:
    """Returns each of the env's wrappers as the config writes it, such as "@TimeLimit"."""
    values = gin_text.values(config)
    wrappers = values.get("Env.wrappers", values.get("antics.Env.wrappers", []))
    if not isinstance(wrappers, list | tuple) or isinstance(wrappers, gin_text.Reference):
        wrappers = [wrappers]  # A macro for the whole list.
    return [repr(wrapper) for wrapper in wrappers]


def task_of(spec: PolicySpec) -> Description:
    """Returns the spaces, symmetries and robot that a policy is for, as `run.json` has them."""
    described = spec.describe()
    task = {"observation": described["observation"], "action": described["action"]}
    if "robot" in spec.deployment:
        task["robot"] = spec.deployment["robot"]
    if spec.symmetries:
        task["symmetries"] = described["symmetries"]
    return task


def check_same_spaces(expected: Description, found: Description, env_name: str) -> None:
    """Refuses an env whose observations or actions are not those that a policy is for."""
    for part in ("observation", "action"):
        if _layout(expected[part]) != _layout(found[part]):
            raise ConfigError(
                f"The {part}s of {env_name} are {_layout(found[part])}, "
                f"but the run's policy is for {_layout(expected[part])}."
            )


def _layout(space: Description) -> str:
    """Describes what a policy depends on: keys, shapes, dtypes and the ranges of categories."""
    if "dict" in space:
        parts = [f"{key}: {_layout(part)}" for key, part in space["dict"].items()]
        return "{" + ", ".join(parts) + "}"
    if "tuple" in space:
        return "(" + ", ".join(map(_layout, space["tuple"])) + ")"
    dtype, shape = space["dtype"], space["shape"]
    if dtype == "int64":
        return f"int64{shape} from {space['minimum']} to {space['maximum']}"
    if dtype == "uint8" or "role" in space:
        return f"{dtype}{shape}"
    # Any other dtype holds quantities, which runs of earlier formats describe as float32.
    return f"float32{shape}"
