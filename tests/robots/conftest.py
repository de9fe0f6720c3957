import contextlib

import pytest
from helpers import call

from antics.envs import Env, Locomotion, Randomization
from antics.envs.backends.registry import make_batch


@pytest.fixture
def survey(tmp_path):
    """Writes a robot's file, and runs `antics robot --json` on it."""

    def run(text, name="robot.urdf", encoding="utf-8"):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode(encoding))
        (tmp_path / "robot.gin").unlink(missing_ok=True)
        return call("robot", file, f"--output={tmp_path}/robot.gin", "--json")

    return run


@pytest.fixture
def simulated(tmp_path):
    """Returns a batch of one robot from this text, with nothing random, after its reset."""
    with contextlib.ExitStack() as batches:

        def make(text, **settings):
            file = tmp_path / "simulated.xml"
            file.write_text(text)
            settings.setdefault("step_assist", 0)
            events = dict.fromkeys(["friction", "mass", "delay", "start_angles", "push"])
            events |= dict.fromkeys(["centre_of_mass", "motor_strength", "gains"])
            settings["events"] = events | settings.get("events", {})
            task = Locomotion(
                str(file), randomization=Randomization(noise=0, sensor_bias=0), **settings
            )
            batch = batches.enter_context(contextlib.closing(make_batch(Env(task), 1)))
            batch.reset([0])
            return batch

        yield make
