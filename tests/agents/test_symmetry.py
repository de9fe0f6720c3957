import contextlib
import dataclasses
import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from helpers import bind, call, checkpoint
from scripted import random_trajectory, specs, tf
from toy_envs import box

import antics
from antics import agents
from antics.agents.encoding.symmetry import SymmetryGroup
from antics.agents.types import Inputs
from antics.envs import Env, Symmetry
from antics.envs.backends.registry import make_batch
from antics.envs.bullet.robots import ROBOTS
from antics.envs.checking.symmetry import check_symmetries
from antics.envs.simulation import Simulation
from antics.envs.symmetry import mirrored

# A quarter turn of a point and its push, which is not its own inverse.
TURN = Symmetry([1, 0, 2], [0], [1, 0], [0]).describe(box(3), box(2))
MIRROR = Symmetry(negated_observations=[1], negated_actions=[1]).describe(box(3), box(2))
ANT = ROBOTS["AntBulletEnv-v0"].symmetries[0]
OFF_POLICY = {"random_steps": 0, "batch_size": 8, "replay_capacity": 200, "updates_per_step": 0.2}


def test_generators_give_their_whole_group():
    generators = [], [MIRROR], [TURN], [TURN, MIRROR]
    assert [SymmetryGroup(each).size for each in generators] == [1, 2, 4, 8]


@pytest.mark.parametrize(
    "name", ["PPO", pytest.param("A2C", marks=pytest.mark.compiled), "TRPO", "DDPG", "TD3", "SAC"]
)
def test_after_training_the_policy_is_equivariant_and_the_critic_invariant(name):
    settings = {"epochs": 1, "frame_stack": 2} if name in ("PPO", "A2C", "TRPO") else OFF_POLICY
    settings = settings | ({"policy_network": agents.Gru} if name == "A2C" else {})
    agent = getattr(agents, name)(*specs(3, 2), symmetries=[TURN], **settings)
    experience, random = random_trajectory(4, 6, 3, 2), np.random.default_rng(0)
    info = {key: tf.zeros([4, 7, *s.shape]) for key, s in agent.collect_policy.info_spec.items()}
    info.pop("distribution", None)  # Without it, the samples count as the present policy's.
    agent.train(experience.replace(policy_info=info | experience.policy_info))
    seen, actions = np.float32(random.normal(size=(2, 5, 3))), []
    for steps in (seen, mirrored(seen, TURN["observation"])):
        state = agent.policy.serve(steps[0], agent.policy.get_initial_state(5))[1]
        actions.append(agent.policy.serve(steps[1], state)[0].numpy())
    assert np.abs(actions[0]).max() > 1e-4
    np.testing.assert_allclose(actions[1], mirrored(actions[0], TURN["action"]), atol=2e-6)
    values = []
    for inputs, action in zip(
        (seen[0], mirrored(seen[0], TURN["observation"])), actions, strict=True
    ):
        values.append(
            agent.critic(Inputs(np.tile(inputs, 2)))
            if hasattr(agent, "critic")
            else agent.critics(Inputs(inputs), tf.constant(action))[0]
        )
    np.testing.assert_allclose(*values, atol=1e-5)


@pytest.mark.parametrize("memory", [False, True])
def test_tied_layers_respect_a_group_whose_elements_do_not_commute(memory):
    tied = agents.Mlp(sizes=(20, 16, 24), layer_norm=True, tied=True)
    policy_network = agents.Gru(body=tied) if memory else tied
    agent = agents.PPO(
        *specs(3, 2), symmetries=[TURN, MIRROR], policy_network=policy_network, value_network=tied
    )
    random = np.random.default_rng(0)
    for weight in (*agent.actor.trainable, *agent.critic.trainable):
        weight.assign(random.normal(size=weight.shape) / 2)  # The biases too.
    seen = np.float32(random.normal(size=(5, 3)))

    def act(observations):
        return agent.policy.serve(observations, agent.policy.get_initial_state(5))[0].numpy()

    assert np.abs(act(seen)).min() > 1e-4
    for symmetry in (TURN, MIRROR):
        other = mirrored(seen, symmetry["observation"])
        np.testing.assert_allclose(act(other), mirrored(act(seen), symmetry["action"]), atol=1e-5)
        np.testing.assert_allclose(agent.critic(Inputs(other)), agent.critic(Inputs(seen)), 1e-4)
    kernels = [weight.shape for weight in agent.critic.body.weights if weight.shape.rank == 2]
    assert kernels == [(3, 3), (24, 2), (16, 3)]


