"""Translates the settings of a Stable-Baselines3 model into gin bindings."""

import math
import re

import numpy as np

from ...base.errors import ConfigError
from ...base.roles import ACTION_MASK
from . import spaces
from .files import Model, VecNormalize
from .inert_pickle import Value

_ACTIVATIONS = (
    "ELU",
    "GELU",
    "Mish",
    "ReLU",
    "ReLU6",
    "SELU",
    "SiLU",
    "Sigmoid",
    "Softplus",
    "Tanh",
)
_ON_POLICY = {"gae_lambda": "gae_lambda", "learning_rate": "learning_rate"}
_ENTROPY_AND_VALUE = {
    "ent_coef": "entropy_weight",
    "vf_coef": "value_weight",
    "max_grad_norm": "max_gradient_norm",
}
_OFF_POLICY = {
    "buffer_size": "replay_capacity",
    "batch_size": "batch_size",
    "learning_starts": "random_steps",
    "tau": "target_rate",
    "n_steps": "n_step",
}
_ACTOR_CRITIC = _OFF_POLICY | {"learning_rate": "actor_learning_rate critic_learning_rate"}
_SOFT = _ACTOR_CRITIC | {"target_entropy": "target_entropy"}
_NUMBERS = {  # Theirs, and the agent's settings that take the same value.
    "PPO": _ON_POLICY
    | _ENTROPY_AND_VALUE
    | {"n_epochs": "epochs", "batch_size": "minibatch_size", "clip_range_vf": "value_clip"},
    "A2C": _ON_POLICY | _ENTROPY_AND_VALUE,
    "TRPO": _ON_POLICY
    | {
        "batch_size": "minibatch_size",
        "n_critic_updates": "epochs",
        "target_kl": "max_kl",
        "cg_max_steps": "conjugate_gradient_steps",
        "cg_damping": "damping",
        "sub_sampling_factor": "fisher_stride",
        "line_search_shrinking_factor": "line_search_shrink",
        "line_search_max_iter": "line_search_tries",
    },
    "DQN": _OFF_POLICY | {"learning_rate": "learning_rate", "max_grad_norm": "max_gradient_norm"},
    "DDPG": _ACTOR_CRITIC,
    "TD3": _ACTOR_CRITIC
    | {
        "policy_delay": "actor_every",
        "target_policy_noise": "target_noise",
        "target_noise_clip": "target_noise_clip",
    },
    "SAC": _SOFT,
    "TQC": _SOFT | {"top_quantiles_to_drop_per_net": "dropped_quantiles"},
}
_POLICIES = re.compile(
    r"(stable_baselines3\.common\.policies\.|sb3_contrib\.common\.(maskable\.policies\.Maskable"
    r"|recurrent\.policies\.Recurrent))(MultiInput)?ActorCritic(Cnn)?Policy"
    r"|(stable_baselines3\.(dqn|ppo|sac|td3)|sb3_contrib\.tqc)\.policies\."
    r"(DQN|PPO|SAC|TD3|TQC|Cnn|MultiInput)Policy"
)
_EXTRACTORS = re.compile(
    r"stable_baselines3\.common\.torch_layers\.((Flatten|Combined)Extractor|NatureCNN)"
)
_OPTIMIZERS = {  # Ours, and its settings by their names.
    "torch.optim.adam.Adam": ("Adam", {"eps": ["epsilon"], "betas": ["beta_1", "beta_2"]}),
    "torch.optim.rmsprop.RMSprop": ("RMSprop", {"eps": ["epsilon"], "alpha": ["decay"]}),
}
_KNOWN_POLICY_KWARGS = {
    *("net_arch", "activation_fn", "log_std_init", "squash_output", "clip_mean", "n_critics"),
    *("use_sde", "full_std", "use_expln", "device", "share_features_extractor"),
    *("features_extractor_kwargs", "normalize_images", "lstm_hidden_size", "n_lstm_layers"),
    *("shared_lstm", "enable_critic_lstm", "n_quantiles"),
}


