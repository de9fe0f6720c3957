"""Takes robots from their files to scored policies, with no edits, and prints a table's rows.

Each robot is a maker's file or a gin file. Its export is also driven in PyBullet.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from contestants import BINARY, HERE

EXAMPLE = [sys.executable, str(HERE.parent / "examples/drive_in_pybullet.py")]


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr[-2000:])
    return done.stdout


def minutes_to_train(binary: Sequence[str], experiment: object, seed: int, root: Path) -> float:
    started = time.monotonic()
    output_of(*binary, "train", f"--root_dir={root}", f"--gin_file={experiment}", f"--seed={seed}")
    return (time.monotonic() - started) / 60


def in_pybullet(root: Path) -> dict[str, Any]:
    """Drives the export forwards at 0.5 m/s for 20 s."""
    onnx = root.with_suffix(".onnx")
    output_of(*BINARY, "export", f"--root_dir={root}", "--format=onnx", f"--output={onnx}")
    return json.loads(output_of(*EXAMPLE, onnx, "--seconds=20").splitlines()[-1])


def row(robot: str, seed: int, folder: Path) -> str:
    name = Path(robot).name.split(".")[0]
    experiment: object = robot
    if Path(robot).suffix not in ("", ".gin"):
        experiment = folder / f"{name}.gin"
        output_of(*BINARY, "robot", robot, f"--output={experiment}")
    root = folder / f"{name}_{seed}"
    minutes = minutes_to_train(BINARY, experiment, seed, root)
    flags = f"--root_dir={root}", "--episodes=100", "--seed=100", "--json"
    score = json.loads(output_of(*BINARY, "eval", *flags))
    driven = in_pybullet(root)
    cells = [
        name,
        str(seed),
        f"{minutes:.1f}",
        f"{score['info/velocity_error']:.3f}",
        f"{score['info/yaw_rate_error']:.3f}",
        f"{1 - score['success_rate']:.0%}",
        f"{driven['velocity_error']:.3f}" if driven["stayed_up"] else "fell",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("robots", nargs="*", default=["ppo_kl_a1"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[50])
    parser.add_argument("--folder", type=Path, default=Path("output/robots"), help="for the runs")
    parser.add_argument("--baseline", help="another release's binary, to time on ppo_kl_a1")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("| robot | seed | minutes | m/s | rad/s | falls | m/s in PyBullet |")
    for robot in arguments.robots:
        for seed in arguments.seeds:
            print(row(robot, seed, arguments.folder), flush=True)
    if arguments.baseline:
        root = arguments.folder / "baseline"
        minutes = minutes_to_train([arguments.baseline], "ppo_kl_a1", arguments.seeds[0], root)
        print(f"The baseline took {minutes:.1f} minutes.")


if __name__ == "__main__":
    main()
