"""A URDF as rigid bodies and the joints that move them. Links that are fixed become one body."""

import copy
import dataclasses
import warnings
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from scipy.spatial.transform import Rotation

from ...base.errors import ConfigError

_LEAST_MASS = 1e-3  # Of the robot's, for a moving link that has none.
_MAX_BODIES = 100


@dataclasses.dataclass
class Body:
    """Frames are matrices of 4 by 4. All but `mount` are in the body's own."""

    name: str
    parent: int = -1
    joint: str = ""
    mount: np.ndarray = dataclasses.field(default_factory=lambda: np.eye(4))  # At an angle of 0.
    axis: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(3))
    limits: tuple[float, float] = (-np.inf, np.inf)
    effort: float = 0.0  # 0 if the file has none.
    mass: float = 0.0
    moment: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(3))  # Mass · centre.
    inertia: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((3, 3)))  # About 0.
    shapes: list[tuple[Element, np.ndarray]] = dataclasses.field(default_factory=list)
    links: list[str] = dataclasses.field(default_factory=list)

    def absorb(self, link: Element, frame: np.ndarray) -> None:
        self.links.append(link.get("name", ""))
        shapes = (*link.findall("collision"), *link.findall("visual"))
        self.shapes += [
            (each, frame @ _origin(each)) for each in shapes if each.find("geometry/*") is not None
        ]
        if (inertial := link.find("inertial")) is None:
            return
        at, (mass,) = frame @ _origin(inertial), numbers(inertial.find("mass"), "value", [0])
        entries = [["i" + "".join(sorted(row + column)) for column in "xyz"] for row in "xyz"]
        own = np.array(
            [[numbers(inertial.find("inertia"), e, [0])[0] for e in row] for row in entries]
        )
        self.mass += mass
        self.moment = self.moment + mass * at[:3, 3]
        self.inertia = self.inertia + at[:3, :3] @ own @ at[:3, :3].T + mass * _offset(at[:3, 3])


class Skeleton:
    """`bodies[0]` is the trunk, and joint i moves `bodies[i + 1]`."""

    def __init__(self, robot: Element):
        self._links = {link.get("name", ""): link for link in robot.findall("link")}
        self._materials = robot.findall("material")
        self._joints: dict[str, list[Element]] = {name: [] for name in self._links}
        children = []
        for joint in robot.findall("joint"):
            parent, child = (self._end(joint, end) for end in ("parent", "child"))
            self._joints[parent].append(joint)
            children.append(child)
        roots = [name for name in self._links if name not in children]
        roots = [name for name in roots if self._joints[name]] or roots
        if len(roots) != 1 or len(set(children)) < len(children):
            raise ConfigError(f"The URDF's links must form one tree, and its roots are {roots}.")
        root = roots[0]
        while [each.get("type") for each in self._joints[root]] == ["floating"]:  # From a "world".
            root = self._end(self._joints[root][0], "child")
        self.bodies = [Body(root)]
        self._grow(0, root, np.eye(4))
        if not 1 < len(self.bodies) <= _MAX_BODIES:
            raise ConfigError(
                f"A robot needs 1 to {_MAX_BODIES - 1} joints that move, not {len(self.joints)}."
            )
        self.mass = sum(body.mass for body in self.bodies)
        if not self.mass > 0:
            raise ConfigError("The URDF's links have no <inertial> with a mass.")
        self.guessed_inertia = [body.name for body in self.bodies if _mend(body, self.mass)]

    @property
    def joints(self) -> list[str]:
        return [body.joint for body in self.bodies[1:]]

    def _end(self, joint: Element, end: str) -> str:
        name = next((each.get("link", "") for each in joint.findall(end)), "")
        if name not in self._links:
            raise ConfigError(f"The {end} of joint '{joint.get('name')}' is no link: '{name}'.")
        return name

    def _grow(self, index: int, link: str, frame: np.ndarray) -> None:
        """Depth first, which is the order in which PyBullet numbers links."""
        pending = [(link, frame)]
        moving = []
        for name, at in pending:
            self.bodies[index].absorb(self._links[name], at)
            for joint in self._joints[name]:
                found = self._end(joint, "child"), at @ _origin(joint)
                if joint.get("type") == "fixed":
                    pending.append(found)
                else:
                    moving.append((joint, *found))
        for joint, child, mount in moving:
            if len(self.bodies) <= _MAX_BODIES:
                self.bodies.append(_moved_by(joint, child, index, mount))
                self._grow(len(self.bodies) - 1, child, np.eye(4))

    def chain(self, body: int) -> list[int]:
        """Returns the bodies from the trunk, which is left out, down to this one."""
        return [*self.chain(self.bodies[body].parent), body] if body else []

    def frames(self, angles: np.ndarray) -> np.ndarray:
        """Returns each body's frame in the trunk's."""
        frames, axes = [np.eye(4)], np.array([body.axis for body in self.bodies[1:]])
        turns = Rotation.from_rotvec(axes * angles[:, None]).as_matrix()
        for body, turn in zip(self.bodies[1:], turns, strict=True):
            frames.append(frames[body.parent] @ body.mount)
            frames[-1][:3, :3] = frames[-1][:3, :3] @ turn
        return np.array(frames)

    def as_urdf(self, with_visuals: bool) -> bytes:
        robot = Element("robot", name="robot")
        robot.extend(each for each in self._materials if with_visuals and _is_plain(each))
        for number, body in enumerate(self.bodies):
            link = SubElement(robot, "link", name=f"body_{number}")
            inertial, centre = SubElement(link, "inertial"), body.moment / body.mass
            SubElement(inertial, "origin", xyz=_text(centre))
            SubElement(inertial, "mass", value=_text(body.mass))
            own = body.inertia - body.mass * _offset(centre)
            pairs = zip(*np.triu_indices(3), strict=True)
            SubElement(
                inertial, "inertia", {f"i{'xyz'[i]}{'xyz'[j]}": _text(own[i, j]) for i, j in pairs}
            )
            link.extend(_placed_shapes(body, with_visuals))
            if number:
                is_free = not np.isfinite(body.limits).all()
                kind = "continuous" if is_free else "revolute"
                joint = SubElement(robot, "joint", name=f"joint_{number}", type=kind)
                SubElement(joint, "parent", link=f"body_{body.parent}")
                SubElement(joint, "child", link=f"body_{number}")
                SubElement(joint, "origin", _pose(body.mount))
                SubElement(joint, "axis", xyz=_text(body.axis))
                if not is_free:
                    low, high = map(_text, body.limits)
                    SubElement(joint, "limit", lower=low, upper=high, effort="0", velocity="0")
        ElementTree.indent(robot)  # PyBullet breaks a long line anywhere.
        return ElementTree.tostring(robot)


