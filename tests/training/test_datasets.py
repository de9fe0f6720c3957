"""Learning from recorded episodes."""

import gymnasium
import minari
import numpy as np
import pytest
from helpers import bind, call, curve, learnt
from minari.data_collector import EpisodeBuffer
from scripted import assert_same
from toy_envs import Mimic, box

import antics
from antics.agents import TD3
from antics.agents.data.replay import ExperienceShape
from antics.envs.batch import Task
from antics.envs.specs import task_specs
from antics.formats import datasets
from antics.formats.dataset_writer import DatasetWriter
from antics.formats.recordings import Recording
from antics.training.sources import filling

SMALL = ["--seed=0", *bind("Machine.workers=0", "Env.count=2", "Evaluation.episodes=2")]
MIMIC = ["--env=toy_envs:Mimic-v0", *SMALL]
BC = ["--gin_file=bc", *bind("Mlp.sizes=(16,)", "BC.batch_size=32", "Offline.steps=100")]
BC += bind("BC.learning_rate=1e-2")
X = {"x": np.linspace(-0.9, 0.9, 20, dtype=np.float32)[:, None], "noise": np.arange(20) % 2}


def write_with_minari(name, env, act, episodes):
    buffers = []
    for seed in range(episodes):
        done = False
        rows = [{"observation": env.reset(seed=seed)[0]}]
        while not done:
            action = act(rows[-1]["observation"])
            seen, reward, terminated, truncated, _ = env.step(action)
            rows.append({"observation": seen, "action": action, "reward": reward})
            done = terminated or truncated
        is_last = np.arange(2, len(rows) + 1) == len(rows)
        buffer = EpisodeBuffer(
            observations={k: np.array([r["observation"][k] for r in rows]) for k in seen},
            actions=np.array([row["action"] for row in rows[1:]]),
            rewards=[row["reward"] for row in rows[1:]],
            terminations=is_last & terminated,
            truncations=is_last & truncated,
        )
        buffers.append(buffer)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    with pytest.warns(UserWarning):  # It misses an author.
        minari.create_dataset_from_buffers(name, buffers, **spaces)


@pytest.fixture(scope="module")
def expert(tmp_path_factory):
    """The folder of a dataset that Minari wrote, whose id is toy/expert-v0."""
    root = tmp_path_factory.mktemp("minari")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINARI_DATASETS_PATH", str(root))
        env = gymnasium.wrappers.TimeLimit(Mimic(), 5)
        write_with_minari("toy/expert-v0", env, lambda seen: 5 + 4 * seen["x"], 60)
        yield root / "toy/expert-v0"


@pytest.fixture(scope="module")
def clone(expert, tmp_path_factory):
    root = tmp_path_factory.mktemp("clone")
    flags = *BC, *MIMIC, "--dataset=toy/expert-v0", "--steps=400"
    call("train", f"--root_dir={root}", *flags).expect(0, "300 steps in 60 episodes")
    return root


def test_a_clone_acts_as_the_expert_and_scores_what_it_held_out(clone):
    np.testing.assert_allclose(antics.load_policy(clone).serve(X), 5 + 4 * X["x"], atol=0.3)
    # A Gaussian with the least noise, 0.1, can reach ln(0.1 √2π) = -1.38.
    assert -1.39 < curve(clone, "train", "loss/held_out")[-1][1] < -1.3


@pytest.mark.parametrize(
    ("experiment", "small"),
    [
        ("ppo_kl_pendulum", "PPO.epochs=1"),
        ("sac_ant", "SAC.replay_capacity=999"),
        ("td3_ant", "TD3.replay_capacity=999"),
    ],
)
def test_another_agent_goes_on_with_the_clone_s_very_policy(clone, tmp_path, experiment, small):
    flags = f"--gin_file={experiment}", f"--init_from={clone}", *MIMIC, *bind(small)
    command = "train", f"--root_dir={tmp_path}", *flags, *bind("Rollouts.horizon=4"), "--steps=1"
    call(*command).expect(0, "The policy stays the one of")
    before, after = antics.load_policy(clone), antics.load_policy(tmp_path, checkpoint=0)
    np.testing.assert_allclose(after.serve(X), before.serve(X), atol=1e-5)
    call(*command).expect(0, "Resume")


