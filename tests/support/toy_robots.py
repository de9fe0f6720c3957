"""Small robots as URDF text. Thighs and shins are 0.2 m long, unless a function says otherwise."""

import math

BALL = '<sphere radius="0.02"/>'
BODY = '<box size="0.4 0.2 0.1"/>'


def link(name, mass, inertia, centre="0 0 0", shape=None, at="0 0 0"):
    collision = f'<collision><origin xyz="{at}"/><geometry>{shape}</geometry></collision>'
    return (
        f'<link name="{name}"><inertial><origin xyz="{centre}"/><mass value="{mass}"/>'
        f'<inertia ixx="{inertia}" iyy="{inertia}" izz="{inertia}" ixy="0" ixz="0" iyz="0"/>'
        f"</inertial>{collision if shape else ''}</link>\n"
    )


def joint(name, parent, child, at="0 0 0", axis="0 1 0", limits=(-1.5, 2.5), yaw=0, effort=30):
    lower, upper = limits
    return (
        f'<joint name="{name}" type="revolute"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{at}" rpy="0 0 {yaw}"/><axis xyz="{axis}"/>'
        f'<limit lower="{lower}" upper="{upper}" effort="{effort}" velocity="20"/></joint>\n'
    )


def robot(*parts):
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<robot name="toy">\n{"".join(parts)}</robot>\n'


def with_parts(text, *parts):
    return text.replace("</robot>", "".join(parts) + "</robot>")


def dog(trunk=BODY, foot=BALL):
    parts = [link("trunk", 5, 0.05, shape=trunk)]
    for leg, x, y in (
        ("FL", 0.3, 0.12),
        ("FR", 0.3, -0.12),
        ("RL", -0.3, 0.12),
        ("RR", -0.3, -0.12),
    ):
        parts += [
            link(f"{leg}_mount", 0.4, 0.0005),
            link(f"{leg}_thigh", 0.6, 0.003, "0 0 -0.05"),
            link(f"{leg}_shin", 0.2, 0.001, "0 0 -0.1", foot, "0 0 -0.2"),
            joint(f"{leg}_roll", "trunk", f"{leg}_mount", f"{x} {y} 0", "1 0 0", (-0.9, 0.9)),
            joint(f"{leg}_hip", f"{leg}_mount", f"{leg}_thigh"),
            joint(f"{leg}_knee", f"{leg}_thigh", f"{leg}_shin", "0 0 -0.2", limits=(-2.7, -0.5)),
        ]
    return robot(*parts)


def humanoid():
    """Its thighs and shins are 0.3 m long, its ankles have two axes, and its arms hang low."""
    parts = [link("pelvis", 10, 0.3, "0 0 0.2", '<box size="0.15 0.25 0.4"/>', "0 0 0.25")]
    for side, y in (("l", 0.1), ("r", -0.1)):
        parts += [
            link(f"{side}_mount", 0.5, 0.001),
            link(f"{side}_thigh", 2, 0.02, "0 0 -0.15"),
            link(f"{side}_shin", 1.5, 0.01, "0 0 -0.15"),
            link(f"{side}_cross", 0.1, 0.0001),
            link(
                f"{side}_foot", 0.5, 0.002, shape='<box size="0.2 0.08 0.02"/>', at="0.03 0 -0.04"
            ),
            joint(
                f"{side}_roll", "pelvis", f"{side}_mount", f"0 {y} 0", "1 0 0", (-1, 1), effort=90
            ),
            joint(f"{side}_hip", f"{side}_mount", f"{side}_thigh", effort=90),
            joint(
                f"{side}_knee",
                f"{side}_thigh",
                f"{side}_shin",
                "0 0 -0.3",
                limits=(0, 2),
                effort=90,
            ),
            joint(f"{side}_ankle", f"{side}_shin", f"{side}_cross", "0 0 -0.3", limits=(-1, 1)),
            joint(
                f"{side}_ankle_roll", f"{side}_cross", f"{side}_foot", axis="1 0 0", limits=(-1, 1)
            ),
            link(f"{side}_arm", 1, 0.01, "0 0 -0.2"),
            link(f"{side}_hand", 0.5, 0.005, "0 0 -0.2", BALL, "0 0 -0.4"),
            joint(f"{side}_shoulder", "pelvis", f"{side}_arm", f"0 {2 * y} 0.4"),
            joint(f"{side}_elbow", f"{side}_arm", f"{side}_hand", "0 0 -0.4"),
        ]
    return robot(*parts)


def hexapod():
    """Its legs point away from its middle, the first one to the front left."""
    parts = [link("trunk", 2, 0.02, shape='<cylinder radius="0.15" length="0.04"/>')]
    for leg in range(6):
        yaw = math.radians(30 + 60 * leg)
        at = f"{0.15 * math.cos(yaw)} {0.15 * math.sin(yaw)} 0"
        parts += [
            link(f"coxa{leg}", 0.05, 0.0001),
            link(f"femur{leg}", 0.1, 0.0003, "0.05 0 0"),
            link(f"tibia{leg}", 0.1, 0.0003, "0.07 0 0", BALL, "0.15 0 0"),
            joint(f"swing{leg}", "trunk", f"coxa{leg}", at, "0 0 1", (-1, 1), yaw),
            joint(f"lift{leg}", f"coxa{leg}", f"femur{leg}", "0.04 0 0"),
            joint(f"knee{leg}", f"femur{leg}", f"tibia{leg}", "0.1 0 0"),
        ]
    return robot(*parts)
