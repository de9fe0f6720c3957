import functools
import json
import sys

import numpy as np
import pytest
from gymnasium import spaces
from helpers import REPOSITORY, call, run
from scripted import tf
from toy_envs import box

import antics
from antics import agents
from antics.agents import state
from antics.envs.batch import Task
from antics.envs.specs import task_specs
from antics.formats.export import Export
from antics.runs.storage import open_storage, write_file

FORMATS = {"saved_model": "model", "tflite": "model.tflite", "onnx": "model.onnx"}
NESTED = spaces.Dict(
    {
        "Camera view": box(2, 3, low=0, high=255, dtype=np.uint8),
        "pair": spaces.Tuple([spaces.Discrete(3), box(2)]),
    }
)


def made_policy(agent_class, observation_space, action_space, mean=0.5, activation="elu"):
    network = functools.partial(agents.Mlp, (8,), activation, layer_norm=True)
    specs = task_specs(Task(observation_space, action_space, None).describe())
    agent, random = agent_class(*specs, policy_network=network), np.random.default_rng(0)
    for name, variable in state.named_variables(agent.state()).items():
        if name.startswith("model/") and variable.dtype.is_floating:
            variable.assign(random.normal(0, 0.5, variable.shape))
    agent.encoder.normalizer.mean.assign(np.full(agent.encoder.size, mean))
    agent.encoder.normalizer.count.assign(9)
    agent.encoder.normalizer.m2.assign(9 + random.exponential(99, agent.encoder.size))
    return agent.policy


def test_every_format_equals_the_live_policy_without_antics(shared_run, tmp_path):
    policies = {
        "trained": (antics.load_policy(shared_run), box(3, low=-9, high=9), ["observation"]),
        "nested": (
            made_policy(agents.A2C, NESTED, spaces.MultiDiscrete([2, 5]), mean=120.0),
            NESTED,
            ["Camera_view", "pair_0", "pair_1"],
        ),
        "squashed": (
            made_policy(agents.SAC, box(4), box(2, low=0, high=10)),
            box(4),
            ["observation"],
        ),
    }
    expected = {}
    for name, (policy, space, input_names) in policies.items():
        space.seed(0)
        batch = tf.nest.map_structure(
            lambda *leaves: np.stack(leaves), *(space.sample() for _ in range(7))
        )
        (tmp_path / name).mkdir()
        np.savez(
            tmp_path / name / "inputs.npz",
            **dict(zip(input_names, tf.nest.flatten(batch), strict=True)),
        )
        for format, file in FORMATS.items():
            output = f"{tmp_path}/{name}/{file}"
            expected[output] = policy.serve(batch).numpy()
            if name == "trained":
                call(
                    "export", f"--root_dir={shared_run}", f"--format={format}", f"--output={output}"
                ).expect(0)
                continue
            for suffix, data in Export(policy).files(format, {}).items():
                write_file(output + suffix, data)
    found = run(
        *expected, command=[sys.executable, REPOSITORY / "tests/support/run_exports.py"]
    ).json()
    for output, (one, seven) in found.items():
        assert np.unique(seven).size > 1
        np.testing.assert_allclose(one, expected[output][:1], 0, 1e-5, err_msg=output)
        np.testing.assert_allclose(seven, expected[output], 0, 1e-5, err_msg=output)
    assert len(found) == 9


def test_an_export_needs_no_simulator_and_comes_with_a_sample(finished_run, bucket_root, caplog):
    with open(finished_run / "config.gin", "a") as config:
        config.write(
            "import not_installed\nEnv.id = 'not_installed:Env-v0'\nEnv.wrappers = [@Mine]\n"
        )
    antics.export(finished_run, format="saved_model", output=bucket_root)
    assert "cannot contain the env's wrappers, [@Mine]" in caplog.text
    described = json.loads(open_storage(bucket_root).read("assets.extra/policy.json"))
    assert described["specs"]["action"]["maximum"] == 2
    action = antics.load_policy(finished_run).serve(described["sample_input"]["observation"])
    np.testing.assert_allclose(action, described["sample_output"]["action"], 0, 1e-6)


@pytest.mark.parametrize(
    ("format", "words"), [("onx", "Did you mean 'onnx'?"), ("saved_model", "holds other files")]
)
def test_mistakes(shared_run, format, words):
    call(
        "export", f"--root_dir={shared_run}", f"--format={format}", f"--output={shared_run}"
    ).expect(2, words)


@pytest.mark.parametrize("activation", ["gelu", "celu"])
def test_onnx_takes_the_activations_whose_ops_it_lacks(activation):
    import onnxruntime

    policy = made_policy(agents.A2C, box(3), box(2, low=-9, high=9), activation=activation)
    inputs = np.float32(np.random.default_rng(0).normal(0, 9, (7, 3)))
    session = onnxruntime.InferenceSession(Export(policy).files("onnx", {})[""])
    np.testing.assert_allclose(
        session.run(None, {"observation": inputs})[0], policy.serve(inputs), 0, 1e-4
    )


def test_a_model_that_acts_otherwise_is_not_written(shared_run, tmp_path, monkeypatch):
    other = Export(made_policy(agents.A2C, box(3), box(1, low=-2, high=2)))._onnx()
    monkeypatch.setattr(Export, "_onnx", lambda self: other)
    flags = f"--root_dir={shared_run}", "--format=onnx", f"--output={tmp_path}/model.onnx"
    call("export", *flags).expect(1, "acts otherwise")
    assert list(tmp_path.iterdir()) == []


def test_serve_refuses_another_shape(shared_run):
    policy = antics.load_policy(shared_run)
    with pytest.raises(ValueError, match=r"shape \(3,\), and was given the shape \(1, 6\)"):
        policy.serve(np.zeros((1, 6)))
    assert policy.serve([1.0, 0, 0]).shape == (1, 1)
