"""Translates a TensorFlow graph for one observation into a `Program`, operation by operation.

Working from the graph, and not from the networks, keeps the C true to whatever the policy does.
"""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...base.errors import ConfigError
from .program import Computed, Program, Value

_ELEMENTWISE = {
    "Abs": "fabsf({0})",
    "AddV2": "{0} + {1}",
    "BiasAdd": "{0} + {1}",
    "Elu": "{0} > 0 ? {0} : expm1f({0})",
    "Equal": "{0} == {1}",
    "Erf": "erff({0})",
    "Erfc": "erfcf({0})",
    "Exp": "expf({0})",
    "Expm1": "expm1f({0})",
    "Greater": "{0} > {1}",
    "GreaterEqual": "{0} >= {1}",
    "Less": "{0} < {1}",
    "LessEqual": "{0} <= {1}",
    "Log": "logf({0})",
    "Maximum": "{0} < {1} ? {1} : {0}",
    "Minimum": "{0} > {1} ? {1} : {0}",
    "Mul": "{0} * {1}",
    "Neg": "-{0}",
    "Pow": "powf({0}, {1})",
    "RealDiv": "{0} / {1}",
    "Relu": "{0} < 0 ? 0 : {0}",
    "Relu6": "{0} < 0 ? 0 : {0} > 6 ? 6 : {0}",
    "Rsqrt": "1 / sqrtf({0})",
    "SelectV2": "{0} != 0 ? {1} : {2}",
    "Selu": "1.05070098f * ({0} > 0 ? {0} : 1.67326324f * expm1f({0}))",
    "Sigmoid": "1 / (1 + expf(-{0}))",
    "Softplus": "fmaxf({0}, 0) + log1pf(expf(-fabsf({0})))",
    "Softsign": "{0} / (1 + fabsf({0}))",
    "Sqrt": "sqrtf({0})",
    "Square": "{0} * {0}",
    "SquaredDifference": "({0} - {1}) * ({0} - {1})",
    "Sub": "{0} - {1}",
    "Tanh": "tanhf({0})",
}
# The start, the step and the result of a pass along some axes.
_REDUCTIONS = {
    "Sum": ("0", "best += x;", "best"),
    "Mean": ("0", "best += x;", "best / {count}"),
    "Max": ("-INFINITY", "if (x > best) best = x;", "best"),
    "ArgMax": ("-INFINITY", "if (x > best) { best = x; place = (float)k; }", "place"),
}
# These only rearrange the entries of some of their inputs.
_REARRANGED_INPUTS = {
    **dict.fromkeys(("Identity", "IdentityN", "StopGradient", "Pack"), slice(None)),
    **dict.fromkeys(("Reshape", "ExpandDims", "Squeeze", "Transpose", "Tile"), slice(1)),
    **dict.fromkeys(("StridedSlice", "GatherV2", "SplitV", "Unpack", "BroadcastTo"), slice(1)),
    "ConcatV2": slice(-1),
    "Split": slice(1, 2),
}
_KNOWN_FROM_SHAPES = ("Shape", "Size", "ZerosLike", "OnesLike")


