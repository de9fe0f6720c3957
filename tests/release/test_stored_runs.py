"""A run folder that a release stored opens, whole, in every later one."""

import json
import shutil

import numpy as np
import pytest
from helpers import REPOSITORY, call, checkpoint, curve
from released_runs import AGENTS, COMMANDS, actions_of, score_of, three_updates

FIXTURES = REPOSITORY / "tests/fixtures"
FORMATS = sorted(path.name for path in FIXTURES.glob("format_*"))
# Format 1 named each agent's arrays in its own way. Later ones differ in the source and the replay.
OF_LATER_FORMATS = "a2c", "muon", "ddpg", "hindsight", "imported"
RUNS = [
    (format, name)
    for format in FORMATS
    for name in (COMMANDS if format == "format_1" else OF_LATER_FORMATS)
]


@pytest.mark.parametrize(("format", "name"), RUNS)
def test_it_evaluates_exports_resumes_and_trains_on(format, name, tmp_path, without_xla):
    root = shutil.copytree(FIXTURES / format / name, tmp_path / name)
    expected = json.loads((FIXTURES / format / "expected.json").read_text())[name]
    np.testing.assert_allclose(actions_of(root), expected["actions"], atol=1e-5)
    assert score_of(root) == pytest.approx(expected["score"], 1e-3)

    output = tmp_path / "policy.onnx"
    call("export", f"--root_dir={root}", "--format=onnx", f"--output={output}").expect(0)
    assert output.stat().st_size

    command, before = ("train", f"--root_dir={root}", *COMMANDS[name]), checkpoint(root)
    steps = before.progress.steps
    if steps:
        assert call(*command).expect(0, f"from step {steps}.").json()["env_steps"] == steps
    outcome = call(*command, "--steps=200").expect(0, f"from step {steps}.")
    assert "damaged" not in outcome.err
    assert outcome.json()["env_steps"] >= 200
    after = checkpoint(root)
    assert after.arrays["updates"] > before.arrays["updates"]
    if before.progress.replay_chunks:
        assert curve(root, "train", "replay/size")[-1][1] >= 200


@pytest.mark.parametrize("name", AGENTS)
def test_three_updates_give_the_released_weights(name, tmp_path):
    released = list(np.load(FIXTURES / f"release/weights/{name}.npz").values())
    for found, expected in zip(three_updates(name, tmp_path), released, strict=True):
        # Another CPU's rounding moves them by some 1e-6, and one step of learning by 3e-4 or more.
        np.testing.assert_allclose(found, expected, 5e-5, 5e-5)
