"""What `antics robot` makes of a robot's shape, and how a user overrides that."""

import re

import mujoco
import numpy as np
import pytest
from helpers import call
from toy_robots import BALL, dog, hexapod, humanoid, joint, link, robot, with_parts

from antics import ConfigError
from antics.base import gin_text
from antics.envs.locomotion.description import source

DOG = dog()
DOG_FEET = ["FL_shin", "FR_shin", "RL_shin", "RR_shin"]


def under_a_root(text, origin):
    mount = f'<parent link="root"/><child link="trunk"/><origin {origin}/>'
    return with_parts(text, '<link name="root"/>', f'<joint name="j" type="fixed">{mount}</joint>')


def test_the_a1_gets_its_maker_s_pose_and_gains_with_no_meshes_at_hand(survey, tmp_path):
    text = source.read("pybullet_data/a1/a1.urdf").decode()
    report = survey(text, "it's a dog.urdf").json()
    assert (report["mirror"], report["stands"]) == (True, True)
    written = gin_text.values((tmp_path / "robot.gin").read_text())
    assert list(written["Locomotion.pose"].values()) == [0, 0.75, -1.5] * 4
    assert written["Locomotion.feet"] == ["FR_toe", "FL_toe", "RR_toe", "RL_toe"]
    assert (written["Locomotion.stiffness"], written["Locomotion.damping"]) == (24, 0.48)
    assert written["Locomotion.gait_phases"] == [0, 0.5, 0.5, 0]


@pytest.mark.parametrize("name", ["quadruped/spirit40", "mini_cheetah/mini_cheetah"])
def test_other_makers_robots_stand(name, tmp_path):
    output = f"--output={tmp_path}/dog.gin"
    report = call("robot", f"pybullet_data/{name}.urdf", output).expect(0).out
    assert "It stood" in report
    assert "a mirror symmetry" in report


def test_a_humanoid_stands_on_flat_soles_with_its_arms_held(survey):
    report = survey(humanoid()).json()
    assert report["feet"] == ["l_foot", "r_foot"]
    assert report["held_joints"] == ["l_shoulder", "l_elbow", "r_shoulder", "r_elbow"]
    assert report["leg_length"] == pytest.approx(0.6)
    assert report["standing_height"] == pytest.approx(0.94 * 0.6 + 0.05, abs=0.005)
    hip, knee, ankle = (report["pose"][f"l_{name}"] for name in ("hip", "knee", "ankle"))
    assert knee == pytest.approx(2 * np.arccos(0.94), abs=0.03)
    assert hip + knee + ankle == pytest.approx(0, abs=0.015)
    assert (report["mirror"], report["stands"]) == (True, True)


def test_a_hexapod_has_six_feet_in_two_tripods(survey):
    report = survey(hexapod()).json()
    assert report["feet"] == [f"tibia{leg}" for leg in range(6)]
    assert report["gait_phases"] == [0.5, 0] * 3
    assert report["pose"]["lift0"] + report["pose"]["knee0"] == pytest.approx(np.pi / 2, abs=0.02)
    assert (report["mirror"], report["stands"]) == (True, True)


def test_antennas_are_no_feet(survey):
    antennas = []
    for side, y in (("left", 0.05), ("right", -0.05)):
        antennas += [
            link(f"{side}_stalk", 0.01, 1e-5),
            link(f"{side}_tip", 0.01, 1e-5, shape=BALL, at="0 0 0.15"),
            joint(f"{side}_1", "trunk", f"{side}_stalk", f"0.2 {y} 0.05", limits=(-1, 1)),
            joint(f"{side}_2", f"{side}_stalk", f"{side}_tip", "0 0 0.15", limits=(-1, 1)),
        ]
    assert survey(with_parts(DOG, *antennas)).json()["feet"] == DOG_FEET


def test_wheels_and_a_lone_arm_are_refused(survey):
    wheels = []
    for shin in DOG_FEET:
        axle = joint(f"{shin}_axle", shin, f"{shin}_tyre", "0 0 -0.2")
        wheels += [link(f"{shin}_tyre", 0.2, 0.001, shape='<sphere radius="0.06"/>')]
        wheels += [axle.replace("revolute", "continuous")]
    survey(with_parts(DOG, *wheels)).expect(2, "'FL_shin_axle' turns a wheel")
    links = [link(name, 1, 0.01, shape=BALL, at="0 0 0.2") for name in "abc"]
    arm = robot(*links, joint("1", "a", "b", "0 0 0.2"), joint("2", "b", "c", "0 0 0.2"))
    survey(arm).expect(2, "has no legs")


