"""Reads runs, groups those that differ only in their seed, and sums each group up."""

import dataclasses
import os
import posixpath
import textwrap
from collections.abc import Iterable, Sequence

import numpy as np

from ..base.errors import ConfigError
from . import checkpoints, migrations
from .archives import Record
from .events import read_scalars
from .folder import FAILURE, RESULT, RUN, RunFolder
from .storage import open_storage

_RESAMPLES = 10_000
_COLUMNS = 100


@dataclasses.dataclass
class Run:
    root: str
    status: str  # "finished", "unfinished" or "failed".
    settings: dict[str, str] = dataclasses.field(default_factory=dict)
    env_steps: int = 0
    seconds: float | None = None
    score: float | None = None  # Of the last evaluation, if it has finished.
    error: str | None = None
    folder: RunFolder | None = None

    @classmethod
    def read(cls, root: str) -> "Run":
        try:
            folder = RunFolder(root)
            settings = {
                key: value
                for key, value in migrations.comparable_settings(folder.settings).items()
                if key != "Experiment.seed" and not key.startswith("Machine.")
            }
            result, failure = folder.read_json(RESULT), folder.read_json(FAILURE)
        except ConfigError as error:
            return cls(root, "failed", error=str(error))
        match result:
            case {
                "env_steps": int(steps),
                "seconds": int(seconds) | float(seconds),
                "evaluation": {"return_mean": int(score) | float(score)},
            }:
                return cls(root, "finished", settings, steps, seconds, score, folder=folder)
            case dict():
                failure = {"error": f"{root}/{RESULT} was not written by Antics."}
        steps = max(checkpoints.stored_steps(folder.storage), default=0)
        reason = str(failure.get("error") or failure) if failure else None
        status = "failed" if failure else "unfinished"
        return cls(root, status, settings, steps, error=reason, folder=folder)

    def curve(self, phase: str) -> np.ndarray:
        """Returns rows of steps, seconds and mean return."""
        scalars = read_scalars(self.folder.storage, phase) if self.folder else {}
        times, scores = scalars.get("time/seconds", {}), scalars.get("episode/mean_score", {})
        rows = [(step, times[step], scores[step]) for step in sorted(scores.keys() & times.keys())]
        return np.array(rows).reshape(-1, 3)


@dataclasses.dataclass
class Group:
    name: str
    settings: dict[str, str]  # Those in which it differs from another group.
    runs: list[Run]

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.status == "finished"]

    def summary(self) -> Record:
        def mean(field: str) -> float | None:
            values = [getattr(run, field) for run in self.finished]
            return float(np.mean(values)) if values else None

        fields = "root", "status", "env_steps", "seconds", "score", "error"
        return {
            "name": self.name,
            "settings": self.settings,
            "seeds": len(self.finished),
            "return_mean": mean("score"),
            "return_interval": bootstrap_interval([run.score or 0 for run in self.finished]),
            "env_steps": mean("env_steps"),
            "seconds": mean("seconds"),
            "runs": [{field: getattr(run, field) for field in fields} for run in self.runs],
        }


def bootstrap_interval(scores: Sequence[float]) -> list[float] | None:
    """The central 95% of the means of resampled seeds."""
    if len(scores) < 2:
        return None
    means = np.random.default_rng(0).choice(scores, (_RESAMPLES, len(scores))).mean(axis=1)
    return np.percentile(means, [2.5, 97.5]).tolist()


def find_groups(folders: Iterable[str | os.PathLike[str]]) -> list[Group]:
    """Each folder is a run, or has runs below it."""
    roots: dict[str, None] = {}
    for storage in map(open_storage, folders):
        found = [name for name in storage.names() if posixpath.basename(name) == RUN]
        if not found:
            raise ConfigError(f"There is no run in or below {storage.root}.")
        roots |= dict.fromkeys(posixpath.dirname(f"{storage.root}/{name}") for name in found)
    by_settings: dict[object, list[Run]] = {}
    for run in map(Run.read, roots):
        by_settings.setdefault(frozenset(run.settings.items()) or run.root, []).append(run)
    differing = _differing([runs[0].settings for runs in by_settings.values()])
    return [
        Group(
            _name([run.root for run in runs], list(roots)),
            {key: runs[0].settings[key] for key in differing if key in runs[0].settings},
            runs,
        )
        for runs in by_settings.values()
    ]


def _differing(groups: list[dict[str, str]]) -> list[str]:
    """Leaves out what merely follows from another choice, such as the settings of one agent."""
    groups = [settings for settings in groups if settings]
    differing = []
    for key in sorted({key for settings in groups for key in settings}):
        owner = key.rpartition(".")[0] + "."
        users = [each for each in groups if any(name.startswith(owner) for name in each)]
        if len({settings.get(key) for settings in users}) > 1:
            differing.append(key)
    return differing


def _name(roots: list[str], all_roots: list[str]) -> str:
    """Names a group by its folders, without the part that all runs share."""
    shared = posixpath.commonpath([f"/{root}" for root in all_roots])
    own = posixpath.commonpath([f"/{root}" for root in roots])
    if own != shared or len(roots) == len(all_roots):
        return posixpath.relpath(own, shared) if own != shared else posixpath.basename(own)
    return ", ".join(posixpath.relpath(f"/{root}", shared) for root in roots)


def table(summaries: list[Record]) -> str:
    """Returns the groups, the best first, each above the settings in which it differs."""
    ranked = sorted(summaries, key=lambda each: -_or_lowest(each["return_mean"]))
    rows = [["return", "95% interval", "seeds", "steps", "seconds"], *map(_numbers, ranked)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    header, *starts = ("  ".join([*map(str.ljust, row, widths), ""]) for row in rows)
    lines = [f"{header}runs"]
    for start, summary in zip(starts, ranked, strict=True):
        lines += _wrapped(summary["name"], start)
        for name, value in summary["settings"].items():
            lines += _wrapped(f"{name} = {value}", " " * (len(start) + 2))
    runs = [run for summary in ranked for run in summary["runs"]]
    if finished := [run for run in runs if run["status"] == "finished"]:
        best = max(finished, key=lambda run: run["score"])
        lines += ["", *_wrapped(f"The best run scores {best['score']:.5g}: {best['root']}")]
    if others := [run for run in runs if run["status"] != "finished"]:
        lines += ["", "Not averaged in:"]
    for run in others:
        error = f" ({run['error'].splitlines()[0]})" if run["error"] else ""
        lines += _wrapped(f"{run['root']}: {run['status']} at step {run['env_steps']:,}{error}")
    return "\n".join(lines)


def _or_lowest(score: float | None) -> float:
    return -np.inf if score is None else score


def _numbers(summary: Record) -> list[str]:
    forms = {"return_mean": ".5g", "env_steps": ",.0f", "seconds": ".0f"}
    score, *costs = ("-" if summary[k] is None else f"{summary[k]:{f}}" for k, f in forms.items())
    interval = summary["return_interval"]
    seeds = f"{summary['seeds']} of {len(summary['runs'])}"
    return [score, "{:.5g} to {:.5g}".format(*interval) if interval else "-", seeds, *costs]


def _wrapped(text: str, start: str = "") -> list[str]:
    indent = " " * (len(start) + 2)
    return textwrap.wrap(
        text, _COLUMNS, initial_indent=start, subsequent_indent=indent, break_on_hyphens=False
    )
