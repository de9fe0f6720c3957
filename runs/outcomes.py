"""What a comparison needs of one stored run: the conditions that it ran under, and how it ended."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from ..base import gin_text
from ..base.errors import AnticsError, ConfigError
from . import checkpoints
from .events import read_scalars
from .folder import FAILURE, RESULT, RunFolder

# The `stop_reason` of a trial that a search has ended before its budget was spent.
PRUNED = "The search pruned it, as its evaluation was behind those of earlier trials."
# Conditions that no gin setting holds.
ENV_FUNCTION = "env"
INIT_FROM = "init_from"
CHANGED_SETTINGS = "changed_settings"
STAGE = "stage"  # What a curriculum or a callback had set on the envs of the last evaluation.
_LONGEST_STAGE = 80  # In characters.

# Repeats may differ in these. `Env.allow_*` only lifts a refusal, and changes no result.
_NO_CONDITION = re.compile(r"(.*/)?(antics\.)?(Experiment\.seed|Machine\.\w+|Env\.allow_\w+)")
# The settings of `Env` that can change what an episode pays.
_OF_THE_TASK = "id", "kwargs", "wrappers", "max_episode_steps"


class Curve(NamedTuple):
    """The mean return over time, as three arrays of one length."""

    steps: np.ndarray
    seconds: np.ndarray
    returns: np.ndarray


@dataclasses.dataclass
class RunOutcome:
    """One run, as it stands in its folder.

    Attributes:
        env_name: Of the env that evaluates.
        conditions: All that sets it apart from another run, but for its seed and its machine.
        task: Those of the conditions that say what is scored. Returns compare only within one.
        method: What was asked for beside the task and the budget, as lines of gin.
        score: Of the last evaluation, if it has finished.
        folder: None if the run cannot be read.
    """

    root: str
    status: Literal["finished", "unfinished", "pruned", "failed"] = "unfinished"
    env_name: str = ""
    conditions: dict[str, str] = dataclasses.field(default_factory=dict)
    task: dict[str, str] = dataclasses.field(default_factory=dict)
    method: tuple[str, ...] = ()
    env_steps: int = 0
    seconds: float | None = None
    score: float | None = None
    error: str | None = None
    folder: RunFolder | None = None

    def curve(self, phase: Literal["train", "eval"]) -> Curve:
        scalars = read_scalars(self.folder.storage, phase) if self.folder else {}
        seconds = scalars.get("time/seconds", {})
        returns = scalars.get("episode/mean_score", {})
        steps = sorted(seconds.keys() & returns.keys())
        return Curve(
            np.array(steps),
            np.array([seconds[step] for step in steps]),
            np.array([returns[step] for step in steps]),
        )


def read_outcome(root: str) -> RunOutcome:
    """A run that cannot be read counts as failed, so that it hides no other."""
    try:
        folder = RunFolder(root)
        conditions = _conditions_of(folder)
        result = folder.read_json(RESULT)
        failure = folder.read_json(FAILURE)
    except ConfigError as error:
        return RunOutcome(root, "failed", error=str(error))
    run = RunOutcome(root, folder=folder, conditions=conditions, task=_task_of(conditions))
    run.env_name = run.task.get("Env.id", "").strip("'") or folder.info.get("env_id", "")
    run.method = _method_of(folder, run)
    match result:
        case {
            "env_steps": int(env_steps),
            "seconds": int(seconds) | float(seconds),
            "evaluation": {"return_mean": int(score) | float(score)},
            **rest,
        }:
            run.status = "pruned" if rest.get("stop_reason") == PRUNED else "finished"
            run.env_steps = env_steps
            run.seconds = seconds
            run.score = score
            return run
        case dict():
            failure = {"error": f"{root}/{RESULT} was not written by Antics."}
    run.env_steps = max(checkpoints.stored_steps(folder.storage), default=0)
    if failure:
        run.status = "failed"
        run.error = str(failure.get("error") or failure)
    return run


def _conditions_of(folder: RunFolder) -> dict[str, str]:
    if not folder.holds_run:
        return {}
    conditions = {
        name: value for name, value in folder.settings.items() if not _NO_CONDITION.fullmatch(name)
    }
    if folder.info.get("env_function") or folder.info.get("env_is_function"):
        conditions[ENV_FUNCTION] = _env_function_of(folder)
    conditions |= _conditions_in_checkpoint(folder)
    ancestor = folder.info.get("init_from")
    if ancestor:
        conditions[INIT_FROM] = f"{ancestor['root']} at step {ancestor['step']}"
    if folder.info.get("changed_settings"):
        # Its config has only the latest settings, so no other run is known to be like it.
        conditions[CHANGED_SETTINGS] = f"while {folder.root} trained"
    return conditions


def _method_of(folder: RunFolder, run: RunOutcome) -> tuple[str, ...]:
    """Goes by the command, which names an experiment and not each of its settings."""
    conditions = [f"{name} = {value}" for name, value in sorted(run.conditions.items())]
    lines = folder.info.get("command", conditions)  # Formats 1 to 3 did not store it.
    not_of_the_method = {*run.task, "Env.id", "Experiment.steps", "Experiment.seed"}
    return tuple(
        line
        for line in map(str, lines)
        if not line.startswith(("--env=", "import "))
        and line.partition(" = ")[0].rpartition("/")[2] not in not_of_the_method
    )


def _env_function_of(folder: RunFolder) -> str:
    """Formats 1 to 3 have only the function's name, which says nothing of an anonymous one."""
    name = folder.info.get("env_function") or folder.info["env_id"]
    return f"the function of {folder.root}" if name in ("<lambda>", "partial") else name


