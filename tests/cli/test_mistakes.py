import sys

import pytest
from helpers import QUICK, bind, call, run

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (bind("PPO.discont=0.9"), "Did you mean 'discount'?"),
        (bind("PP0.discount=0.9"), "Did you mean 'PPO'?"),
        (bind("PPO.objective=@KLPenalti()"), "Did you mean 'KLPenalty'?"),
        (bind("PPO.objective=@KLPenalty"), "with parentheses"),
        (bind("PPO.discount=1.5"), "PPO.discount must be a number from 0 to 1"),
        (bind("KLPenalty.advantage_floor=[(0, 0), (1, 2)]"), "and no value over 1"),
        (bind("Env.count=0"), "Env.count must be a whole number from 1"),
        (bind("Mlp.activation='rellu'"), "Did you mean 'relu'?"),
        (bind("Env.id=Pendulum-v1"), "quotes around a string"),
        (bind("Env.kwargs={'gravity': 1}"), "Env.kwargs does not fit Pendulum-v1"),
        (bind("TRPO.max_kl=0.1"), "TRPO.max_kl (--gin_param) has no effect"),
        (bind("PPO.value_network=@critic/Mlp", "critc/Mlp.sizes=(4,)"), "Did you mean 'critic'?"),
        (bind("PPO.epochs=%EPOCHS"), "%EPOCHS has no value"),
        (bind("EPOCHS=3"), "defines a macro that nothing uses"),
        (bind("Rollouts.horizon=1e12"), "GiB of memory, and the limit here is"),
        (bind("Env.count=1e9"), "from 1 to 16384"),
        (bind("PPO.gamma=0.9"), "Did you mean 'discount'?"),
        (bind("PPO.n_steps=8"), "Did you mean 'Rollouts.horizon'?"),
        (bind("PPO.num_epochs=8"), "Did you mean 'epochs'?"),
        (bind("Mlp.sizes=(10000000,)"), "from 1 to 1048576"),
        (bind("Mlp.sizes=(1000000, 1000000)"), "GiB of memory"),
        (bind("PPO.epochs=1e12"), "GiB of memory"),
        (bind("Evaluation.episodes=1e10"), "from 1 to 10000000"),
        (bind("Env.wrappers=[@gymnasium.wrappers.DelayObservation]"), "DelayObservation.ARGUMENT"),
        (bind("Experiment.agent=@antics.agents.SAC"), "Write @SAC"),
        (["--root_dir= gs://bucket/run"], "neither a local path nor gs://"),
        (["--env=Pendulum-v9"], "Did you mean 'Pendulum-v1'?"),
        (["--env=envpool/Antt-v4"], "Did you mean 'Ant-v4'?"),
        (["--env=no_such_module:Env-v0"], "'no_such_module' cannot load"),
        (["--gin_file=ppo_kl_aunt"], "Did you mean 'ppo_kl_ant'?"),
        (["--steps=many"], "such as 50000, 1e6"),
        (["--sede=1"], "Did you mean '--seed'?"),
        (["--seed=-1"], "Experiment.seed must be"),
        (["--root_dir=s3://bucket/run"], "neither a local path nor gs://"),
        (["--root_dir=gs://nowhere/run"], "gs://nowhere does not exist"),
        (["--root_dir=/dev/null/run"], "Cannot write to /dev/null/run"),
        (["--init_from=/dev/null/run"], "holds no run"),
    ],
)
def test_a_mistake_exits_2_with_its_cause_and_writes_nothing(tmp_path, arguments, words):
    outcome = call("train", f"--root_dir={tmp_path}/run", *QUICK, *arguments).expect(2, words)
    assert len(outcome.err.splitlines()) <= 2
    assert (outcome.out, list(tmp_path.iterdir())) == ("", [])


@pytest.mark.parametrize(
    ("binding", "words"),
    [
        ("DDPG.replay_capacity=1e13", "GiB of memory"),
        ("DDPG.replay_capacity=10", "replay_capacity must be at least"),
        ("DDPG.hindsight=@Hindsight()", "needs a goal env"),
    ],
)
def test_off_policy_mistakes(tmp_path, binding, words):
    call("train", f"--root_dir={tmp_path}", "--gin_file=ddpg_pendulum", *bind(binding)).expect(
        2, words
    )


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    call("train", f"--root_dir={tmp_path}", "--gin_file=trpo_ant").expect(
        2, 'pip install ".[envpool]"'
    )


def test_a_whole_episode_that_never_ends_stops_at_a_cap(tmp_path):
    arguments = "--gin_file=ppo_cartpole", "--env=toy_envs:Counter-v0", "--steps=1"
    bindings = bind("Experiment.collector=@Episodes", "Episodes.max_length=20", "Machine.workers=0")
    call("train", f"--root_dir={tmp_path}", *arguments, *bindings).expect(2, "Episodes.max_length")


def test_the_binary_names_an_unknown_command_and_lists_the_experiments():
    run("trian").expect(2, "Did you mean 'train'?")
    assert "ppo_kl_ant_2017" in run("list").expect(0).out


def test_a_setting_reaches_the_named_wrapper_though_tf_agents_has_one_of_that_name(tmp_path):
    wrapper = bind("Env.wrappers=[@gymnasium.wrappers.TimeLimit]", "TimeLimit.max_episode_steps=5")
    flags = *QUICK, *wrapper, "--steps=1", *bind("Machine.workers=1")
    assert call("train", f"--root_dir={tmp_path}", *flags).json()["evaluation"]["length_mean"] == 5
