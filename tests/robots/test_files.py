"""A robot is simulated as its file says, or the file is refused with the cause."""

import io
import re
import zipfile

import numpy as np
import pytest
import trimesh
from toy_robots import BALL, dog, link, with_parts

from antics.envs import Locomotion
from antics.envs.locomotion.description.reading import read_archive

DOG = dog()
KNEE_LIMITS = 'lower="-2.7" upper="-0.5"'
SHELL = trimesh.creation.box((0.4, 0.2, 0.1))
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"
MJCF_LEG = """
<body name="{leg}_thigh" pos="{x} {y} 0">
  <joint name="{leg}_hip" range="-90 140" armature="0.03" damping="0.2" frictionloss="0.1"/>
  <geom fromto="0 0 0 0 0 -0.2"/>
  <body name="{leg}_shin" pos="0 0 -0.2">
    <joint name="{leg}_knee" range="-150 -30"/>
    <geom fromto="0 0 0 0 0 -0.2"/>
  </body>
</body>"""
HIPS = {"FL": (0.3, 0.12), "FR": (0.3, -0.12), "RL": (-0.3, 0.12), "RR": (-0.3, -0.12)}
MJCF = f"""<mujoco>
<option gravity="0 0 -1" timestep="0.0001"/>
<default>
  <joint axis="0 1 0"/><geom type="capsule" size="0.02"/><motor ctrlrange="-1 1" gear="25"/>
</default>
<worldbody>
  <geom type="plane" size="1 1 1"/>
  <body name="toy" pos="1 1 0"><freejoint/><geom type="sphere"/></body>
  <body name="trunk" pos="0 0 3"><freejoint/><geom type="box" size="0.2 0.1 0.04"/>
    {"".join(MJCF_LEG.format(leg=leg, x=x, y=y) for leg, (x, y) in HIPS.items())}
  </body>
</worldbody>
<actuator>
  {"".join(f'<motor joint="{leg}_{joint}"/>' for joint in ("knee", "hip") for leg in HIPS)}
</actuator>
</mujoco>"""


def hold(batch, action, steps):
    for _ in range(steps):
        batch.step(np.float32([action]))
    return batch.state


def test_fixed_links_become_one_body_with_their_joint_inertia(simulated):
    turned = '<parent link="trunk"/><child link="load"/><origin xyz="0 0 1"/>'
    text = with_parts(
        DOG, link("load", 5, 0.15), f'<joint name="bolt" type="fixed">{turned}</joint>'
    )
    trunk = simulated(text).worlds.model.body(1)
    assert trunk.mass == pytest.approx(10)
    assert trunk.ipos == pytest.approx([0, 0, 0.5])
    across = 0.05 + 0.15 + 2 * 5 * 0.5**2
    assert sorted(trunk.inertia) == pytest.approx([0.2, across, across])


@pytest.mark.parametrize(
    "moments", ['ixx="0.003" iyy="0.001" izz="0.0001"', 'ixx="0.003" iyy="0" izz="0"']
)
def test_an_impossible_inertia_is_mended_and_named(survey, simulated, moments):
    text = DOG.replace('ixx="0.003" iyy="0.003" izz="0.003"', moments)
    report = survey(text).json()
    assert report["stands"]
    assert any("inertia" in note and "FL_thigh" in note for note in report["notes"])
    least, middle, most = sorted(simulated(text).worlds.model.body("FL_thigh").inertia)
    assert least > 0
    assert 0.001 < most <= 1.001 * (least + middle)


def test_an_inertia_far_too_large_for_its_link_is_shrunk_and_named(survey, simulated):
    text = DOG.replace('ixx="0.003" iyy="0.003" izz="0.003"', 'ixx="3" iyy="3" izz="3"')
    assert any("inertia" in note and "FL_thigh" in note for note in survey(text).json()["notes"])
    thigh = simulated(text).worlds.model.body("FL_thigh")
    assert 1e-4 < thigh.inertia.max() < thigh.mass * 0.2**2


