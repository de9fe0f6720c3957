"""A run folder or a dataset that a release stored opens, whole, in every later one."""

import json
import shutil
from collections.abc import Mapping

import numpy as np
import onnxruntime
import pytest
from helpers import call, curve
from released_runs import DATASET, FIXTURES, actions_of, fixed_observations, score_of
from scripted import tf

import antics
from antics.base import gin_text

# What each run scored and how it acted in the release that stored it, by its folder in FIXTURES.
EXPECTED = {
    f"{record.parent.name}/{name}": expected
    for record in sorted(FIXTURES.glob("format_*/expected.json"))
    for name, expected in json.loads(record.read_text()).items()
}
# Format 1 named each agent's arrays in its own way, so all its runs are trained on. For those
# agents, later formats differ only in how they store open episodes and the replay buffer.
_LIKE_FORMAT_1 = "ppo_kl", "ppo_clipped", "trpo", "td3", "soft", "own"
RUNS = [
    run
    for run in EXPECTED
    if run.startswith("format_1/") or run.split("/")[1] not in _LIKE_FORMAT_1
]
# An export is made from the loaded policy, so one run stands for each kind of inputs and outputs.
EXPORTED = "format_1/ppo_kl", "format_3/robot", "format_3/masked", "format_3/images"
WEIGHTS = FIXTURES / "release/weights_091ce7c"
_ONNX_TYPES = {"tensor(float)": np.float32, "tensor(int32)": np.int32, "tensor(bool)": np.bool_}


@pytest.fixture(autouse=True)
def without_graph_optimizer():
    """Optimizing a graph takes longer than the few calls that these runs make to it."""
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


def assert_same_actions(found, expected):
    if isinstance(expected, Mapping):
        assert found == expected  # Only discrete actions are stored by key.
    else:
        np.testing.assert_allclose(found, expected, atol=1e-5)


def onnx_actions(path, observations):
    """Does with an exported model what `actions_of` does with a policy."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    inputs = {each.name: each for each in session.get_inputs()}
    output_names = [each.name for each in session.get_outputs()]
    state = np.zeros((5, inputs["policy_state"].shape[1])) if "policy_state" in inputs else None
    for observation in observations:
        parts = observation if isinstance(observation, Mapping) else {"observation": observation}
        given = {**parts, "policy_state": state}
        feed = {name: given[name].astype(_ONNX_TYPES[each.type]) for name, each in inputs.items()}
        outputs = dict(zip(output_names, session.run(output_names, feed), strict=True))
        state = outputs.pop("next_policy_state", None)
    if "action" in outputs:
        return outputs["action"].tolist()
    return {name.removeprefix("action_"): part.tolist() for name, part in outputs.items()}


def latest_weights(root):
    """Returns the networks' and normalizers' arrays, in the order that they are stored."""
    with np.load(max(root.glob("checkpoints/step-*.npz"))) as arrays:
        return [arrays[name] for name in arrays if name.startswith("model/")]


def settings_of(root):
    return gin_text.bindings((root / "config.gin").read_text())


@pytest.mark.parametrize("run", RUNS)
def test_it_acts_scores_and_trains_on_as_it_did(run, tmp_path, monkeypatch):
    root = shutil.copytree(FIXTURES / run, tmp_path / "run")
    shutil.copytree(DATASET, tmp_path / "dataset")  # Where the clone's config looks for it.
    monkeypatch.chdir(tmp_path)
    expected = EXPECTED[run]

    # Only one of the policies is made of a user's code. Others name theirs for the env alone.
    policy = antics.load_policy(root, trust=run.endswith("/own"))
    assert_same_actions(actions_of(policy), expected["actions"])
    if run == "format_3/robot":  # It was scored in PyBullet, where a seed gave other commands.
        assert score_of(root) > 0.5 * expected["score"]
    else:
        assert score_of(root) == pytest.approx(expected["score"], 1e-3)
    if run in EXPORTED:
        antics.export(root, format="onnx", output="policy.onnx")
        exported = onnx_actions("policy.onnx", fixed_observations(policy))
        assert_same_actions(exported, expected["actions"])

    check_trains_on(root)


def check_trains_on(root):
    settings, weights = settings_of(root), latest_weights(root)
    had_replay = (root / "checkpoints/replay").exists()
    steps = int(max(root.glob("checkpoints/step-*.npz")).stem.removeprefix("step-"))
    budget = steps + 20

    outcome = call("train", f"--root_dir={root}", f"--steps={budget}", "--trust")

    outcome.expect(0, f"from step {steps}.")
    assert "damaged" not in outcome.err
    assert ("now runs in MuJoCo" in outcome.err) == ("Locomotion.urdf" in settings)
    assert outcome.json()["env_steps"] >= budget
    assert antics.compare(root)[0]["env_steps"] >= budget
    kept = settings | {"Experiment.steps": str(budget)}
    assert kept.items() <= settings_of(root).items()
    pairs = zip(weights, latest_weights(root), strict=True)
    assert not all(np.array_equal(before, after) for before, after in pairs)
    if had_replay:
        _, size = curve(root, "train", "replay/size")[-1]
        assert size >= budget
    if "Curriculum.levels" in settings:
        # It was stored at the third level, and two more episodes have ended since.
        _, wind = curve(root, "train", "env/wind")[-1]
        assert wind == 4


def test_a_finished_run_is_not_trained_again(tmp_path):
    root = shutil.copytree(FIXTURES / "format_1/ppo_kl", tmp_path / "run")
    outcome = call("train", f"--root_dir={root}").expect(0, "from step 92.")
    assert outcome.json()["env_steps"] == 92


def check_training_gives(weights, config, stored_run, root):
    """Trains from the start, in a folder that holds an old run's config and no checkpoint."""
    shutil.copy(stored_run / "run.json", root)
    (root / "config.gin").write_text(config)

    call("train", f"--root_dir={root}", "--trust").expect(0)

    with np.load(weights) as released:
        for found, expected in zip(latest_weights(root), released.values(), strict=True):
            # Another CPU's rounding moves them by some 1e-6, and one step of learning by 3e-4.
            np.testing.assert_allclose(found, expected, 5e-5, 5e-5)


@pytest.mark.parametrize("name", sorted(path.stem for path in WEIGHTS.glob("*.npz")))
def test_three_updates_give_the_released_weights(name, tmp_path):
    """The settings are those of a format-1 config, so no later default may reach them."""
    stored_run = FIXTURES / "format_1" / name
    config = (stored_run / "config.gin").read_text()
    check_training_gives(WEIGHTS / f"{name}.npz", config, stored_run, tmp_path)


@pytest.mark.compiled
def test_three_compiled_updates_give_the_first_release_s_weights(tmp_path):
    """XLA draws other random numbers from the same seed, so it has weights of its own."""
    stored_run = FIXTURES / "format_1/ppo_kl"
    config = (stored_run / "config.gin").read_text()
    config = config.replace("Env.max_episode_steps = 20\n", "Env.max_episode_steps = None\n")
    check_training_gives(FIXTURES / "release/weights/ppo_kl.npz", config, stored_run, tmp_path)