class Translation:
    """Holds `bindings`, as gin text by name, and `unmatched`, what has no counterpart."""

    def __init__(self, model: Model, normalizer: VecNormalize | None):
        self._model, self._policy = model, model.attributes("policy_kwargs")
        self._refuse_other_policies()
        self.agent = model.algorithm
        self.bindings = {"Experiment.agent": f"@{self.agent}"}
        self.unmatched: list[str] = []
        if self._policy.get("n_critics", 2) != 2 and self.agent not in ("DDPG", "TQC"):
            self.unmatched.append(f"n_critics = {self._policy['n_critics']}")
        for name in ("replay_buffer_class", "rollout_buffer_class"):
            module = model.attributes(name).get("__module__", "stable_baselines3")
            if not str(module).startswith("stable_baselines3"):
                self.unmatched.append(f"a {name} of {module}")
        self._copy("_total_timesteps", "Experiment.steps", unless=0)
        self._copy("n_envs", "Env.count")
        for theirs, ours in ({"gamma": "discount"} | _NUMBERS[self.agent]).items():
            self._copy(theirs, *(f"{self.agent}.{name}" for name in ours.split()))
        self._networks()
        self._optimizer()
        if model.is_on_policy:
            self._on_policy()
        else:
            self._off_policy()
        self._set("normalize_observations", bool(normalizer and normalizer.observations))
        self._set("observation_clip", normalizer.observation_clip if normalizer else 1e30)
        if normalizer and normalizer.returns:
            if model.is_on_policy:
                self._set("normalize_rewards", "returns")
                if normalizer.reward_clip != 10:
                    self.unmatched.append(f"clip_reward = {normalizer.reward_clip:g} (here 10)")
                if normalizer.discount != model.number("gamma"):
                    self.unmatched.append(f"VecNormalize's gamma = {normalizer.discount:g}")
            else:
                self.unmatched.append("norm_reward")
        self.unmatched += [
            f"{k} = {v}" for k, v in self._policy.items() if k not in _KNOWN_POLICY_KWARGS
        ]

    def _set(self, name: str, value: object) -> None:
        self.bindings[name if "." in name else f"{self.agent}.{name}"] = repr(value)

    def _copy(self, theirs: str, *ours: str, unless: float | None = None) -> None:
        value = self._model.number(theirs)
        if value is None and self._model.data.get(theirs) is not None:
            self.unmatched.append(f"{theirs} (a function, so the default stands in)")
        for name in ours if value not in (None, unless) else ():
            self._set(name, value)

    def _refuse_other_policies(self) -> None:
        extractor = self._policy.pop("features_extractor_class", None)
        other = None if _POLICIES.fullmatch(name := self._model.policy_class) else name
        if extractor and not _EXTRACTORS.fullmatch(_class_name(extractor)):
            other = _class_name(extractor)
        if other:
            raise ConfigError(
                f"The model's policy is {other}. Only the stock policies of PPO, MaskablePPO, "
                "RecurrentPPO, A2C, TRPO, DQN, DDPG, TD3, SAC and TQC can be imported."
            )
        self._is_nature = "Cnn" in name or "NatureCNN" in str(extractor)
        has_image = any(leaf.is_image for leaf in spaces.observed(self._model).values())
        self._has_cnn = self._is_nature or (has_image and "MultiInput" in name)
        if has_image and not self._has_cnn:
            raise ConfigError(
                "The model's observation is an image, which its MlpPolicy transposes and rescales. "
                "Only a CnnPolicy or a MultiInputPolicy of images can be imported."
            )
        if self._has_cnn and not self._policy.get("normalize_images", True):
            raise ConfigError("A model with normalize_images=False cannot be imported.")

    def _optimizer(self) -> None:
        theirs = _class_name(self._policy.pop("optimizer_class", "torch.optim.adam.Adam"))
        # PyTorch's default, which the on-policy agents replace for Adam.
        is_raised = self._model.is_on_policy and "optimizer_kwargs" not in self._policy
        settings = {"eps": 1e-5 if is_raised else 1e-8} | (
            self._policy.pop("optimizer_kwargs", 0) or {}
        )
        stand_in = "torch.optim.rmsprop.RMSprop" if "RMSprop" in theirs else "torch.optim.adam.Adam"
        ours, names = _OPTIMIZERS.get(theirs) or _OPTIMIZERS[stand_in]
        if theirs not in _OPTIMIZERS:
            self.unmatched.append(f"the optimizer {theirs} ({ours} stands in)")
        self.bindings[f"{self.agent}.optimizer"] = f"@{ours}"
        for key, value in settings.items():
            if key in names:
                for name, number in zip(names[key], np.ravel(value).tolist(), strict=True):
                    self._set(f"{ours}.{name}", number)
            elif value:
                self.unmatched.append(f"optimizer_kwargs {key} = {value}")

    def _networks(self) -> None:
        default = "Tanh" if self._model.is_on_policy else "ReLU"
        activation = _class_name(self._policy.get("activation_fn", default))
        activation = activation.removeprefix("torch.nn.modules.activation.")
        if activation not in _ACTIVATIONS:
            raise ConfigError(f"The activation {activation} is none of {', '.join(_ACTIVATIONS)}.")
        recurrent = "Recurrent" in self._model.policy_class
        sizes = dict(zip(("policy", "value"), self._layer_sizes(), strict=True))
        if self.agent == "DQN":
            del sizes["value"]
        shares = self._model.is_on_policy and self._policy.get("share_features_extractor", True)
        if self._has_cnn and shares:
            if self.agent == "TRPO" or recurrent or any(sizes.values()):
                self.unmatched.append("a shared Cnn (the policy and the critic each get a copy)")
            else:
                del sizes["value"]
                self._set("value_network", None)
        if self._policy.get("shared_lstm"):
            self.unmatched.append("shared_lstm (the policy and the critic each get a copy)")
        has_memory = {
            "policy": recurrent,
            "value": recurrent
            and (self._policy.get("enable_critic_lstm", True) or self._policy.get("shared_lstm")),
        }
        reader = "Cnn" if self._has_cnn else "Mlp"
        for scope, widths in sizes.items():
            last = "Lstm" if has_memory[scope] else reader
            self.bindings[f"{self.agent}.{scope}_network"] = f"@{scope}/{last}"
            self._set(f"{scope}/{reader}.sizes", ())
            self._set(f"{scope}/{last}.sizes", tuple(int(size) for size in widths))
            self._set(f"{last}.{'joined_' * (last == 'Cnn')}activation", activation.lower())
        if recurrent:
            self.bindings["Lstm.body"] = f"@{reader}"
            self._set("Lstm.size", self._policy.get("lstm_hidden_size", 256))
            self._set("Lstm.layers", self._policy.get("n_lstm_layers", 1))
        if self._has_cnn:
            given = self._policy.get("features_extractor_kwargs") or {}
            name, usual = ("features_dim", 512) if self._is_nature else ("cnn_output_dim", 256)
            self._set("Cnn.features", given.get(name, usual))
            self._set("Machine.threads", None)

    def _layer_sizes(self) -> tuple[list[int], list[int]]:
        defaults = {"SAC": [256, 256], "TQC": [256, 256], "TD3": [400, 300], "DDPG": [400, 300]}
        default = defaults.get(self.agent, [64, 64])
        if self._is_nature:
            default = [] if self._model.is_on_policy or self.agent == "DQN" else [256, 256]
        layers = self._policy.get("net_arch")
        layers = [layers] if isinstance(layers, dict) else default if layers is None else layers
        shared = [size for size in layers if not isinstance(size, dict)]
        own: dict = next((each for each in layers if isinstance(each, dict)), {})
        if any("shared_net" in name for name in self._model.tensors):
            self.unmatched.append("shared layers (the policy and the critic each get a copy)")
        return shared + own.get("pi", []), shared + own.get("vf", own.get("qf", []))

    def _on_policy(self) -> None:
        data = self._model.data
        self._copy("n_steps", "Rollouts.horizon")
        self._set(
            "normalize_advantages", bool(data.get("normalize_advantage", self.agent != "A2C"))
        )
        self._set("PolicyHead.squash_mean", bool(self._policy.get("squash_output")))
        self._set("PolicyHead.initial_log_std", float(self._policy.get("log_std_init", 0)))
        if self.agent == "PPO":
            self.bindings["PPO.objective"] = "@ClippedRatio()"
            self._copy("clip_range", "ClippedRatio.clip")
            if data.get("target_kl"):
                self.unmatched.append(f"target_kl = {data['target_kl']}")
        if "Maskable" in self._model.policy_class:
            self._set("Env.action_mask", True)
            keys = [
                name.removeprefix("observation['")[:-2] for name in spaces.observed(self._model)
            ]
            if ACTION_MASK in keys:
                self._set("policy_inputs", keys)
        if self.agent == "A2C":
            self._set("Experiment.log_every", 1000)

    def _off_policy(self) -> None:
        model, data = self._model, self._model.data
        self._set("Rollouts.horizon", max(1, 64 // int(data.get("n_envs", 1))))
        self._set("Experiment.log_every", 1000)
        frequency, steps = self._train_frequency(), data.get("gradient_steps", 1)
        if steps > 0 and frequency:
            self._set("updates_per_step", steps / (frequency * data.get("n_envs", 1)))
        elif steps > 0:
            self.unmatched.append("train_freq in episodes (there is one update per step)")
        if "HerReplayBuffer" in str(data.get("replay_buffer_class")):
            self.bindings[f"{self.agent}.hindsight"] = "@Hindsight()"
            settings = model.attributes("replay_buffer_kwargs")
            self._set("Hindsight.goals", settings.get("n_sampled_goal", 4))
            strategy = str(settings.get("goal_selection_strategy", "future"))
            self._set("Hindsight.strategy", strategy.rpartition(".")[2].lower())
        if self.agent == "DQN":
            self._deep_q_network(steps / (frequency or 1) if steps > 0 else 1)
        elif self.agent in ("SAC", "TQC"):
            self._soft_actor_critic()
        else:
            self._noise(model.attributes("action_noise"))

    def _deep_q_network(self, updates_per_call: float) -> None:
        data = self._model.data
        self._set("double", False)
        self._set("dueling", False)
        start, end = data["exploration_initial_eps"], data["exploration_final_eps"]
        share = min(data["exploration_fraction"], 1)
        self._set("epsilon", [(0, start), (share, end)] if share else end)
        updates = updates_per_call * data["target_update_interval"] / data.get("n_envs", 1)
        self._set("target_rate", data["tau"] / max(updates, 1))
        self.unmatched.append("target_update_interval (the target follows smoothly, as fast)")

    def _noise(self, noise: dict[str, Value]) -> None:
        if not (found := re.search(r"sigma\W+(\d[\d.e-]*)", str(noise))):
            return
        sigma = max(float(found[1]), 1e-6)
        if "_theta" in noise or "Ornstein" in str(noise):
            # The process's stationary deviation, and its correlation from step to step.
            step = noise.get("_dt", 0.01)
            correlation = 1 - noise.get("_theta", 0.15) * step
            sigma *= math.sqrt(step / (1 - correlation**2))
            self._set("noise_correlation", correlation)
        self._set("noise", sigma)

    def _train_frequency(self) -> int | None:
        """Returns the steps between two rounds of updates, unless it is counted in episodes."""
        if isinstance(frequency := self._model.data.get("train_freq", 1), int):
            return frequency if frequency > 0 else None
        pickled = self._model.pickled("train_freq")
        found = re.search(rb"TrainFreq\x94\x93\x94(?:K(.)|M(..)|J(....))", pickled, re.DOTALL)
        if not found or b"episode" in pickled:
            return None
        return int.from_bytes(found[1] or found[2] or found[3], "little")

    def _soft_actor_critic(self) -> None:
        data = self._model.data
        if self.agent == "TQC":
            self._set("critic_count", self._policy.get("n_critics", 2))
            self._set("quantiles", self._policy.get("n_quantiles", 25))
        if data.get("use_sde") and (clip := self._policy.get("clip_mean", 2.0)):
            self._set("mean_clip", clip)
        if fixed := self._model.number("ent_coef"):
            self._set("initial_temperature", fixed)
            self.unmatched.append("a fixed ent_coef (it starts there, and is learnt)")
        if data.get("action_noise"):
            self.unmatched.append("action_noise")
        if data.get("target_update_interval", 1) != 1:
            self.unmatched.append(f"target_update_interval = {data['target_update_interval']}")


def _class_name(described: object) -> str:
    """The JSON holds a class as its repr."""
    return str(described).removeprefix("<class '").removesuffix("'>")
