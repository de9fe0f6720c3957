"""Takes the robot out of an MJCF file, which may hold a whole scene."""

from pathlib import Path

import mujoco
import numpy as np
from lxml import etree

from ....base.errors import ConfigError
from . import inertia
from .archive import Facts, RobotFiles, delete_unused_meshes, refusing_errors
from .meshes import MeshStore, UnusableMesh
from .notes import Notes

_MAX_JOINTS = 99
_LARGEST_PART = 5.0  # The radius, in metres.
_FIRST_HIDDEN_GROUP = 3
_STANDING_KEYFRAMES = ("home", "stand", "standing", "default", "knees_bent")
# A moving body must have some mass and inertia. These are too small to matter.
_LEAST_MASS = 1e-6
_LEAST_INERTIA = 1e-10


def read(root: etree._Element, path: Path, name: str) -> RobotFiles:
    notes = Notes()
    facts = Facts()
    with refusing_errors(name):
        # In place of the file on disk, which may have macros or an encoding that MuJoCo lacks.
        main = path.with_suffix(".xml")
        spec = mujoco.MjSpec.from_file(str(main), include={main.name: etree.tostring(root)})
    _check_supported(spec, name)
    _name_the_nameless(spec)
    _mark_collision_shapes(spec, notes)
    _delete_scenery(spec)
    meshes = _load_meshes(spec, path.parent, notes)
    with refusing_errors(name):
        model = spec.compile()
    _read_motors(spec, model, facts)
    facts.pose = _standing_keyframe(model)
    return finish(spec, meshes, facts, notes, name)


def finish(
    spec: mujoco.MjSpec, meshes: MeshStore, facts: Facts, notes: Notes, name: str
) -> RobotFiles:
    """Leaves only the robot in a spec from either format, fixed at the origin."""
    spec.compiler.boundmass = max(spec.compiler.boundmass, _LEAST_MASS)
    spec.compiler.boundinertia = max(spec.compiler.boundinertia, _LEAST_INERTIA)
    spec.compiler.fusestatic = False
    spec.compiler.discardvisual = False
    spec.compiler.saveinertial = True
    with refusing_errors(name):
        for element in (*spec.keys, *spec.actuators):
            spec.delete(element)
        root = _robot_root(spec)
        for body in spec.worldbody.bodies:
            if body.name != root.name:
                spec.delete(body)
        for element in (*spec.worldbody.geoms, *root.joints):
            spec.delete(element)
        root.pos = np.zeros(3)
        delete_unused_meshes(spec)
        inertia.shrink_oversized(spec, notes)
        model = spec.compile()
        mjcf = spec.to_xml()
    _check_joints(model, name)
    _check_units(model, name)
    for tendon in spec.tendons:
        notes.add("These tendons are simulated, but an export's URDF lacks them:", tendon.name)
    _note_massless_bodies(model, notes)
    facts.motors = [motor for motor in facts.motors if spec.joint(motor)]
    facts.notes = notes.sentences()
    used = {mesh.file: meshes.files[mesh.file] for mesh in spec.meshes if mesh.file}
    return RobotFiles(mjcf, used, facts)


def _robot_root(spec: mujoco.MjSpec) -> mujoco.MjsBody:
    """Returns the child of the world that has the most joints below it."""
    bodies = spec.worldbody.bodies
    if not bodies:
        raise ConfigError("The file has no bodies. Give the file that includes it.")
    return max(bodies, key=lambda body: len(body.find_all("joint")))


def _check_supported(spec: mujoco.MjSpec, name: str) -> None:
    if spec.flexes:
        raise ConfigError(f"{name} has the deformable part '{spec.flexes[0].name}'.")
    for index, equality in enumerate(spec.equalities):
        is_gearing = equality.type in (mujoco.mjtEq.mjEQ_JOINT, mujoco.mjtEq.mjEQ_TENDON)
        if equality.active and equality.name2 and not is_gearing:
            raise ConfigError(
                f"The equality '{equality.name or index}' joins '{equality.name1}' to "
                f"'{equality.name2}' in a closed loop, which Antics does not simulate. Give a "
                "model with serial legs, in which a joint equality may gear one joint to another."
            )
        if not (equality.active and is_gearing):  # Such as a harness that holds it in the air.
            spec.delete(equality)


def _name_the_nameless(spec: mujoco.MjSpec) -> None:
    for kind, elements in (("body", spec.bodies), ("joint", spec.joints), ("tendon", spec.tendons)):
        for index, element in enumerate(elements):
            element.name = element.name or f"unnamed_{kind}_{index}"


def _mark_collision_shapes(spec: mujoco.MjSpec, notes: Notes) -> None:
    """Some files switch all collisions off, and list the pairs of shapes that may touch."""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    geoms = _robot_root(spec).find_all("geom")
    colliding = [geom for geom in geoms if geom.contype or geom.conaffinity or geom.name in paired]
    if not colliding:  # Then the pairs are in another file.
        colliding = [geom for geom in geoms if geom.group >= _FIRST_HIDDEN_GROUP] or geoms
        notes.add("No shape of the file collides. Guessed that these do:", "its plainest ones")
    for geom in geoms:
        geom.contype = geom.conaffinity = 0
    for geom in colliding:
        geom.contype = geom.conaffinity = 1


def _delete_scenery(spec: mujoco.MjSpec) -> None:
    """Deletes what does not move the robot, and so the need for its files."""
    for elements in (spec.sensors, spec.pairs, spec.cameras, spec.lights, spec.skins, spec.tuples):
        for element in elements:
            spec.delete(element)
    for element in (*spec.worldbody.geoms, *spec.hfields, *spec.textures, *spec.texts):
        spec.delete(element)
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    delete_unused_meshes(spec)


