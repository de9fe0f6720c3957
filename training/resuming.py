"""Whether a command may go on with the run that its folder holds, and from which checkpoint."""

import logging
from typing import NamedTuple

from ..base.errors import ConfigError
from ..base.state import under
from ..config.bindings import Config
from ..envs.spaces import Description
from ..runs import checkpoints
from ..runs.checkpoints import Checkpoint
from ..runs.folder import FAILURE, RunFolder
from .checkpointing import REPLAY
from .evaluation import check_same_spaces
from .request import Request

_log = logging.getLogger(__name__)


class Resumption(NamedTuple):
    checkpoint: Checkpoint | None = None  # None for a new run.
    old_budget: int | None = None  # If it has grown.
    has_changes: bool = False


def holds_replay(checkpoint: Checkpoint | None) -> bool:
    return bool(checkpoint and under(REPLAY, checkpoint.arrays))


def decide(
    run: RunFolder, config: Config, request: Request, specs: Description, env_name: str
) -> Resumption:
    """It only reads, so a refusal leaves the folder and any trainer in it as they were."""
    if not run.holds_run:
        return Resumption()
    checkpoint = checkpoints.load_latest(run.storage)
    has_trained = bool(checkpoint and checkpoint.progress.steps) or run.has_trained()
    if has_trained and not checkpoint:
        raise ConfigError(
            f"{run.root} holds a run that has trained, but its checkpoints/ are missing. "
            "Put them back, or use another --root_dir."
        )
    changes = config.differences(run.config)
    old_budget = None
    before, now = changes.get("Experiment.steps", ("", ""))
    if before.isdecimal() and now.isdecimal() and int(now) > int(before):
        old_budget = int(changes.pop("Experiment.steps")[0])
    listing = "; ".join(f"{key} was {old} and is now {new}" for key, (old, new) in changes.items())
    keeps_weights = checkpoint and checkpoint.progress.is_warm_start and not request.init_from
    if changes and not has_trained and not keeps_weights:
        _log.warning("The run had not begun, so it takes the new settings: %s.", listing)
        return Resumption()
    # Settings that were refused in mid-run can only go on changed. Imported weights take single
    # bindings, but another experiment could give them another meaning.
    was_refused = (run.read_json(FAILURE) or {}).get("exit_status") == ConfigError.exit_status
    is_free = request.allow_config_change or was_refused or not (has_trained or request.gin_files)
    if changes and not is_free:
        raise ConfigError(
            f"{run.root} holds a run with other settings: {listing}.\n"
            "Use another --root_dir, or --allow_config_change to carry on with the new ones."
        )
    if "Experiment.dataset" in changes and holds_replay(checkpoint):
        raise ConfigError(
            f"The replay buffer of {run.root} is filled, so its --dataset cannot change. "
            "Start a new run with --init_from."
        )
    check_same_spaces(run.specs, specs, env_name)
    if changes:
        _log.warning("Carrying on with other settings: %s.", listing)
    return Resumption(checkpoint, old_budget, bool(changes or old_budget))
