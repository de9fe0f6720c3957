import json

import pytest
from helpers import REPOSITORY, bind, call

from antics.runs import gin_files, retuned

RELEASES = json.loads((REPOSITORY / "tests/fixtures/released_experiments.json").read_text())


@pytest.mark.parametrize("release", RELEASES)
def test_every_change_to_a_released_experiment_is_on_record(release):
    for name, released in release.items():
        now = gin_files.bindings((gin_files.SHIPPED / f"{name}.gin").read_text())
        earlier = [gin_files.bindings(each).popitem() for each in retuned.EARLIER.get(name, ())]
        assert set(released.items()) <= {*now.items(), *earlier}, name
        added = {key for key in now.keys() - released.keys() if not key.startswith("Machine.")}
        assert added <= dict(earlier).keys(), name


def test_the_same_command_resumes_a_run_of_an_earlier_release(tmp_path):
    def train(folder, experiment, *more):
        small = bind("Mlp.sizes=(8,)", "Evaluation.episodes=1", "Machine.threads=1")
        root = tmp_path / folder
        call("train", f"--root_dir={root}", f"--gin_file={experiment}", *small, *more).expect(0)
        return gin_files.bindings((root / "config.gin").read_text())

    released = RELEASES[0]["ddpg_pendulum"]
    (file := tmp_path / "old.gin").write_text("\n".join(map(" = ".join, released.items())))
    before = train("old", file, "--steps=50")
    assert train("old", "ddpg_pendulum", "--steps=50") == before
    assert before["DDPG.replay_capacity"] == "8000"
    assert train("new", "ddpg_pendulum", "--steps=50")["DDPG.replay_capacity"] == "30000"
