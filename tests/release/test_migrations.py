import keras
import numpy as np
import pytest
from helpers import REPOSITORY, call, checkpoint
from scripted import specs

from antics import agents
from antics.runs import archives, migrations
from antics.training import checkpointing

FORMAT_1 = REPOSITORY / "tests/fixtures/format_1"


def test_each_array_of_format_1_gets_the_name_of_its_meaning():
    old = checkpoint(FORMAT_1 / "muon").arrays
    agent = agents.PPO(
        *specs(3),
        policy_network=lambda: agents.Mlp((6,)),
        value_network=lambda: agents.Mlp((5,), layer_norm=True),
        optimizer=agents.optimizing.optimizers.Muon,
    )
    new = checkpointing.agent_arrays(agent, checkpoint(FORMAT_1 / "muon"))
    assert new.keys() == agent.snapshot().keys()
    for before, after in {
        "model/critic/body/2.gamma": "model/critic/body/layer_normalization/gamma",
        "model/actor/log_std": "model/actor/head/log_std",
        "optimizer/slot_0": "optimizer/slots/actor/body/dense/kernel/momentum",
        "optimizer/slot_5": "optimizer/slots/actor/head/dense/bias/velocity",
    }.items():
        np.testing.assert_array_equal(new[after], old[before])


def test_names_do_not_depend_on_what_keras_has_built_before():
    class Unnamed(keras.Layer):
        def build(self, shape):
            self.shift, self.scale = self.add_weight(()), self.add_weight(())

        def call(self, inputs):
            return self.scale * inputs + self.shift

    first, second = (agents.A2C(*specs(), policy_network=Unnamed).snapshot() for _ in range(2))
    assert list(first) == list(second)
    assert "model/actor/body/unnamed/variable_1" in first


def test_the_scaled_observations_of_an_old_replay_become_raw():
    agent = agents.SAC(*specs(), scale_observation_ranges=True)
    agent.encoder._center, agent.encoder._radius = np.float32([5]), np.float32([5])
    columns = dict.fromkeys(("observation", "next_observation"), np.float32([[-0.2]]))
    assert migrations.replay_columns(columns, 1, agent.encoder.unscale)["observation"] == 4
    assert migrations.replay_columns(columns, 2, agent.encoder.unscale) == columns


def test_a_checkpoint_of_a_later_format_is_refused_by_name(finished_run):
    path = max((finished_run / "checkpoints").iterdir())
    arrays, record = archives.unpack(path.read_bytes())
    assert record["format_version"] == migrations.FORMAT_VERSION
    path.write_bytes(archives.pack(arrays, record | {"format_version": 99}))
    call("eval", f"--root_dir={finished_run}").expect(2, "format version 99")


def test_a_config_holds_the_defaults_that_are_callables(shared_run):
    config = (shared_run / "config.gin").read_text()
    for line in ("PPO.optimizer = @Adam", "PPO.policy_network = @Mlp", "collector = @Rollouts"):
        assert line in config


@pytest.mark.parametrize("name", ["ppo_kl", "a2c", "soft"])
def test_equal_runs_of_two_formats_are_one_group(name):
    (group,) = call(
        "compare", FORMAT_1 / name, FORMAT_1.with_name("format_2") / name, "--json"
    ).json()
    assert group["seeds"] == 2