def test_an_earlier_run_opens_with_a_urdf_that_is_now_refused():
    text = DOG.replace(KNEE_LIMITS, 'lower="-150" upper="-30"', 1)
    text = text.replace('type="revolute"', 'type="continuous"', 1)
    text = with_parts(text, link("load", 1, 0.01), link("load", 2, 0.01), link("lid", 1, 0.01))
    for part in ("load", "lid"):
        ends = f'<parent link="trunk"/><child link="{part}"/>'
        text = with_parts(text, f'<joint name="bolt" type="fixed">{ends}</joint>')
    with zipfile.ZipFile(stored := io.BytesIO(), "w") as archive:
        archive.writestr("robot.urdf", text)
    files = read_archive(stored.getvalue())
    assert len(files.facts.motors) == 12
    assert files.spec(with_visuals=False).body("load").mass == 2


def test_a_mimic_joint_follows_its_leader_and_has_no_action(simulated):
    text = DOG.replace(
        '<child link="FL_shin"/>', '<child link="FL_shin"/><mimic joint="FL_hip" multiplier="-2"/>'
    )
    batch = simulated(text)
    assert "FL_knee" not in batch.robot.joints
    hold(batch, [0, 0.3] + [0] * 9, steps=30)
    _, hip, knee = batch.worlds.positions[0, 7:10]
    assert hip > 0.85
    assert knee == pytest.approx(-2 * hip, abs=0.03)


def test_a_slow_servo_is_no_faster_than_its_limit(simulated):
    batch = simulated(DOG.replace('velocity="20"', 'velocity="1"'), stiffness=60, damping=2)
    state = hold(batch, [0, 1, -1] + [0] * 9, steps=20)
    assert state.angles[0, 1:3] == pytest.approx([0.4, -0.4], abs=0.06)


def test_a_locked_joint_stays_at_its_angle_and_swapped_limits_hold(survey, simulated):
    locked = DOG.replace('lower="-0.9" upper="0.9"', 'lower="0.1" upper="0.1"', 1)
    text = locked.replace(KNEE_LIMITS, 'lower="-0.5" upper="-2.7"')
    report = survey(text).json()
    assert "FL_roll" not in report["joints"]
    assert re.search("locked.*FL_roll.*Swapped.*FL_knee", " ".join(report["notes"]))
    model = simulated(text).worlds.model
    assert model.body("FL_thigh").quat == pytest.approx(
        [np.cos(0.05), np.sin(0.05), 0, 0], abs=1e-5
    )
    assert model.joint("FL_knee").range.tolist() == [-2.7, -0.5]


def test_damping_friction_and_a_quaternion_are_read(simulated):
    text = DOG.replace("<limit", '<dynamics damping="0.3" friction="0.2"/><limit')
    text = text.replace('xyz="0.3 0.12 0" rpy="0 0 0"', 'xyz="0.3 0.12 0" quat_xyzw="0.1 0 0 1"')
    model = simulated(text).worlds.model
    assert (model.joint("FL_hip").damping, model.joint("FL_hip").frictionloss) == (0.3, 0.2)
    assert model.body("FL_mount").quat == pytest.approx([0.995, 0.0995, 0, 0], abs=1e-3)


def test_only_the_missing_effort_is_guessed(survey):
    report = survey(DOG.replace('effort="30"', 'effort="0"', 1)).json()
    limits = report["effort_limits"]
    assert limits.pop("FL_roll") == 27  # 0.7 of 9.8 kg's weight times 0.4 m.
    assert set(limits.values()) == {30}
    assert any(note.endswith("has none: FL_roll.") for note in report["notes"])


@pytest.mark.parametrize("kind", ["stl_ascii", "stl", "obj", "dae"])
def test_a_mesh_in_its_package_collides(simulated, tmp_path, kind):
    name = f"shell.{kind[:3]}"
    (tmp_path / "meshes").mkdir()
    SHELL.export(tmp_path / "meshes" / name, kind)
    batch = simulated(dog(trunk=f'<mesh filename="package://toy/meshes/{name}"/>'), effort=0.01)
    while batch.step(np.zeros((1, 12))).rows["discount"][0]:
        assert batch.state.seconds[0] < 2
    assert sorted(batch.worlds.model.geom_aabb[1, 3:]) == pytest.approx([0.05, 0.1, 0.2])


