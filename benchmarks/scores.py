"""Trains and scores rows of the table in docs/results.md, and writes the outcome into it.

The same command resumes. A run that has finished is only scored.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).absolute().parents[1]
PAGE = REPOSITORY / "docs/results.md"
COLUMNS = "experiment", "flags", "steps", "minutes", "seeds", "scores", "episodes", "published"
ONE_CORE = "--gin_param=Machine.workers=0", "--gin_param=Machine.threads=1"
os.environ["PYTHONPATH"] = str(REPOSITORY / "tests/support")  # For its envs.


def antics(*arguments):
    command = [sys.executable, "-m", "antics", *arguments]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def measured(row, root, seeds):
    experiment = row["experiment"].strip("`")
    flags = [] if row["flags"] == "none" else shlex.split(row["flags"].strip("`"))
    name = "_".join([experiment, *(Path(flag.rpartition("=")[2]).name for flag in flags)])
    results, reports = [], []
    for seed in seeds:
        folder = root / name / f"seed_{seed}"
        where = f"--root_dir={folder}"
        if not (folder / "result.json").exists():
            antics("train", where, f"--gin_file={experiment}", f"--seed={seed}", *flags, *ONE_CORE)
        results.append(json.loads((folder / "result.json").read_text()))
        episodes = f"--episodes={row['episodes']}"
        reports.append(antics("eval", where, episodes, "--seed=100", "--json", ONE_CORE[0]))
    steps, seconds = (statistics.mean(r[key] for r in results) for key in ("env_steps", "seconds"))
    return row | {
        "steps": f"{float(f'{steps:.2g}'):,.0f}",
        "minutes": f"{seconds / 60:.2g}",
        "seeds": ", ".join(seeds),
        "scores": ", ".join(map(score, reports)),
    }


def score(report):
    success = f" ({report['success_rate']:.0%})" if "success_rate" in report else ""
    return f"{report['return_mean']:.4g}{success}".replace("-", "\N{MINUS SIGN}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment")
    parser.add_argument(
        "flags", nargs="?", default="", help="only its rows with this in their flags"
    )
    parser.add_argument("--seeds", default="20,21,22")
    parser.add_argument("--root", type=Path, default=Path("output/scores"))
    arguments = parser.parse_args()
    rows = {
        line: dict(zip(COLUMNS, cells, strict=True))
        for line in PAGE.read_text().splitlines()
        if len(cells := line.strip("| ").split(" | ")) == len(COLUMNS)
        and cells[0] == f"`{arguments.experiment}`"
        and arguments.flags in cells[1]
    }
    if not rows:
        parser.error(f"{PAGE} has no such row.")
    for line, row in rows.items():
        cells = measured(row, arguments.root, arguments.seeds.split(",")).values()
        print(new := f"| {' | '.join(cells)} |")
        PAGE.write_text(PAGE.read_text().replace(line, new))


if __name__ == "__main__":
    main()
