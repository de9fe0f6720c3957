"""The PyBullet walkers that have a fast batched implementation, as data."""

import dataclasses
import math

from ..symmetry import Symmetry

PHYSICS_CLIENT_BYTES = 29 << 20  # The memory of one PyBullet world.


@dataclasses.dataclass(frozen=True)
class Robot:
    model: str  # An MJCF file that ships with pybullet.
    power: float
    feet: tuple[str, ...]
    gears: dict[str, float] = dataclasses.field(default_factory=dict)  # Where not 100.
    # A robot is alive, and earns 1 instead of -1, while it keeps to these three limits.
    min_height: float = -math.inf
    max_pitch: float = math.inf
    must_not_touch: tuple[str, ...] = ()
    ends_on_fall: bool = True
    # The reference adds up the positions of all parts. Where some lie midway between others, these
    # weights on fewer of them give the same sum, and save reading the rest.
    position_weights: dict[str, float] = dataclasses.field(default_factory=dict)
    symmetries: tuple[Symmetry, ...] = ()


_ANT_FEET = "front_left_foot", "front_right_foot", "left_back_foot", "right_back_foot"
_ANT_ANKLES = "link0_5", "link0_10", "link0_15", "link0_20"
# An observation has 8 entries for the body, an angle and a speed for each joint, and the feet.
_ANT_MIRROR = Symmetry(
    observations=[
        *range(8), *range(20, 24), *range(16, 20), *range(12, 16), *range(8, 12), 27, 26, 25, 24,
    ],
    # The bearing's sine, the side speed, the roll, and the hips.
    negated_observations=[1, 4, 6, 8, 9, 12, 13, 16, 17, 20, 21],
    actions=[6, 7, 4, 5, 2, 3, 0, 1],
    negated_actions=[0, 2, 4, 6],
)  # fmt: skip
_OTHER_LEG = Symmetry(
    observations=[*range(8), *range(14, 20), *range(8, 14), 21, 20], actions=[3, 4, 5, 0, 1, 2]
)

ROBOTS = {
    "AntBulletEnv-v0": Robot(
        "ant.xml",
        power=2.5,
        feet=_ANT_FEET,
        min_height=0.26,
        position_weights={
            "torso": 1,
            # These two stand in for the centre, where the torso's own reading is slightly off.
            "front_left_leg": 5,
            "left_back_leg": 5,
            **dict.fromkeys(_ANT_ANKLES, 1.5),
            **dict.fromkeys(_ANT_FEET, 1),
        },
        symmetries=(_ANT_MIRROR,),
    ),
    "HalfCheetahBulletEnv-v0": Robot(
        "half_cheetah.xml",
        power=0.9,
        feet=("ffoot", "fshin", "fthigh", "bfoot", "bshin", "bthigh"),
        gears={"bthigh": 120, "bshin": 90, "bfoot": 60, "fthigh": 140, "fshin": 60, "ffoot": 30},
        max_pitch=1.0,
        must_not_touch=("fshin", "fthigh", "bshin", "bthigh"),
        ends_on_fall=False,
    ),
    "HopperBulletEnv-v0": Robot(
        "hopper.xml", power=0.75, feet=("foot",), min_height=0.8, max_pitch=1.0
    ),
    "Walker2DBulletEnv-v0": Robot(
        "walker2d.xml",
        power=0.4,
        feet=("foot", "foot_left"),
        gears={"foot_joint": 30, "foot_left_joint": 30},
        min_height=0.8,
        max_pitch=1.0,
        symmetries=(_OTHER_LEG,),
    ),
}