class Translation:
    """It runs the graph on zeros as it goes, which gives every constant and every shape."""

    def __init__(self, function: Any, program: Program, inputs: Sequence[Computed]):
        """`function` is a concrete function, and `inputs` are where its arguments are."""
        self._program = program
        self._values: dict[str, Value] = {}
        self._samples: dict[str, tf.Tensor] = {}
        for placeholder, value in zip(function.inputs, inputs, strict=False):
            self._values[placeholder.name] = value
            self._samples[placeholder.name] = tf.zeros(placeholder.shape, placeholder.dtype)
        captured = function.inputs[len(inputs) :]
        for placeholder, tensor in zip(captured, function.captured_inputs, strict=True):
            self._samples[placeholder.name] = tensor

        outputs: Mapping[str, tf.Tensor] = function.structured_outputs
        final = dict(zip(sorted(outputs), function.outputs, strict=True))
        needed = _operations_behind(list(final.values()))
        for operation in function.graph.get_operations():
            if operation in needed and operation.type != "Placeholder":
                self._translate(operation)
        self.outputs = {name: self._value(tensor) for name, tensor in final.items()}

    def _value(self, tensor: tf.Tensor) -> Value:
        if tensor.name in self._values:
            return self._values[tensor.name]
        return np.asarray(self._samples[tensor.name])

    def _translate(self, operation: tf.Operation) -> None:
        if operation.type == "Const":
            results = [tf.constant(tf.make_ndarray(operation.get_attr("value")))]
        else:
            results = _run(operation, [self._samples[each.name] for each in operation.inputs])
        names = [output.name for output in operation.outputs]
        self._samples.update(zip(names, results, strict=True))
        depends_on_inputs = any(each.name in self._values for each in operation.inputs)
        if not depends_on_inputs or operation.type in _KNOWN_FROM_SHAPES:
            return

        operands = [self._value(each) for each in operation.inputs]
        if operation.type in _REARRANGED_INPUTS:
            values = self._rearranged(operation, operands)
        else:
            values = [self._computed(operation, operands)]
        for name, value, result in zip(names, values, results, strict=True):
            self._values[name] = Computed(value.places.reshape(result.shape))

    def _rearranged(self, operation: tf.Operation, operands: list[Value]) -> list[Computed]:
        """Runs the operation on the places of the entries, in place of the entries."""
        arguments: list[Any] = list(operands)
        for index in range(len(operands))[_REARRANGED_INPUTS[operation.type]]:
            operand = operands[index]
            if not isinstance(operand, Computed):
                operand = self._program.elementwise("{0}", operand)
            arguments[index] = operand.places
        if any(isinstance(each, Computed) for each in arguments):
            raise _unsupported(operation)
        return [Computed(np.asarray(places)) for places in _run(operation, arguments)]

    def _computed(self, operation: tf.Operation, operands: list[Value]) -> Computed:
        program = self._program
        first, *others = operands
        kind = operation.type
        if kind in _ELEMENTWISE:
            return program.elementwise(_ELEMENTWISE[kind], *operands)
        if kind == "AddN":
            terms = [f"{{{index}}}" for index in range(len(operands))]
            return program.elementwise(" + ".join(terms), *operands)
        if not isinstance(first, Computed) or any(isinstance(each, Computed) for each in others):
            raise _unsupported(operation)
        if kind == "LeakyRelu":
            slope = np.asarray(operation.get_attr("alpha"))
            return program.elementwise("{0} > 0 ? {0} : {0} * {1}", first, slope)
        if kind == "Cast":
            return self._cast(first, operation.inputs[0].dtype, operation.outputs[0].dtype)
        if kind in ("MatMul", "BatchMatMulV2") and _is_plain_product(operation):
            return program.multiply(first, np.asarray(others[0]))
        if kind in _REDUCTIONS:
            return self._reduced(kind, first, axes=np.ravel(np.asarray(others[0])).tolist())
        if kind == "LogSoftmax":
            return self._log_softmax(first)
        raise _unsupported(operation)

    def _cast(self, value: Computed, source: tf.DType, target: tf.DType) -> Computed:
        if target == tf.bool and source != tf.bool:
            return self._program.elementwise("{0} != 0", value)
        if target.is_integer and source.is_floating:
            return self._program.elementwise("truncf({0})", value)
        return value

    def _reduced(self, kind: str, value: Computed, axes: list[int]) -> Computed:
        """The result keeps a last axis of 1."""
        moved = np.moveaxis(value.places, axes, range(-len(axes), 0))
        rows = moved.reshape(*moved.shape[: moved.ndim - len(axes)], -1)
        first, step, last = _REDUCTIONS[kind]
        result = self._program.reduce(
            Computed(rows), first, step, last.format(count=rows.shape[-1])
        )
        return Computed(result.places[..., None])

    def _log_softmax(self, logits: Computed) -> Computed:
        program = self._program
        shifted = program.elementwise("{0} - {1}", logits, self._reduced("Max", logits, [-1]))
        total = self._reduced("Sum", program.elementwise("expf({0})", shifted), [-1])
        return program.elementwise("{0} - logf({1})", shifted, total)


def _operations_behind(outputs: list[tf.Tensor]) -> set[tf.Operation]:
    found: set[tf.Operation] = set()
    waiting = [tensor.op for tensor in outputs]
    while waiting:
        operation = waiting.pop()
        if operation not in found:
            found.add(operation)
            waiting += [tensor.op for tensor in operation.inputs]
    return found


def _run(operation: tf.Operation, inputs: Sequence[Any]) -> list[tf.Tensor]:
    """Runs the operation eagerly, on inputs that may be of another type than its own."""
    definition = operation.op_def
    remaining = list(inputs)
    arguments = {}
    implied_by_inputs = set()
    # Python has other names for some inputs, in the same order.
    run = getattr(tf.raw_ops, operation.type)
    for name, argument in zip(
        inspect.signature(run).parameters, definition.input_arg, strict=False
    ):
        implied_by_inputs |= {argument.type_attr, argument.number_attr, argument.type_list_attr}
        if argument.number_attr or argument.type_list_attr:
            count = (
                operation.get_attr(argument.number_attr) if argument.number_attr else len(inputs)
            )
            arguments[name] = [remaining.pop(0) for _ in range(count)]
        else:
            arguments[name] = remaining.pop(0)
    for attribute in definition.attr:
        if attribute.type == "func":
            raise _unsupported(operation)
        if attribute.name not in implied_by_inputs:
            arguments[attribute.name] = operation.get_attr(attribute.name)
    return tf.nest.flatten(run(**arguments))


def _is_plain_product(operation: tf.Operation) -> bool:
    flags = ("transpose_a", "transpose_b") if operation.type == "MatMul" else ("adj_x", "adj_y")
    return operation.inputs[1].shape.rank == 2 and not any(map(operation.get_attr, flags))


def _unsupported(operation: tf.Operation) -> ConfigError:
    return ConfigError(
        f"The C export takes dense and recurrent layers, and this policy needs {operation.type}. "
        "Use another format."
    )
