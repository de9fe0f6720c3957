import numpy as np
import pytest
import scipy.stats

from antics.base.errors import ConfigError
from antics.runs import aggregates, methods
from antics.runs.compare import SeedGroup, table
from antics.runs.outcomes import RunOutcome

pytestmark = pytest.mark.quick


def group(method, env, *scores):
    runs = [RunOutcome("run", "finished", method=(method,), score=score) for score in scores]
    return SeedGroup(f"{method}/{env}", env, {}, runs)


def test_the_interquartile_mean_is_the_trimmed_mean_of_all_runs():
    scores = np.random.default_rng(0).normal(size=(4, 5))
    expected = scipy.stats.trim_mean(scores.ravel(), 0.25)
    assert aggregates.interquartile_mean(list(scores)) == pytest.approx(expected)


def test_a_task_with_more_seeds_has_no_more_weight():
    assert aggregates.interquartile_mean([np.zeros(9), np.ones(1)]) == pytest.approx(0.5)


def test_the_probability_of_improvement_counts_a_tie_as_half():
    own = [np.array([1, 3]), np.array([5])]
    others = [np.array([1, 2]), np.array([6, 7])]
    assert aggregates.probability_of_improvement(own, others) == pytest.approx((2.5 / 4 + 0) / 2)


def test_methods_are_summed_up_over_the_tasks_that_all_have():
    groups = [
        group("a", "small", 1, 1),
        group("a", "large", 600, 1000),
        group("a", "only a's", 5, 5),
        group("b", "small", 0, 0),
        group("b", "large", 0, 800),
        group("c", "small", 0.5, 0.5),
    ]
    totals = methods.over_tasks(groups, None)
    assert totals[0]["tasks"] == ["small", "large"]
    assert totals[0]["iqm"] == pytest.approx(1)  # The middle two of 0.6, 1, 1 and 1.
    assert totals[0]["iqm_interval"] == pytest.approx([0.8, 1])
    assert totals[0]["probability_of_improvement"]["b"]["probability"] == (1 + 0.75) / 2
    assert totals[3]["iqm"] == pytest.approx(0)
    assert totals[5] is None
    summaries = [
        each.summary() | {"over_tasks": total} for each, total in zip(groups, totals, strict=True)
    ]
    assert "a: interquartile mean 1.00 (0.80 to 1.00)" in table(summaries)
    assert "has a score there: only a's" in table(summaries)


def test_references_set_the_scale(tmp_path):
    groups = [group("a", "one", 30), group("a", "two", -100)]
    file = tmp_path / "references.json"
    file.write_text('{"one": [10, 50], "two": [-500, -100]}', "utf-8-sig")
    total, _ = methods.over_tasks(groups, methods.read_references(file))
    assert (total["iqm"], total["iqm_interval"]) == (pytest.approx(0.75), None)
    with pytest.raises(ConfigError, match="lack 'two'"):
        methods.over_tasks(groups, {"one": (0, 1)})


@pytest.mark.parametrize("references", [{"one": 5}, {"one": [2, 1]}, {"one": [0, float("inf")]}])
def test_bad_references_are_refused(references):
    with pytest.raises(ConfigError, match="references"):
        methods.read_references(references)
