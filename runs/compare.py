"""Groups the runs that differ only in their seed, and sums each group up."""

import collections
import dataclasses
import math
import os
import posixpath
import statistics
import textwrap
from collections.abc import Iterable, Sequence

import numpy as np

from ..base.errors import ConfigError
from . import aggregates
from .archives import Record
from .folder import run_roots
from .outcomes import RunOutcome, read_outcome
from .storage import open_storage

_RESAMPLES = 10_000
_TABLE_WIDTH = 100
_HEADINGS = ["return", "95% interval", "seeds", "steps", "seconds"]


@dataclasses.dataclass
class SeedGroup:
    """Runs that repeat one experiment.

    Attributes:
        env: Names what they were scored on. Only groups with the same one can be ranked.
        settings: The conditions in which it differs from another group.
    """

    name: str
    env: str
    settings: dict[str, str]
    runs: list[RunOutcome]

    @property
    def scores(self) -> list[float]:
        """Those of the runs that have finished."""
        finished = [run for run in self.runs if run.status == "finished"]
        return [run.score for run in finished if run.score is not None]

    def summary(self) -> Record:
        """Returns what `antics compare --json` prints. Only finished runs are averaged."""
        finished = [run for run in self.runs if run.status == "finished"]
        scores = self.scores
        run_fields = "root", "status", "env_steps", "seconds", "score", "error"
        return {
            "name": self.name,
            "env": self.env,
            "settings": self.settings,
            "seeds": len(finished),
            "return_mean": _mean(scores),
            "return_interval": bootstrap_interval(scores),
            "env_steps": _mean([run.env_steps for run in finished]),
            "seconds": _mean([run.seconds for run in finished if run.seconds is not None]),
            "runs": [{field: getattr(run, field) for field in run_fields} for run in self.runs],
        }


def _mean(values: Sequence[float]) -> float | None:
    return statistics.fmean(values) if values else None


def bootstrap_interval(scores: Sequence[float]) -> list[float] | None:
    """The central 95% of the means of resampled seeds."""
    if len(scores) < 2:
        return None
    means = np.random.default_rng(0).choice(scores, (_RESAMPLES, len(scores))).mean(axis=1)
    return aggregates.interval(means)


def find_groups(folders: Iterable[str | os.PathLike[str]]) -> list[SeedGroup]:
    """Each folder is a run, or has runs below it."""
    roots = _find_runs(folders)
    runs_by_conditions = collections.defaultdict[object, list[RunOutcome]](list)
    for run in map(read_outcome, roots):
        # A run whose conditions cannot be read is a group of its own.
        key = frozenset(run.conditions.items()) if run.conditions else run.root
        runs_by_conditions[key].append(run)

    readable = [runs[0] for runs in runs_by_conditions.values() if runs[0].conditions]
    differing = _differing([run.conditions for run in readable])
    groups = []
    for runs in runs_by_conditions.values():
        conditions = runs[0].conditions
        groups.append(
            SeedGroup(
                name=_group_name([run.root for run in runs], roots),
                env=_describe_env(runs[0], readable),
                settings={name: conditions[name] for name in differing if name in conditions},
                runs=runs,
            )
        )
    return groups


def _find_runs(folders: Iterable[str | os.PathLike[str]]) -> list[str]:
    """Returns each run's root once, also if several of the folders hold it."""
    roots = []
    for storage in map(open_storage, folders):
        found = run_roots(storage)
        if not found:
            raise ConfigError(f"There is no run in or below {storage.root}.")
        roots += found
    return list(dict.fromkeys(roots))


def _differing(all_conditions: Sequence[dict[str, str]]) -> list[str]:
    """Returns the names whose values differ.

    A class's settings are compared only among those that use the class. That one run has PPO's
    settings and another has none follows from their agents, and says nothing more.
    """
    differing = []
    for name in sorted({name for conditions in all_conditions for name in conditions}):
        class_prefix = name[: name.rfind(".") + 1]  # It is empty if the name is no class's.
        values = {
            conditions.get(name)
            for conditions in all_conditions
            if any(other.startswith(class_prefix) for other in conditions)
        }
        if len(values) > 1:
            differing.append(name)
    return differing


def _describe_env(run: RunOutcome, others: Sequence[RunOutcome]) -> str:
    """Returns the env's name, and what sets it apart from the others' envs of that name."""
    namesakes = [other.task for other in others if other.env_name == run.env_name]
    details = [
        f"{name} = {value}"
        for name, value in sorted(run.task.items())
        if any(task.get(name) != value for task in namesakes)
    ]
    return f"{run.env_name} with {', '.join(details)}" if details else run.env_name


def _group_name(roots: list[str], all_roots: list[str]) -> str:
    """Names a group by its folders, without the part that all runs share."""
    # The slash in front lets a bucket's paths stand beside local ones.
    paths = [f"/{root}" for root in roots]
    common_to_group = posixpath.commonpath(paths)
    common_to_all = posixpath.commonpath([f"/{root}" for root in all_roots])
    if common_to_group != common_to_all:
        return posixpath.relpath(common_to_group, common_to_all)
    if len(roots) == len(all_roots):
        return posixpath.basename(common_to_group)
    return ", ".join(posixpath.relpath(path, common_to_all) for path in paths)


