"""Bodies, which map a network's inputs to features, and the settings that describe them."""

import abc
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, ClassVar

import keras
import tensorflow as tf

from ...base.errors import ConfigError, suggestion
from ...base.limits import check_fits
from ...base.settings import Settings, configurable, whole_number
from ..encoding.leaves import Leaf
from ..encoding.views import Reader, View, concatenate
from ..randomness import seeded_initializers
from ..types import Body, Inputs, Nest, Tensor
from .layers import BuiltLayer, Composite, Initializer, dense, kernel_initializer
from .tied import TiedBody

Width = Annotated[int, whole_number(1, 2**20)]
BYTES_PER_WEIGHT = 16  # With its gradient and an optimizer's slots.
_HIDDEN_GAINS = {"orthogonal": math.sqrt(2), "glorot": 1, "fan_in": 3**-0.5}


class Network(Settings, abc.ABC):
    """The description of a body, as a setting such as `policy_network` holds it. It has no weights.

    Each call of `build` makes a new body from it.
    """

    # The settings that hold other networks, alone or in a dict.
    nested_settings: ClassVar[Sequence[str]] = ()

    def image_leaves(self, leaves: Sequence[Leaf]) -> list[Leaf]:
        """Returns those that it takes in their shape, and not as a part of one vector."""
        return []

    @abc.abstractmethod
    def build(self, view: View) -> Body: ...

    def build_branch(self, view: View) -> Body:
        """Builds it as the body of one key in a `ByKey`."""
        return self.build(view)

    def branch_image_leaves(self, leaves: Sequence[Leaf]) -> list[Leaf]:
        """Like `image_leaves`, for `build_branch`."""
        return self.image_leaves(leaves)


# A class such as `Mlp`, or a function that returns a `Network` or a Keras layer, will do too.
NetworkSetting = Network | Callable


def as_network(setting: NetworkSetting) -> Network:
    if isinstance(setting, Network):
        return setting
    if isinstance(setting, keras.Layer):
        raise ConfigError(
            "A network setting takes the function that makes a layer, as @name without "
            f"parentheses, and not the {type(setting).__name__} that it has made."
        )
    made = setting()
    return made if isinstance(made, Network) else UsersNetwork(make=setting)


@dataclasses.dataclass(frozen=True)
class UsersNetwork(Network):
    """What a function of the user's returns: a Keras layer, or one of our networks.

    Attributes:
        make: That function.
        recipe: Gin text by which another process finds the function and its arguments. It is all
            that a checkpoint holds of this network, beside the weights.
    """

    make: Callable = dataclasses.field(compare=False)
    recipe: str = ""

    def _made(self) -> Network | keras.Layer:
        made = self.make()
        if not isinstance(made, Network | keras.Layer):
            raise ConfigError(
                "A network must be a Keras 3 layer (`import keras`, not `tf.keras`), "
                f"but {self._name} made a {type(made).__name__}."
            )
        return made

    @property
    def _name(self) -> str:
        return getattr(self.make, "__name__", "the function")

    def image_leaves(self, leaves: Sequence[Leaf]) -> list[Leaf]:
        made = self._made()
        return made.image_leaves(leaves) if isinstance(made, Network) else []

    def branch_image_leaves(self, leaves: Sequence[Leaf]) -> list[Leaf]:
        made = self._made()
        if isinstance(made, Network):
            return made.image_leaves(leaves)
        return list(leaves) if _is_one_grid(leaves) else []

    def build(self, view: View) -> Body:
        return self._build(view, takes_image=False)

    def build_branch(self, view: View) -> Body:
        return self._build(view, takes_image=_is_one_grid(view.leaves))

    def _build(self, view: View, takes_image: bool) -> Body:
        made = self._made()
        if isinstance(made, Network):
            return made.build(view)
        reader = view.image_reader(view.leaves[0]) if takes_image else view.flat_reader()
        try:
            body = FeedForward(made, reader)
        except (ValueError, tf.errors.InvalidArgumentError) as error:
            raise ConfigError(self._explain(error, reader, view, takes_image)) from None
        self._check_weights_are_new(made)
        return body

    def _check_weights_are_new(self, layer: keras.Layer) -> None:
        """With shared weights a target network would not lag, and two policies would be one."""
        with seeded_initializers(0):  # This layer is thrown away, so it must use up no seeds.
            another = self.make()
        weights = {id(weight) for weight in layer.trainable_weights}
        if any(id(weight) in weights for weight in another.trainable_weights):
            raise ConfigError(
                f"{self._name} returns the same trainable weights at each call, and each network "
                "needs its own. Make or load the layers inside that function, or freeze the "
                "shared ones with `trainable = False`."
            )

    def _explain(self, error: Exception, reader: Reader, view: View, takes_image: bool) -> str:
        lines = [line for line in str(error).splitlines() if line.strip()]
        reasons = [line for line in lines if not line.startswith("Exception encountered")]
        reason = (reasons or ["it raised an error"])[0]
        reason = reason.replace("\x1b[1m", "").replace("\x1b[0m", "").rstrip(".")
        shape = ", ".join(map(str, reader.shape))
        message = f"The network of {self._name} cannot take inputs of [batch, {shape}]: {reason}."
        if view.grids and not takes_image:
            message += (
                " To give it an image in its shape, make the network @ByKey, and set "
                f"ByKey.bodies = {{{view.grids[0].key!r}: @{self._name}}}."
            )
        return message