def test_only_meshes_that_load_are_stored(tmp_path):
    (tmp_path / "secret").write_text("SECRET")
    (tmp_path / "shell.stl").symlink_to(tmp_path / "secret")
    visual = '<visual><geometry><mesh filename="shell.stl"/></geometry></visual></link>'
    (tmp_path / "dog.urdf").write_text(DOG.replace("</link>", visual, 1))
    with zipfile.ZipFile(io.BytesIO(Locomotion(str(tmp_path / "dog.urdf")).archive)) as archive:
        assert sorted(archive.namelist()) == ["facts.json", "robot.xml"]
        assert not any(b"SECRET" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (DOG.replace("\n", "\r\n"), "utf-8-sig"),
        (DOG, "utf-16"),
        (DOG.replace('"1.0"', '"0.0"') + "\0", "utf-8"),
        (DOG.replace("UTF-8", "GB2312").replace("<link", "<!-- 腿 --><link"), "gb2312"),
    ],
    ids=["windows", "powershell", "sloppy", "gb2312"],
)
def test_a_file_as_people_save_it_gives_the_same_robot(survey, text, encoding):
    assert survey(text, encoding=encoding).json() == survey(DOG).json()


def test_xacro_is_expanded_with_its_includes(survey, tmp_path):
    namespace = 'xmlns:xacro="http://www.ros.org/wiki/xacro"'
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/sizes.xacro").write_text(
        f'<robot {namespace}><xacro:property name="leg" value="0.4"/></robot>'
    )
    include = '<xacro:include filename="$(find toy)/sizes.xacro"/>'
    text = DOG.replace('name="toy">', f'name="toy" {namespace}>{include}').replace(
        "-0.2", "${-leg/2}"
    )
    assert survey(text, "toy/urdf/dog.urdf.xacro").json() == survey(DOG).json()


@pytest.mark.parametrize(
    "formula",
    [
        "${(lambda: ().__class__.__name__)()}",
        "${python.vars(python.type(1))}",
        "${(x for x in []).gi_frame}",
    ],
)
def test_a_macro_that_is_more_than_a_formula_is_refused(survey, formula):
    namespace = 'xmlns:xacro="http://www.ros.org/wiki/xacro"'
    text = DOG.replace('name="toy">', f'name="toy" {namespace}>').replace("-0.2", formula)
    survey(text, "dog.xacro").expect(2, "may only compute")


def test_mjcf_gives_its_robot_without_its_scene_and_with_its_motors(survey, simulated):
    report = survey(MJCF, "scene.xml").json()
    assert report["joints"][:5] == ["FL_knee", "FR_knee", "RL_knee", "RR_knee", "FL_hip"]
    assert set(report["effort_limits"].values()) == {25}
    assert report["armature"]["FL_hip"] == 0.03
    assert report["stands"]
    model = simulated(MJCF).worlds.model
    assert model.joint("FL_knee").range == pytest.approx(np.radians([-150, -30]), abs=1e-4)
    assert (model.nq, model.opt.gravity[2]) == (7 + 8, -9.81)


BAD_FILES = {
    "cut": (DOG[:900], "no well-formed XML"),
    "other": ("<html/>", "is no robot's file"),
    "link": (DOG.replace('<child link="FR_shin"/>', '<child link="shin"/>'), "is no link: 'shin'"),
    "number": (DOG.replace('value="5"', 'value="heavy"'), "heavy"),
    "infinite": (DOG.replace('value="5"', 'value="inf"'), "inf"),
    "comma": (dog(trunk='<box size="0,4 0,2 0,1"/>'), "0,4 0,2 0,1"),
    "joint twice": (DOG.replace("FR_knee", "FL_knee"), "2 joints named 'FL_knee'"),
    "link twice": (with_parts(DOG, link("FL_shin", 1, 1)), "2 links named 'FL_shin'"),
    "degrees": (DOG.replace(KNEE_LIMITS, 'lower="-155" upper="-29"'), "look like degrees"),
    "lost mesh": (dog(foot='<mesh filename="package://dog/toe.obj"/>'), "package://dog/toe.obj"),
    "lfs": (dog(trunk='<mesh filename="pointer.stl"/>'), "LFS"),
    "no foot": (re.sub(f"<collision>((?!<collision>).)*{BALL}.*</collision>", "", DOG), "FL_shin"),
    "millimetres": (dog(trunk='<box size="400 200 100"/>'), "Lengths must be in metres"),
    "macro": (DOG.replace("-0.2", "${length}"), "length"),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_a_bad_file_gets_its_cause_and_nothing_is_written(survey, tmp_path, fault):
    text, words = BAD_FILES[fault]
    (tmp_path / "pointer.stl").write_text(LFS_POINTER)
    survey(text).expect(2, words)
    assert not (tmp_path / "robot.gin").exists()
