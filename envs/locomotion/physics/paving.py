"""Lays the few tiles that a robot can touch, as boxes that are moved along with it.

So the ground has no edge and true vertical steps, and a step costs the same on any terrain.
"""

import math

import mujoco
import numpy as np

from ....base.errors import ConfigError
from ..robot import LeggedRobot
from ..terrain.ground import Ground

_STRIDE = 0.35  # In leg lengths: how far past its place in the standing pose a foot may reach.
_LEAST_REACH = 0.85  # In leg lengths. A biped's feet stand close together, and stride far.
_MOST_TILES_ACROSS = 12
_LEAST_DEPTH = 0.2  # In leg lengths, so that no foot goes through a tile in one step.


def tiles_across(robot: LeggedRobot, tile: float) -> int:
    """Returns the side of a square of tiles that holds the robot, wherever on a tile it is."""
    reach = max(
        robot.footprint_radius + _STRIDE * robot.leg_length, _LEAST_REACH * robot.leg_length
    )
    across = math.ceil(2 * reach / tile) + 1
    if across > _MOST_TILES_ACROSS:
        raise ConfigError(f"Terrain.tile = {tile:g} is too small for this robot. Raise it.")
    return across


class Paving:
    """A square of `across` by `across` boxes in each world."""

    def __init__(self, ground: Ground, across: int, leg_length: float):
        self._ground = ground
        self._across = across
        self._offsets = np.indices((across, across)).reshape(2, -1).T
        self._half_depth = (ground.tallest_step + _LEAST_DEPTH * leg_length) / 2

    def add_to(self, spec: mujoco.MjSpec, **attributes: object) -> None:
        half_side = self._ground.tile / 2
        for _ in self._offsets:
            spec.worldbody.add_geom(
                mujoco.MjSpec().default,
                type=mujoco.mjtGeom.mjGEOM_BOX,
                size=(half_side, half_side, self._half_depth),
                # MuJoCo would pass over a later change to a pose that is its body's own.
                pos=(0, 0, -1),
                quat=(1, 0.1, 0, 0),
                **attributes,
            )

    def corners(self, positions: np.ndarray) -> np.ndarray:
        """Returns the number of the first tile of the square around each of these x and y."""
        return np.rint(positions / self._ground.tile - (self._across - 1) / 2).astype(int)

    def poses(self, corners: np.ndarray, envs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the positions and the quaternions of these envs' boxes."""
        indices = corners[:, None] + self._offsets
        tiles = self._ground.tiles(indices, envs)
        normals = np.concatenate([-tiles[..., 1:], np.ones_like(tiles[..., :1])], axis=-1)
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
        tops = np.concatenate([indices * self._ground.tile, tiles[..., :1]], axis=-1)
        # Half a turn that takes z to the normal. MuJoCo would note a level tile that is not turned
        # at all, and would then pass over its later slopes.
        x, y, z = np.moveaxis(normals, -1, 0)
        quaternions = np.stack([np.zeros_like(z), x, y, 1 + z], axis=-1)
        quaternions /= np.linalg.norm(quaternions, axis=-1, keepdims=True)
        return tops - self._half_depth * normals, quaternions
