"""Reads the layers of a Stable-Baselines3 model, in the order and the layout of ours."""

import re
from collections.abc import Sequence

import numpy as np

from ...agents.networks.inputs import Leaf
from ...agents.networks.views import View
from ...base.errors import ConfigError
from .files import Model

Layer = tuple[np.ndarray, np.ndarray]  # A kernel whose last axis is the outputs, and a bias.


def numbered(model: Model, *prefixes: str) -> list[Layer]:
    """Returns the linear layers or convolutions at or below each prefix, in order."""
    layers = []
    for prefix in prefixes:
        pattern = rf"({re.escape(prefix)}(?:\.(\d+))?)\.weight"
        matches = (re.fullmatch(pattern, name) for name in model.tensors)
        for found in sorted(filter(None, matches), key=lambda found: int(found[2] or 0)):
            weight = model.take(found[0])
            kernel = weight.transpose(2, 3, 1, 0) if weight.ndim == 4 else weight.T
            layers.append((kernel, model.take(f"{found[1]}.bias")))
    return layers


def lstm(model: Model, prefix: str) -> list[Layer]:
    """PyTorch has the gates in our order."""
    count = sum(name.startswith(f"{prefix}.weight_ih_l") for name in model.tensors)
    return [
        (model.take(f"{prefix}.weight_{kind}_l{at}").T, model.take(f"{prefix}.bias_{kind}_l{at}"))
        for at in range(count)
        for kind in ("ih", "hh")
    ]


def after_extractor(
    model: Model, extractors: Sequence[str], view: View, layers: Sequence[Layer]
) -> list[Layer]:
    """Puts the convolutions of the first extractor that exists before `layers`."""
    branches = {image.number: _nature_cnn(model, extractors, view, image) for image in view.images}
    widths = {number: len(branch[-1][1]) for number, branch in branches.items()}
    order = _feature_order(model, view, widths)
    (kernel, bias), *rest = layers
    if (size := len(kernel) - view.action_size) != len(order):
        raise ConfigError(f"The model takes {size} inputs, and the env gives {len(order)}.")
    # A critic's inputs go on with the actions, which keep their order.
    kernel = np.concatenate([kernel[order], kernel[len(order) :]])
    return [*(layer for branch in branches.values() for layer in branch), (kernel, bias), *rest]


def _nature_cnn(model: Model, extractors: Sequence[str], view: View, image: Leaf) -> list[Layer]:
    for extractor in extractors:
        prefix = f"{extractor}.extractors.{image.path[0]}" if image.path else extractor
        prefix = prefix if numbered(model, f"{prefix}.cnn") else extractor
        if convolutions := numbered(model, f"{prefix}.cnn"):
            ((kernel, bias),) = numbered(model, f"{prefix}.linear")
            # It flattens the channels first, and we flatten them last.
            by_channel = kernel.reshape(len(convolutions[-1][1]), -1, len(bias))
            return [*convolutions, (by_channel.transpose(1, 0, 2).reshape(kernel.shape), bias)]
    raise ConfigError(f"The model does not take {image.name} as an image, and a Cnn would.")


def _feature_order(model: Model, view: View, image_widths: dict[int, int]) -> np.ndarray:
    """Returns, for each of our features, its place among the model's. Our images come first."""
    leaves = list(view.leaves)
    if len(leaves) > 1:
        keys = model.key_order([str(key) for key in view.keys])
        leaves.sort(key=lambda leaf: keys.index(str(leaf.path[0])))
    places, start = {}, 0
    for leaf in leaves:
        places[leaf.number] = start + np.arange(image_widths.get(leaf.number, leaf.width))
        start += len(places[leaf.number])
    ours = sorted(places, key=lambda number: (number not in image_widths, number))
    return np.concatenate([places[number] for number in ours])
