"""Builds the MuJoCo model that is simulated: the robot with its motors and sensors, on a floor."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from ....base.errors import ConfigError
from ..anatomy.skeleton import spec_in_frame
from ..description.archive import TRUNK, refusing_errors
from ..robot import GRAVITY, LeggedRobot
from . import leg_guards
from .paving import Paving

FLOOR = "antics/floor"
_GROUND_BIT = 1
# A solver that is cut short at a hard landing kicks the robot over. The tolerance ends most early.
_SOLVER_ITERATIONS = 30
_SOLVER_TOLERANCE = 1e-5
_BYTES_FOR_CONTACTS = 2**20
_NUMBER_OF_CONTACTS = [1 << int(mujoco.mjtConDataField.mjCONDATA_FOUND), 0, 1]


def foot_site(foot: int) -> str:
    """The site is at the foot, and its z points up when a sole is level."""
    return f"antics/foot_{foot}"


def build(
    robot: LeggedRobot, physics_seconds: float, paving: Paving | None = None
) -> mujoco.MjModel:
    """The sensors count the contacts of each foot, then those of the trunk, and then all."""
    spec = robot_spec(robot, with_visuals=False)
    spec.compiler.fusestatic = True
    spec.memory = _BYTES_FOR_CONTACTS
    spec.option.timestep = physics_seconds
    spec.option.gravity = (0, 0, -GRAVITY)
    # This takes the motors' damping implicitly, so that it is stable at long steps.
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.iterations = _SOLVER_ITERATIONS
    spec.option.tolerance = _SOLVER_TOLERANCE

    add_ground(spec, paving)
    leg_guards.add(spec, robot)
    _add_motors(spec, robot)
    _add_sensors(spec, robot)
    with refusing_errors("The robot"):
        return spec.compile()


def robot_spec(robot: LeggedRobot, *, with_visuals: bool) -> mujoco.MjSpec:
    """Returns the robot alone, with a free trunk, and without the joints that are held."""
    spec = spec_in_frame(robot.files, robot.skeleton.frame, with_visuals=with_visuals)
    _fix_held_joints(spec, robot)
    spec.body(TRUNK).add_freejoint()
    for geom in spec.geoms:
        geom.conaffinity = 0  # Its `contype` is the ground's bit, if it collides.
    return spec


def _fix_held_joints(spec: mujoco.MjSpec, robot: LeggedRobot) -> None:
    skeleton = robot.skeleton
    model = skeleton.model
    held = [joint for joint in range(model.njnt) if joint not in robot.moving]
    angles = skeleton.zero.copy()
    angles[held] = robot.all_angles[held]
    skeleton.place_ungeared(angles)

    for joint in held:
        body = skeleton.part_moved_by(joint)
        comes_after_one_that_moves = (
            joint - 1 in robot.moving and model.jnt_bodyid[joint - 1] == body
        )
        if comes_after_one_that_moves and angles[joint] != skeleton.zero[joint]:
            raise ConfigError(
                f"The joint '{skeleton.joints[joint]}' shares its body with one that acts, so it "
                "can be held only at its zero. Add it to Locomotion.joints."
            )
        parent = model.body_parentid[body]
        turn = skeleton.rotation(parent).T @ skeleton.rotation(body)
        fixed = spec.body(model.body(body).name)
        fixed.pos = skeleton.to_body(parent, skeleton.data.xpos[body])
        fixed.quat = Rotation.from_matrix(turn).as_quat(scalar_first=True)

    names = {skeleton.joints[joint] for joint in held}
    tendons = {model.tendon(tendon).name for tendon in _tendons_of(model, held)}
    for equality in spec.equalities:
        if {equality.name1, equality.name2} & (names | tendons):
            spec.delete(equality)
    for element in [*map(spec.tendon, tendons), *map(spec.joint, names)]:
        spec.delete(element)


def _tendons_of(model: mujoco.MjModel, joints: list[int]) -> set[int]:
    owners = np.repeat(np.arange(model.ntendon), model.tendon_num)
    is_joint = model.wrap_type == mujoco.mjtWrap.mjWRAP_JOINT
    return set(owners[is_joint & np.isin(model.wrap_objid, joints)].tolist())


def add_ground(spec: mujoco.MjSpec, paving: Paving | None, material: str = "") -> None:
    for geom in spec.geoms:
        geom.priority = 0
    # With the priority, the ground's friction is the contact's.
    attributes = {"contype": 0, "conaffinity": _GROUND_BIT, "priority": 1, "material": material}
    if paving:
        paving.add_to(spec, **attributes)
        # That search is built on where the tiles were at first.
        spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
        return
    plain = mujoco.MjSpec()  # For defaults that are not the maker's.
    plane = mujoco.mjtGeom.mjGEOM_PLANE
    spec.worldbody.add_geom(plain.default, name=FLOOR, type=plane, size=(0, 0, 1), **attributes)


def _add_motors(spec: mujoco.MjSpec, robot: LeggedRobot) -> None:
    """Each is a PD control, whose input is the angle that it should reach."""
    motors = robot.motors
    plain = mujoco.MjSpec()
    for index, name in enumerate(robot.joints):
        joint = spec.joint(name)
        joint.armature = motors.armature[index]
        joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
        actuator = spec.add_actuator(plain.default, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        actuator.set_to_position(kp=motors.stiffness[index], kv=motors.damping[index])
        if np.isfinite(motors.effort[index]):
            actuator.forcerange = (-motors.effort[index], motors.effort[index])
    # The other side of a gear is as hard to speed up as a motor, or the gear would be soft.
    for follower in set(robot.skeleton.geared) & set(robot.moving):
        joint = spec.joint(robot.skeleton.joints[follower])
        joint.armature = joint.armature or motors.armature.min()


def _add_sensors(spec: mujoco.MjSpec, robot: LeggedRobot) -> None:
    model = robot.skeleton.model
    with_the_ground = {"reftype": mujoco.mjtObj.mjOBJ_BODY, "refname": "world"}

    def count_contacts(**which: object) -> None:
        spec.add_sensor(type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=_NUMBER_OF_CONTACTS, **which)

    for index, leg in enumerate(robot.legs):
        site = spec.body(model.body(leg.foot.part).name).add_site(name=foot_site(index))
        site.pos = leg.foot.point
        if leg.foot.normal is not None:
            mujoco.mju_quatZ2Vec(site.quat, -leg.foot.normal)
        foot = model.body(leg.foot.first_part).name
        count_contacts(objtype=mujoco.mjtObj.mjOBJ_XBODY, objname=foot, **with_the_ground)
    count_contacts(objtype=mujoco.mjtObj.mjOBJ_BODY, objname=TRUNK, **with_the_ground)
    count_contacts()
