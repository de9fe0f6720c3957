"""The settings of the locomotion task."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import gymnasium

from ...base.errors import ConfigError
from ...base.settings import Count, Fraction, NonNegative, Positive, Rule, Settings, configurable
from .description import source
from .terrain.settings import Terrain

ID = "Locomotion-v0"
gymnasium.register(ID, f"{__package__}.single:LocomotionEnv")

_Range = Annotated[
    Sequence[float],
    Rule[Sequence[float]]("(lowest, highest)", lambda ends: len(ends) == 2 and ends[0] <= ends[1]),
]
_ByJoint = Positive | dict
_Direction = Literal["x", "y", "z", "-x", "-y", "-z"]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _is_weighted_term(entry: object) -> bool:
    if not isinstance(entry, Sequence) or len(entry) != 2:
        return False
    term, weight = entry
    return callable(term) and _is_number(weight)


@configurable
@dataclasses.dataclass
class Rewards(Settings):
    """The weight of each of the locomotion task's reward terms, for one second.

    Attributes:
        velocity: From 0 to 1, for how near the horizontal velocity is to the command.
        yaw_rate: Likewise, for the yaw rate.
        stepping: From 0 to 1, for how near each foot is to the height that the gait wants.
        contact: From 0 to 1, for the share of feet that are on or off the ground as the gait wants.
        bouncing: The squared vertical speed.
        rocking: The squared roll and pitch rates.
        tilt: The squared sine of the trunk's tilt.
        height: The squared distance from the standing height, in leg lengths.
        slipping: The squared speeds of the feet that touch the floor.
        foot_tilt: The squared sines of the soles' tilts.
        collisions: The number of contacts of other bodies with the ground, and of leg with leg.
        torque: The squared torques, in units of the robot's weight times its leg length.
        action_change: The squared change of the action.
        posture: The squared distance of the joints from the standing pose.
        splay: Likewise, but only of the joints that turn a leg out of the plane of its knee.
        joint_limits: How far the joints are into the outer 5% of their ranges, in radians.
        standing_still: A tenth of the joints' summed speeds, while the command is to stand.
        own: Your terms, such as `{'name': (@my_package.term, -0.1)}`. One with the name of
            a stock term replaces it.
        at_least_zero: Whether a step's sum is raised to 0, so that falling never pays.
        fall: The reward for a fall. It is paid once, and `at_least_zero` does not raise it.
    """

    velocity: float = 5.0
    yaw_rate: float = 1.5
    stepping: float = 1.0
    bouncing: float = -1.0
    rocking: float = -0.05
    tilt: float = -8.0
    height: float = -3.0
    slipping: float = -0.1
    collisions: float = -1.0
    torque: float = -0.4
    action_change: float = -0.1
    posture: float = -0.02
    standing_still: float = -0.3
    own: dict = dataclasses.field(default_factory=dict)
    at_least_zero: bool = True
    contact: float = 0.0
    foot_tilt: float = 0.0
    splay: float = 0.0
    joint_limits: float = 0.0
    fall: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, entry in self.own.items():
            if entry is None:
                raise ConfigError(f"To remove a stock reward, set its weight: Rewards.{name} = 0.")
            if not _is_weighted_term(entry):
                raise ConfigError(f"Rewards.own['{name}'] must be (@function, weight).")

    @property
    def weights(self) -> dict[str, float]:
        """The weights that are not 0, by term. The stock terms come before the user's own."""
        weights = {name: value for name, value in vars(self).items() if isinstance(value, float)}
        del weights["fall"]
        for name in sorted(self.own):  # A stored config does not keep the order of a dict.
            _, weight = self.own[name]
            weights[name] = weight
        return {name: weight for name, weight in weights.items() if weight}


@configurable
@dataclasses.dataclass
class Commands(Settings):
    """The velocities that the robot is asked for, in its own frame.

    Attributes:
        forwards: In m/s.
        sideways: In m/s, to the left.
        yaw_rate: In rad/s, to the left.
        seconds: Between two commands.
        standing: The share of commands that are to stand still.
    """

    forwards: _Range = (-1.0, 1.0)
    sideways: _Range = (-1.0, 1.0)
    yaw_rate: _Range = (-1.0, 1.0)
    seconds: Positive = 10.0
    standing: Fraction = 0.1


