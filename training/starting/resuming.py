"""Whether a command may go on with other settings than those that its folder has stored."""

import dataclasses
import logging
import platform
import re
from collections.abc import Callable, Mapping

from ...base.errors import ConfigError
from ...config.request import BUDGET, Request
from ...runs.folder import RunFolder
from .identity import identity
from .starts import Resume, Start

_log = logging.getLogger(__name__)
_KEEP_THE_TASK = {
    *("Env.count", "Env.log_info", "Env.log_info_sum", "Env.log_info_mean"),
    *("Evaluation.every", "Evaluation.episodes", "Evaluation.steps"),
}
_ENV_FUNCTION = "the env function (its code, and the values that it reads)"
# By a run's folder: the identity that its env function had when this process last trained there.
_env_functions_as_left: dict[str, str] = {}


@dataclasses.dataclass(frozen=True)
class Changes:
    """How the settings of this start differ from the stored ones.

    Attributes:
        settings: The stored and the present value by name, but for a budget that has grown.
        old_budget: The stored budget, if it has grown.
    """

    settings: Mapping[str, tuple[str, str]] = dataclasses.field(default_factory=dict)
    old_budget: int | None = None

    @classmethod
    def of(cls, differences: Mapping[str, tuple[str, str]]) -> "Changes":
        """Takes what `Config.differences` returns."""
        old, new = differences.get(BUDGET, ("", ""))
        if old.isdecimal() and new.isdecimal() and int(new) > int(old):
            others = {key: pair for key, pair in differences.items() if key != BUDGET}
            return cls(others, old_budget=int(old))
        return cls(differences)

    def __bool__(self) -> bool:
        return bool(self.settings or self.old_budget)

    def alter_the_task(self, stored: Mapping[str, str]) -> bool:
        """Whether scores from before and after the changes cannot be compared.

        A user's env or wrapper can have any name. So all counts that is not known to be about
        learning, by the `stored` settings.
        """
        about_learning = _about_learning(stored) if self.settings else set()
        for key, values in self.settings.items():
            is_replaced_part = "unset" in values  # The setting that chose the part counts.
            is_harmless = key.rpartition("/")[2] in _KEEP_THE_TASK
            if not (is_replaced_part or is_harmless or _owner(key) in about_learning):
                return True
        return "Env.id" in self.settings  # It is "unset" for an env that is a function.

    def listing(self) -> str:
        pairs = self.settings.items()
        return "; ".join(f"{key} was {old} and is now {new}" for key, (old, new) in pairs)


def _owner(key: str) -> str:
    """Returns `Mlp` for `critic/Mlp.sizes`, and a macro's own name."""
    unscoped = key.rpartition("/")[2]
    return unscoped.rpartition(".")[0] or unscoped


def _about_learning(settings: Mapping[str, str]) -> set[str]:
    """Returns the classes and macros that `Experiment` or an agent refers to, at any depth."""
    agents = [_owner(key) for key in settings if key.endswith(".normalize_observations")]
    found = {"Experiment", "PolicyHead", *agents}
    while True:
        values = [value for key, value in settings.items() if _owner(key) in found]
        named = set(re.findall(r"[@%](?:[\w.]+/)*([\w.]+)", " ".join(values)))
        if named <= found:
            return found
        found |= named


def env_function_changes(run: RunFolder, now: str | None) -> dict[str, tuple[str, str]]:
    """Like `Config.differences`, for the `identity` of an env that is a function."""
    stored = run.info.get("env_function")
    if not stored or not now or now == stored:
        return {}
    # Each minor version of Python compiles the same function to other code.
    stored_python = run.info["versions"]["python"].split(".")[:2]
    is_same_python = tuple(stored_python) == platform.python_version_tuple()[:2]
    has_same_name = stored.partition("#")[0] == now.partition("#")[0]
    if has_same_name and not is_same_python:
        return {}
    return {_ENV_FUNCTION: (stored, now)}


def note_env_function(run: RunFolder, function: Callable[..., object]) -> None:
    """Call it after training, for `env_identity`."""
    _env_functions_as_left[run.root] = identity(function)


def env_identity(run: RunFolder, function: Callable[..., object]) -> str:
    """What the run's own envs have done to a value, such as a counter, makes no other function."""
    now = identity(function)
    is_as_left = now == _env_functions_as_left.get(run.root)
    if is_as_left and run.info.get("env_function"):
        return run.info["env_function"]
    return now


def check(
    changes: Changes, start: Start, run: RunFolder, request: Request, holds_replay: bool
) -> None:
    """Refuses changes that the user has not agreed to, and logs the others."""
    if not changes.settings:
        return
    if not isinstance(start, Resume):
        _log.warning("The run had not begun, so it takes the new settings: %s.", changes.listing())
        return
    # Weights that are not trained yet take single bindings. A whole other experiment is more
    # likely meant for another folder.
    is_adjustment = not start.has_trained and (not request.gin_files or request.init_from)
    if not (request.allow_config_change or is_adjustment):
        raise ConfigError(
            f"{run.root} holds a run with other settings: {changes.listing()}.\n"
            + _remedies(run, request)
        )
    if "Experiment.dataset" in changes.settings and holds_replay:
        raise ConfigError(
            f"The replay buffer of {run.root} is filled, so its --dataset cannot change. "
            "Start a new run with --init_from."
        )
    _log.warning("Carrying on with other settings: %s.", changes.listing())


def warn_of_other_threads(run: RunFolder, threads: int | None) -> None:
    stored = run.settings.get("Machine.threads", str(threads))
    if stored != str(threads):
        _log.warning(
            "Machine.threads was %s and is now %s, so sums may round differently from here on.",
            stored,
            threads,
        )


def _remedies(run: RunFolder, request: Request) -> str:
    others = "Use another --root_dir, or --allow_config_change to carry on with the new ones."
    if not request.gin_files:
        return others
    cause = ""
    if "command" not in run.info:
        cause = "Defaults and experiments may have changed since the run began. "
    return f"{cause}To resume with the stored settings, leave out --gin_file. {others}"
