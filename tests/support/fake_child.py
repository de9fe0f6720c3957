"""Stands in for `antics.cli.child`, so that a search of many trials takes seconds.

Its score peaks where PPO.discount is 0.7. Each start is noted in the run's folder.
"""

import json
import os
import re
import sys
import time
from pathlib import Path


def main():
    arguments = json.loads(sys.stdin.readline())
    (root := Path(arguments["root_dir"])).mkdir(parents=True, exist_ok=True)
    text = "\n".join(arguments["gin_params"])
    with open(root / "starts", "a") as starts:
        print(os.getppid(), arguments["seed"], text.splitlines()[-1], file=starts)
    (root / "config.gin").write_text(f"Experiment.steps = 5\nExperiment.seed = 1\n{text}")
    (root / "run.json").write_text('{"format_version": 1, "specs": {}, "env_id": ""}')
    score, reason = -abs(float(re.findall(r"discount = (.*)", text)[-1]) - 0.7), None
    for steps in range(1, 6):
        time.sleep(0.03)
        if steps < 5:
            print(json.dumps({"evaluation": steps, "score": score}), flush=True)
            if reason := json.loads(sys.stdin.readline() or sys.exit(75)):
                break
    result = {"evaluation": {"return_mean": score}, "env_steps": steps, "stop_reason": reason}
    print(json.dumps({"result": result}))


# `python -c "$WITH_FAKE_CHILDREN" tune ...` is the real binary in all else.
WITH_FAKE_CHILDREN = """if True:
    from antics.cli import main
    from antics.jobs import children
    children.MODULE = "fake_child"
    main.main()
"""

if __name__ == "__main__":
    main()