@configurable
@dataclasses.dataclass
class Randomization(Settings):
    """What differs between episodes, so that the policy does not rely on the simulator's values.

    Attributes:
        friction: Of the floor.
        mass: A factor on the trunk's.
        centre_of_mass: The most that the trunk's is moved along each axis, in leg lengths.
        motor_strength: A factor on each motor's torque, and on its limit.
        gains: A factor on each stiffness, and another on each damping.
        push_speed: The most that a push adds to each horizontal speed, in m/s.
        push_seconds: Between two pushes.
        noise: A factor on the sensors' noise.
        sensor_bias: A factor on the sensors' offsets, which last for an episode.
        delay: From an observation to its action, in seconds.
        start_angles: The most that a joint starts away from the standing pose, in radians.
    """

    friction: _Range = (0.5, 1.25)
    mass: _Range = (0.8, 1.3)
    push_speed: NonNegative = 0.5
    push_seconds: _Range = (10.0, 15.0)
    noise: NonNegative = 1.0
    delay: _Range = (0.0, 0.01)
    start_angles: NonNegative = 0.1
    centre_of_mass: NonNegative = 0.04
    motor_strength: _Range = (0.9, 1.1)
    gains: _Range = (0.9, 1.1)
    sensor_bias: NonNegative = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("friction", "mass", "motor_strength", "gains", "push_seconds", "delay"):
            lowest, _ = getattr(self, name)
            is_massless = name == "mass" and lowest == 0
            if lowest < 0 or is_massless:
                raise ConfigError(f"Randomization.{name} cannot go down to {lowest:g}.")