def table(summaries: list[Record]) -> str:
    """Returns a ranking for each env, since returns on different envs say nothing of each other."""
    by_env = collections.defaultdict[str, list[Record]](list)
    for summary in summaries:
        by_env[summary["env"]].append(summary)
    sections = []
    for env, groups in by_env.items():
        title = _wrapped(f"On {env or 'an env that cannot be read'}:") if len(by_env) > 1 else []
        sections.append([*title, *_ranking(groups)])
        sections.append(_best_run(groups))
    sections.append(_over_tasks(summaries))
    sections.append(_runs_left_out(summaries))
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _ranking(summaries: list[Record]) -> list[str]:
    """Returns the groups, the best first, each above the settings in which it differs."""
    ranked = sorted(summaries, key=_mean_or_lowest, reverse=True)
    rows = [_numbers(summary) for summary in ranked]
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]

    def aligned(cells: list[str]) -> str:
        return "".join(f"{cell:{width}}  " for cell, width in zip(cells, widths, strict=True))

    # What all these groups share only sets them apart from those of another env.
    shared = set.intersection(*(set(summary["settings"].items()) for summary in ranked))
    lines = [aligned(_HEADINGS) + "runs"]
    for summary, row in zip(ranked, rows, strict=True):
        numbers = aligned(row)
        lines += _wrapped(summary["name"], numbers)
        for name, value in summary["settings"].items():
            if (name, value) not in shared:
                lines += _wrapped(f"{name} = {value}", " " * (len(numbers) + 2))
    return lines


def _best_run(summaries: list[Record]) -> list[str]:
    finished = [run for run in _runs_of(summaries) if run["status"] == "finished"]
    if not finished:
        return []
    best = max(finished, key=lambda run: run["score"])
    return _wrapped(f"The best run scores {best['score']:.5g}: {best['root']}")


def _over_tasks(summaries: list[Record]) -> list[str]:
    totals = [each["over_tasks"] for each in summaries if each.get("over_tasks")]
    methods = {total["method"]: total for total in totals}
    if not methods:
        return []
    certainty = (
        "with 95% intervals" if totals[0]["iqm_interval"] else "with too few seeds for intervals"
    )
    tasks = totals[0]["tasks"]
    lines = _wrapped(f"Over {len(tasks)} tasks, {certainty}. On each task, {totals[0]['scale']}.")
    if left_out := [env for env in _envs_of(summaries) if env not in tasks]:
        lines += _wrapped(f"Left out, as not every method has a score there: {'; '.join(left_out)}")
    for total in sorted(methods.values(), key=lambda total: total["iqm"], reverse=True):
        iqm = _with_interval(total["iqm"], total["iqm_interval"])
        lines += _wrapped(f"{total['method']}: interquartile mean {iqm}")
        for other, chance in total["probability_of_improvement"].items():
            probability = _with_interval(chance["probability"], chance["interval"])
            lines += _wrapped(f"beats {other} with probability {probability}", "  ")
    return lines


def _envs_of(summaries: list[Record]) -> list[str]:
    return list(dict.fromkeys(summary["env"] for summary in summaries if summary["env"]))


def _with_interval(value: float, interval: list[float] | None) -> str:
    return f"{value:.2f} ({interval[0]:.2f} to {interval[1]:.2f})" if interval else f"{value:.2f}"


def _runs_left_out(summaries: list[Record]) -> list[str]:
    lines = []
    for run in _runs_of(summaries):
        if run["status"] != "finished":
            error = f" ({run['error'].splitlines()[0]})" if run["error"] else ""
            lines += _wrapped(f"{run['root']}: {run['status']} at step {run['env_steps']:,}{error}")
    return ["Not averaged in:", *lines] if lines else []


def _runs_of(summaries: list[Record]) -> list[Record]:
    return [run for summary in summaries for run in summary["runs"]]


def _mean_or_lowest(summary: Record) -> float:
    return -math.inf if summary["return_mean"] is None else summary["return_mean"]


def _numbers(summary: Record) -> list[str]:
    """Returns a group's cells under `_HEADINGS`."""

    def cell(field: str, form: str) -> str:
        return "-" if summary[field] is None else format(summary[field], form)

    interval = summary["return_interval"]
    return [
        cell("return_mean", ".5g"),
        f"{interval[0]:.5g} to {interval[1]:.5g}" if interval else "-",
        f"{summary['seeds']} of {len(summary['runs'])}",
        cell("env_steps", ",.0f"),
        cell("seconds", ".0f"),
    ]


def _wrapped(text: str, start: str = "") -> list[str]:
    indent = " " * (len(start) + 2)
    return textwrap.wrap(
        text, _TABLE_WIDTH, initial_indent=start, subsequent_indent=indent, break_on_hyphens=False
    )
