import re
import sys

import pytest
from helpers import REPOSITORY, curve, run

EXAMPLES = REPOSITORY / "examples"


def test_an_own_env_wrapper_network_and_agent(tmp_path):
    files = "--gin_file=corridor.gin", "--gin_file=own_agent.gin"
    result = run("train", f"--root_dir={tmp_path}", *files, "--seed=0", cwd=EXAMPLES).json()
    assert result["evaluation"]["info/distance"] < 0.1
    assert curve(tmp_path, "train", "loss/imitation")
    assert "EffortCost.weight = 0.05" in (tmp_path / "config.gin").read_text()
    report = run("eval", f"--root_dir={tmp_path}", "--json", cwd=EXAMPLES).json()
    assert report == result["evaluation"] | {"env_steps": result["env_steps"]}


@pytest.mark.parametrize(("program", "score"), [("python_api.py", 150), ("py_environment.py", 4)])
def test_a_program(program, score, tmp_path):
    printed = run(tmp_path, command=[sys.executable, EXAMPLES / program]).expect(0).out
    assert float(re.search(r"Return: (.*)", printed)[1]) >= score