@pytest.mark.parametrize(
    ("origin", "forwards", "up"),
    [('xyz="0 0 0.35"', "x", "z"), ('rpy="-1.5708 0 0"', "x", "y"), ('rpy="0 0 1.5708"', "y", "z")],
    ids=["footprint", "y up", "y forwards"],
)
def test_the_frame_of_the_file_s_root_does_not_matter(survey, origin, forwards, up):
    report = survey(under_a_root(DOG, origin)).json()
    assert (report["forwards"], report["up"]) == (forwards, up)
    assert report["standing_height"] == pytest.approx(0.73 * 0.4 + 0.02, abs=0.002)
    assert report["pose"] == survey(DOG).json()["pose"]
    assert report["stands"]


def test_a_robot_that_cannot_stand_gets_its_file_and_the_true_cause(survey, tmp_path):
    weak = survey(DOG.replace('effort="30"', 'effort="1"')).json()
    assert re.search(r"(hip|knee)' is too weak.*Locomotion.effort", weak["notes"][-1])
    assert (tmp_path / "robot.gin").exists()
    nose_heavy = DOG.replace('<origin xyz="0 0 0"/><mass', '<origin xyz="1 0 0"/><mass', 1)
    assert "centre of mass" in survey(nose_heavy).json()["notes"][-1]


def test_an_edited_experiment_is_checked_again(survey, tmp_path):
    survey(DOG.replace("0.3 ", "0.18 ")).expect(0)
    experiment = tmp_path / "robot.gin"
    assert "It stood" in call("robot", experiment).expect(0).out
    text = experiment.read_text()
    experiment.write_text(text + "Locomotion.stiffness = 2\n")
    assert "Raise Locomotion.stiffness" in call("robot", experiment).expect(0).out
    experiment.write_text(text + "Locomotion.stifness = 2\n")
    call("robot", experiment).expect(2, "Locomotion.stiffness")


def test_joints_are_chosen_ordered_and_tuned_by_pattern(simulated):
    stiffness = {"*": 10, "*knee*": 20, "FL_knee": 30}
    batch = simulated(DOG, joints=["*_knee", "R?_hip"], stiffness=stiffness, pose={"*roll": 0.1})
    record = batch.task.robot
    assert record["joints"] == ["FL_knee", "FR_knee", "RL_knee", "RR_knee", "RL_hip", "RR_hip"]
    assert record["stiffness"] == [30, 20, 20, 20, 10, 10]
    assert record["held_joints"]["FR_roll"] == 0.1
    batch.step(np.float32([[0, 0, 0, 0, 0.3, 0]]))
    assert batch.state.angles[0].argmax() == 4
    with pytest.raises(ConfigError, match=r"'\*elbow\*', which is no joint"):
        simulated(DOG, joints=["*elbow*"])


def test_legs_do_not_pass_through_each_other(simulated):
    def hang(robot):
        """Keeps it in the air."""
        robot.push([0, 0, 9.81 * 0.02])

    hang.seconds = (0, 0)
    batch = simulated(DOG, events={"hang": hang})
    batch.worlds.positions[0, 2] = 2
    inwards = [-0.6, 0, 0, 0.6, 0, 0] * 2
    model = batch.worlds.model
    data = mujoco.MjData(model)
    gaps = []
    for _ in range(40):
        batch.step(np.float32([inwards]))
        data.qpos = batch.worlds.positions[0]
        mujoco.mj_kinematics(model, data)
        left, right = (
            np.linspace(data.body(shin).xpos, data.site(f"antics/foot_{foot}").xpos, 50)
            for foot, shin in enumerate(DOG_FEET[:2])
        )
        gaps.append(np.linalg.norm(left[:, None] - right, axis=-1).min())
    assert 0.015 < min(gaps) < 0.07


def test_a_robot_whose_left_legs_are_on_the_right_faces_the_other_way(survey):
    assert survey(under_a_root(DOG, 'rpy="0 0 3.14159"')).json()["forwards"] == "-x"


def test_a_thigh_is_no_foot_and_a_user_s_terms_are_tried(survey, tmp_path):
    survey(DOG).expect(0)
    experiment = tmp_path / "robot.gin"
    text = experiment.read_text()
    experiment.write_text(text + "Locomotion.feet = ['*_thigh']\n")
    call("robot", experiment).expect(2, "'FL_thigh', which is not at the end")
    experiment.write_text(text + "Locomotion.events = {'pushes': None}\n")
    call("robot", experiment).expect(2, "removes 'pushes'")
