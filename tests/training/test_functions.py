"""A plain function is scored, filmed and recorded as a policy is."""

import gymnasium
import minari
import numpy as np
import pytest

import antics


def lean(observation):
    return int(observation[2] > 0)


def played_by_hand(env_id, seed, rule):
    env = gymnasium.make(env_id)
    observation, _ = env.reset(seed=seed)
    total = 0
    while True:
        observation, reward, terminated, truncated, _ = env.step(rule(observation))
        total += reward
        if terminated or truncated:
            return total


class Counts:
    def __init__(self):
        self.steps_by_episode = []

    def reset(self):
        self.steps_by_episode.append(0)

    def __call__(self, observation):
        self.steps_by_episode[-1] += 1
        return lean(observation)


class Shop(gymnasium.Env):
    """It pays the amount, and ends after two steps."""

    observation_space = gymnasium.spaces.Dict(day=gymnasium.spaces.Discrete(3))
    action_space = gymnasium.spaces.Dict(
        amount=gymnasium.spaces.Box(0, 5, (1,)), open=gymnasium.spaces.Discrete(2)
    )

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return {"day": 0}, {}

    def step(self, action):
        self.day += 1
        info = {"sold": 7, "loss": float("nan"), "note": "text"}
        return {"day": self.day}, float(action["amount"][0]), self.day == 2, False, info


def test_each_episode_has_the_seed_that_brings_it_back():
    report = antics.evaluate(lean, env="CartPole-v1", episodes=5, per_episode=True)
    episodes = report["per_episode"]
    returns = [played_by_hand("CartPole-v1", each["seed"], lean) for each in episodes]
    assert [each["return"] for each in episodes] == returns
    assert len({each["seed"] for each in episodes}) == 5
    assert report["return_mean"] == pytest.approx(np.mean(returns))


def test_a_function_is_reset_for_each_episode_and_asked_once_for_each_step():
    rule = Counts()
    report = antics.evaluate(rule, env="CartPole-v1", episodes=3, per_episode=True)
    assert rule.steps_by_episode == [each["length"] for each in report["per_episode"]]


def test_nested_actions_are_clipped_and_the_last_info_is_listed():
    def rule(observation):
        return {"amount": [9.0 if observation["day"] else 1.0], "open": 1}

    (episode,) = antics.evaluate(rule, env=Shop, episodes=1, per_episode=True)["per_episode"]
    assert episode["return"] == 1 + 5
    assert episode["info"] == {"sold": 7, "loss": None}


@pytest.mark.parametrize("action", [2, 0.5, None, [0, 1], "left"])
def test_what_is_no_action_is_refused(action):
    with pytest.raises(antics.ConfigError, match="no action of Discrete"):
        antics.evaluate(lambda _: action, env="CartPole-v1")


def test_a_function_needs_an_env():
    with pytest.raises(antics.ConfigError, match="env="):
        antics.evaluate(lean)


def test_a_recording_holds_the_function_s_own_actions(tmp_path):
    report = antics.record(lean, env="CartPole-v1", episodes=3, output=tmp_path / "demos")
    assert (
        report["return_mean"] == antics.evaluate(lean, env="CartPole-v1", episodes=3)["return_mean"]
    )
    episodes = list(minari.MinariDataset(tmp_path / "demos/data").iterate_episodes())
    assert len(episodes) == 3
    for episode in episodes:
        assert episode.actions.tolist() == [lean(each) for each in episode.observations[:-1]]
        assert episode.terminations[-1]
