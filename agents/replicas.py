"""The one operation that learning on several machines needs: a sum over all of them."""

import contextlib

from .tensors import Tensor


class Replicas:
    """A single replica. `training.cluster` has the subclass for several."""

    count = 1
    index = 0

    def sum(self, tensor: Tensor) -> Tensor:
        """Every replica must make the same calls, in the same order."""
        return tensor

    def take_leave(self) -> None:
        """Comes after the last sum that matters, and before the process may end."""

    def time_limit(self) -> contextlib.AbstractContextManager[None]:
        """Goes around a compiled call that sums, and makes it fail if a replica stays silent."""
        return contextlib.nullcontext()
