"""Training, scoring and acting from Python: python python_api.py FOLDER"""

import sys

import gymnasium

import antics


def make_env():
    return gymnasium.make("CartPole-v1", max_episode_steps=200)


folder = sys.argv[1]
antics.train(folder, gin_files="ppo_cartpole", env=make_env, steps=5000, seed=0)
antics.train(folder, env=make_env, steps=15_000)  # Carries on, with the stored settings.
print("Return:", antics.evaluate(folder, env=make_env, episodes=5)["return_mean"])

observation, _ = make_env().reset(seed=0)
print("Action:", int(antics.load_policy(folder).serve(observation[None])[0]))
