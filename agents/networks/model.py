"""The one way in which a body and a head are joined."""

from collections.abc import Sequence
from typing import Generic

from ..maths.targets import polyak_average
from ..types import Body, Head, Inputs, Nest, Output, Tensor, Weighted
from .layers import Composite
from .symmetry import Group


class Model(Composite, Generic[Output]):
    def __init__(self, body: Body, head: Head[Output], group: Group, owns_body: bool = True):
        super().__init__({"body": body, "head": head} if owns_body else {"head": head})
        self.body, self.head, self._group = body, head, group
        self.memory_size = body.memory_size * group.size if owns_body else 0

    def __call__(self, inputs: Inputs | Tensor, length: int = 1, training: bool = False) -> Output:
        """Its rows are sequences of `length` steps, one after another."""
        inputs = Inputs.of(inputs)
        return self.head(self.features(inputs, length, training)[0], inputs.action_mask)

    def features(
        self, inputs: Inputs, length: int = 1, training: bool = False
    ) -> tuple[Tensor, Nest]:
        """Returns what the head takes, and the memory after each row."""
        features, memory = self.body(self._group.inputs(inputs), length, training)
        return features, self._group.memory(memory) if self.body.memory_size else ()


class Critics(Composite):
    """Q functions of the encoded observation and the sample."""

    def __init__(self, members: Sequence[Model[Tensor]]):
        super().__init__({str(index): member for index, member in enumerate(members)})
        self.members = tuple(members)

    def __call__(
        self, inputs: Inputs | Tensor, sample: Tensor, training: bool = False
    ) -> list[Tensor]:
        both = Inputs.of(inputs)._replace(action=sample)
        return [member(both, training=training) for member in self.members]


def follow(target: Weighted, source: Weighted, rate: float) -> None:
    """Moves a target network's weights a share of the way to its source's."""
    for slow, fast in zip(target.weights, source.weights, strict=True):
        if slow.dtype.is_floating:
            slow.assign(polyak_average(slow, fast, rate))
