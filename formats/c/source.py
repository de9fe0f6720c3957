"""Writes a policy's C file and its header, and runs them where there is a compiler."""

import ctypes
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ...base.errors import ConfigError
from ..converters import Function, temporary_folder
from ..export_files import HEADER, MODEL, Files
from .control_step import ControlStep
from .operations import Translation
from .program import Program

STATE = "policy_state"
NEXT_STATE = "next_policy_state"
_C_TYPES: dict[type, str] = {np.float32: "float", np.int32: "int32_t", np.uint8: "uint8_t"}
_MOST_STACK_BYTES = 2**20


def stem_of(output: str) -> str:
    """Returns the file's name without ".c". It begins every name that the C declares."""
    found = re.fullmatch(r"([A-Za-z][A-Za-z0-9_-]*)\.c", os.path.basename(output))
    if not found:
        raise ConfigError(
            f"A C export's name must end in .c, begin with a letter, and have only letters, "
            f"digits, _ and -, unlike '{os.path.basename(output)}'."
        )
    return found[1]


def _numpy_type(dtype: tf.DType) -> type:
    if dtype.is_floating:
        return np.float32
    return np.uint8 if dtype in (tf.bool, tf.uint8) else np.int32


class CPolicy:
    """The C function takes each input, then the state if there is one, and then each output."""

    def __init__(self, function: Function, stem: str, robot: Mapping[str, Any] | None):
        self._stem = stem
        self._name = stem.replace("-", "_")
        signature = [
            tf.TensorSpec([1, *spec.shape[1:]], spec.dtype, spec.name)
            for spec in function.input_signature
        ]
        # Traced anew for a batch of one, so that every shape is known.
        traced = tf.function(function.python_function, autograph=False)
        self._concrete = traced.get_concrete_function(*signature)
        self._inputs = {spec.name: spec for spec in signature}
        self._outputs = dict(sorted(self._concrete.structured_outputs.items()))
        self._program = self._translate()
        state_size = self._inputs[STATE].shape[1] if STATE in self._inputs else 0
        observed = [name for name in self._inputs if name != STATE]
        self._control_step = ControlStep(self._name, robot, observed, state_size) if robot else None

    def _translate(self) -> Program:
        program = Program()
        inputs = [
            program.read(_parameter("in", name), tuple(spec.shape))
            for name, spec in self._inputs.items()
        ]
        values = Translation(self._concrete, program, inputs).outputs
        for name, tensor in self._outputs.items():
            program.write(
                _parameter("out", name), _C_TYPES[_numpy_type(tensor.dtype)], values[name]
            )
        if 4 * program.size > _MOST_STACK_BYTES:
            raise ConfigError(
                "In C this policy would need over 1 MiB of stack. Use another format."
            )
        return program

    def _prototype(self) -> str:
        def declared(direction: str, name: str, tensor: tf.TensorSpec) -> str:
            qualifier = "const " if direction == "in" and name != STATE else ""
            c_type = _C_TYPES[_numpy_type(tensor.dtype)]
            return (
                f"{qualifier}{c_type} {_parameter(direction, name)}[{tensor.shape.num_elements()}]"
            )

        parameters = [declared("in", *each) for each in self._inputs.items()]
        parameters += [
            declared("out", *each) for each in self._outputs.items() if each[0] != NEXT_STATE
        ]
        return f"void {self._name}_act({', '.join(parameters)})"

    def files(self) -> Files:
        return {MODEL: self._source().encode(), HEADER: self._header().encode()}

    def _header(self) -> str:
        guard = f"{self._name.upper()}_H"
        state = (
            " Fill the state with zeros when an episode begins." if STATE in self._inputs else ""
        )
        return f"""\
/* A policy that Antics has exported. Link it with the maths library, -lm. */
#ifndef {guard}
#define {guard}

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* From one raw observation to its action. Arrays are flattened by rows.
   It uses about {4 * self._program.size} bytes of stack.{state} */
{self._prototype()};
{self._control_step.header() if self._control_step else ""}
#ifdef __cplusplus
}}
#endif
#endif
"""

    def _source(self) -> str:
        program = self._program
        tables = "\n".join(program.tables)
        statements = "".join(f"    {line}\n" for line in program.statements)
        return f"""\
/* A policy that Antics has exported. Its header says how to call it. */
#include "{self._stem}.h"

#include <math.h>
#include <string.h>

{tables}

{self._prototype()}
{{
    float t[{program.size}];
{statements}}}
{self._control_step.source() if self._control_step else ""}"""

    def run(self, files: Files, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray] | None:
        """Compiles the files, and calls them for each row. Returns None if there is no compiler."""
        compiler = shutil.which("cc")
        if not compiler:
            return None
        with temporary_folder() as folder:
            (folder / f"{self._stem}.h").write_bytes(files[HEADER])
            (folder / "policy.c").write_bytes(files[MODEL])
            command = [
                compiler,
                "-std=c99",
                "-shared",
                "-fPIC",
                "policy.c",
                "-o",
                "policy.so",
                "-lm",
            ]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode != 0:
                raise RuntimeError(done.stderr)
            act = ctypes.CDLL(str(folder / "policy.so"))[f"{self._name}_act"]

        given: dict[str, np.ndarray] = {
            name: np.array(inputs[name], _numpy_type(spec.dtype), order="C")
            for name, spec in self._inputs.items()
        }
        rows = len(next(iter(given.values())))
        outputs = {
            name: np.zeros((rows, *tensor.shape[1:]), _numpy_type(tensor.dtype))
            for name, tensor in self._outputs.items()
            if name != NEXT_STATE
        }
        for row in range(rows):
            act(*(array[row : row + 1].ctypes for array in (*given.values(), *outputs.values())))
        return outputs | ({NEXT_STATE: given[STATE]} if STATE in given else {})


def _parameter(direction: str, name: str) -> str:
    """The state is changed in place. The prefixes keep a key from being a word of C."""
    return STATE if name in (STATE, NEXT_STATE) else f"{direction}_{name}"
