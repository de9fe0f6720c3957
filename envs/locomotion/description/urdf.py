"""Checks and mends a URDF, for MuJoCo to read. MuJoCo itself passes over most faults in silence."""

import collections
import math
from pathlib import Path

import mujoco
import numpy as np
from lxml import etree
from lxml.etree import _Element as Element
from scipy.spatial.transform import Rotation

from ....base.errors import ConfigError
from . import inertia, mjcf, urdf_joints
from .archive import Facts, RobotFiles, refusing_errors
from .meshes import MeshStore, UnusableMesh
from .notes import Notes
from .urdf_numbers import numbers, text_of

_MAX_LINKS = 1000
_HIDDEN_GROUP = 3  # MuJoCo does not draw the shapes of this group.
# How many numbers each attribute holds, by its element.
_COUNTS = {
    "origin": {"xyz": 3, "rpy": 3},
    "axis": {"xyz": 3},
    "mass": {"value": 1},
    "box": {"size": 3},
    "sphere": {"radius": 1},
    "cylinder": {"radius": 1, "length": 1},
    "capsule": {"radius": 1, "length": 1},
    "mesh": {"scale": 3},
    "dynamics": {"damping": 1, "friction": 1},
    "mimic": {"multiplier": 1, "offset": 1},
}
_SHAPES = ("box", "sphere", "cylinder", "capsule", "mesh")
_READ_OF_A_LINK = ("inertial", "collision", "visual")
_READ_OF_A_JOINT = ("parent", "child", "origin", "axis", "limit", "dynamics", "mimic")


def read(robot: Element, folder: Path, name: str) -> RobotFiles:
    """Changes `robot` as it goes. Meshes are looked for from `folder`."""
    notes = Notes()
    facts = Facts()
    _keep_only_what_is_read(robot)
    _check_tree(robot)
    for element in robot.iter(*_COUNTS):
        _rewrite_numbers(element)
    urdf_joints.mend_all(robot, facts, notes)
    inertia.mend_all(robot, notes)
    meshes = _load_shapes(robot, folder, notes)

    with refusing_errors(name):
        text = etree.tostring(robot, encoding="unicode")
        spec = mujoco.MjSpec.from_string(text, assets=dict(meshes.files))
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    for mesh in spec.meshes:
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # It need have no volume.
    for body in spec.bodies:
        has_visuals = any(not geom.contype for geom in body.geoms)
        for geom in body.geoms:
            if geom.contype and has_visuals:
                geom.group = _HIDDEN_GROUP
    return mjcf.finish(spec, meshes, facts, notes, name)


def _keep_only_what_is_read(robot: Element) -> None:
    """Drops the parts that are for other programs, and has MuJoCo keep every link and shape."""
    colours = {each.get("name"): each.find("color") for each in robot.iter("material") if len(each)}
    _keep_children(robot, ("link", "joint"))
    for joint in robot.findall("joint"):
        _keep_children(joint, _READ_OF_A_JOINT)
    for link in robot.findall("link"):
        _keep_children(link, _READ_OF_A_LINK)
        for shape in link.findall("collision") + link.findall("visual"):
            material = shape.find("material")
            shape.attrib.clear()
            _keep_children(shape, ("origin", "geometry"))
            if material is not None and shape.tag == "visual":
                colour = material.find("color")
                _paint(shape, colours.get(material.get("name")) if colour is None else colour)
    robot.attrib.clear()
    robot.set("name", "robot")
    extension = etree.SubElement(robot, "mujoco")
    etree.SubElement(extension, "compiler", fusestatic="false", discardvisual="false")


def _keep_children(parent: Element, tags: tuple[str, ...]) -> None:
    for child in list(parent):
        if child.tag not in tags:
            parent.remove(child)


def _paint(visual: Element, colour: Element | None) -> None:
    """Names the material after its colour, as files use one name for several colours."""
    try:
        rgba = text_of(numbers(colour, "rgba", default=[0.7, 0.7, 0.7, 1]))
    except ConfigError:
        return  # A colour is no reason to refuse a robot.
    etree.SubElement(etree.SubElement(visual, "material", name=rgba), "color", rgba=rgba)


