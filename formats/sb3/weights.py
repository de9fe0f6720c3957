"""Rearranges the weights of a Stable-Baselines3 model into the arrays of one of our agents."""

import math
import re

import numpy as np

from ...agents import Agent
from ...agents.algorithms.actor_critic import ActorCriticAgent
from ...agents.networks.inputs import ObservationEncoder
from ...agents.networks.normalizers import Normalizer
from ...base.errors import ConfigError
from ...base.state import Arrays, under
from .files import Model, Statistics, VecNormalize
from .layers import Layer, after_extractor, lstm, numbered

_GSDE_STAND_IN_LOG_STD = -1.5
# Target networks are copied anew, and the settings list gSDE, spare critics and a fixed ent_coef.
_NOT_NEEDED = re.compile(
    r"(actor|critic|q_net)_target\..*|(actor\.)?log_std|critic\.qf([2-9]|\d\d+)\..*|ent_coef_tensor"
    r"|(actor\.)?sde_features_extractor\..*"
    r"|features_extractor\..*"  # A second name for the policy's.
)


def model_arrays(model: Model, normalizer: VecNormalize | None, agent: Agent) -> Arrays:
    """Returns arrays for the names under "model/". A name that is left out keeps its value."""
    read = (
        _on_policy
        if model.is_on_policy
        else _q_network
        if model.algorithm == "DQN"
        else _actor_critic
    )
    arrays = read(model, agent)
    if unused := sorted(
        n for n in model.tensors.keys() - model.taken if not _NOT_NEEDED.fullmatch(n)
    ):
        raise ConfigError(
            f"The model has weights that have no place here: {', '.join(unused[:5])}."
        )
    if normalizer and normalizer.observations:
        statistics = _joined(normalizer.observations, agent.encoder)
        arrays |= _moments("observations", statistics, agent.encoder.size)
    if normalizer and normalizer.returns and model.is_on_policy:
        arrays |= _moments("rewards", normalizer.returns, ())
    return {f"model/{name}": array for name, array in arrays.items()}


def input_size(model: Model) -> int:
    return len(_actor_layers(model)[0][0])


def _actor_layers(model: Model) -> list[Layer]:
    if not model.is_on_policy:
        return numbered(model, "actor.latent_pi", "actor.mu", "q_net.q_net")
    dense = numbered(model, "mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net")
    return lstm(model, "lstm_actor") + dense


def _value_layers(model: Model) -> list[Layer]:
    dense = numbered(model, "mlp_extractor.shared_net", "mlp_extractor.value_net", "value_net")
    for kernel, bias in numbered(model, "critic"):  # In place of an LSTM, with no activation.
        return [(kernel @ dense[0][0], bias @ dense[0][0] + dense[0][1]), *dense[1:]]
    return (lstm(model, "lstm_critic") or lstm(model, "lstm_actor")) + dense


def _network(name: str, layers: list[Layer], agent: Agent) -> Arrays:
    """Our arrays are in the order of the layers. A critic that shares its body has only a head."""
    ours = [each for each in under(f"model/{name}/", agent.snapshot()) if "log_std" not in each]
    theirs = [array for layer in layers for array in layer]
    theirs = theirs[-2:] if len(ours) == 2 else theirs
    if len(ours) != len(theirs):
        raise ConfigError(f"The model's {name} has other layers than these settings give it.")
    return {f"{name}/{each}": array for each, array in zip(ours, theirs, strict=True)}


def _on_policy(model: Model, agent: Agent) -> Arrays:
    extractors = "pi_features_extractor", "features_extractor"
    *body, (kernel, bias) = after_extractor(
        model, extractors, agent.policy_view, _actor_layers(model)
    )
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
    extractors = "vf_features_extractor", "features_extractor"
    critic = after_extractor(model, extractors, agent.value_view, _value_layers(model))
    actor = _network("actor", [*body, (kernel, bias)], agent)
    return arrays | actor | _network("critic", critic, agent)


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


def _q_network(model: Model, agent: Agent) -> Arrays:
    extractors = ["q_net.features_extractor"]
    layers = after_extractor(model, extractors, agent.policy_view, _actor_layers(model))
    return _network("actor", layers, agent)


def _actor_critic(model: Model, agent: Agent) -> Arrays:
    assert isinstance(agent, ActorCriticAgent)
    *body, (kernel, bias) = _actor_layers(model)
    arrays = {}
    if model.algorithm in ("SAC", "TQC"):
        spread = np.zeros_like(kernel), np.full_like(bias, _GSDE_STAND_IN_LOG_STD)
        if not model.data.get("use_sde"):
            (spread,) = numbered(model, "actor.log_std")
        kernel, bias = np.hstack([kernel, spread[0]]), np.hstack([bias, spread[1]])
        if "log_ent_coef" in model.tensors:
            arrays["temperature/log"] = model.take("log_ent_coef").reshape(())
    for index in range(agent.critic_count):
        names = f"critic.qf{index}", f"critic.q{index + 1}_net", "critic.qf0"
        layers = next(filter(None, (numbered(model, name) for name in names)))
        view = agent.value_view.with_action(agent.actions.size)
        layers = after_extractor(model, ["critic.features_extractor"], view, layers)
        arrays |= _network(f"critics/{index}", layers, agent)
    layers = [*body, (kernel, bias)]
    layers = after_extractor(model, ["actor.features_extractor"], agent.policy_view, layers)
    return arrays | _network("actor", layers, agent)


def _joined(by_key: dict[str | None, Statistics], encoder: ObservationEncoder) -> Statistics:
    """A key without statistics passes as it is."""
    is_flat = None in by_key and len(encoder.joined) == 1
    sizes = {
        None if is_flat else "".join(map(str, leaf.path)): leaf.width for leaf in encoder.joined
    }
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
