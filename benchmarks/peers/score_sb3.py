"""Trains Stable-Baselines3's PPO at its own defaults on one core, and prints its figures."""

import argparse
import json
import time

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--env", required=True)
for name in ("steps", "seed", "episodes"):
    parser.add_argument(f"--{name}", type=int, required=True)
arguments = parser.parse_args()

torch.set_num_threads(1)
started = time.monotonic()
model = PPO("MlpPolicy", arguments.env, seed=arguments.seed, device="cpu").learn(arguments.steps)
minutes = (time.monotonic() - started) / 60
score, _ = evaluate_policy(model, make_vec_env(arguments.env, seed=100), arguments.episodes)
figures = {"steps": model.num_timesteps, "minutes": round(minutes, 2), "score": round(score, 3)}
print(json.dumps({name: float(value) for name, value in figures.items()}))
