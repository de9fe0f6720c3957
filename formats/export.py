"""Writes a policy, from raw observations to bounded actions, for use without Antics."""

import json
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..agents.policies import Policy
from ..base.errors import ConfigError, missing_extra
from ..base.startup import native_output_silenced

# isort: split
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

Files = dict[str, bytes]  # By what follows the output's path.


class Export:
    def __init__(self, policy: Policy):
        spec = policy.time_step_spec.observation
        self._leaves = dict(zip(_input_names(spec), tf.nest.flatten(spec), strict=True))
        self._inputs = [
            tf.TensorSpec([None, *leaf.shape], leaf.dtype, name)
            for name, leaf in self._leaves.items()
        ]

        def serve(*leaves: tf.Tensor) -> tf.Tensor:
            return policy.serve(tf.nest.pack_sequence_as(spec, leaves))

        traced = tf.function(serve, autograph=False).get_concrete_function(*self._inputs)
        self._policy, self._frozen = policy, convert_variables_to_constants_v2(traced)
        self._serve = tf.function(self._named, input_signature=self._inputs, autograph=False)

    def _named(self, *leaves: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"action": tf.identity(tf.nest.flatten(self._frozen(*leaves))[0], "action")}

    def files(self, format: str, facts: dict[str, Any]) -> Files:
        description = json.dumps(facts | self._description(), indent=2).encode()
        if format == "saved_model":
            return self._in_saved_model(_files_in) | {"/assets.extra/policy.json": description}
        model = self._in_saved_model(_to_litert) if format == "tflite" else self._onnx()
        return {"": model, ".json": description}

    def _description(self) -> dict[str, Any]:
        random = np.random.default_rng(0)
        sample = {
            name: np.clip(random.normal(size=[1, *leaf.shape]), leaf.minimum, leaf.maximum).astype(
                leaf.dtype.as_numpy_dtype
            )
            for name, leaf in self._leaves.items()
        }
        return {
            "inputs": {name: _batched(leaf) for name, leaf in self._leaves.items()},
            "outputs": {"action": _batched(self._policy.action_spec)},
            "sample_input": {name: value.tolist() for name, value in sample.items()},
            "sample_output": {"action": self._serve(*sample.values())["action"].numpy().tolist()},
        }

    def _in_saved_model(self, use: Callable[[Path], Any]) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            tf.saved_model.save(tf.Module(), folder, {"serving_default": self._serve})
            return use(Path(folder))

    def _onnx(self) -> bytes:
        try:
            import tf2onnx
        except ImportError:
            raise missing_extra("ONNX export", "onnx") from None
        with native_output_silenced():
            model, _ = tf2onnx.convert.from_function(self._serve, self._inputs, opset=17)
        return model.SerializeToString()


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
    except Exception as error:
        ops = ", ".join(sorted(set(re.findall(r"'tf\.(\w+)' op", str(error)))))
        if not ops:
            raise
        raise ConfigError(f"LiteRT has no built-in op for {ops}. Use another format.") from None


def _input_names(spec: Any, path: tuple[str, ...] = ()) -> list[str]:
    """A Dict's keys, with "_" between nested ones and in place of what TensorFlow refuses."""
    if isinstance(spec, dict):
        names = [name for key in sorted(spec) for name in _input_names(spec[key], (*path, key))]
    elif isinstance(spec, tuple | list):
        path = path or ("observation",)
        names = [n for i, part in enumerate(spec) for n in _input_names(part, (*path, str(i)))]
    else:
        name = re.sub(r"[^A-Za-z0-9_]", "_", "_".join(path or ("observation",)))
        names = [name if name[:1].isalpha() and name != "action" else f"observation_{name}"]
    if len(set(names)) < len(names):
        raise ConfigError(f"Some of the observation's keys make the same input name: {names}.")
    return names


def _batched(spec: Any) -> dict[str, Any]:
    return {"shape": [None, *spec.shape], "dtype": spec.dtype.name}
