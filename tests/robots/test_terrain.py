import contextlib
import json

import numpy as np
import pytest
from helpers import bind, call
from toy_robots import dog

from antics import ConfigError
from antics.envs import Commands, Env, Locomotion, Terrain
from antics.envs.backends.registry import make_batch
from antics.envs.locomotion.terrain.ground import Ground
from antics.envs.simulation import Simulation
from antics.envs.symmetry import mirrored

KINDS = ["flat", "rough", "slopes", "stairs", "boxes"]
STILL = np.zeros((1, 12))


def ground_of(kind, seed=0, **settings):
    ground = Ground(Terrain([kind], levels=1, **settings), 1)
    ground.start_episode(0, np.random.default_rng(seed))
    return ground


def along(ground, direction, distances):
    return ground.heights(np.outer(distances, direction)[None])[0]


def test_stairs_lead_up_or_down_in_every_direction():
    signs = set()
    for seed in range(6):
        ground = ground_of("stairs", seed, stair_height=(0, 0.12))
        for direction in ((1, 0), (0, -1), (-1, 1)):
            heights = along(ground, direction, 0.3 * np.arange(8))
            np.testing.assert_allclose(
                abs(heights), 0.12 * np.array([0, 0, 1, 2, 3, 4, 5, 6]), atol=1e-9
            )
            signs.add(np.sign(heights[-1]))
    assert signs == {-1, 1}


def test_slopes_have_no_steps_and_reach_their_steepness():
    distances = np.arange(0, 20, 0.01)
    heights = along(ground_of("slopes", slope=(0, 0.15)), np.sqrt([0.5, 0.5]), distances)
    assert np.abs(np.diff(heights) / 0.01).max() == pytest.approx(0.15)


def test_a_height_map_is_followed_as_it_was_saved(tmp_path):
    x, y = np.meshgrid(*[0.05 * np.arange(600)] * 2, indexing="ij")
    np.save(tmp_path / "ramp.npy", 0.1 * x - 0.2 * y)
    ground = ground_of("map", height_map=str(tmp_path / "ramp.npy"))
    assert along(ground, (1, 0), [0.1, 0.4]) == pytest.approx([0.01, 0.04])
    assert along(ground, (0, 1), [0.4]) == pytest.approx([-0.08])
    for text in ("\ufeff0,0\r\n0.1,0.1\r\n", "0;0\n0,1;0,1", "0 0\n1e-1\t0.1"):
        (tmp_path / "steps.csv").write_bytes(text.encode())
        ground = ground_of("map", height_map=str(tmp_path / "steps.csv"), map_spacing=0.3)
        assert abs(along(ground, (1, 0), [0.1, 0.2, 0.5])) == pytest.approx([0, 0.1, 0])
    (tmp_path / "steps.csv").write_text("x,y\n0,0")
    with pytest.raises(ConfigError, match="no table of numbers"):
        ground_of("map", height_map=str(tmp_path / "steps.csv"))


def test_a_map_in_millimetres_is_refused(simulated, tmp_path):
    np.save(tmp_path / "yard.npy", [[0, 0], [20, 20]])
    terrain = Terrain(["map"], height_map=str(tmp_path / "yard.npy"), map_spacing=0.3)
    with pytest.raises(ConfigError, match="rises by 20 m"):
        simulated(dog(), terrain=terrain)


@pytest.mark.parametrize("kind", KINDS)
def test_the_physics_has_the_ground_that_the_scan_shows(simulated, kind):
    terrain = Terrain([kind], levels=1, stair_height=(0.05, 0.05))
    batch = simulated(
        dog(), terrain=terrain, stiffness=40, damping=2, commands=Commands(standing=1)
    )
    place = np.array([[[25.95, -3.1]]])
    batch.worlds.positions[0, :3] = *place[0, 0], batch.ground.heights(place)[0, 0] + 0.42
    for _ in range(60):
        batch.step(STILL)
    state = batch.state
    assert state.foot_contacts.sum() >= 3
    assert np.abs(state.foot_heights[state.foot_contacts]).max() < 0.012
    under_trunk = batch.ground.heights(state.position[:, None, :2])[0, 0]
    assert state.scan[0, 22] == pytest.approx(
        under_trunk - state.position[0, 2] + state.standing_height
    )


def test_the_scan_is_mirrored_from_side_to_side(simulated):
    task = simulated(dog(), terrain=Terrain(["flat"])).task
    maps = task.symmetries[0].describe(task.observation_space, task.action_space)
    start = task.observation_space["privileged"].shape[0]
    entries = np.arange(len(maps["observation"]["signs"]), dtype=float) - start
    assert mirrored(entries, maps["observation"])[start : start + 7].tolist() == [
        4,
        3,
        2,
        1,
        0,
        9,
        8,
    ]


