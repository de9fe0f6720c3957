"""The measured scores in results.json, and the tables of docs/results.md that show them.

Run it to write the tables.
"""

import json
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from antics.runs.aggregates import interquartile_mean

DATA = Path(__file__).absolute().with_name("results.json")
PAGE = DATA.parent.parent / "docs/results.md"
PEER = "sb3_ppo"  # Stable-Baselines3's PPO at its own defaults, in the place of an experiment.

# Its "experiment", "flags" and "episodes", and its "runs" by seed. It may have the text of a
# "published" score, or a "reference" and the score of "random" play.
Row = dict[str, Any]


def read() -> list[Row]:
    return json.loads(DATA.read_text())


def write(rows: Sequence[Row]) -> None:
    """One row to a line, so that a new score changes one line."""
    lines = ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    DATA.write_text(f"[\n{lines}\n]\n")
    PAGE.write_text(with_tables(PAGE.read_text(), rows))


def with_tables(page: str, rows: Sequence[Row]) -> str:
    """Fills each stretch from `<!-- NAME -->` to `<!-- end -->`."""
    makers: dict[str, Callable[[Sequence[Row]], str]] = {
        "ppo": _default_table,
        "experiments": _experiments_table,
    }

    def filled(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n{makers[match[1]](rows)}\n<!-- end -->"

    return re.sub(rf"<!-- ({'|'.join(makers)}) -->.*?<!-- end -->", filled, page, flags=re.S)


def _default_table(all_rows: Sequence[Row]) -> str:
    rows = [row for row in all_rows if "reference" in row and row["runs"]]
    peers = {row["flags"]: row for row in all_rows if row["experiment"] == PEER and row["runs"]}
    lines = []
    shares = []
    for row in rows:
        share = (np.array(_each(row, "score")) - row["random"]) / (row["reference"] - row["random"])
        shares.append(share)
        env = row["flags"].split()[0].removeprefix("--env=")
        peer = peers.get(row["flags"])
        of_peer = f"{_scores(peer)[0]} in {_minutes(peer)} minutes" if peer else "not run"
        cells = [env, _steps(row), _minutes(row), _seeds(row), *_scores(row)]
        lines.append([*cells, _number(row["reference"]), f"{share.mean():.2f}", of_peer])
    if not lines:
        return ""
    header = "env", "steps", "minutes", "seeds", "mean", "worst", "reference", "share"
    table = _table([*header, "Stable-Baselines3 at its defaults"], lines)
    reached = sum(share.mean() >= 0.9 for share in shares)
    return (
        f"{table}\n\nThe interquartile mean of the shares is {interquartile_mean(shares):.2f}, "
        f"and {reached} of the {len(shares)} tasks reach 0.9."
    )


def _experiments_table(all_rows: Sequence[Row]) -> str:
    rows = [row for row in all_rows if "reference" not in row and row["experiment"] != PEER]
    lines = []
    for row in rows:
        if row["runs"]:
            flags = f"`{row['flags']}`" if row["flags"] else "none"
            cells = [f"`{row['experiment']}`", flags, _steps(row), _minutes(row), _seeds(row)]
            lines.append([*cells, *_scores(row), row["episodes"], row.get("published", "none")])
    header = "experiment", "flags", "steps", "minutes", "seeds", "mean", "worst", "episodes"
    table = _table([*header, "published"], lines)
    measured = {row["experiment"] for row in rows if row["runs"]}
    others = sorted({row["experiment"] for row in rows} - measured)
    if not others:
        return table
    names = ", ".join(f"`{name}`" for name in others)
    return (
        f"{table}\n\nThese experiments have no score from fresh seeds on such a machine: {names}."
    )


def _table(header: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    rows = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def _each(row: Row, figure: str) -> list[float]:
    return [run[figure] for run in row["runs"].values() if figure in run]


def _steps(row: Row) -> str:
    rounded = float(f"{statistics.mean(_each(row, 'steps')):.2g}")
    return f"{rounded:,.0f}"


def _minutes(row: Row) -> str:
    return f"{statistics.mean(_each(row, 'minutes')):.2g}"


def _seeds(row: Row) -> str:
    return ", ".join(row["runs"])


def _scores(row: Row) -> list[str]:
    """Returns the mean and the worst, each with any rates."""
    runs = list(row["runs"].values())
    means = {figure: statistics.mean(_each(row, figure)) for figure in runs[0]}
    return [_score(means), _score(min(runs, key=lambda run: run["score"]))]


def _score(run: dict[str, float]) -> str:
    words = {"success_rate": "success {:.0%}", "win_rate": "won {:.1%}", "loss_rate": "lost {:.1%}"}
    rates = ", ".join(text.format(run[key]) for key, text in words.items() if key in run)
    return _number(run["score"]) + (f" ({rates})" if rates else "")


def _number(value: float) -> str:
    text = f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return text.replace("-", "\N{MINUS SIGN}")


if __name__ == "__main__":
    write(read())
