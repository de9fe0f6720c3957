import json
import re
from pathlib import Path

import pytest
from helpers import REPOSITORY, bind, call

from antics.base import gin_text
from antics.config import gin_files
from antics.config import released as earlier_releases

pytestmark = pytest.mark.usefixtures("without_xla")

RELEASES = json.loads((REPOSITORY / "tests/fixtures/released_experiments.json").read_text())


@pytest.mark.parametrize("release", RELEASES)
def test_every_change_to_a_released_experiment_is_on_record(release):
    for name, released in release.items():
        sources = gin_files.read(name)
        now = gin_text.bindings("\n".join(source.text for source in sources))
        files = {Path(source.origin).stem for source in sources}
        earlier = [each for file in files for each in earlier_releases.earlier_values(file)]
        assert set(released.items()) <= {*now.items(), *earlier}, name
        added = {key for key in now.keys() - released.keys() if not key.startswith("Machine.")}
        assert added <= dict(earlier).keys(), name


def test_the_same_command_resumes_a_run_of_an_earlier_release(tmp_path):
    def train(folder, experiment, *more):
        small = bind("Mlp.sizes=(8,)", "Evaluation.episodes=1", "Machine.threads=1")
        root = tmp_path / folder
        call("train", f"--root_dir={root}", f"--gin_file={experiment}", *small, *more).expect(0)
        return gin_text.bindings((root / "config.gin").read_text())

    released = RELEASES[0]["ddpg_pendulum"]
    (file := tmp_path / "old.gin").write_text("\n".join(map(" = ".join, released.items())))
    before = train("old", file, "--steps=50")
    assert train("old", "ddpg_pendulum", "--steps=50") == before
    assert before["DDPG.replay_capacity"] == "8000"
    assert train("new", "ddpg_pendulum", "--steps=50")["DDPG.replay_capacity"] == "30000"


def test_a_run_from_before_a_setting_was_added_keeps_resuming_without_it(tmp_path):
    def train(experiment, steps):
        small = bind("Env.count=2", "Evaluation.episodes=1", "Machine.workers=0", "Adam.beta_1=0.8")
        flags = f"--root_dir={tmp_path / 'run'}", f"--gin_file={experiment}", f"--steps={steps}"
        call("train", *flags, "--env=Pendulum-v1", *small).expect(0)
        return gin_text.bindings(config.read_text())

    config, released = tmp_path / "run/config.gin", RELEASES[0]["ppo_kl_ant"]
    (file := tmp_path / "old.gin").write_text("\n".join(map(" = ".join, released.items())))
    before = train(file, 100)
    config.write_text(
        re.sub(r"(Rollouts.restart_every|PPO.optimizer) = .*", "", config.read_text())
    )
    assert train("ppo_kl_ant", 200) == before | {"Experiment.steps": "200"}
    assert train("ppo_kl_ant", 200) == before | {"Experiment.steps": "200"}
