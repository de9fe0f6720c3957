"""Mends the inertias that no real body could have."""

import mujoco
import numpy as np
from lxml import etree
from lxml.etree import _Element as Element

from ....base.errors import ConfigError
from .notes import Notes
from .urdf_numbers import number, numbers, text_of

_ATTRIBUTES = (("ixx", "ixy", "ixz"), ("ixy", "iyy", "iyz"), ("ixz", "iyz", "izz"))
_GUESSED_RADIUS_OF_GYRATION = 0.01  # In metres.
_NEGLIGIBLE_MASS_SHARE = 1e-3  # Mending so light a link is not worth a note.
_MARGIN = 1e-4  # So that a mended inertia stays valid when it is rounded.

_NOTE = "Mended inertias that no real body could have, in"
_NEGLIGIBLE_INERTIA_SHARE = 1e-3


def mend_all(robot: Element, notes: Notes) -> None:
    """Mends a URDF's moments that do not fit each other, as MuJoCo would refuse those."""
    total = sum(number(mass, "value") for mass in robot.findall("link/inertial/mass"))
    if total <= 0:
        raise ConfigError("The URDF's links have no <inertial> with a mass.")
    for link in robot.findall("link"):
        inertial = link.find("inertial")
        if inertial is None:
            continue
        mass = number(inertial.find("mass"), "value")
        if mass < 0:
            raise ConfigError(f"The mass of link '{link.get('name')}' is negative.")
        if mass == 0:
            link.remove(inertial)
            continue
        stated = _matrix(inertial.find("inertia"))
        mended = nearest_possible(stated, mass)
        is_changed = np.abs(mended - stated).max() > 10 * _MARGIN * np.abs(mended).max()
        if is_changed and mass > _NEGLIGIBLE_MASS_SHARE * total:
            notes.add(_NOTE, link.get("name", ""))
        etree.strip_elements(inertial, "inertia")
        entries = zip(np.ravel(_ATTRIBUTES).tolist(), mended.ravel(), strict=True)
        etree.SubElement(inertial, "inertia", {name: text_of(value) for name, value in entries})


def _matrix(inertia: Element | None) -> np.ndarray:
    return np.array([[numbers(inertia, name, [0])[0] for name in row] for row in _ATTRIBUTES])


def nearest_possible(inertia: np.ndarray, mass: float) -> np.ndarray:
    """Returns an inertia whose moments are positive, and none over the sum of the other two.

    That holds if the mass is spread by a positive amount along each principal axis.
    """
    moments, axes = np.linalg.eigh(inertia)
    if moments.max() <= 0:
        return mass * _GUESSED_RADIUS_OF_GYRATION**2 * np.eye(3)
    spreads = np.maximum(moments.sum() / 2 - moments, _MARGIN * moments.max())
    return axes @ np.diag(spreads.sum() - spreads) @ axes.T


def shrink_oversized(spec: mujoco.MjSpec, notes: Notes) -> None:
    """Mends inertias that would need a link's mass to lie far outside of its shapes.

    They come from CAD programs that were set to other units, or to another material.
    """
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)

    def reach(centre: np.ndarray, shapes: np.ndarray) -> float:
        distances = np.linalg.norm(data.geom_xpos[shapes] - centre, axis=1)
        return float((distances + model.geom_rbound[shapes]).max(initial=0))

    centre_of_mass = np.average(data.xipos, axis=0, weights=model.body_mass)
    robot_radius = reach(centre_of_mass, np.arange(model.ngeom))
    negligible = _NEGLIGIBLE_INERTIA_SHARE * model.body_mass.sum() * robot_radius**2
    for index in np.flatnonzero(model.body_inertia.max(axis=1) > negligible):
        # The root mean square of the distance of the link's mass from its centre.
        spread = np.sqrt(model.body_inertia[index].sum() / 2 / model.body_mass[index])
        size = reach(data.xipos[index], np.flatnonzero(model.geom_bodyid == index))
        size = size or robot_radius / 10  # For a link without shapes.
        if spread > max(3 * size, robot_radius):
            body = spec.body(model.body(index).name)
            factor = (size / 2 / spread) ** 2  # About what a solid of that size would have.
            body.inertia *= factor
            body.fullinertia *= factor
            notes.add(_NOTE, body.name)