def _is_one_grid(leaves: Sequence[Leaf]) -> bool:
    return len(leaves) == 1 and leaves[0].is_grid


def check_activation(owner: Network, name: str) -> None:
    known = [each for each in dir(keras.activations) if not each.startswith("_")]
    if name not in known:
        hint = suggestion(name, known)
        raise ConfigError(f"{type(owner).__name__}.activation: Keras has no '{name}'.{hint}")


def _check_layers(owner: Network, input_size: int, sizes: Sequence[int], activation: str) -> None:
    check_activation(owner, activation)
    shapes = itertools.pairwise([input_size, *sizes])
    weights = sum(inputs * outputs for inputs, outputs in shapes)
    check_fits(weights * BYTES_PER_WEIGHT, f"{type(owner).__name__}.sizes = {sizes}")


def dense_layers(
    owner: Network,
    input_size: int,
    sizes: Sequence[int],
    activation: str,
    initializer: Initializer = "orthogonal",
    layer_norm: bool = False,
) -> keras.Layer:
    """Returns a stack of hidden layers. Its errors name the settings of `owner`."""
    _check_layers(owner, input_size, sizes, activation)
    layers = []
    for size in sizes:
        layers.append(dense(size, initializer, _HIDDEN_GAINS[initializer]))
        if layer_norm:
            layers.append(keras.layers.LayerNormalization(epsilon=1e-5))
        layers.append(keras.layers.Activation(activation))
    return keras.Sequential(layers or [keras.layers.Identity()])


@configurable
@dataclasses.dataclass(frozen=True)
class Mlp(Network):
    """A body of dense layers.

    Attributes:
        sizes: The widths of the layers.
        activation: The name of a Keras activation.
        initializer: "orthogonal" has gain √2; "fan_in" has a third of LeCun's variance.
        layer_norm: Whether to normalize each layer before its activation.
        tied: Whether `Env.symmetry` ties its weights, so that it runs once and not once for each
            symmetry. Each width is then shared among the symmetries, and rounded up to suit.
    """

    sizes: Sequence[Width] = (64, 64)
    activation: str = "tanh"
    initializer: Initializer = "orthogonal"
    layer_norm: bool = False
    tied: bool = False

    def build(self, view: View) -> Body:
        if self.tied and self.sizes and view.group.size > 1:
            return self._build_tied(view)
        layers = dense_layers(
            self, view.flat_size, self.sizes, self.activation, self.initializer, self.layer_norm
        )
        return FeedForward(layers, view.flat_reader())

    def _build_tied(self, view: View) -> Body:
        _check_layers(self, view.flat_size, self.sizes, self.activation)
        if self.activation == "glu":
            raise ConfigError("A tied Mlp cannot have 'glu', which mixes the symmetries' units.")
        units = [math.ceil(size / view.group.size) for size in self.sizes]
        gain = _HIDDEN_GAINS[self.initializer]
        initializer = functools.partial(kernel_initializer, self.initializer, gain)
        return TiedBody(
            view.group, view.flat_reader(), units, self.activation, initializer, self.layer_norm
        )


