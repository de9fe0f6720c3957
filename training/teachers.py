"""Gives a run the teacher that it learns from, and that teacher's env."""

from collections.abc import Sequence

from ..base import gin_text
from ..base.gin_text import GinText
from ..config import gin_files, stored
from ..runs.folder import RunFolder

TEACHER = "Experiment.teacher"


def named_in(sources: Sequence[GinText]) -> RunFolder | None:
    root = gin_files.values(sources).get(TEACHER)
    return RunFolder.existing(root) if type(root) is str else None


def is_inherited(key: str, teacher: RunFolder) -> bool:
    """Whether a student takes this setting of its teacher's: all that does not build an agent."""
    owner = key.rpartition("/")[2].rpartition(".")[0].removeprefix("antics.")
    if owner in stored.NOT_OF_THE_AGENT or owner == "Rollouts":
        return owner != "Curriculum"  # It starts on the whole task.
    # A macro, or a wrapper's argument, or one of the user's env function.
    return not owner or owner in _named_by_envs(teacher)


def _named_by_envs(teacher: RunFolder) -> set[str]:
    values = gin_text.values(teacher.config)
    of_envs = [value for key, value in values.items() if "Env." in key or "Locomotion." in key]
    names = {name for value in of_envs for name in gin_text.referenced_names(value)}
    return names | {name.rpartition(".")[2] for name in names}


def student_defaults(teacher: RunFolder) -> list[GinText]:
    """A robot's student is for a real robot, which has only its own sensors."""
    if "robot" not in teacher.specs:
        return []
    return [GinText("Distill.policy_inputs = ['sensors']\n", "the default for a robot")]
