"""What a URDF's joints mean: which have a motor, in what order, and what their limits are."""

import collections
import math

from lxml import etree
from lxml.etree import _Element as Element

from ....base.errors import ConfigError
from .archive import Facts
from .notes import Notes
from .urdf_numbers import number, numbers, text_of

_DRIVEN_KINDS = ("revolute", "continuous", "prismatic")
_KINDS = (*_DRIVEN_KINDS, "fixed", "floating", "spherical")
_OVER_A_TURN = 7.0  # Radians. Files often round a full turn up.
_MANY_TURNS = 20.0
_NO_LIMIT = 1e5  # Files write such numbers for an effort or a speed that they do not know.


def link_at(joint: Element, end: str) -> str:
    """Returns the name of a joint's "parent" or "child" link."""
    element = joint.find(end)
    return "" if element is None else element.get("link", "")


def mend_all(robot: Element, facts: Facts, notes: Notes) -> None:
    """Leaves the joints as MuJoCo should read them, and puts the rest into `facts`."""
    joints = _limb_by_limb(robot)
    driven = [joint for joint in joints if joint.get("type") in _DRIVEN_KINDS]
    ranged = [joint for joint in driven if joint.get("type") != "continuous"]
    states_ranges = any(len(set(_range(joint))) == 2 for joint in ranged)
    for joint in joints:
        if joint.get("type") not in _KINDS:
            raise ConfigError(
                f"The joint '{joint.get('name')}' is {joint.get('type')}. Make it revolute, "
                "continuous, prismatic or fixed."
            )
        if joint not in driven:
            etree.strip_elements(joint, "limit", "mimic", "axis", "dynamics")
    for joint in driven:
        name = joint.get("name", "")
        if not numbers(joint.find("axis"), "xyz", default=[1, 0, 0]).any():
            raise ConfigError(f"The axis of joint '{name}' is 0 0 0.")
        _mend_limits(joint, states_ranges, facts, notes)
        if joint.find("mimic") is not None:
            _check_mimic(joint, driven)
        elif name not in facts.locked:
            facts.motors.append(name)


def _limb_by_limb(robot: Element) -> list[Element]:
    """Returns the joints depth first, taking links that are fixed to each other as one."""
    joints = robot.findall("joint")
    joints_on = collections.defaultdict[str, list[Element]](list)
    for joint in joints:
        joints_on[link_at(joint, "parent")].append(joint)
    (root,) = set(joints_on) - {link_at(joint, "child") for joint in joints}

    ordered = []
    bodies_to_visit: list[tuple[list[Element], str]] = [([], root)]
    while bodies_to_visit:
        own_joint, first_link = bodies_to_visit.pop()
        ordered += own_joint
        moving = []
        links = [first_link]
        for link in links:  # It grows as fixed links are found.
            for joint in joints_on[link]:
                if joint.get("type") == "fixed":
                    ordered.append(joint)
                    links.append(link_at(joint, "child"))
                else:
                    moving.append(([joint], link_at(joint, "child")))
        bodies_to_visit += reversed(moving)
    if len(ordered) < len(joints):
        stray = next(joint for joint in joints if joint not in ordered)
        raise ConfigError(f"The joint '{stray.get('name')}' is part of a loop of links.")
    return ordered


def _range(joint: Element) -> tuple[float, float]:
    limit = joint.find("limit")
    return number(limit, "lower"), number(limit, "upper")


def _mend_limits(joint: Element, states_ranges: bool, facts: Facts, notes: Notes) -> None:
    """`states_ranges` is whether any joint of the file has a range."""
    name = joint.get("name", "")
    limit = joint.find("limit")
    for attribute, by_joint in (("effort", facts.efforts), ("velocity", facts.speeds)):
        if 0 < (value := number(limit, attribute)) < _NO_LIMIT:
            by_joint[name] = value
    lower, upper = _range(joint)
    has_both_ends = limit is not None and {"lower", "upper"} <= set(limit.attrib)
    etree.strip_elements(joint, "limit")
    if joint.get("type") == "continuous":
        return

    if lower == upper:
        # CAD programs write zeros into all the limits that their user has not filled in.
        is_meant = lower != 0 or (states_ranges and has_both_ends and name in facts.efforts)
        if is_meant:
            facts.locked[name] = lower
            notes.add("These joints are locked, as their two limits are the same:", name)
        else:
            notes.add("These joints move without limits, as the file gives them none:", name)
        return
    if lower > upper:
        lower, upper = upper, lower
        notes.add("Swapped the lower and the upper limit of", name)
    widest = float(max(abs(lower), abs(upper)))
    # A joint that turns more than once has limits such as 9.42, and not such as 45.
    could_be_degrees = widest > _OVER_A_TURN and (widest.is_integer() or widest > _MANY_TURNS)
    if joint.get("type") == "revolute" and could_be_degrees:
        if widest <= 360 and lower != -upper:
            raise ConfigError(
                f"The limits of joint '{name}' are {lower:g} to {upper:g}, which look like "
                "degrees. A URDF has them in radians."
            )
        notes.add("If the limits of these joints are in degrees, change them to radians:", name)
    if math.isfinite(widest):
        etree.SubElement(joint, "limit", lower=text_of(lower), upper=text_of(upper))


def _check_mimic(joint: Element, driven: list[Element]) -> None:
    leader = joint.findall("mimic")[0].get("joint")
    if leader not in [each.get("name") for each in driven if each is not joint]:
        raise ConfigError(
            f"The joint '{joint.get('name')}' mimics '{leader}', which is no other moving joint."
        )
