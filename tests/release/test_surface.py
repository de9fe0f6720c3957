"""A program written against a release keeps working."""

import json
import re
import sys

import pytest
import surface
from helpers import REPOSITORY, run

RELEASES = sorted((REPOSITORY / "tests/fixtures/release").glob("surface_*.json"))


@pytest.fixture(scope="module")
def today():
    return surface.everything()


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_no_name_flag_or_default_has_gone_or_changed(release, today):
    released = json.loads(release.read_text())
    assert {name: today.get(name, "gone") for name in released} == released
    owners = {name for name, value in released.items() if value == "exists"}
    newly_required = [
        name
        for name, value in today.items()
        if name not in released and value.startswith("required") and name.split("(")[0] in owners
    ]
    assert newly_required == []


def test_the_manual_lists_every_public_name_flag_and_setting(today):
    manual = "".join(page.read_text() for page in (REPOSITORY / "docs").rglob("*.md"))
    listed = (name for name in today if "(" not in name and not name.endswith("exit_status"))
    words = {re.split(r"[. ]", name)[-1].removeprefix("--") for name in listed}
    assert {word for word in words if word not in manual} == set()


def test_a_user_s_own_class_keeps_a_name_that_antics_has_taken_since(tmp_path):
    (tmp_path / "mine.py").write_text(
        """import gin, gymnasium
@gin.configurable
class Rewards(gymnasium.RewardWrapper):
    def __init__(self, env, each=0):
        super().__init__(env)
        self.reward = lambda _: each
"""
    )
    program = """if True:
        from antics.config.bindings import Config, GinText
        from antics.config import gin_state
        from antics.envs import Env
        from antics.envs.workers.head_start import open_pool
        import numpy as np
        with Config() as config:
            text = "import mine\\nEnv.wrappers = [@Rewards]\\nRewards.each = 7"
            config.apply([GinText(text, "mine.gin")])
            pool = open_pool(Env("CartPole-v1", 1), 1, 60, 0, lambda: None)
            pool.reset([0])
            print(pool.step(np.zeros(1, int)).rows["reward"][0])
            pool.close()
        print(gin_state.look_up("antics.Rewards").name)
    """
    printed = run(command=[sys.executable, "-c", program], cwd=tmp_path).expect(0).out
    assert printed.split() == ["7.0", "antics.Rewards"]