def test_an_activation_that_mixes_units_cannot_be_tied():
    network = agents.Mlp(activation="glu", tied=True)
    with pytest.raises(antics.ConfigError, match="glu"):
        agents.PPO(*specs(3, 2), symmetries=[MIRROR], policy_network=network)


def test_without_a_symmetry_nothing_is_tied():
    agent = agents.PPO(*specs(3, 2), policy_network=agents.Mlp(sizes=(5, 7), tied=True))
    assert [weight.shape for weight in agent.actor.body.weights] == [(3, 5), (5,), (5, 7), (7,)]


@pytest.mark.parametrize(
    ("symmetry", "actions", "words"),
    [
        (
            Symmetry([0, 0, 2]),
            box(1),
            r"permutation of 0 to 2, and it lacks \[1\] and repeats \[0\]",
        ),
        (Symmetry(negated_observations=[3]), box(1), r"has \[3\], of only 3"),
        (Symmetry(negated_actions=[0]), box(1, low=0), r"bounds of actions \[0\]"),
        (Symmetry(), spaces.Discrete(2), "continuous actions"),
    ],
)
def test_a_map_that_does_not_fit_is_refused(symmetry, actions, words):
    with pytest.raises(antics.ConfigError, match=words):
        symmetry.describe(box(3), actions)


def checked(env, symmetry):
    batch = make_batch(Env(env), 8)
    described = symmetry.describe(batch.task.observation_space, batch.task.action_space)
    with contextlib.closing(batch):
        return check_symmetries(Simulation(batch, lambda: None), [described])


@pytest.mark.parametrize("name", [name for name, robot in ROBOTS.items() if robot.symmetries])
def test_the_walkers_have_the_symmetries_that_they_declare(name):
    for symmetry in ROBOTS[name].symmetries:
        assert checked(name, symmetry) == 1


@pytest.mark.parametrize(("part", "entry"), [("observation", 6), ("action", 2)])
def test_the_check_names_a_wrong_sign(part, entry):
    setting = f"negated_{part}s"
    wrong = {setting: [each for each in getattr(ANT, setting) if each != entry]}
    with pytest.raises(antics.ConfigError, match=rf"the other sign for {part} {entry}\."):
        checked("AntBulletEnv-v0", dataclasses.replace(ANT, **wrong))


class Placeable(gymnasium.Wrapper):
    def set_observation(self, seen):
        self.unwrapped.state = np.array([np.arctan2(seen[1], seen[0]), seen[2]])


def test_a_users_env_is_checked_if_it_can_be_placed():
    def pendulum():
        return Placeable(gymnasium.make("Pendulum-v1"))

    assert checked(pendulum, Symmetry(negated_observations=[1, 2], negated_actions=[0])) == 1
    with pytest.raises(antics.ConfigError, match="the other sign for observation 2"):
        checked(pendulum, Symmetry(negated_observations=[1], negated_actions=[0]))


def test_it_stays_with_the_policy_on_an_env_that_declares_none(tmp_path):
    small = bind("Env.count=2", "Machine.workers=0", "Env.max_episode_steps=9", "PPO.epochs=1")
    train = functools.partial(call, "train", "--gin_file=ppo_kl_ant", "--steps=30", *small)
    train(f"--root_dir={tmp_path}/first").expect(0)
    reference = "--env=pybullet_envs_gymnasium:AntBulletEnv-v0"
    second = tmp_path / "second"
    train(f"--root_dir={second}", reference, f"--init_from={tmp_path}/first").expect(0, "keeps")
    train(f"--root_dir={second}", reference, "--steps=60").expect(0, "Resume")
    assert checkpoint(second).progress.steps >= 60
    maps = ANT.describe(box(28), box(8))
    seen = np.float32(np.random.default_rng(0).normal(size=(3, 28)))
    serve = antics.load_policy(second).serve
    expected = mirrored(serve(seen).numpy(), maps["action"])
    np.testing.assert_allclose(serve(mirrored(seen, maps["observation"])), expected, atol=1e-6)
    for format in ("tflite", "onnx"):  # Each export is run against the policy.
        antics.export(second, format=format, output=tmp_path / format)
