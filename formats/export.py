"""Makes a model of a policy, from raw observations to bounded actions, for use without Antics."""

import functools
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..agents.encoding.leaves import Leaf, leaves_of
from ..agents.policies.policy import Policy
from ..base.errors import AnticsError, ConfigError
from ..base.startup import native_output_silenced
from . import converters, export_files, runtimes
from .c.source import NEXT_STATE, STATE, CPolicy, stem_of
from .export_files import Files

# isort: split
import tensorflow as tf

_log = logging.getLogger(__name__)
_OBSERVATIONS_TO_CHECK = 32


class Export:
    """A policy as one function with flat, named inputs and outputs, as every format can hold."""

    def __init__(self, policy: Policy):
        self._policy = policy
        self._observed = _by_name(policy.cell.leaves, "observation")
        self._action_names = list(_by_name(leaves_of(policy.action_spec), "action"))
        signature = [
            tf.TensorSpec([None, *leaf.spec.shape], _input_dtype(leaf), name)
            for name, leaf in self._observed.items()
        ]
        if policy.state_size:
            signature.append(tf.TensorSpec([None, policy.state_size], tf.float32, STATE))
        self._function = tf.function(self._act, input_signature=signature, autograph=False)

    def _act(self, *inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """Takes the leaves that the policy observes, and then its state if it has one."""
        policy = self._policy
        # A leaf that only the critic reads stays None.
        leaves = [None] * len(policy.encoder.leaves)
        for leaf, values in zip(self._observed.values(), inputs, strict=False):
            leaves[leaf.number] = values
        observation = tf.nest.pack_sequence_as(policy.time_step_spec.observation, leaves)
        state = inputs[-1] if policy.state_size else ()
        action, next_state = policy.serve(observation, state)
        outputs = dict(zip(self._action_names, tf.nest.flatten(action), strict=True))
        if policy.state_size:
            outputs[NEXT_STATE] = next_state
        return {name: tf.identity(value, name) for name, value in outputs.items()}

    def _policy_outputs(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: value.numpy() for name, value in self._act(*inputs.values()).items()}

    def files(self, format: str, output: str, facts: Mapping[str, Any]) -> Files:
        """Returns the model's files, once they have been run and act as the policy does.

        `facts` go into the JSON file that describes the model.
        """
        description = {**facts, **self._describe()}
        run: Callable[..., runtimes.Outputs | None] = functools.partial(runtimes.run, format)
        if format == "c":
            if images := self._policy.view.images:
                raise ConfigError(f"The C export takes no image, such as {images[0].name}.")
            in_c = CPolicy(self._function, stem_of(output), facts.get("robot"))
            run = in_c.run
            files = in_c.files()
            description["sha256"] = export_files.checksum(files[export_files.MODEL])
            description["header_sha256"] = export_files.checksum(files[export_files.HEADER])
            files[export_files.DESCRIPTION] = export_files.description_file(description)
        elif format == "saved_model":
            files = converters.to_saved_model(self._function)
            files[export_files.SAVED_MODEL_DESCRIPTION] = export_files.description_file(description)
        else:
            convert = converters.to_litert if format == "tflite" else converters.to_onnx
            model = convert(self._function)
            description["sha256"] = export_files.checksum(model)
            files = {
                export_files.MODEL: model,
                export_files.DESCRIPTION: export_files.description_file(description),
            }
        self._check(format, functools.partial(run, files))
        return files

    def _sample_inputs(self, count: int) -> dict[str, np.ndarray]:
        """Draws observations like those that the policy has seen, which do not saturate it."""
        typical = self._policy.encoder.typical_observations(count, np.random.default_rng(0))
        inputs = {}
        for name, leaf in self._observed.items():
            values = np.clip(typical[leaf.number], leaf.spec.minimum, leaf.spec.maximum)
            values = values.astype(leaf.spec.dtype.name)
            inputs[name] = values.astype(_input_dtype(leaf).name)
        if self._policy.state_size:
            # Zeros would hide a model that ignores its state. Each row gets the state that
            # another row's observation leads to.
            inputs[STATE] = np.zeros((count, self._policy.state_size), np.float32)
            inputs[STATE] = self._policy_outputs(inputs)[NEXT_STATE][::-1].copy()
        return inputs

    def _check(self, format: str, run: Callable[..., runtimes.Outputs | None]) -> None:
        inputs = self._sample_inputs(_OBSERVATIONS_TO_CHECK)
        try:
            with native_output_silenced():
                found = run(inputs)
        except AnticsError:
            raise
        except Exception as error:  # Each runtime has errors of its own.
            reason = " ".join(str(error).split())[:300]
            raise ConfigError(
                f"The {format} model does not load, so it was not written: {reason}"
            ) from None
        if found is None:
            _log.warning("The export was not checked against the policy, as there is no `cc`.")
            return
        for name, expected in self._policy_outputs(inputs).items():
            if not _agree(found[name], expected):
                raise AnticsError(
                    f"The {format} model acts otherwise than the policy, so it was not written. "
                    "Use another format."
                )

    def _describe(self) -> dict[str, object]:
        inputs = self._sample_inputs(1)
        outputs = self._policy_outputs(inputs)
        return {
            "inputs": {name: _describe_batch(value) for name, value in inputs.items()},
            "outputs": {name: _describe_batch(value) for name, value in outputs.items()},
            "sample_input": {name: value.tolist() for name, value in inputs.items()},
            "sample_output": {name: value.tolist() for name, value in outputs.items()},
        }


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    if found.shape != expected.shape:
        return False
    tolerance = 1e-3 * np.maximum(np.abs(expected).max(axis=0), 1)
    is_close = np.abs(found - expected) <= tolerance
    # Rounding can tip the choice between two options that are all but equal.
    allowed_misses = 1 if np.issubdtype(expected.dtype, np.integer) else 0
    return int(np.count_nonzero(~is_close)) <= allowed_misses


def _by_name(leaves: Sequence[Leaf], role: str) -> dict[str, Leaf]:
    """Names the leaves of the "observation" or the "action", as the model's inputs or outputs."""
    names = [_name(leaf, role) for leaf in leaves]
    if len(set(names)) < len(names):
        raise ConfigError(f"Some of the {role}'s keys make the same name: {names}.")
    return dict(zip(names, leaves, strict=True))


def _name(leaf: Leaf, role: str) -> str:
    """Joins a leaf's keys with "_", which also replaces each character that TensorFlow refuses."""
    is_in_dict_observation = role == "observation" and leaf.path and isinstance(leaf.path[0], str)
    path = leaf.path if is_in_dict_observation else (role, *leaf.path)
    name = re.sub(r"[^A-Za-z0-9_]", "_", "_".join(map(str, path)))
    is_reserved = is_in_dict_observation and name in ("action", STATE, NEXT_STATE)
    if is_reserved or not name[:1].isalpha():
        return f"observation_{name}"
    return name


def _input_dtype(leaf: Leaf) -> tf.DType:
    keeps_dtype = leaf.is_mask or leaf.is_category or leaf.spec.dtype == tf.uint8
    return leaf.spec.dtype if keeps_dtype else tf.float32


def _describe_batch(sample: np.ndarray) -> dict[str, object]:
    return {"shape": [None, *sample.shape[1:]], "dtype": sample.dtype.name}
