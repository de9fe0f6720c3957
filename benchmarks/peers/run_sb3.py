"""Stable-Baselines3, or sb3-contrib, with the settings of one of our experiments."""

import envpool
import gymnasium
import numpy as np
import panda_gym  # noqa: F401
import pybullet_envs_gymnasium  # noqa: F401
import stable_baselines3 as sb3
import torch
from sb3_contrib import TRPO, RecurrentPPO
from sb3_timer import Timer
from stable_baselines3.common import vec_env
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from stopwatch import SETTINGS, replay_settings


class EnvPoolAdapter(vec_env.VecEnvWrapper):
    def __init__(self, name, count):
        self.pool = envpool.make_gymnasium(name, num_envs=count)
        super().__init__(vec_env.DummyVecEnv([self._stand_in]))
        self.num_envs = count

    def _stand_in(self):
        env = gymnasium.Env()
        env.observation_space, env.action_space = (
            self.pool.observation_space,
            self.pool.action_space,
        )
        return env

    def reset(self):
        return self.pool.reset()[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        observations, rewards, terminated, truncated, _ = self.pool.step(self.actions)
        done, infos = terminated | truncated, [{} for _ in rewards]
        if len(ended := np.flatnonzero(done)):
            for env in ended:
                infos[env]["terminal_observation"] = observations[env].copy()
                infos[env]["TimeLimit.truncated"] = truncated[env]
            observations[ended] = self.pool.reset(ended.astype(np.int32))[0]
        return observations, rewards, done, infos


def make_env():
    name, count = SETTINGS["id"], SETTINGS["count"]
    if name.startswith("envpool/"):
        return EnvPoolAdapter(name.removeprefix("envpool/"), count)
    makers = [lambda: gymnasium.make(name)] * count
    return (
        vec_env.SubprocVecEnv(makers, "fork")
        if SETTINGS["subprocesses"]
        else vec_env.DummyVecEnv(makers)
    )


def with_layer_norm_in_the_critic(model):
    """It has no setting for that."""
    extractor, layers = model.policy.mlp_extractor, []
    for layer in extractor.value_net:
        layers.append(layer)
        if isinstance(layer, torch.nn.Linear):
            layers.append(torch.nn.LayerNorm(layer.out_features))
            model.policy.optimizer.param_groups[0]["params"] += layers[-1].parameters()
    extractor.value_net = torch.nn.Sequential(*layers)
    return model


def make_model(env):
    if network := SETTINGS.get("policy_network"):
        names = {"n_steps": "horizon", "batch_size": "minibatch_size", "n_epochs": "epochs"}
        batches = {theirs: SETTINGS[ours] for theirs, ours in names.items()} | {"device": "cpu"}
        if network == "@Cnn":
            return sb3.PPO("CnnPolicy", env.venv, **batches)  # Images are not normalized.
        sizes = {"lstm_hidden_size": SETTINGS["size"], "net_arch": SETTINGS["sizes"]}
        networks = sizes | {"activation_fn": torch.nn.ReLU}
        return RecurrentPPO("MlpLstmPolicy", env, policy_kwargs=networks, **batches)
    policy = (
        "MultiInputPolicy"
        if isinstance(env.observation_space, gymnasium.spaces.Dict)
        else "MlpPolicy"
    )
    sizes, critic = SETTINGS["sizes"], SETTINGS.get("critic/sizes")
    activation = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh, "elu": torch.nn.ELU}[
        SETTINGS["activation"]
    ]
    networks = {
        "net_arch": {"pi": sizes, "vf": critic} if critic else sizes,
        "activation_fn": activation,
    }
    shared = {"policy": policy, "env": env, "policy_kwargs": networks, "device": "cpu"}
    horizon = SETTINGS["horizon"]
    if SETTINGS["agent"] == "@DQN":
        return sb3.DQN(**shared, **replay_settings())
    if SETTINGS["agent"] == "@DDPG":
        noise = OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 0.3))
        return sb3.DDPG(**shared, **replay_settings(), action_noise=noise)
    networks["log_std_init"] = SETTINGS.get("initial_log_std", 0)
    if SETTINGS["agent"] == "@A2C":
        return sb3.A2C(**shared, n_steps=horizon)
    shared |= {"n_steps": horizon, "batch_size": SETTINGS["minibatch_size"]}
    if SETTINGS["agent"] == "@TRPO":
        steps = SETTINGS["conjugate_gradient_steps"]
        return TRPO(**shared, n_critic_updates=SETTINGS["epochs"], cg_max_steps=steps)
    model = sb3.PPO(**shared, n_epochs=SETTINGS["epochs"])
    return with_layer_norm_in_the_critic(model) if SETTINGS.get("critic/layer_norm") else model


torch.set_num_threads(SETTINGS["torch_threads"])
make_model(vec_env.VecNormalize(make_env())).learn(10**9, Timer())
