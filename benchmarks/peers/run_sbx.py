"""SBX, which is Stable-Baselines3 on JAX, with the settings of one of our experiments."""

import sbx
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stopwatch import SETTINGS, after_update, replay_settings


class Timer(BaseCallback):
    def _on_step(self):
        return True

    def _on_rollout_start(self):
        if self.model._n_updates:
            after_update(self.model.num_timesteps)


model = getattr(sbx, SETTINGS["agent"].removeprefix("@"))(
    "MlpPolicy",
    make_vec_env(SETTINGS["id"], SETTINGS["count"]),
    policy_delay=SETTINGS["actor_every"],
    policy_kwargs={"net_arch": SETTINGS["sizes"], "layer_norm": SETTINGS["critic/layer_norm"]},
    **replay_settings(),
)
model.learn(10**9, Timer())