def test_a_robot_that_only_stands_goes_down_and_one_that_gets_on_goes_up(simulated):
    def carry(robot):
        robot.push([0.5 * is_carried, 0])

    carry.seconds = (0.1, 0.1)
    forwards = Commands(forwards=(0.2, 0.2), sideways=(0, 0), yaw_rate=(0, 0), standing=0)
    is_carried = False
    batch = simulated(
        dog(),
        terrain=Terrain(["flat"]),
        commands=forwards,
        episode_seconds=0.4,
        events={"carry": carry},
    )
    batch.ground.levels[0] = 3
    for is_carried, level in ((False, 2), (True, 3)):
        *_, last = (batch.step(STILL) for _ in range(20))
        assert (last.infos[0]["is_success"], last.infos[0]["fall"]) == (is_carried, 0)
        batch.step(STILL)
        assert batch.ground.levels[0] == level


def test_success_on_one_kind_of_ground_leaves_the_level_of_the_others():
    ground = Ground(Terrain(["flat", "stairs", "flat"]), 1)
    ground.move_level(0, has_succeeded=True, random=np.random.default_rng(0))
    assert ground.reached.tolist() == [[1, 0, 1]]


@pytest.mark.parametrize("seed", range(6))
def test_levels_and_episodes_survive_a_resume(tmp_path, seed):
    (tmp_path / "dog.urdf").write_text(dog())
    env = Env(Locomotion(str(tmp_path / "dog.urdf"), terrain=Terrain(KINDS)))
    actions = np.float32(np.random.default_rng(0).normal(0, 0.2, (41, 3, 12)))
    with (
        contextlib.closing(make_batch(env, 3)) as first,
        contextlib.closing(make_batch(env, 3)) as second,
    ):
        original, resumed = (Simulation(each, lambda: None) for each in (first, second))
        original.seed([seed])
        original.current()
        first.ground.levels[:] = 3, 5, 7
        first.ground.reached[:] = [[3], [5], [7]]
        for step, action in enumerate(actions[:-1]):
            original.step(action, {9: [0], 24: [1], 39: [2]}.get(step, []))
        original.mark()
        resumed.restore(original.snapshot())
        assert second.ground.levels.tolist() == first.ground.levels.tolist()
        assert second.ground.reached.tolist() == first.ground.reached.tolist()
        assert first.ground.levels.any()
        assert (resumed.step(actions[-1], [0]) == original.step(actions[-1], [0])).all()


def test_a_run_on_terrain_keeps_its_map_and_reports_by_kind_and_level(tmp_path):
    (tmp_path / "dog.urdf").write_text(dog())
    (tmp_path / "map.csv").write_text("0,0.05\n0.05,0\n")
    call("robot", tmp_path / "dog.urdf", "--terrain=rough", f"--output={tmp_path}/dog.gin").expect(
        0
    )
    root = f"--root_dir={tmp_path}/run"
    small = [
        *bind("Env.count=2", "Env.max_episode_steps=3", "Evaluation.episodes=1", "PPO.epochs=1"),
        *bind("Terrain.kinds=['stairs', 'map']", f"Terrain.height_map='{tmp_path}/map.csv'"),
        *bind("Terrain.map_spacing=0.3", "Terrain.levels=2", "PPO.minibatch_size=None"),
    ]
    call("train", root, f"--gin_file={tmp_path}/dog.gin", "--steps=10", *small).expect(0)
    (tmp_path / "map.csv").unlink()
    video = f"--video={tmp_path}/dog.gif"
    report = call("eval", root, "--json", "--episodes=30", video).json()
    assert {
        "info/stairs/success",
        "info/map/velocity_error",
        "info/level_1/success",
    } <= report.keys()
    assert 0.25 < report["info/level"] < 0.75
    call("export", root, "--format=c", f"--output={tmp_path}/dog.c").expect(0)
    assert "float scan[45];" in (tmp_path / "dog.h").read_text()
    assert len(json.loads((tmp_path / "dog.c.json").read_text())["robot"]["scan_points"]) == 45


def test_motors_and_the_centre_of_mass_are_changed_in_the_physics(simulated):
    def torques(event):
        batch = simulated(dog(), events={"event": event}, substeps=1, effort=10, speed=1e3)
        batch.step(np.float32([[0.2, 1] + [0] * 10]))
        return batch.state.torques[0, :2]

    assert torques(lambda robot: robot.scale_motors(0.5, 1, 0.7)) == pytest.approx([2.5, 7])

    def pitch(forwards):
        events = {"shift": lambda robot: robot.move_centre_of_mass(np.array([forwards, 0, 0]))}
        batch = simulated(dog(), events=events, commands=Commands(standing=1), damping=2)
        for _ in range(40):
            batch.step(STILL)
        return batch.state.gravity[0, 0]

    assert pitch(0.1) > pitch(0) + 0.005