def _conditions_in_checkpoint(folder: RunFolder) -> dict[str, str]:
    try:
        checkpoint = checkpoints.load_latest(folder.storage)
    except AnticsError:
        return {INIT_FROM: f"not known for {folder.root}, whose checkpoints cannot be read"}
    if not checkpoint:
        return {}
    progress = checkpoint.progress
    conditions = {}
    # An import, or a warm start of formats 1 to 3, shows only here.
    if progress.is_warm_start and not folder.info.get("init_from"):
        conditions[INIT_FROM] = _origin_of_weights(folder)
    stage = progress.evaluation_stage
    if stage is None:  # Formats 1 to 3 did not store it.
        stage = progress.eval_env_attributes
    if stage:
        conditions[STAGE] = _describe_stage(stage)
    return conditions


def _describe_stage(attributes: dict[str, object]) -> str:
    """Returns a short text that is equal only for equal stages."""
    text = json.dumps(attributes, sort_keys=True)
    if len(text) <= _LONGEST_STAGE:
        return text
    return f"{', '.join(sorted(attributes))} #{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def _origin_of_weights(folder: RunFolder) -> str:
    """For a warm start whose `run.json` names no ancestor."""
    for name in folder.storage.names("logs")[:1]:
        log = (folder.storage.read(name) or b"").decode(errors="replace")
        match = re.search(r"Weights and normalizers come from (.*)\.$", log, re.MULTILINE)
        if match:
            return match[1]
    return f"the weights that {folder.root} was given"


def _task_of(conditions: dict[str, str]) -> dict[str, str]:
    """Returns the settings of the env that evaluates, and of all that these refer to."""
    evaluation_env = conditions.get("Evaluation.env", "None")
    owner = "Env" if evaluation_env == "None" else evaluation_env.strip("@()")
    pending = [f"{owner}.{setting}" for setting in _OF_THE_TASK]
    task = {}
    opponent = _opponent_of(conditions, owner)
    if opponent != "None":
        task["Evaluation.opponent"] = opponent
    while pending:
        name = pending.pop()
        if name in conditions and name not in task:
            task[name] = conditions[name]
            pending += _settings_referred_to(conditions[name], conditions)
    if ENV_FUNCTION in conditions and f"{owner}.id" not in conditions:
        task[ENV_FUNCTION] = conditions[ENV_FUNCTION]
    if STAGE in conditions:
        task[STAGE] = conditions[STAGE]
    # A scope is only how a config tells two envs apart.
    return {name.rpartition("/")[2]: value for name, value in task.items()}


def _opponent_of(conditions: dict[str, str], env: str) -> str:
    """Returns whom a game's evaluations are against, as the config would write it."""
    opponent = conditions.get("Evaluation.opponent", "None")
    if opponent != "None":
        return opponent
    opponent = conditions.get(f"{env}.opponent", "None")
    return "'random'" if opponent == "'self'" else opponent


def _settings_referred_to(value: str, conditions: dict[str, str]) -> list[str]:
    """Returns the macros in a value, and the settings of the configurables in it."""
    macros = re.findall(r"%([\w./]+)", value)
    parsed = gin_text.values(f"value = {value}")["value"]
    classes = {name.rpartition(".")[2] for name in gin_text.referenced_names(parsed)}
    return macros + [name for name in conditions if _class_of(name) in classes]


def _class_of(setting: str) -> str:
    """Returns `Mlp` for `policy/antics.Mlp.sizes`."""
    owner = setting.rpartition("/")[2].rpartition(".")[0]
    return owner.rpartition(".")[2]


def rates_text(report: Mapping[str, float]) -> str:
    """Returns the rates that an evaluation has, to end a sentence with."""
    words = {"success_rate": "success {:.0%}", "win_rate": "won {:.1%}", "loss_rate": "lost {:.1%}"}
    return "".join(f", {text.format(report[key])}" for key, text in words.items() if key in report)
