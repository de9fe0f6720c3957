"""Migrates the robot of a run of format 3, which holds the URDF and its meshes as they were.

That release accepted more than `urdf.read` does, and a run must open whatever it accepted.
"""

import tempfile
from pathlib import Path

import numpy as np
from lxml import etree
from lxml.etree import _Element as Element

from . import urdf
from .archive import RobotFiles
from .urdf_numbers import number, text_of

URDF = "robot.urdf"  # Its name in the archive.
NAME = "The stored URDF"
# No target came near this angle. Within it, a joint is not taken for a wheel or for one in degrees.
_ALMOST_A_TURN = 6.2


def read(robot: Element, members: dict[str, bytes]) -> RobotFiles:
    _make_names_unique(robot)
    for joint in robot.findall("joint"):
        if joint.get("type") != "fixed":
            _keep_its_motor(joint)
    with tempfile.TemporaryDirectory() as folder:
        for member, data in members.items():
            if member.startswith("mesh_"):
                Path(folder, Path(member).name).write_bytes(data)
        return urdf.read(robot, Path(folder), NAME)


def _make_names_unique(robot: Element) -> None:
    """Of two links with one name the last counted, and the names of fixed joints were not read."""
    links = {link.get("name"): link for link in robot.findall("link")}
    for link in robot.findall("link"):
        if link is not links[link.get("name")]:
            robot.remove(link)
    for index, joint in enumerate(robot.findall("joint[@type='fixed']")):
        joint.set("name", f"antics/fixed_{index}")


def _keep_its_motor(joint: Element) -> None:
    """The policy has an action for every joint, so none may become geared, locked or refused."""
    etree.strip_elements(joint, "mimic")
    limit = joint.find("limit")
    if limit is None:
        limit = etree.SubElement(joint, "limit")
    stated = [number(limit, "lower"), number(limit, "upper")]
    lower, upper = np.clip(stated, -_ALMOST_A_TURN, _ALMOST_A_TURN)
    if joint.get("type") == "continuous" or lower >= upper:
        lower, upper = -_ALMOST_A_TURN, _ALMOST_A_TURN
    joint.set("type", "revolute")
    limit.set("lower", text_of(lower))
    limit.set("upper", text_of(upper))
