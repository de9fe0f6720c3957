"""Only true repeats are seeds of one group, and only groups on one env are ranked together."""

import json
import shutil

import pytest
from helpers import REPOSITORY, call
from PIL import Image

import antics
from antics.runs import checkpoints
from antics.runs.storage import open_storage

STORED_RUN = REPOSITORY / "tests/fixtures/format_3/ppo_kl"


@pytest.fixture
def add_run(tmp_path):
    """Copies a stored run, with other bindings, fields of `run.json` and results."""

    def add(name, *bindings, score=1.0, stop_reason=None, **info):
        root = shutil.copytree(STORED_RUN, tmp_path / name)
        with open(root / "config.gin", "a") as config:
            print("", *bindings, sep="\n", file=config)
        stored_info = json.loads((root / "run.json").read_text())
        (root / "run.json").write_text(json.dumps(stored_info | info))
        result = json.loads((root / "result.json").read_text())
        result["evaluation"]["return_mean"] = score
        (root / "result.json").write_text(json.dumps(result | {"stop_reason": stop_reason}))
        return root

    return add


def groups(folder):
    return sorted(
        "".join(run["root"][-1] for run in group["runs"]) for group in antics.compare(folder)
    )


def test_warm_starts_are_repeats_only_from_the_same_weights(add_run, tmp_path):
    add_run("a", init_from=None)
    add_run("b", init_from={"root": "/runs/first", "step": 100})
    add_run("c", "Experiment.seed = 2", init_from={"root": "/runs/first", "step": 100})
    add_run("d", init_from={"root": "/runs/first", "step": 200})
    add_run("e", init_from={"root": "/runs/second", "step": 100})
    assert groups(tmp_path) == ["a", "bc", "d", "e"]
    assert "init_from = /runs/first at step 200" in call("compare", tmp_path).out


def test_an_older_run_shows_its_warm_start_in_its_checkpoint_and_log(add_run, tmp_path):
    add_run("a")
    for name, ancestor in {"b": "first", "c": "first", "d": "second", "e": "", "f": ""}.items():
        storage = open_storage(add_run(name))
        checkpoint = checkpoints.load(storage, "latest")
        checkpoint.progress.is_warm_start = True
        storage.write(checkpoints.name_of(checkpoint.progress.steps), checkpoint.pack())
        if ancestor:  # The others are imports.
            line = f"I Weights and normalizers come from /runs/{ancestor}.\n"
            storage.write("logs/000001-000000.log", line.encode())
    assert groups(tmp_path) == ["a", "bc", "d", "e", "f"]


def test_env_functions_are_told_apart(add_run, tmp_path):
    add_run("a", env_id="make", env_is_function=True, env_function="envs.make#1")
    add_run("b", env_id="make", env_is_function=True, env_function="envs.make#1")
    add_run("c", env_id="make", env_is_function=True, env_function="envs.make#2")
    add_run("d", env_id="calm", env_is_function=True)  # Older runs have only the name.
    add_run("e", env_id="storm", env_is_function=True)
    add_run("f", env_id="<lambda>", env_is_function=True)
    add_run("g", env_id="<lambda>", env_is_function=True)
    assert groups(tmp_path) == ["ab", "c", "d", "e", "f", "g"]


def test_a_run_that_changed_its_settings_or_was_pruned_is_no_repeat(add_run, tmp_path):
    add_run("a", score=10)
    add_run("b", changed_settings=True)
    pruned = "The search pruned it, as its evaluation was behind those of earlier trials."
    add_run("c", score=0, stop_reason=pruned)
    plain, changed = antics.compare(tmp_path)
    assert (plain["seeds"], plain["return_mean"], changed["seeds"]) == (1, 10, 1)
    assert [run["status"] for run in plain["runs"]] == ["finished", "pruned"]


def test_each_env_has_its_own_ranking(add_run, tmp_path):
    wrapped = "Env.wrappers = [@Windy]"
    add_run("a", score=1)
    add_run("b", "PPO.epochs = 9", "Env.count = 64", score=2)
    add_run("c", wrapped, "Windy.speed = %SPEED", "SPEED = 1", score=30)
    add_run("d", wrapped, "Windy.speed = %SPEED", "SPEED = 9", score=40)
    add_run("e", "Env.id = 'Other-v0'", env_id="Other-v0", score=500)
    envs = [group["env"] for group in antics.compare(tmp_path)]
    assert envs[0] == envs[1]
    assert len(set(envs)) == 4
    assert "SPEED = 9" in envs[3]

    table = call("compare", tmp_path, f"--output={tmp_path}/curves.png").expect(0).out
    assert table.count("95% interval") == table.count("The best run scores") == 4
    assert "On Other-v0:" in table
    assert "PPO.epochs = 9" in table
    assert "Env.id" not in table  # The titles say that.
    assert Image.open(tmp_path / "curves.png").size == (1100, 4 * 440)


def test_runs_that_train_on_other_envs_are_ranked_by_the_one_that_evaluates(add_run, tmp_path):
    held_out = "Evaluation.env = @eval/Env()", "eval/Env.id = 'Held-v0'", "eval/Env.kwargs = {}"
    add_run("a", *held_out, "Env.kwargs = {'wind': 1}")
    add_run("b", *held_out, "Env.kwargs = {'wind': 9}")
    calm, windy = antics.compare(tmp_path)
    assert calm["env"] == windy["env"] == "Held-v0"