def _load_meshes(spec: mujoco.MjSpec, folder: Path, notes: Notes) -> MeshStore:
    meshes = MeshStore()
    colliding = {geom.meshname for geom in spec.geoms if geom.contype}
    # Collision meshes come first, as they must fit.
    for mesh in sorted(spec.meshes, key=lambda mesh: mesh.name not in colliding):
        if not mesh.file:
            continue
        try:
            mesh.file = meshes.add(str(Path(mesh.compiler.meshdir, mesh.file)), folder)
            mesh.content_type = ""
        except UnusableMesh as cause:
            users = [geom for geom in spec.geoms if geom.meshname == mesh.name]
            if any(geom.contype or _gives_mass(geom) for geom in users):
                raise ConfigError(f"The mesh '{mesh.file}' {cause}.") from None
            notes.add(f"Films leave out each visual mesh that {cause}:", mesh.name)
            for element in (*users, mesh):
                spec.delete(element)
    spec.meshdir = ""
    spec.assets = dict(meshes.files)
    return meshes


def _gives_mass(geom: mujoco.MjsGeom) -> bool:
    return not geom.parent.explicitinertial and geom.mass != 0 and geom.density != 0


def _read_motors(spec: mujoco.MjSpec, model: mujoco.MjModel, facts: Facts) -> None:
    """Our own PD control replaces the actuators, so their limits and inertias go to the joints."""
    limits: dict[str, float] = {}
    for actuator in spec.actuators:
        if actuator.trntype != mujoco.mjtTrn.mjTRN_JOINT:
            continue
        joint = spec.joint(actuator.target)
        gear = abs(actuator.gear[0])
        limits[joint.name] = max(limits.get(joint.name, 0), gear * _force_limit(actuator))
        joint.armature += gear**2 * actuator.armature
        joint.damping[0] += gear**2 * actuator.damping[0]
    if not spec.actuators:
        limits = {joint.name: np.inf for joint in spec.joints if _has_one_axis(joint)}
    _check_no_other_drives(spec, limits)

    geared = {each.name1 for each in spec.equalities if each.type == mujoco.mjtEq.mjEQ_JOINT}
    for name, limit in limits.items():
        index = model.joint(name).id
        if model.jnt_actfrclimited[index]:
            limit = min(limit, np.abs(model.jnt_actfrcrange[index]).max())
        if np.isfinite(limit):
            facts.efforts[name] = float(limit)
        if name not in geared and _has_one_axis(spec.joint(name)):
            facts.motors.append(name)


def _has_one_axis(joint: mujoco.MjsJoint) -> bool:
    return joint.type in (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE)


def _force_limit(actuator: mujoco.MjsActuator) -> float:
    """Returns the most force before the gear. A range of two zeros stands for none."""
    limits = [np.abs(actuator.forcerange).max()]
    if actuator.biastype == mujoco.mjtBias.mjBIAS_NONE:  # Its control is a force.
        limits.append(np.abs(actuator.ctrlrange).max() * abs(actuator.gainprm[0]))
    return min((float(limit) for limit in limits if limit > 0), default=np.inf)


def _check_no_other_drives(spec: mujoco.MjSpec, driven: dict[str, float]) -> None:
    """A tendon may drive a gripper, which is held still. It may not drive much of the robot."""
    others = [each for each in spec.actuators if each.trntype != mujoco.mjtTrn.mjTRN_JOINT]
    if others and len(others) >= len(driven):
        raise ConfigError(
            f"The actuator '{others[0].name}' drives '{others[0].target}', which is no joint. "
            "Antics needs a motor at each joint that acts."
        )


def _standing_keyframe(model: mujoco.MjModel) -> dict[str, float]:
    keys = {model.key(index).name: model.key(index) for index in range(model.nkey)}
    name = next((each for each in _STANDING_KEYFRAMES if each in keys), None)
    if name is None:
        return {}
    joints = [model.joint(index) for index in range(model.njnt)]
    return {
        joint.name: float(keys[name].qpos[joint.qposadr[0]])
        for joint in joints
        if len(joint.qpos0) == 1
    }


def _check_joints(model: mujoco.MjModel, name: str) -> None:
    if not 1 <= model.njnt <= _MAX_JOINTS:
        raise ConfigError(f"{name} has {model.njnt} joints that move, not 1 to {_MAX_JOINTS}.")


def _check_units(model: mujoco.MjModel, name: str) -> None:
    """CAD programs write millimetres, for the meshes or for everything."""
    sizes = np.where(model.geom_contype != 0, model.geom_rbound, 0)
    if sizes.max(initial=0) > _LARGEST_PART:
        link = model.body(model.geom_bodyid[sizes.argmax()]).name
        raise ConfigError(
            f"In {name}, a shape of '{link}' is {2 * sizes.max():.0f} m across. Lengths must be in "
            'metres, so a mesh in millimetres needs scale="0.001 0.001 0.001".'
        )


def _note_massless_bodies(model: mujoco.MjModel, notes: Notes) -> None:
    """Notes those with a shape. Others only stand between the joints of a hip or an ankle."""
    masses = np.bincount(model.body_weldid, model.body_mass, model.nbody)
    for body in set(model.body_weldid[model.geom_bodyid[model.geom_contype > 0]].tolist()):
        if masses[body] < 100 * _LEAST_MASS:
            notes.add("These links have no mass:", model.body(body).name)