@pytest.mark.parametrize(("experiment", "agent"), [("bc", "BC"), ("td3_bc", "TD3")])
def test_an_offline_run_resumes_exactly_in_a_bucket(
    expert, tmp_path, bucket_root, experiment, agent
):
    class Stop(antics.Callback):
        def on_update(self, run, metrics):
            raise KeyboardInterrupt

    params = ["Machine.workers=0", "Mlp.sizes=(8,)", "Offline.steps=10", f"{agent}.batch_size=8"]
    shared = {"gin_files": experiment, "gin_params": params, "dataset": expert, "seed": 0}
    shared |= {"env": "toy_envs:Mimic-v0", "steps": 30}
    with pytest.raises(KeyboardInterrupt):
        antics.train(bucket_root, callbacks=[Stop()], **shared)
    for root in (bucket_root, tmp_path):
        antics.train(root, **shared)
    assert_same(learnt(bucket_root), learnt(tmp_path))
    assert learnt(tmp_path)["updates"] == 30  # One for each step of the budget.


def test_masked_images_go_from_dqn_through_a_bucket_to_a_clone_and_a_buffer(tmp_path, bucket_root):
    doors = "--env=memory_envs:Doors-v0", *SMALL, *bind("Env.action_mask=True")
    dqn = "--gin_file=dqn_minatar", *doors, *bind("DQN.random_steps=40", "DQN.batch_size=32")
    dqn += (*bind("Cnn.features=8", "DQN.replay_capacity=999", "DQN.updates_per_step=0.5"),)
    quick = "DQN.learning_rate=[(0, 1e-2), (1, 0)]", "DQN.target_rate=0.1", "DQN.epsilon=0.5"
    first, second, third = (f"--root_dir={tmp_path}/{name}" for name in "abc")
    call("train", first, *dqn, "--steps=600", *bind(*quick)).expect(0)
    report = call("record", first, f"--output={bucket_root}", "--episodes=41").json()
    assert (report["return_mean"], report["steps"]) == (1, 123)  # The critic's secret tells.

    flags = *BC, *doors, f"--dataset={bucket_root}", "--steps=100"
    assert call("train", second, *flags).json()["evaluation"]["return_mean"] == 1
    antics.export(tmp_path / "a", format="onnx", output=tmp_path / "q.onnx")

    no_updates = bind("Experiment.log_every=0", "DQN.random_steps=900")
    command = "train", third, *dqn, f"--dataset={bucket_root}", *no_updates
    call(*command, "--steps=1").expect(0, "Read 123 steps")
    assert "Read 123" not in call(*command, "--steps=30").expect(0, "Resume").err
    (_, size), (_, later) = curve(tmp_path / "c", "train", "replay/size")
    assert (size, later - size) == (2 * (21 * 4 - 1 + 1 + 16), 2 * 16)
    call(*command, "--dataset=other", "--allow_config_change").expect(2, "cannot change")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([*BC, "--env=Pendulum-v1"], "does not fit Pendulum-v1"),
        (["--gin_file=ppo_cartpole"], "PPO has no replay buffer"),
        (["--gin_file=sac_ant", *bind("SAC.replay_capacity=99")], "capacity to 366 or more"),
    ],
)
def test_a_dataset_that_cannot_serve_is_refused_by_name(expert, tmp_path, flags, words):
    root = f"--root_dir={tmp_path}/run"
    call("train", root, *MIMIC, *flags, f"--dataset={expert}").expect(2, words)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("envs", [1, 3])
def test_a_buffer_gets_each_recorded_transition_as_it_was(tmp_path, envs):
    """Observations count the steps, so that a transition tells where it is from."""
    lengths, task = [1, 300, 7, 2, 40], Task(box(1, low=0, high=999), box(1, low=0, high=10), None)
    episodes, expected = [], set()
    for first, steps in zip(np.cumsum([0, *lengths]) + np.arange(6), lengths, strict=False):
        seen, ends = np.float32(first + np.arange(steps + 1)), np.arange(steps) == steps - 1
        ends &= steps < 10
        episodes.append(Recording([seen[:, None]], [seen[:-1, None] % 11], -seen[:-1], ends))
        expected |= {
            (s, s % 11, -s, 0.5 * (not e), s + 1) for s, e in zip(seen, ends, strict=False)
        }
    writer = DatasetWriter(f"{tmp_path}/dataset", tmp_path, task, None)
    for episode in episodes:
        writer.add(episode)
    writer.publish({})
    agent = TD3(*task_specs(task.describe()), replay_capacity=1000)
    replay = agent.make_replay(ExperienceShape(envs, 4))
    with datasets.opened(f"{tmp_path}/dataset") as dataset:
        filling.fill(replay, dataset, task, seed=0)
    before, sample, reward, discount, after, _ = replay.buffer.sample(
        9000, 1, 0.5, np.random.default_rng(0)
    )
    columns = before[0], np.round(5 + 5 * sample, 3), reward, discount, after[0]
    assert set(zip(*map(np.ravel, columns), strict=True)) == expected
