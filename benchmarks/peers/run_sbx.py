"""SBX, which is Stable-Baselines3 on JAX, with the settings of one of our experiments."""

import sbx
from sb3_timer import Timer
from stable_baselines3.common.env_util import make_vec_env
from stopwatch import SETTINGS, replay_settings

model = getattr(sbx, SETTINGS["agent"].removeprefix("@"))(
    "MlpPolicy",
    make_vec_env(SETTINGS["id"], SETTINGS["count"]),
    policy_delay=SETTINGS["actor_every"],
    policy_kwargs={"net_arch": SETTINGS["sizes"], "layer_norm": SETTINGS["critic/layer_norm"]},
    **replay_settings(),
)
model.learn(10**9, Timer())
