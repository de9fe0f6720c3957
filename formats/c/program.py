"""The body of a C function that computes with one array of floats, `t`, on the stack.

A value is either a constant, or the places of its entries in `t`. So whatever only rearranges
entries, such as a reshape, a slice or a mirror, costs no statement.
"""

import dataclasses
import math
import textwrap
from collections.abc import Iterable

import numpy as np

from ...base.errors import ConfigError


@dataclasses.dataclass(frozen=True)
class Computed:
    places: np.ndarray  # It has the value's shape.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.places.shape


Value = Computed | np.ndarray


def literal(number: float) -> str:
    """Returns a C float that is exactly this number's float32."""
    if math.isnan(number):
        raise ConfigError("The policy holds a number that is NaN, so it was not written as C.")
    if math.isinf(number):
        return "INFINITY" if number > 0 else "-INFINITY"
    return np.format_float_scientific(np.float32(number), unique=True, trim="0") + "f"


def initializer(items: Iterable[str]) -> str:
    indent = " " * 4
    lines = textwrap.fill(", ".join(items), 100, initial_indent=indent, subsequent_indent=indent)
    return f"{{\n{lines}\n}}"


class Program:
    """Booleans and whole numbers are floats in it too.

    Attributes:
        tables: The definitions of its constant arrays.
        statements: The lines of the function.
        size: How many entries `t` needs.
    """

    def __init__(self) -> None:
        self.tables: list[str] = []
        self.statements: list[str] = []
        self.size = 0
        self._table_names: dict[tuple[str, bytes], str] = {}

    def read(self, parameter: str, shape: tuple[int, ...]) -> Computed:
        result, start = self._allocate(shape)
        self._loop(math.prod(shape), f"t[{start} + i] = (float){parameter}[i];")
        return result

    def write(self, parameter: str, c_type: str, value: Value) -> None:
        self._loop(math.prod(value.shape), f"{parameter}[i] = ({c_type}){self._entry(value, 'i')};")

    def elementwise(self, formula: str, *operands: Value) -> Computed:
        """`formula` is C, with {0}, {1} and so on for the operands, which are broadcast."""
        shape = np.broadcast_shapes(*(each.shape for each in operands))
        entries = [self._entry(_broadcast(each, shape), "i") for each in operands]
        result, start = self._allocate(shape)
        self._loop(math.prod(shape), f"t[{start} + i] = {formula.format(*entries)};")
        return result

    def multiply(self, rows: Computed, matrix: np.ndarray) -> Computed:
        inputs, outputs = matrix.shape
        result, start = self._allocate((*rows.shape[:-1], outputs))
        count = math.prod(rows.shape[:-1])
        self._loop(count * outputs, f"t[{start} + i] = 0;")
        self.statements += [
            f"for (int row = 0; row < {count}; row++)",
            f"    for (int k = 0; k < {inputs}; k++) {{",
            f"        const float x = {self._entry(rows, f'row * {inputs} + k')};",
            f"        const float *w = {self._table('float', matrix)} + k * {outputs};",
            f"        float *y = t + {start} + row * {outputs};",
            f"        for (int i = 0; i < {outputs}; i++) y[i] += x * w[i];",
            "    }",
        ]
        return result

    def reduce(self, rows: Computed, first: str, step: str, last: str = "best") -> Computed:
        """Goes along the last axis. The C of `step` sees `best`, `place`, the entry `x` and `k`."""
        width = rows.shape[-1]
        result, start = self._allocate(rows.shape[:-1])
        place = ", place = 0" if "place" in step else ""
        self.statements += [
            f"for (int i = 0; i < {math.prod(result.shape)}; i++) {{",
            f"    float best = {first}{place};",
            f"    for (int k = 0; k < {width}; k++) {{",
            f"        const float x = {self._entry(rows, f'i * {width} + k')};",
            f"        {step}",
            "    }",
            f"    t[{start} + i] = {last};",
            "}",
        ]
        return result

    def _allocate(self, shape: tuple[int, ...]) -> tuple[Computed, int]:
        start = self.size
        self.size += math.prod(shape)
        return Computed(np.arange(start, self.size).reshape(shape)), start

    def _loop(self, count: int, statement: str) -> None:
        if count:
            self.statements.append(f"for (int i = 0; i < {count}; i++) {statement}")

    def _entry(self, value: Value, index: str) -> str:
        """Returns the C for one entry of the flattened value."""
        flat = (value.places if isinstance(value, Computed) else value).ravel()
        if not flat.size:
            return "0"
        is_uniform = (flat == flat[0]).all()
        if not isinstance(value, Computed):
            return (
                f"({literal(flat[0])})" if is_uniform else f"{self._table('float', flat)}[{index}]"
            )
        if (np.diff(flat) == 1).all():
            return f"t[{flat[0]} + {index}]"
        return f"t[{flat[0]}]" if is_uniform else f"t[{self._table('int32_t', flat)}[{index}]]"

    def _table(self, c_type: str, values: np.ndarray) -> str:
        key = c_type, np.asarray(values, np.float64).tobytes()
        if key not in self._table_names:
            is_float = c_type == "float"
            name = f"{'numbers' if is_float else 'places'}_{len(self.tables)}"
            items = initializer(map(literal if is_float else str, values.ravel().tolist()))
            self.tables.append(f"static const {c_type} {name}[{values.size}] = {items};")
            self._table_names[key] = name
        return self._table_names[key]


def _broadcast(value: Value, shape: tuple[int, ...]) -> Value:
    if isinstance(value, Computed):
        return Computed(np.broadcast_to(value.places, shape))
    return np.broadcast_to(value, shape)
