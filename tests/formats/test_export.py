import functools
import json
import sys

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from helpers import run
from scripted import tf
from toy_envs import box

import antics
from antics import agents
from antics.agents import state
from antics.envs.batch import Task
from antics.envs.specs import task_specs
from antics.formats import export_files
from antics.formats.export import Export
from antics.runs.storage import open_storage

FILE_NAMES = {"saved_model": "model", "tflite": "model.tflite", "onnx": "model.onnx"}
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


def export_with_inputs(policy, space, input_names, folder, formats):
    """Returns the live policy's actions for the inputs, by the path of each model."""
    space.seed(0)
    samples = [space.sample() for _ in range(7)]
    batch = tf.nest.map_structure(lambda *leaves: np.stack(leaves), *samples)
    folder.mkdir()
    np.savez(folder / "inputs.npz", **dict(zip(input_names, tf.nest.flatten(batch), strict=True)))
    export = Export(policy)
    expected = {}
    for format in formats:
        path = str(folder / FILE_NAMES[format])
        export_files.write(format, path, export.files(format, path, {}))
        expected[path] = policy.serve(batch).numpy()
    return expected


def test_every_format_equals_the_live_policy_without_antics(tmp_path):
    """Another process loads the models, by the calls that the manual shows."""
    nested = made_policy(agents.A2C, NESTED, spaces.MultiDiscrete([2, 5]), mean=120.0)
    names = ["Camera_view", "pair_0", "pair_1"]
    expected = export_with_inputs(nested, NESTED, names, tmp_path / "nested", FILE_NAMES)
    squashed = made_policy(agents.SAC, box(4), box(2, low=0, high=10))
    expected |= export_with_inputs(squashed, box(4), ["observation"], tmp_path / "sac", ["tflite"])

    found = run(*expected, command=[sys.executable, "-m", "programs.run_exports"]).json()

    assert found.keys() == expected.keys()
    for path, (one, seven) in found.items():
        assert np.unique(seven).size > 1
        np.testing.assert_allclose(one, expected[path][:1], 0, 1e-5, err_msg=path)
        np.testing.assert_allclose(seven, expected[path], 0, 1e-5, err_msg=path)


def test_an_export_needs_no_simulator_and_comes_with_a_sample(finished_run, bucket_root):
    with open(finished_run / "config.gin", "a") as config:
        config.write("import not_installed\nEnv.id = 'not_installed:Env-v0'\n")
    antics.export(finished_run, format="saved_model", output=bucket_root)
    storage = open_storage(bucket_root)
    described = json.loads(storage.read("assets.extra/policy.json"))
    assert described["specs"]["action"]["maximum"] == 2
    action = antics.load_policy(finished_run).serve(described["sample_input"]["observation"])
    np.testing.assert_allclose(action, described["sample_output"]["action"], 0, 1e-6)
    # A call back into Python is the one way in which a SavedModel could need Antics.
    assert b"PyFunc" not in storage.read("saved_model.pb")


@pytest.mark.parametrize("activation", ["gelu", "celu"])
def test_onnx_takes_the_activations_whose_ops_it_lacks(activation):
    policy = made_policy(agents.A2C, box(3), box(2, low=-9, high=9), activation=activation)
    inputs = np.float32(np.random.default_rng(0).normal(0, 9, (7, 3)))
    session = onnxruntime.InferenceSession(Export(policy).files("onnx", "model.onnx", {})[""])
    np.testing.assert_allclose(
        session.run(None, {"observation": inputs})[0], policy.serve(inputs), 0, 1e-4
    )


def test_serve_refuses_another_shape(shared_run):
    policy = antics.load_policy(shared_run)
    with pytest.raises(ValueError, match=r"shape \(3,\), and was given the shape \(1, 6\)"):
        policy.serve(np.zeros((1, 6)))
    assert policy.serve([1.0, 0, 0]).shape == (1, 1)
