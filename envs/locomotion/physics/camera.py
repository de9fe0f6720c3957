"""Draws a robot without a display, from a camera that follows it."""

import os
import sys

import mujoco
import numpy as np

from ....base.errors import ConfigError
from ..robot import LeggedRobot
from . import scene

_WIDTH = 480
_HEIGHT = 360
_ROOM_FOR_BANNER = 0.25  # Of the robot's size. The top of each frame is written on.


class Camera:
    """It has a model of its own, as the simulated one lacks the shapes that are only drawn."""

    def __init__(self, robot: LeggedRobot):
        self._model = _drawn_model(robot)
        self._data = mujoco.MjData(self._model)
        self._context = _open_gl()
        self._context.make_current()
        self._scene = mujoco.MjvScene(self._model, maxgeom=self._model.ngeom + 100)
        self._drawing = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._drawing)

        height, length = _extent(robot)
        self._height_of_target = height / 2 + _ROOM_FOR_BANNER * max(height, length) / 2
        self._camera = mujoco.MjvCamera()
        self._camera.distance = max(2 * height, 1.7 * length)
        self._camera.elevation = -15

    def photograph(self, positions: np.ndarray, heading_degrees: float) -> np.ndarray:
        """`positions` is one world's `qpos`."""
        self._data.qpos = positions
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)
        mujoco.mj_camlight(self._model, self._data)
        x, y, _ = positions[:3]
        self._camera.lookat = (x, y, self._height_of_target)
        self._camera.azimuth = heading_degrees + 115  # From the right, and a little from the front.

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


def _extent(robot: LeggedRobot) -> tuple[float, float]:
    """Returns how tall the robot is when it stands, and how long or wide."""
    skeleton = robot.skeleton
    skeleton.place(robot.all_angles)
    shapes = skeleton.shapes_of(list(range(skeleton.model.nbody)))
    points = np.concatenate([skeleton.outline(shapes).centres, skeleton.data.xipos[1:]])
    length, width, height = np.ptp(points, axis=0)
    return float(height), float(max(length, width))


def _drawn_model(robot: LeggedRobot) -> mujoco.MjModel:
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
    scene.add_floor(spec).material = scene.FLOOR
    spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, diffuse=(0.3, 0.3, 0.3))
    return spec.compile()