@configurable
@dataclasses.dataclass
class Locomotion(Settings):
    """A legged robot that follows velocity commands. Use it as `Env.id = @Locomotion()`.

    Attributes:
        urdf: The robot's URDF, xacro or MJCF file.
        forwards: The axis of the file that points forwards, such as 'x' or '-y'. None guesses it.
        up: The axis that points up, likewise.
        feet: The links that should touch the ground. Without any, they are guessed.
        joints: The names or patterns of the joints that act, in the order of the actions. The
            others are held still. None takes all that have a motor.
        pose: The angles of the joints when it stands, by name or pattern. Others are guessed.
        stiffness: Kp in N·m/rad, as one number, or by name or pattern.
        damping: Kd in N·m·s/rad, likewise.
        effort: The most torque in N·m, likewise. A joint that is left out has the file's.
        speed: The most speed in rad/s, likewise.
        armature: The inertia that its motor adds to a joint, in kg·m², likewise. Where the file
            has none either, it is guessed from the robot's size.
        action_scale: The radians from the pose at which an action is ±1.
        control_seconds: Between two actions.
        substeps: Steps of the physics and of the PD control in that time.
        episode_seconds: The time limit.
        gait_seconds: The time in which each foot should take one step.
        gait_phases: When each of the `feet` lifts, in cycles. Without any, neighbours take turns.
        stopping_seconds: For how long it goes on stepping once told to stand. A robot that stops
            dead while it runs sideways tips over.
        step_height: How high it should lift, in metres.
        step_assist: How high the joints' targets lift it by themselves, before the action is added.
        observations: Your terms that the policy sees, as `{'name': @function}`. One with the
            name of a stock term replaces it, and None removes it.
        privileged_observations: Those that only the critic sees, likewise.
        terminations: Your conditions that end an episode as a fall, likewise.
        events: What you have happen to the robot, likewise.
        rewards: See `Rewards`.
        commands: See `Commands`.
        randomization: See `Randomization`.
        terrain: See `Terrain`.
    """

    urdf: str = ""
    pose: dict = dataclasses.field(default_factory=dict)
    feet: Sequence[str] = ()
    stiffness: _ByJoint = 25.0
    damping: _ByJoint = 0.5
    effort: _ByJoint | None = None
    action_scale: Positive = 1.0
    control_seconds: Positive = 0.02
    substeps: Count = 2
    episode_seconds: Positive = 20.0
    gait_seconds: Positive = 0.36
    stopping_seconds: NonNegative = 0.8
    step_height: NonNegative = 0.07
    step_assist: NonNegative = 0.09
    observations: dict = dataclasses.field(default_factory=dict)
    privileged_observations: dict = dataclasses.field(default_factory=dict)
    terminations: dict = dataclasses.field(default_factory=dict)
    rewards: Rewards = dataclasses.field(default_factory=Rewards)
    commands: Commands = dataclasses.field(default_factory=Commands)
    randomization: Randomization = dataclasses.field(default_factory=Randomization)
    terrain: Terrain = dataclasses.field(default_factory=Terrain)
    forwards: _Direction | None = None
    up: _Direction | None = None
    joints: Sequence[str] | None = None
    speed: _ByJoint | None = None
    armature: _ByJoint | None = None
    gait_phases: Sequence[float] = ()
    events: dict = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.urdf:
            raise ConfigError("Locomotion needs a robot. Write one's settings with `antics robot`.")
        for name in ("observations", "privileged_observations", "terminations", "events"):
            if not all(term is None or callable(term) for term in getattr(self, name).values()):
                raise ConfigError(f"Locomotion.{name} must be such as {{'name': @function}}.")
        for name in ("pose", "stiffness", "damping", "effort", "speed", "armature"):
            self._check_numbers_by_joint(name)
        _, longest_delay = self.randomization.delay
        if longest_delay > self.control_seconds:
            raise ConfigError("Randomization.delay cannot be over Locomotion.control_seconds.")

    def _check_numbers_by_joint(self, setting: str) -> None:
        by_joint = getattr(self, setting)
        if not isinstance(by_joint, dict):
            return
        for joint, value in by_joint.items():
            if not _is_number(value):
                raise ConfigError(f"Locomotion.{setting} needs a number for '{joint}'.")
            if value < 0 and setting != "pose":
                raise ConfigError(f"Locomotion.{setting} cannot be negative for '{joint}'.")
            if value == 0 and setting in ("effort", "speed"):
                raise ConfigError(f"Locomotion.{setting} must be over 0 for '{joint}'.")

    @functools.cached_property
    def archive(self) -> bytes:
        """The robot and its meshes, as a zip. A stored run sets this to its own copy."""
        source.check_extra("Locomotion")
        from .description.reading import read_file  # Late, as it needs that extra.

        return read_file(self.urdf).to_zip()

    def changed(self, **changes: Any) -> "Locomotion":
        """Returns other settings for the same robot, whose files are not read again."""
        settings = dataclasses.replace(self, **changes)
        settings.archive = self.archive
        return settings

    def in_steps(self, seconds: float) -> int:
        return round(seconds / self.control_seconds)

    @property
    def info_keys(self) -> tuple[str, ...]:
        """What the info of an episode's last step holds, besides "is_success"."""
        reward_keys = [f"reward/{name}" for name in self.rewards.weights]
        keys = ["velocity_error", "yaw_rate_error", *reward_keys]
        if self.terrain.kinds:
            levels = [f"level_{level}" for level in range(self.terrain.levels)]
            groups = [*dict.fromkeys(self.terrain.kinds), *levels]
            keys += ["fall", "level"]
            keys += [f"{group}/{key}" for group in groups for key in ("success", "velocity_error")]
        return tuple(keys)

    def for_evaluation(self) -> "Locomotion":
        """Returns the task on ground that does not depend on how well the policy does."""
        if not self.terrain.kinds:
            return self
        return self.changed(terrain=self.terrain.changed(curriculum=False))

    def __call__(self, render_mode: str | None = None) -> gymnasium.Env:
        """Returns one copy, for wrappers and for other libraries."""
        return gymnasium.make(
            ID, disable_env_checker=True, experiment=self, render_mode=render_mode
        )
