"""From the physics, the ground and the gait to the `State` that the terms are given."""

import numpy as np

from .gait import Gait
from .physics.worlds import Measurement, Worlds
from .robot import LeggedRobot
from .settings import Locomotion
from .terms.state import State
from .terrain.ground import Ground, scan_points

_SOFT_LIMIT = 0.05  # The share of a joint's range, at each end, that it should keep out of.


class StateReader:
    def __init__(
        self,
        settings: Locomotion,
        robot: LeggedRobot,
        worlds: Worlds,
        ground: Ground | None,
        gait: Gait,
    ):
        self._settings = settings
        self._robot = robot
        self._worlds = worlds
        self._ground = ground
        self._gait = gait
        self._scan_points = scan_points(robot.leg_length)
        self._has_soles = np.array([leg.ankle is not None for leg in robot.legs])
        ranges = robot.upper_limits - robot.lower_limits
        margins = np.where(np.isfinite(ranges), _SOFT_LIMIT * ranges, 0)
        self._soft_limits = robot.lower_limits + margins, robot.upper_limits - margins
        # What is kept from the last step.
        self._last_actions = np.zeros(len(robot.joints))
        self._foot_positions = np.zeros((len(robot.legs), 3))

    def read(self, steps: np.ndarray, actions: np.ndarray) -> State:
        """Call it once after each step. `steps` counts those of each env's episode."""
        robot = self._robot
        measured = self._worlds.measure()
        last_actions = self._last_actions
        self._last_actions = actions

        feet = measured.foot_positions
        is_running = steps > 0
        foot_travel = (feet - self._foot_positions) * is_running[:, None, None]
        self._foot_positions = feet
        lifts = self._gait.lifts(steps, robot.foot_phases)
        under_feet, around = self._ground_heights(measured)
        trunk_heights = measured.position[:, 2]

        return State(
            command=self._gait.commands,
            velocity=_in_trunk_frame(measured.velocity, measured.trunk_to_world),
            angular_velocity=measured.angular_velocity,
            gravity=-measured.trunk_to_world[:, 2],
            position=measured.position,
            height=trunk_heights - under_feet.mean(axis=1),
            scan=around - (trunk_heights[:, None] - robot.standing_height),
            angles=measured.angles - robot.pose,
            beyond_limits=np.abs(measured.angles - np.clip(measured.angles, *self._soft_limits)),
            speeds=measured.speeds,
            torques=measured.torques * is_running[:, None],
            action=actions,
            last_action=last_actions * is_running[:, None],
            foot_heights=feet[..., 2] - robot.foot_radii - under_feet,
            foot_speeds=np.hypot(foot_travel[..., 0], foot_travel[..., 1])
            / self._settings.control_seconds,
            foot_tilts=self._has_soles * np.sqrt(np.abs(1 - np.square(measured.sole_cosines))),
            foot_contacts=measured.foot_contacts,
            other_contacts=measured.other_contacts,
            trunk_contact=measured.trunk_contact,
            clock=self._gait.clock(steps),
            wanted_foot_heights=self._settings.step_height * lifts,
            friction=self._worlds.frictions,
            mass_factor=self._worlds.mass_factors.copy(),
            seconds=steps * self._settings.control_seconds,
            standing_height=robot.standing_height,
            leg_length=robot.leg_length,
            weight=robot.weight,
            is_sideways=robot.is_sideways,
        )

    def _ground_heights(self, measured: Measurement) -> tuple[np.ndarray, np.ndarray]:
        """Returns those under the feet, and those at the points of the scan."""
        feet = measured.foot_positions[..., :2]
        if not self._ground:
            return np.zeros(feet.shape[:2]), np.zeros((len(feet), len(self._scan_points)))
        # The scan turns with the robot's heading, and stays level.
        heading = np.arctan2(measured.trunk_to_world[:, 1, 0], measured.trunk_to_world[:, 0, 0])
        cosine, sine = np.cos(heading), np.sin(heading)
        turns = np.stack([cosine, sine, -sine, cosine], axis=1).reshape(-1, 2, 2)
        points = measured.position[:, None, :2] + self._scan_points @ turns
        heights = self._ground.heights(np.concatenate([feet, points], axis=1))
        return heights[:, : feet.shape[1]], heights[:, feet.shape[1] :]


def _in_trunk_frame(world_vectors: np.ndarray, trunk_to_world: np.ndarray) -> np.ndarray:
    """A row vector times a rotation's matrix undoes that rotation."""
    return (world_vectors[:, None] @ trunk_to_world)[:, 0]