def _check_tree(robot: Element) -> None:
    """Refuses links that do not form one tree, and drops those that no joint mentions."""
    for tag in ("link", "joint"):
        counts = collections.Counter(each.get("name") for each in robot.findall(tag))
        for name, count in counts.items():
            if not name:
                raise ConfigError(f"The URDF has a <{tag}> without a name.")
            if count > 1:
                raise ConfigError(f"The URDF has {count} {tag}s named '{name}'.")
    links = {link.get("name"): link for link in robot.findall("link")}
    if len(links) > _MAX_LINKS:
        raise ConfigError(f"The URDF has {len(links)} links, and the most is {_MAX_LINKS}.")

    parents: dict[str, str] = {}
    for joint in robot.findall("joint"):
        for end in ("parent", "child"):
            if (link := urdf_joints.link_at(joint, end)) not in links:
                raise ConfigError(f"The {end} of joint '{joint.get('name')}' is no link: '{link}'.")
        child = urdf_joints.link_at(joint, "child")
        if child in parents:
            raise ConfigError(f"The link '{child}' hangs from two joints, which closes a loop.")
        parents[child] = urdf_joints.link_at(joint, "parent")
    if not parents:
        raise ConfigError("The URDF has no joints.")
    roots = sorted(set(parents.values()) - set(parents))
    if len(roots) != 1:
        raise ConfigError(f"The URDF's links must form one tree, and its roots are {roots}.")
    for name, link in links.items():
        if name not in parents and name not in roots:
            robot.remove(link)


def _rewrite_numbers(element: Element) -> None:
    """Checks the element's numbers, and writes them in the one way that MuJoCo reads."""
    for attribute, count in _COUNTS[str(element.tag)].items():
        if attribute in element.attrib:
            element.set(attribute, text_of(numbers(element, attribute, default=[0] * count)))
    if "quat_xyzw" in element.attrib:
        quaternion = numbers(element, "quat_xyzw", default=[0, 0, 0, 1])
        if not quaternion.any():
            raise ConfigError(f"The quat_xyzw in line {element.sourceline} is all zeros.")
        angles = Rotation.from_quat(quaternion).as_euler("xyz", suppress_warnings=True)
        element.set("rpy", text_of(angles))


def _load_shapes(robot: Element, folder: Path, notes: Notes) -> MeshStore:
    """Gives each mesh its name in the store. A visual that cannot be used is left out."""
    meshes = MeshStore()
    for kind in ("collision", "visual"):  # Collision meshes come first, as they must fit.
        for link in robot.findall("link"):
            name = link.get("name", "")
            for shape in link.findall(kind):
                geometry = shape.find("geometry/*")
                if geometry is None or _is_empty(geometry):
                    link.remove(shape)
                    if kind == "collision":
                        notes.add("Left out collision shapes of no size, in", name)
                    continue
                try:
                    _load_geometry(geometry, folder, meshes)
                except UnusableMesh as cause:
                    what = geometry.get("filename", geometry.tag)
                    if kind == "collision":
                        raise ConfigError(
                            f"The collision shape '{what}' of link '{name}' {cause}."
                        ) from None
                    link.remove(shape)
                    notes.add(f"Films leave out each visual mesh that {cause}, in", name)
    return meshes


def _load_geometry(geometry: Element, folder: Path, meshes: MeshStore) -> None:
    if geometry.tag not in _SHAPES:
        raise UnusableMesh(f"is none of {', '.join(_SHAPES)}")
    if geometry.tag == "mesh":
        geometry.set("filename", meshes.add(geometry.get("filename", ""), folder))


def _is_empty(geometry: Element) -> bool:
    if geometry.tag == "mesh":
        return math.prod(numbers(geometry, "scale", default=[1, 1, 1])) == 0
    counts = _COUNTS.get(str(geometry.tag), {})
    sizes = [numbers(geometry, name, default=[0] * count) for name, count in counts.items()]
    return any(np.min(size) <= 0 for size in sizes)
