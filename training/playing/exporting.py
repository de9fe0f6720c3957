"""Writes the policy of a stored run for use without Antics."""

from ...base.errors import ConfigError
from ...formats import export_files
from ...runs.folder import RunFolder
from ..descriptions import task_of
from .loading import load_policy

# Gymnasium's wrappers that pass observations and actions on as they are.
_TRANSPARENT_WRAPPERS = {
    "ClipReward",
    "HumanRendering",
    "NormalizeReward",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
    "TransformReward",
}


def export(
    run: RunFolder,
    which: str | int,
    format: str,
    output: str,
    without_wrappers: bool,
    trust: bool = False,
) -> None:
    """`without_wrappers` is the user's consent to a model that lacks the env's wrappers."""
    from ...formats.export import Export

    output = output.rstrip("/")
    export_files.check_can_write(format, output)
    policy, step = load_policy(run, which, trust)
    deployment = policy.spec.deployment
    wrappers = deployment["wrappers"]
    if not without_wrappers:
        _check_needs_no_wrapper(wrappers)
    facts = deployment | {
        "env_steps": step,
        "wrappers": f"[{', '.join(wrappers)}]",
        "specs": task_of(policy.spec),
    }
    export_files.write(format, output, Export(policy).files(format, output, facts))


def _check_needs_no_wrapper(wrappers: list[str]) -> None:
    needed = [wrapper for wrapper in wrappers if not _is_transparent(wrapper)]
    if needed:
        raise ConfigError(
            f"The policy was trained behind {', '.join(needed)}, which may change observations or "
            "actions, and an export cannot contain wrappers. If they change neither, or the "
            "export's caller will do what they do, pass --without_wrappers."
        )


def _is_transparent(wrapper: str) -> bool:
    """Goes by the name alone, as an export imports nothing of the env's."""
    if not wrapper.startswith("@"):  # A macro, or a class that was seen to change something.
        return False
    unscoped = wrapper.removeprefix("@").rpartition("/")[2]
    module, _, name = unscoped.rpartition(".")
    is_gymnasium = module in ("", "wrappers") or module.startswith("gymnasium.")
    return is_gymnasium and name in _TRANSPARENT_WRAPPERS
