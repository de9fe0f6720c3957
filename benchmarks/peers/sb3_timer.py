"""The stopwatch as a callback of Stable-Baselines3."""

from stable_baselines3.common.callbacks import BaseCallback
from stopwatch import after_update


class Timer(BaseCallback):
    def _on_step(self):
        return True

    def _on_rollout_start(self):
        if self.model._n_updates:
            after_update(self.model.num_timesteps)
