"""Finds the groups of runs that apply one method to several tasks, and sums each method up."""

import collections
import json
import os
from collections.abc import Mapping, Sequence

import numpy as np
import pydantic

from ..base.errors import ConfigError, suggestion
from . import aggregates
from .aggregates import Scores
from .archives import Record
from .compare import SeedGroup
from .storage import read_existing_file

Method = tuple[str, ...]  # The lines of its command, but for those that choose the task.
References = Mapping[str, tuple[float, float]]  # By task, the returns that count as 0 and as 1.
_REFERENCES = pydantic.TypeAdapter(dict[str, tuple[pydantic.FiniteFloat, pydantic.FiniteFloat]])
_MAX_BYTES = 2**20
_DEFAULT_METHOD = "the default"


def read_references(given: str | os.PathLike[str] | Mapping[str, Sequence[float]]) -> References:
    """Takes the pairs themselves, or a JSON file of them."""
    try:
        if not isinstance(given, Mapping):
            given = json.loads(read_existing_file(os.fspath(given), _MAX_BYTES))
        references = _REFERENCES.validate_python(given)
    except ValueError:
        raise ConfigError(
            'The references must be such as {"CartPole-v1": [22, 500]}: for each task, the '
            "returns that count as 0 and as 1."
        ) from None
    for task, (zero, one) in references.items():
        if zero >= one:
            raise ConfigError(f"Of the references for {task}, the first must be the lower.")
    return references


def over_tasks(groups: Sequence[SeedGroup], references: References | None) -> list[Record | None]:
    """Returns, for each group, the figures of its method, or None if that has only one task.

    Only the tasks on which all such methods have finished runs count.
    """
    returns = _returns_by_method(groups)
    tasks = [
        task
        for task in dict.fromkeys(group.env for group in groups)
        if all(task in by_task for by_task in returns.values())
    ]
    if not returns or len(tasks) < 2 or (len(returns) == 1 and not references):
        return [None] * len(groups)

    ends = [_ends_of_scale(task, groups, references) for task in tasks]
    scores = {
        method: [
            (np.array(by_task[task]) - zero) / (one - zero)
            for task, (zero, one) in zip(tasks, ends, strict=True)
        ]
        for method, by_task in returns.items()
    }
    names = _names(list(scores))
    shared = {
        "tasks": tasks,
        "scale": "the references are 0 and 1"
        if references
        else "the worst run is 0 and the best 1",
    }
    figures = _figures({names[method]: each for method, each in scores.items()})
    methods = map(_method_of, groups)
    return [figures[names[each]] | shared if each in names else None for each in methods]


def _method_of(group: SeedGroup) -> Method:
    return group.runs[0].method


def _returns_by_method(groups: Sequence[SeedGroup]) -> dict[Method, dict[str, list[float]]]:
    """Leaves out a method with one task, and one with two groups on a task, such as two budgets."""
    by_method = collections.defaultdict[Method, list[SeedGroup]](list)
    for group in groups:
        if group.scores:
            by_method[_method_of(group)].append(group)
    return {
        method: {group.env: group.scores for group in own}
        for method, own in by_method.items()
        if len({group.env for group in own}) == len(own) > 1
    }


def _ends_of_scale(
    task: str, groups: Sequence[SeedGroup], references: References | None
) -> tuple[float, float]:
    if references:
        if task not in references:
            raise ConfigError(f"The references lack '{task}'.{suggestion(task, references)}")
        return references[task]
    scores = [score for group in groups if group.env == task for score in group.scores]
    if min(scores) == max(scores):  # All are then the best.
        return max(scores) - 1, max(scores)
    return min(scores), max(scores)


def _names(methods: list[Method]) -> dict[Method, str]:
    """Names each by the lines that not all have."""
    common = set(methods[0]).intersection(*methods) if len(methods) > 1 else set()
    names = {}
    for method in methods:
        own = [line for line in method if line not in common] or method
        words = [line.removeprefix("include '").removesuffix(".gin'") for line in own]
        names[method] = "; ".join(words) or _DEFAULT_METHOD
    return names


def _figures(scores: Mapping[str, Scores]) -> dict[str, Record]:
    random = np.random.default_rng(0)
    draws = {name: aggregates.resampled(each, random) for name, each in scores.items()}
    has_seeds = all(len(seeds) > 1 for each in scores.values() for seeds in each)

    def interval(estimates: np.ndarray) -> list[float] | None:
        return aggregates.interval(estimates) if has_seeds else None

    def improvement(name: str, other: str) -> Record:
        probability = aggregates.probability_of_improvement(scores[name], scores[other])
        estimates = aggregates.probability_of_improvement(draws[name], draws[other])
        return {"probability": float(probability), "interval": interval(estimates)}

    return {
        name: {
            "method": name,
            "iqm": float(aggregates.interquartile_mean(scores[name])),
            "iqm_interval": interval(aggregates.interquartile_mean(draws[name])),
            "probability_of_improvement": {
                other: improvement(name, other) for other in scores if other != name
            },
        }
        for name in scores
    }
