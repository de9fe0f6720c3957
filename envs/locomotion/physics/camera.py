"""Draws a robot without a display, from a camera that follows it."""

import os
import sys

import mujoco
import numpy as np

from ....base.errors import ConfigError
from ..anatomy.skeleton import own_outline
from ..description.archive import TRUNK
from ..robot import LeggedRobot
from ..terrain.ground import Ground
from . import scene
from .paving import Paving

_WIDTH = 480
_HEIGHT = 360
_TILES_ACROSS = 31
_ROOM_FOR_BANNER = 0.25  # Of the robot's size. The top of each frame is written on.


class Camera:
    """It has a model of its own, as the simulated one lacks the shapes that are only drawn."""

    def __init__(self, robot: LeggedRobot, ground: Ground | None):
        """It shows the ground of the first env."""
        self._ground = ground
        self._paving = Paving(ground, _TILES_ACROSS, robot.leg_length) if ground else None
        self._model = _drawn_model(robot, self._paving)
        self._data = mujoco.MjData(self._model)
        self._context = _open_gl()
        self._context.make_current()
        self._scene = mujoco.MjvScene(self._model, maxgeom=self._model.ngeom + 100)
        self._drawing = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._drawing)

        self._standing_height = robot.standing_height
        height, length = _extent(robot, self._model)
        self._height_of_target = height / 2 + _ROOM_FOR_BANNER * max(height, length) / 2
        self._camera = mujoco.MjvCamera()
        self._camera.distance = max(2 * height, 1.7 * length) * (1.5 if ground else 1)
        self._camera.elevation = -35 if ground else -15  # Or stairs would hide it.

    def photograph(self, positions: np.ndarray) -> np.ndarray:
        """`positions` is one world's `qpos`."""
        self._data.qpos = positions
        self._follow(positions[:2])
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)
        mujoco.mj_camlight(self._model, self._data)
        forwards_x, forwards_y, _ = self._data.body(TRUNK).xmat[::3]
        heading = np.degrees(np.arctan2(forwards_y, forwards_x))
        self._camera.azimuth = heading + 115  # From the right, and a little from the front.

        self._context.make_current()
        everything = mujoco.mjtCatBit.mjCAT_ALL
        options = mujoco.MjvOption()
        options.sitegroup = 0
        mujoco.mjv_updateScene(
            self._model, self._data, options, None, self._camera, everything, self._scene
        )
        viewport = mujoco.MjrRect(0, 0, _WIDTH, _HEIGHT)
        picture = np.empty((_HEIGHT, _WIDTH, 3), np.uint8)
        mujoco.mjr_render(viewport, self._scene, self._drawing)
        mujoco.mjr_readPixels(picture, None, viewport, self._drawing)
        return picture[::-1]

    def _follow(self, place: np.ndarray) -> None:
        height = self._height_of_target
        if self._ground and self._paving:
            first = np.array([0])
            positions, quaternions = self._paving.poses(self._paving.corners(place[None]), first)
            self._model.geom_pos[: len(positions[0])] = positions[0]
            self._model.geom_quat[: len(positions[0])] = quaternions[0]
            # Seen from above, steps differ only by their shade.
            shades = 0.65 + 0.2 * np.sin(positions[0, :, 2:] * 5 / self._standing_height)
            self._model.geom_rgba[: len(shades), :3] = shades * (0.9, 0.95, 1.05)
            height += self._data.qpos[2] - self._standing_height
        self._camera.lookat = (*place, height)

    def close(self) -> None:
        self._context.make_current()
        self._drawing.free()
        self._context.free()


def _open_gl() -> "mujoco.GLContext":
    """On Linux, MuJoCo's own choice needs a display. EGL needs none, and no GPU either."""
    try:
        if sys.platform == "linux" and "MUJOCO_GL" not in os.environ:
            from mujoco.egl import GLContext

            return GLContext(_WIDTH, _HEIGHT)
        return mujoco.GLContext(_WIDTH, _HEIGHT)
    except Exception as error:  # PyOpenGL raises errors of many kinds for a missing library.
        raise ConfigError(
            "A film of a robot needs the system's EGL library. On Debian or Ubuntu, run "
            "`apt install libegl1 libgl1 libgl1-mesa-dri`."
        ) from error


def _extent(robot: LeggedRobot, model: mujoco.MjModel) -> tuple[float, float]:
    """Returns how tall the robot is when it stands, and how long or wide."""
    data = mujoco.MjData(model)
    data.qpos[[model.joint(name).qposadr[0] for name in robot.joints]] = robot.pose
    mujoco.mj_kinematics(model, data)
    points = [data.xpos[1:]]
    for shape in np.flatnonzero(model.geom_bodyid).tolist():
        own_points, radius = own_outline(model, shape)
        turned = data.geom_xpos[shape] + own_points @ data.geom_xmat[shape].reshape(3, 3).T
        points += [turned - radius, turned + radius]
    length, width, height = np.ptp(np.concatenate(points), axis=0)
    return float(height), float(max(length, width))


def _drawn_model(robot: LeggedRobot, paving: Paving | None) -> mujoco.MjModel:
    spec = scene.robot_spec(robot, with_visuals=True)
    spec.visual.global_.offwidth = _WIDTH
    spec.visual.global_.offheight = _HEIGHT
    spec.visual.quality.shadowsize = 0  # In software, shadows take most of the time.
    spec.visual.headlight.ambient = (0.45, 0.45, 0.45)
    spec.stat.extent = 4 * robot.leg_length
    sky = {"rgb1": (0.75, 0.85, 0.95), "rgb2": (1, 1, 1), "width": 32, "height": 32}
    tiles = {"rgb1": (0.85, 0.85, 0.85), "rgb2": (0.6, 0.68, 0.78), "width": 128, "height": 128}
    spec.add_texture(
        type=mujoco.mjtTexture.mjTEXTURE_SKYBOX, builtin=mujoco.mjtBuiltin.mjBUILTIN_GRADIENT, **sky
    )
    spec.add_texture(
        name=scene.FLOOR,
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        **tiles,
    )
    material = spec.add_material(name=scene.FLOOR, texuniform=True, texrepeat=(2, 2), reflectance=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = scene.FLOOR
    scene.add_ground(spec, paving, material="" if paving else scene.FLOOR)
    spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, diffuse=(0.3, 0.3, 0.3))
    return spec.compile()
