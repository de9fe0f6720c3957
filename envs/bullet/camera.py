"""Draws a PyBullet world without a display."""

from collections.abc import Sequence

import numpy as np

from ...base.startup import native_output_silenced

with native_output_silenced():
    import pybullet

RENDERER = 2  # The id of that built-in plugin, which holds 4 MB.
_WIDTH, _HEIGHT = 480, 320


def photograph(
    client: int, target: Sequence[float], distance: float, yaw: float, pitch: float
) -> np.ndarray:
    """Returns RGB bytes. The angles are in degrees."""
    pixels = pybullet.getCameraImage(
        _WIDTH,
        _HEIGHT,
        pybullet.computeViewMatrixFromYawPitchRoll(target, distance, yaw, pitch, 0, 2),
        pybullet.computeProjectionMatrixFOV(60, _WIDTH / _HEIGHT, 0.05, 100),
        renderer=pybullet.ER_TINY_RENDERER,
        flags=pybullet.ER_NO_SEGMENTATION_MASK,
        physicsClientId=client,
    )[2]
    return np.asarray(pixels, np.uint8).reshape(_HEIGHT, _WIDTH, 4)[..., :3]