@configurable
@dataclasses.dataclass(frozen=True)
class ByKey(Network):
    """A body for each key of a Dict observation. Their features are joined with all other keys.

    Attributes:
        bodies: Such as `{'camera': @Cnn, 'lidar': @lidar/Mlp}`. An observation that is no Dict has
            the key 'observation'. A Keras layer gets an image as [batch, height, width, channels].
        sizes: The widths of the dense layers that follow.
        activation: Of those layers.
    """

    bodies: dict = dataclasses.field(default_factory=dict)
    sizes: Sequence[Width] = (256,)
    activation: str = "relu"

    nested_settings = ("bodies",)

    def __post_init__(self) -> None:
        super().__post_init__()
        are_networks = [
            isinstance(each, Network) or (callable(each) and not isinstance(each, keras.Layer))
            for each in self.bodies.values()
        ]
        if not self.bodies or not all(are_networks):
            raise ConfigError("ByKey.bodies must be such as {'camera': @Cnn}, without parentheses.")
        # Sorted, as a stored config does not keep the order of a dict.
        networks = {key: as_network(self.bodies[key]) for key in sorted(self.bodies, key=str)}
        object.__setattr__(self, "bodies", networks)

    def image_leaves(self, leaves: Sequence[Leaf]) -> list[Leaf]:
        images = []
        for key, network in self.bodies.items():
            images += network.branch_image_leaves([leaf for leaf in leaves if leaf.key == key])
        return images

    def build(self, view: View) -> Body:
        branches: dict[str, Body] = {}
        rest = view
        for key, network in self.bodies.items():
            part = view.only([key], "ByKey.bodies")
            branch = network.build_branch(part)
            if branch.memory_size:
                raise ConfigError("ByKey cannot hold a memory. Set Gru.body = @ByKey instead.")
            branches[str(key)] = branch
            rest = rest.without(part.leaves)
        return Joined(self, branches, rest, self.sizes, self.activation)


class FeedForward(BuiltLayer):
    """A Keras layer as a body. It takes each step by itself."""

    memory_size = 0

    def __init__(self, layer: keras.Layer, reader: Reader):
        super().__init__(layer, *reader.shape)
        self._read = reader.read

    def __call__(self, inputs: Inputs, length: int, training: bool) -> tuple[Tensor, Nest]:
        return self.apply(self._read(inputs), training), ()


class Joined(Composite):
    """Dense layers on the features of several bodies, and on the `rest` that none of them reads."""

    memory_size = 0

    def __init__(
        self,
        owner: Network,
        branches: Mapping[str, Body],
        rest: View,
        sizes: Sequence[int],
        activation: str,
    ):
        input_size = rest.flat_size + sum(branch.output_size for branch in branches.values())
        layers = BuiltLayer(dense_layers(owner, input_size, sizes, activation), input_size)
        parts = {f"branches/{name}": branch for name, branch in branches.items()}
        super().__init__(parts | {"joined": layers})
        self._branches = tuple(branches.values())
        self._read_rest = rest.flat_parts
        self._layers = layers
        self.output_size = layers.output_size

    def __call__(self, inputs: Inputs, length: int, training: bool) -> tuple[Tensor, Nest]:
        parts = []
        for branch in self._branches:
            features, _ = branch(inputs, length, training)
            parts.append(features)
        parts += self._read_rest(inputs)
        return self._layers.apply(concatenate(parts), training), ()
