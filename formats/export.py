"""Writes a policy, from raw observations to bounded actions, for use without Antics."""

import json
import logging
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ..agents.networks.inputs import Leaf, leaves_of
from ..agents.policies import Policy
from ..base.errors import AnticsError, ConfigError, missing_extra
from ..base.startup import native_output_silenced
from . import runtimes

# isort: split
import tensorflow as tf

if TYPE_CHECKING:
    from tf2onnx.graph import Graph, Node

_log = logging.getLogger(__name__)
_Result = TypeVar("_Result")
Files = dict[str, bytes]  # By what follows the output's path.
_SAMPLES = 32
_STATE, _NEXT_STATE = "policy_state", "next_policy_state"


class Export:
    def __init__(self, policy: Policy):
        self._policy, leaves = policy, policy.perception.leaves
        self._leaves = dict(zip(_names(leaves, "observation"), leaves, strict=True))
        actions = leaves_of(policy.action_spec)
        self._actions = dict(zip(_names(actions, "action"), actions, strict=True))
        self._inputs = [
            tf.TensorSpec([None, *leaf.spec.shape], _input_dtype(leaf), name)
            for name, leaf in self._leaves.items()
        ]
        if policy.state_size:
            self._inputs.append(tf.TensorSpec([None, policy.state_size], tf.float32, _STATE))
        self._serve = tf.function(self._named, input_signature=self._inputs, autograph=False)

    def _named(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        given = {
            leaf.number: each for leaf, each in zip(self._leaves.values(), inputs, strict=False)
        }
        spec = self._policy.time_step_spec.observation
        flat = [given.get(leaf.number) for leaf in self._policy.encoder.leaves]
        state = inputs[-1] if self._policy.state_size else ()
        action, state = self._policy.serve(tf.nest.pack_sequence_as(spec, flat), state)
        outputs = dict(zip(self._actions, tf.nest.flatten(action), strict=True))
        outputs |= {_NEXT_STATE: state} if self._policy.state_size else {}
        return {name: tf.identity(value, name) for name, value in outputs.items()}

    def files(self, format: str, facts: Mapping[str, object]) -> Files:
        """Returns them only once they have been run, and act as the policy does."""
        description = json.dumps({**facts, **self._description()}, indent=2).encode()
        if format == "saved_model":
            files = self._in_saved_model(_files_in) | {"/assets.extra/policy.json": description}
        else:
            model = self._in_saved_model(_to_litert) if format == "tflite" else self._onnx()
            files = {"": model, ".json": description}
        self._check(format, files)
        return files

    def _samples(self, count: int) -> dict[str, np.ndarray]:
        """Observations like those that the policy has seen, where it is not saturated."""
        random, samples = np.random.default_rng(0), {}
        typical = self._policy.encoder.typical_observations(count, random)
        for (name, leaf), spec in zip(self._leaves.items(), self._inputs, strict=False):
            values = np.clip(typical[leaf.number], leaf.spec.minimum, leaf.spec.maximum)
            samples[name] = values.astype(leaf.spec.dtype.name).astype(spec.dtype.name)
        if size := self._policy.state_size:  # That after a step, so that it counts.
            start = np.zeros((count, size), np.float32)
            samples[_STATE] = (
                self._named(*samples.values(), start)[_NEXT_STATE].numpy()[::-1].copy()
            )
        return samples

    def _check(self, format: str, files: Files) -> None:
        inputs = self._samples(_SAMPLES)
        try:
            with native_output_silenced():
                found = runtimes.run(format, files, inputs)
        except Exception as error:  # Each runtime has errors of its own.
            reason = " ".join(str(error).split())[:300]
            raise ConfigError(
                f"The {format} model does not load, so it was not written: {reason}"
            ) from None
        if found is None:
            _log.warning("The model was not run, as onnxruntime is not installed.")
            return
        for name, tensor in self._named(*inputs.values()).items():
            # Rounding can tip the choice between two options that are all but equal.
            expected, allowed = tensor.numpy(), 1 if tensor.dtype.is_integer else 0
            if found[name].shape != expected.shape or _count_apart(found[name], expected) > allowed:
                raise AnticsError(
                    f"The {format} model acts otherwise than the policy, so it was not written. "
                    "Use another format."
                )

    def _description(self) -> dict[str, object]:
        outputs = self._named(*(sample := self._samples(1)).values())
        return {
            "inputs": {name: _batched(value) for name, value in sample.items()},
            "outputs": {name: _batched(value.numpy()) for name, value in outputs.items()},
            "sample_input": {name: value.tolist() for name, value in sample.items()},
            "sample_output": {name: value.numpy().tolist() for name, value in outputs.items()},
        }

    def _in_saved_model(self, use: Callable[[Path], _Result]) -> _Result:
        holder = tf.Module()
        holder.used_variables = self._serve.get_concrete_function().variables
        with tempfile.TemporaryDirectory() as folder:
            tf.saved_model.save(holder, folder, {"serving_default": self._serve})
            return use(Path(folder))

    def _onnx(self) -> bytes:
        try:
            import tf2onnx
        except ImportError:
            raise missing_extra("ONNX export", "onnx") from None
        handlers = {"Erfc": (_one_apart, ["Erf"]), "Expm1": (_one_apart, ["Exp"])}
        with native_output_silenced():
            model, _ = tf2onnx.convert.from_function(
                self._serve, self._inputs, opset=17, custom_op_handlers=handlers
            )
        return model.SerializeToString()


def _count_apart(found: np.ndarray, expected: np.ndarray) -> int:
    tolerance = 1e-3 * np.maximum(np.abs(expected).max(axis=0), 1)
    return int(np.sum(~(np.abs(found - expected) <= tolerance)))


def _one_apart(graph: "Graph", node: "Node", name: str, arguments: list[str]) -> None:
    """ONNX lacks erfc(x) = 1 - erf(x), which gelu needs, and expm1(x) = exp(x) - 1, for celu."""
    stand_in = node.type  # tf2onnx has put the name that is listed with this handler here.
    inner = graph.make_node(stand_in, node.input).output[0]
    one = graph.make_const(f"{name}_one", np.array(1, np.float32)).output[0]
    node.type, node.domain = "Sub", ""
    graph.replace_inputs(node, [one, inner] if stand_in == "Erf" else [inner, one])


def _files_in(folder: Path) -> Files:
    # The graph comes last, as it is what marks a folder as a SavedModel.
    paths = sorted(folder.rglob("*"), key=lambda path: path.name == "saved_model.pb")
    return {f"/{p.relative_to(folder).as_posix()}": p.read_bytes() for p in paths if p.is_file()}


def _to_litert(saved_model: Path) -> bytes:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved_model))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    try:
        with native_output_silenced():
            return converter.convert()
    except Exception as error:  # The converter's own type is private.
        reason = " ".join(str(error).split())[-300:]
        raise ConfigError(f"LiteRT cannot take this policy. Use another format. {reason}") from None


def _names(leaves: Sequence[Leaf], role: str) -> list[str]:
    """A Dict's keys, with "_" between nested ones and in place of what TensorFlow refuses."""
    names = []
    for leaf in leaves:
        is_key = role == "observation" and leaf.path and isinstance(leaf.path[0], str)
        path = leaf.path if is_key else (role, *leaf.path)
        name = re.sub(r"[^A-Za-z0-9_]", "_", "_".join(map(str, path)))
        is_taken = is_key and name in ("action", _STATE, _NEXT_STATE)
        names.append(name if name[:1].isalpha() and not is_taken else f"observation_{name}")
    if len(set(names)) < len(names):
        raise ConfigError(f"Some of the {role}'s keys make the same name: {names}.")
    return names


def _input_dtype(leaf: Leaf) -> tf.DType:
    is_kept = leaf.is_mask or leaf.is_category or leaf.spec.dtype == tf.uint8
    return leaf.spec.dtype if is_kept else tf.float32


def _batched(sample: np.ndarray) -> dict[str, object]:
    return {"shape": [None, *sample.shape[1:]], "dtype": sample.dtype.name}
