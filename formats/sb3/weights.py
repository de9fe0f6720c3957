"""Rearranges the weights of a Stable-Baselines3 model into the arrays of one of our agents."""

import math
import re

import numpy as np

from ...agents import Agent
from ...agents.networks.inputs import flat_size
from ...agents.networks.normalizers import Normalizer
from ...agents.types import Spec
from ...base.errors import ConfigError
from ...base.state import Arrays
from .files import Model, Statistics, VecNormalize

Layer = tuple[np.ndarray, np.ndarray]  # A kernel of [inputs, outputs], and a bias.
_GSDE_STAND_IN_LOG_STD = -1.5
# Target networks are copied anew, and the settings list gSDE, spare critics and a fixed ent_coef.
_NOT_NEEDED = re.compile(
    r"(actor|critic)_target\..*|(actor\.)?log_std|critic\.qf([2-9]|\d\d+)\..*|ent_coef_tensor"
    r"|(actor\.)?sde_features_extractor\..*"
)


def model_arrays(model: Model, normalizer: VecNormalize | None, agent: Agent) -> Arrays:
    """Returns arrays for the names under "model/". A name that is left out keeps its value."""
    if (size := input_size(model)) != agent.encoder.size:
        raise ConfigError(f"The model takes {size} inputs, and the env gives {agent.encoder.size}.")
    order = _input_order(model, agent.time_step_spec.observation)
    arrays = (_on_policy if model.is_on_policy else _off_policy)(model, agent, order)
    if unused := sorted(
        n for n in model.tensors.keys() - model.taken if not _NOT_NEEDED.fullmatch(n)
    ):
        raise ConfigError(
            f"The model has weights that have no place here: {', '.join(unused[:5])}."
        )
    if normalizer and normalizer.observations:
        statistics = _joined(normalizer.observations, agent.time_step_spec.observation)
        arrays |= _moments("observations", statistics, agent.encoder.size)
    if normalizer and normalizer.returns and model.is_on_policy:
        arrays |= _moments("rewards", normalizer.returns, ())
    return {f"model/{name}": array for name, array in arrays.items()}


def input_size(model: Model) -> int:
    return len(_actor_layers(model)[0][0])


def _layers(model: Model, *prefixes: str) -> list[Layer]:
    """Returns the linear layers at or below each prefix, in order."""
    layers = []
    for prefix in prefixes:
        matches = (re.fullmatch(rf"({prefix}(?:\.(\d+))?)\.weight", name) for name in model.tensors)
        for found in sorted(filter(None, matches), key=lambda found: int(found[2] or 0)):
            layers.append((model.take(found[0]).T, model.take(f"{found[1]}.bias")))
    return layers


def _actor_layers(model: Model) -> list[Layer]:
    if model.is_on_policy:
        return _layers(model, "mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net")
    return _layers(model, "actor.latent_pi", "actor.mu")


def _input_order(model: Model, spec: Spec) -> np.ndarray:
    """Returns, for each of our input columns, its place among the model's."""
    if not isinstance(spec, dict):
        return np.arange(flat_size(spec))
    places, start = {}, 0
    for key in model.key_order(list(spec)):
        places[key] = start + np.arange(flat_size(spec[key]))
        start += len(places[key])
    return np.concatenate([places[key] for key in sorted(spec)])


def _network(name: str, layers: list[Layer], order: np.ndarray) -> Arrays:
    kernel, bias = layers[0]
    # A critic's inputs go on with the actions, which keep their order.
    kernel = np.concatenate([kernel[order], kernel[len(order) :]])
    *body, head = (kernel, bias), *layers[1:]
    arrays = {f"{name}/head/dense/kernel": head[0], f"{name}/head/dense/bias": head[1]}
    for index, (kernel, bias) in enumerate(body):
        layer = f"{name}/body/dense" + (f"_{index}" if index else "")
        arrays |= {f"{layer}/kernel": kernel, f"{layer}/bias": bias}
    return arrays


