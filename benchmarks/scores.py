"""Trains and scores rows of results.json, and writes the outcome into it and docs/results.md.

The same command resumes. A run that has finished is only scored.
"""

import argparse
import json
import shlex
import subprocess
from pathlib import Path
from typing import Any

import score_tables
from contestants import BINARY, HERE
from score_tables import PEER, Row

NO_WORKERS = "--gin_param=Machine.workers=0"
ONE_THREAD = "--gin_param=Machine.threads=1"
SEED_OF_EPISODES = "--seed=100"
RUN_PEER = [HERE.parent / ".build/peers/bin/python", HERE / "peers/score_sb3.py"]


def printed_by(*command: object) -> dict[str, Any]:
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def measure(row: Row, root: Path, seed: str) -> dict[str, float]:
    """Returns the figures of one run, on one core."""
    flags = shlex.split(row["flags"])
    episodes = f"--episodes={row['episodes']}"
    if row["experiment"] == PEER:
        return printed_by(*RUN_PEER, *flags, f"--seed={seed}", episodes)

    flag_values = [Path(flag.rpartition("=")[2]).name for flag in flags]
    folder = root / "_".join([row["experiment"], *flag_values]) / f"seed_{seed}"
    root_flag = f"--root_dir={folder}"
    if not (folder / "result.json").exists():
        what = [f"--gin_file={row['experiment']}", f"--seed={seed}", *flags]
        printed_by(*BINARY, "train", root_flag, *what, NO_WORKERS, ONE_THREAD)
    result = json.loads((folder / "result.json").read_text())
    report = printed_by(
        *BINARY, "eval", root_flag, episodes, SEED_OF_EPISODES, "--json", NO_WORKERS
    )
    figures = {
        "steps": result["env_steps"],
        "minutes": round(result["seconds"] / 60, 2),
        "score": round(report["return_mean"], 3),
    }
    rates = "success_rate", "win_rate", "loss_rate"
    return figures | {rate: report[rate] for rate in rates if rate in report}


def store(row: Row, seed: str, figures: dict[str, float]) -> None:
    """Reads the file anew, as another core may have measured another row meanwhile."""
    rows = score_tables.read()
    for stored in rows:
        if (stored["experiment"], stored["flags"]) == (row["experiment"], row["flags"]):
            stored["runs"][seed] = figures
    score_tables.write(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", help=f"or {PEER}, after `make .build/peers/.done`")
    parser.add_argument(
        "flags", nargs="?", default="", help="only its rows with this in their flags"
    )
    parser.add_argument("--seeds", default="30,31,32")
    parser.add_argument("--root", type=Path, default=Path("output/scores"))
    arguments = parser.parse_args()
    rows = [
        row
        for row in score_tables.read()
        if row["experiment"] == arguments.experiment and arguments.flags in row["flags"]
    ]
    if not rows:
        parser.error(f"{score_tables.DATA} has no such row.")
    for seed in arguments.seeds.split(","):
        for row in rows:
            figures = measure(row, arguments.root, seed)
            print(row["experiment"], row["flags"], seed, figures, flush=True)
            store(row, seed, figures)


if __name__ == "__main__":
    main()