def numbers(element: Element | None, attribute: str, default: list[float]) -> np.ndarray:
    text = None if element is None else element.get(attribute)
    try:
        values = np.array(default if text is None else text.replace(",", " ").split(), float)
    except ValueError:
        values = np.zeros(0)
    if len(values) != len(default) or np.isnan(values).any():
        assert element is not None
        raise ConfigError(
            f'The URDF has <{element.tag} {attribute}="{text}">, '
            f"which must be {len(default)} number(s)."
        )
    return values


def _moved_by(joint: Element, child: str, parent: int, mount: np.ndarray) -> Body:
    name, kind, limit = joint.get("name", ""), joint.get("type"), joint.find("limit")
    if kind not in ("revolute", "continuous"):
        raise ConfigError(f"Joint '{name}' is {kind}. Make it revolute, continuous or fixed.")
    axis = numbers(joint.find("axis"), "xyz", [1, 0, 0])
    if not axis.any():
        raise ConfigError(f"The axis of joint '{name}' is 0 0 0.")
    low, high, effort = (numbers(limit, key, [0])[0] for key in ("lower", "upper", "effort"))
    limits = (low, high) if kind == "revolute" and low < high else (-np.inf, np.inf)
    return Body(child, parent, name, mount, axis / np.linalg.norm(axis), limits, max(effort, 0))


def _mend(body: Body, robot_mass: float) -> bool:
    """Returns whether the body lacked a mass or an inertia that a simulator can take."""
    lacks_mass = body.mass <= 0
    if lacks_mass:
        body.mass, body.moment = _LEAST_MASS * robot_mass, np.zeros(3)
    shift = body.mass * _offset(body.moment / body.mass)
    if not lacks_mass and np.linalg.eigvalsh(body.inertia - shift).min() > 1e-7 * body.mass:
        return False
    body.inertia = shift + body.mass * 0.05**2 * np.eye(3)
    return True


def _placed_shapes(body: Body, with_visuals: bool) -> Iterator[Element]:
    for shape, frame in body.shapes:
        if shape.tag == "collision" or with_visuals:
            placed = Element(shape.tag)
            SubElement(placed, "origin", _pose(frame))
            placed.extend(copy.deepcopy(shape.findall("geometry")))
            placed.extend(filter(_is_plain, shape.findall("material")))
            yield placed


def _is_plain(material: Element) -> bool:
    return bool(material.get("name")) and material.find("texture") is None


def _origin(owner: Element) -> np.ndarray:
    origin, frame = owner.find("origin"), np.eye(4)
    frame[:3, :3] = Rotation.from_euler("xyz", numbers(origin, "rpy", [0, 0, 0])).as_matrix()
    frame[:3, 3] = numbers(origin, "xyz", [0, 0, 0])
    return frame


def _pose(frame: np.ndarray) -> dict[str, str]:
    with warnings.catch_warnings(action="ignore"):  # At a gimbal lock, any of the answers will do.
        angles = Rotation.from_matrix(frame[:3, :3]).as_euler("xyz")
    return {"xyz": _text(frame[:3, 3]), "rpy": _text(angles)}


def _offset(point: np.ndarray) -> np.ndarray:
    """The inertia of a unit mass at a point."""
    return point @ point * np.eye(3) - np.outer(point, point)


def _text(values: np.ndarray | float) -> str:
    return " ".join(map(repr, np.ravel(values).tolist()))