def _on_policy(model: Model, agent: Agent, order: np.ndarray) -> Arrays:
    *body, (kernel, bias) = _actor_layers(model)
    actions, arrays = agent.actions, {}
    if actions.is_discrete:
        kernel, bias = (_padded_logits(each, actions.choices) for each in (kernel, bias))
    else:
        if len(bias) != actions.size:
            raise ConfigError(f"The model gives {len(bias)} actions; the env takes {actions.size}.")
        if not model.attributes("policy_kwargs").get("squash_output"):
            # Their output is the action itself. Ours spans the bounds from -1 to 1.
            kernel, bias = kernel / actions.radius, (bias - actions.center) / actions.radius
        arrays["actor/head/log_std"] = np.full(actions.size, _GSDE_STAND_IN_LOG_STD)
        if not model.data.get("use_sde"):
            arrays["actor/head/log_std"] = model.tensors["log_std"] - np.log(actions.radius)
    critic = _layers(model, "mlp_extractor.shared_net", "mlp_extractor.value_net", "value_net")
    actor = _network("actor", [*body, (kernel, bias)], order)
    return arrays | actor | _network("critic", critic, order)


def _padded_logits(outputs: np.ndarray, choices: np.ndarray) -> np.ndarray:
    padded = np.zeros((*outputs.shape[:-1], len(choices), choices.max()), np.float32)
    if outputs.shape[-1] == choices.sum():
        padded[..., np.arange(choices.max()) < choices[:, None]] = outputs
    elif outputs.shape[-1] == len(choices) and (choices == 2).all():
        padded[..., 1] = outputs  # MultiBinary has one logit for each switch.
    else:
        raise ConfigError(
            f"The model has {outputs.shape[-1]} outputs; the env has {choices} choices."
        )
    return padded.reshape(*outputs.shape[:-1], -1)


def _off_policy(model: Model, agent: Agent, order: np.ndarray) -> Arrays:
    *body, (kernel, bias) = _actor_layers(model)
    arrays = {}
    if model.algorithm == "SAC":
        spread = np.zeros_like(kernel), np.full_like(bias, _GSDE_STAND_IN_LOG_STD)
        if not model.data.get("use_sde"):
            (spread,) = _layers(model, "actor.log_std")
        kernel, bias = np.hstack([kernel, spread[0]]), np.hstack([bias, spread[1]])
        if "log_ent_coef" in model.tensors:
            arrays["temperature/log"] = model.take("log_ent_coef").reshape(())
    for index in range(1 if model.algorithm == "DDPG" else 2):
        names = f"critic.qf{index}", f"critic.q{index + 1}_net", "critic.qf0"
        layers = next(filter(None, (_layers(model, name) for name in names)))
        arrays |= _network(f"critics/{index}", layers, order)
    return arrays | _network("actor", [*body, (kernel, bias)], order)


def _joined(by_key: dict[str | None, Statistics], spec: Spec) -> Statistics:
    """A key without statistics passes as it is."""
    sizes: dict[str | None, int]
    sizes = {key: flat_size(spec[key]) for key in sorted(spec)} if isinstance(spec, dict) else {}
    sizes = sizes or {None: flat_size(spec)}
    if any(len(part.mean) != sizes.get(key) for key, part in by_key.items()):
        raise ConfigError("The statistics in --vec_normalize are for other observations.")
    parts = [by_key.get(key) or Statistics(0, np.zeros(n), np.ones(n)) for key, n in sizes.items()]
    counts, means, variances = zip(*parts, strict=True)
    return Statistics(max(counts), np.concatenate(means), np.concatenate(variances))


def _moments(name: str, statistics: Statistics, shape: int | tuple[()]) -> Arrays:
    count = min(max(2, math.floor(statistics.size)), 2**53)
    m2 = np.maximum(statistics.variance - Normalizer.EPSILON, 0) * count
    return {
        f"{name}/count": np.array(count),
        f"{name}/mean": statistics.mean.reshape(shape),
        f"{name}/m2": m2.reshape(shape),
    }
