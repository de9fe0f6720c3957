"""The one operation that learning on several machines needs: a sum over all of them."""

from .tensors import Tensor


class Replicas:
    """A single replica. `training.cluster` has the subclass for several."""

    count = 1
    index = 0

    def sum(self, tensor: Tensor) -> Tensor:
        """Every replica must make the same calls, in the same order."""
        return tensor
