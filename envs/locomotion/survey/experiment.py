"""Writes a robot's settings as a gin file, with comments for whoever edits it."""

import dataclasses
from collections.abc import Mapping

from ..robot import LeggedRobot
from ..settings import Locomotion
from .guessing import BIPED_REWARDS, guess_terrain


def as_gin(settings: Locomotion, robot: LeggedRobot, on_terrain: bool) -> str:
    symmetry = "Its left side mirrors its right" if robot.mirror else "It has no mirror symmetry"
    size = f"{robot.skeleton.mass:.3g} kg on legs of {robot.leg_length:.2f} m"
    commands = settings.commands
    if on_terrain:  # Sideways at full speed, a robot rolls down the stairs.
        half_speed = commands.forwards[1] / 2
        commands = dataclasses.replace(commands, sideways=(-half_speed, half_speed))
    text = f"""\
# A robot that follows velocity commands. All that is not set here is as for the A1.
include 'ppo_kl_a1.gin'

Locomotion.urdf = {settings.urdf!r}
# The file's axes that point forwards and up.
Locomotion.forwards = {settings.forwards!r}
Locomotion.up = {settings.up!r}
Locomotion.feet = {list(settings.feet)!r}

# The joints that act, in the order of the actions. A pattern such as '*knee*' names several.
Locomotion.joints = {_one_to_a_line(list(robot.joints))}
# The angle of each joint when it stands, in radians. One that does not act is held there.
Locomotion.pose = {_one_to_a_line(settings.pose)}

# PD control, scaled to {size}. Each may be a dict by name or pattern.
Locomotion.stiffness = {_one_to_a_line(settings.stiffness)}  # N·m/rad
Locomotion.damping = {_one_to_a_line(settings.damping)}  # N·m·s/rad
# These replace what the file says.
Locomotion.effort = {_one_to_a_line(settings.effort)}  # N·m
Locomotion.speed = None  # rad/s
Locomotion.armature = None  # kg·m²
Locomotion.action_scale = {settings.action_scale}  # rad

# The gait that it is paid for.
Locomotion.gait_seconds = {settings.gait_seconds}
Locomotion.gait_phases = {robot.foot_phases.tolist()}  # When each foot lifts, in cycles.
Locomotion.step_height = {settings.step_height}  # m
Locomotion.step_assist = {settings.step_assist}  # m that a foot lifts before any action is added.
Locomotion.stopping_seconds = {settings.stopping_seconds}

Commands.forwards = {commands.forwards}  # m/s
Commands.sideways = {commands.sideways}  # m/s
Commands.standing = {commands.standing}  # The share of commands that are to stand still.

# {symmetry}, going by its geometry in this pose.
Env.symmetry = {bool(robot.mirror)}
"""
    if robot.build.is_biped or on_terrain:
        text += _larger_updates(robot)
    if robot.build.is_biped:
        text += _for_a_biped()
    if on_terrain:
        text += _for_terrain(robot)
    return text + _budget(robot, on_terrain)


def _budget(robot: LeggedRobot, on_terrain: bool) -> str:
    if robot.build.is_biped:
        steps = 24_000_000 if on_terrain else 10_000_000
    else:
        steps = 19_000_000 if on_terrain else 3_000_000
    return f"""
Experiment.steps = {steps:_}
Evaluation.every = {steps // 4:_}
"""


def _larger_updates(robot: LeggedRobot) -> str:
    target, top_rate = ("0.025", "0.3, 8e-4") if robot.build.is_biped else ("0.02", "0.25, 7e-4")
    return f"""
# Falls are rare and costly here, so small updates would mostly follow chance.
Rollouts.horizon = 24
PPO.minibatch_size = 1024
KLPenalty.target = {target}
PPO.learning_rate = [({top_rate}), (1, 0)]
PPO.entropy_weight = [(0.3, 0.002), (0.7, 0)]
"""


def _for_a_biped() -> str:
    rewards = "".join(f"Rewards.{name} = {weight}\n" for name, weight in BIPED_REWARDS.items())
    return f"""
# A biped has more to learn, and is also paid for flat feet that do not cross.
PolicyHead.initial_log_std = -1.5
Mlp.tied = False
PPO.discount = 0.985
{rewards}"""


def _for_terrain(robot: LeggedRobot) -> str:
    terrain = guess_terrain(robot)
    return f"""
# The ground. Each range goes from the lowest level to the highest.
# A kind comes as often as it is listed.
Terrain.kinds = {list(terrain.kinds)!r}
Terrain.stair_height = {terrain.stair_height}  # m
Terrain.box_height = {terrain.box_height}  # m
Terrain.roughness = {terrain.roughness}  # m
Terrain.slope = {terrain.slope}
Terrain.tile = {terrain.tile}  # m. This is also the tread of a stair.

# The policy sees the ground's heights. `distill` then teaches one that does without them.
PPO.policy_inputs = ['sensors', 'scan']
Evaluation.episodes = 50

# It may pitch and rise as the ground does.
Rewards.tilt = {-4 if robot.build.is_biped else -1}
Rewards.bouncing = -0.3
Rewards.collisions = -0.3
# A higher cost makes it fall less often, and follow its commands less closely.
Rewards.fall = {0 if robot.build.is_biped else -5}
"""


def _one_to_a_line(value: object) -> str:
    if isinstance(value, Mapping):
        return "{\n" + "".join(f"    {key!r}: {item!r},\n" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[\n" + "".join(f"    {item!r},\n" for item in value) + "]"
    return repr(value)
