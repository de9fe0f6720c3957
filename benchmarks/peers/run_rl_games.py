"""rl_games, with the config that it ships for Ant-v4 on EnvPool, on the CPU."""

import tempfile
from pathlib import Path

import rl_games
import torch
import yaml
from rl_games.common.algo_observer import DefaultAlgoObserver
from rl_games.torch_runner import Runner
from stopwatch import SETTINGS, after_update


class Timer(DefaultAlgoObserver):
    def after_print_stats(self, frame, epoch_num, total_time):
        after_update(epoch_num * SETTINGS["count"] * SETTINGS["horizon"])


shipped = next(Path(rl_games.__file__).parent.rglob("ant_envpool.yaml"))
config = yaml.safe_load(shipped.read_text())
config["params"]["network"]["mlp"]["units"] = SETTINGS["sizes"]
config["params"]["config"] |= {
    "num_actors": SETTINGS["count"],
    "horizon_length": SETTINGS["horizon"],
    "minibatch_size": SETTINGS["minibatch_size"],
    "mini_epochs": SETTINGS["epochs"],
    "device": "cpu",
    "mixed_precision": False,
    "torch_compile": False,
    "torch_threads": SETTINGS["torch_threads"],
    "train_dir": tempfile.mkdtemp(dir="."),
}
runner = Runner(Timer())
runner.load(config)
torch.set_num_threads(SETTINGS["torch_threads"])
runner.run({"train": True})
