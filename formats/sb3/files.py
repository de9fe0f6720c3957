"""What the files of a Stable-Baselines3 model hold, as plain data."""

import ast
import base64
import contextlib
import dataclasses
import io
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...base.errors import ConfigError
from . import inert_pickle, torch_file
from .inert_pickle import Value

_SERIALIZED = ":serialized:"
_TENSOR_FILES = "policy.pth", "pytorch_variables.pth", "tensors.pth"


@contextlib.contextmanager
def refusing(origin: str, kind: str) -> Iterator[None]:
    """Garbled data can make the readers fail in any way. All of them mean a bad file."""
    try:
        yield
    except ConfigError:
        raise
    except Exception as error:
        reason = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise ConfigError(f"Cannot read {origin} as {kind}: {reason[:200]}.") from None


class Statistics(NamedTuple):
    size: float
    mean: np.ndarray
    variance: np.ndarray


@dataclasses.dataclass
class VecNormalize:
    observations: dict[str | None, Statistics]  # By key; None for a flat space. Empty if unused.
    observation_clip: float
    returns: Statistics | None
    reward_clip: float
    discount: float

    @classmethod
    def read(cls, data: bytes, origin: str) -> "VecNormalize":
        with refusing(origin, "a vecnormalize.pkl"):
            state = inert_pickle.read(io.BytesIO(data)).state
            epsilon = float(inert_pickle.to_array(state["epsilon"]))

            def statistics(running: inert_pickle.Call) -> Statistics:
                fields = (inert_pickle.to_array(running.state[k]) for k in ("count", "mean", "var"))
                count, mean, variance = (field.ravel() for field in fields)
                if not all(np.isfinite(each).all() for each in (count, mean, variance + epsilon)):
                    raise ValueError("its statistics are not all finite")
                if mean.shape != variance.shape or (variance + epsilon <= 0).any():
                    raise ValueError("its variances are impossible")
                return Statistics(count.item(), mean, variance + epsilon)

            running = state["obs_rms"] if state["norm_obs"] else {}
            by_key = running if isinstance(running, dict) else {None: running}
            return cls(
                {key: statistics(each) for key, each in by_key.items()},
                min(float(inert_pickle.to_array(state["clip_obs"])), 1e30),
                statistics(state["ret_rms"]) if state["norm_reward"] else None,
                float(inert_pickle.to_array(state["clip_reward"])),
                float(inert_pickle.to_array(state["gamma"])),
            )


@dataclasses.dataclass
class Model:
    data: dict[str, Value]
    tensors: dict[str, np.ndarray]  # Empty if the file was only the `data` JSON.
    taken: set[str] = dataclasses.field(default_factory=set)

    def take(self, name: str) -> np.ndarray:
        self.taken.add(name)
        return self.tensors[name]

    @property
    def policy_class(self) -> str:
        """Its full name. A class of the user's own is pickled whole, and has only its module."""
        with contextlib.suppress(ValueError):
            return inert_pickle.read(io.BytesIO(self.pickled("policy_class"))).name
        return f"a class of {self.attributes('policy_class').get('__module__', 'unknown origin')}"

    @classmethod
    def read(cls, contents: bytes, origin: str) -> "Model":
        with refusing(origin, "a Stable-Baselines3 model"):
            files = {"data": contents}
            if contents.startswith(b"PK"):
                files = torch_file.unzip(contents, lambda name: name in ("data", *_TENSOR_FILES))
                if missing := {"data", "policy.pth"} - files.keys():
                    raise ValueError(f"the zip lacks {min(missing)}")
            data = json.loads(files.pop("data"))
            if not isinstance(data, dict) or "policy_class" not in data:
                raise ValueError("its JSON has no policy_class")
            tensors: dict[str, np.ndarray] = {}
            for file in files.values():
                tensors |= torch_file.read_tensors(file)
            return cls(data, tensors)

    def attributes(self, name: str) -> dict[str, Value]:
        """Returns the readable attributes that stand beside a pickled value."""
        value = self.data.get(name)
        fields = value.items() if isinstance(value, dict) else ()
        return {key: _literal(item) for key, item in fields if not key.startswith(":")}

    def pickled(self, name: str) -> bytes:
        value = self.data.get(name)
        return base64.b64decode(value.get(_SERIALIZED, "")) if isinstance(value, dict) else b""

    def number(self, name: str) -> float | None:
        """Returns a setting that is a number, or a schedule that is constant."""
        if isinstance(value := self.data.get(name), int | float):
            return value
        pickled = self.pickled(name)
        if re.search(rb"constant_fn|ConstantSchedule", pickled):
            return inert_pickle.only_float(pickled)
        if b"scalar" in pickled:
            return float(inert_pickle.to_array(inert_pickle.read(io.BytesIO(pickled))))
        return None

    def key_order(self, keys: list[str]) -> list[str]:
        """Sorts the keys of a Dict observation into the order in which the model joins them."""
        listing = str(self.data.get("observation_space", {}).get("spaces", ""))
        if missing := [key for key in keys if repr(key) not in listing]:
            raise ConfigError(f"The env observes {missing}, and the model does not.")
        return sorted(keys, key=lambda key: listing.index(repr(key)))

    @property
    def algorithm(self) -> str:
        """It is stored nowhere, but each one has settings of its own."""
        if "n_steps" in self.data and "gae_lambda" in self.data:
            if "cg_max_steps" in self.data:
                return "TRPO"
            return "PPO" if "clip_range" in self.data else "A2C"
        if "target_entropy" in self.data:
            return "TQC" if "top_quantiles_to_drop_per_net" in self.data else "SAC"
        if "exploration_fraction" in self.data:
            return "DQN"
        if "policy_delay" in self.data:
            return "DDPG" if self.attributes("policy_kwargs").get("n_critics") == 1 else "TD3"
        raise ConfigError("The model is none of PPO, A2C, TRPO, DQN, DDPG, TD3, SAC and TQC.")

    @property
    def is_on_policy(self) -> bool:
        return self.algorithm in ("PPO", "A2C", "TRPO")

    @property
    def saw_normalized_observations(self) -> bool:
        """Certain for on-policy models, and a guess for the rest."""
        pickles = [self.pickled(name) for name in ("_last_obs", "_last_original_obs")]
        if not all(pickles):
            return False
        seen, raw = (_joined(inert_pickle.read(io.BytesIO(each))) for each in pickles)
        if self.is_on_policy:
            return bool((seen != raw).any())
        space = self.attributes("observation_space")
        low, high = (
            np.array(re.findall(r"-?\d[\d.e+-]*", str(space.get(side))), float)
            for side in ("low", "high")
        )
        if len(low) == len(high) == len(seen):  # All bounds are finite.
            return bool(((seen < low - 1e-3) | (seen > high + 1e-3)).any())
        # Without a normalizer, it stores the step before as the original, which is seldom far.
        return bool(np.linalg.norm(seen - raw) > 0.5 * max(map(np.linalg.norm, (seen, raw))))


def _joined(observation: Value) -> np.ndarray:
    is_ordered = getattr(observation, "name", "").endswith("OrderedDict")
    parts = observation.items if is_ordered else observation
    leaves = [parts[key] for key in sorted(parts)] if isinstance(parts, dict) else [parts]
    return np.concatenate([inert_pickle.to_array(leaf).ravel() for leaf in leaves])


def _literal(value: Value) -> Value:
    """Older versions wrote every attribute as its repr."""
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(value) if isinstance(value, str) and len(value) < 1000 else value
    return value
