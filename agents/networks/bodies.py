"""Bodies, which map a network's inputs to features, and the settings that describe them."""

import abc
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

import keras

from ...base.errors import ConfigError, suggestion
from ...base.limits import check_fits
from ...base.settings import Settings, configurable, whole_number
from ..types import Body, Inputs, Nest, Tensor
from .layers import BuiltLayer, Composite, Initializer, dense
from .views import View, joined

Width = Annotated[int, whole_number(1, 2**20)]
_BYTES_PER_WEIGHT = 16  # With its gradient and an optimizer's slots.


class Network(Settings, abc.ABC):
    """What a setting such as `policy_network` makes."""

    @property
    def sees_images(self) -> bool:
        """Whether images must reach it in their shape, and not as a part of the vector."""
        return False

    @abc.abstractmethod
    def build(self, view: View) -> Body: ...


def network(make: Callable[[], object]) -> Network:
    """`make` is a setting such as `policy_network`."""
    made = make()
    if isinstance(made, keras.Layer):
        return _UsersLayer(made)
    if not isinstance(made, Network):
        raise ConfigError(
            f"A network must be a Keras 3 layer (`import keras`, not `tf.keras`), "
            f"but {getattr(make, '__name__', make)} made a {type(made).__name__}."
        )
    return made


def check_activation(owner: object, name: str) -> None:
    known = [each for each in dir(keras.activations) if not each.startswith("_")]
    if name not in known:
        hint = suggestion(name, known)
        raise ConfigError(f"{type(owner).__name__}.activation: Keras has no '{name}'.{hint}")


def dense_layers(
    owner: object,
    input_size: int,
    sizes: Sequence[int],
    activation: str,
    initializer: Initializer = "orthogonal",
    layer_norm: bool = False,
) -> keras.Layer:
    check_activation(owner, activation)
    weights = sum(a * b for a, b in zip((input_size, *sizes), sizes, strict=False))
    check_fits(weights * _BYTES_PER_WEIGHT, f"{type(owner).__name__}.sizes = {sizes}")
    gain = {"orthogonal": math.sqrt(2), "glorot": 1, "fan_in": 3**-0.5}[initializer]
    layers = []
    for size in sizes:
        layers.append(dense(size, initializer, gain))
        if layer_norm:
            layers.append(keras.layers.LayerNormalization(epsilon=1e-5))
        layers.append(keras.layers.Activation(activation))
    return keras.Sequential(layers or [keras.layers.Identity()])


@configurable
@dataclasses.dataclass
class Mlp(Network):
    """A body of dense layers.

    Attributes:
        sizes: The widths of the layers.
        activation: The name of a Keras activation.
        initializer: "orthogonal" has gain √2; "fan_in" has a third of LeCun's variance.
        layer_norm: Whether to normalize each layer before its activation.
    """

    sizes: Sequence[Width] = (64, 64)
    activation: str = "tanh"
    initializer: Initializer = "orthogonal"
    layer_norm: bool = False

    def layer(self, input_size: int) -> keras.Layer:
        settings = self.sizes, self.activation, self.initializer, self.layer_norm
        return dense_layers(self, input_size, *settings)

    def build(self, view: View) -> Body:
        return FeedForward.flat(self.layer(view.flat_size), view)


class _UsersLayer(Network):
    def __init__(self, layer: keras.Layer):
        self.layer = layer

    def build(self, view: View) -> Body:
        return FeedForward.flat(self.layer, view)


@configurable
@dataclasses.dataclass
class ByKey(Network):
    """A body for each key of a Dict observation. Their features are joined with all other keys.

    Attributes:
        bodies: Such as `{'camera': @Cnn, 'lidar': @lidar/Mlp}`. A Keras layer gets an image as
            [batch, height, width, channels].
        sizes: The widths of the dense layers that follow.
        activation: Of those layers.
    """

    bodies: dict = dataclasses.field(default_factory=dict)
    sizes: Sequence[Width] = (256,)
    activation: str = "relu"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.bodies or not all(map(callable, self.bodies.values())):
            raise ConfigError("ByKey.bodies must be such as {'camera': @Cnn}, without parentheses.")
        # Sorted, as a stored config does not keep the order of a dict.
        self._networks = {key: network(self.bodies[key]) for key in sorted(self.bodies, key=str)}

    @property
    def sees_images(self) -> bool:
        return True

    def build(self, view: View) -> Body:
        branches: dict[str, Body] = {}
        for key, each in self._networks.items():
            part = view.only([key], "ByKey.bodies")
            if isinstance(each, _UsersLayer) and len(part.images) == len(part.leaves) == 1:
                branches[str(key)] = FeedForward.on_picture(each.layer, part)
            else:
                branches[str(key)] = each.build(part)
            if branches[str(key)].memory_size:
                raise ConfigError("ByKey cannot hold a memory. Set Gru.body = @ByKey instead.")
        rest = view.without(list(self._networks))
        return Joined(self, branches, rest.flat, rest.flat_size, self.sizes, self.activation)


class FeedForward(BuiltLayer):
    """A Keras layer as a body. It takes each step by itself."""

    memory_size = 0

    def __init__(self, layer: keras.Layer, shape: Sequence[int], read: Callable[[Inputs], Tensor]):
        super().__init__(layer, *shape)
        self._read = read

    @classmethod
    def flat(cls, layer: keras.Layer, view: View) -> "FeedForward":
        return cls(layer, [view.flat_size], lambda inputs: joined(view.flat(inputs)))

    @classmethod
    def on_picture(cls, layer: keras.Layer, view: View) -> "FeedForward":
        (image,) = view.images
        shape = view.picture_shape(image, "auto")
        return cls(layer, shape, lambda inputs: view.picture(image, "auto", inputs))

    def __call__(self, inputs: Inputs, length: int, training: bool) -> tuple[Tensor, Nest]:
        return self.apply(self._read(inputs), training), ()


class Joined(Composite):
    """Dense layers on the features of several bodies, and on the inputs that none of them reads."""

    memory_size = 0

    def __init__(
        self,
        owner: Network,
        branches: Mapping[str, Body],
        rest: Callable[[Inputs], list[Tensor]],
        rest_size: int,
        sizes: Sequence[int],
        activation: str,
    ):
        size = rest_size + sum(branch.output_size for branch in branches.values())
        layers = BuiltLayer(dense_layers(owner, size, sizes, activation), size)
        named = {f"branches/{name}": branch for name, branch in branches.items()}
        super().__init__(named | {"joined": layers})
        self._branches, self._rest, self._layers = tuple(branches.values()), rest, layers
        self.output_size = layers.output_size

    def __call__(self, inputs: Inputs, length: int, training: bool) -> tuple[Tensor, Nest]:
        parts = [branch(inputs, length, training)[0] for branch in self._branches]
        return self._layers.apply(joined(parts + self._rest(inputs)), training), ()
