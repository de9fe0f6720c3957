"""Usage: antics robot FILE [--output=robot.gin] [--terrain=rough] [--json]

Writes an experiment in which the robot of a URDF, xacro or MJCF file learns to follow velocity
commands, and reports what it found and what it guessed. Given such an experiment, as after you
have edited it, it checks that again and writes nothing.
"""

import dataclasses
import json
import os
from pathlib import Path

from absl import flags

from ...base.errors import ConfigError
from ...envs.locomotion.description import source
from ...runs.storage import write_file

TAKES_ARGUMENTS = True


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("output", "robot.gin", "The gin file to write.", flag_values=values)
    terrain = "The ground: flat, or rough with slopes, stairs and boxes."
    flags.DEFINE_enum("terrain", "flat", ["flat", "rough"], terrain, flag_values=values)
    flags.DEFINE_bool("json", False, "Print the report as JSON.", flag_values=values)


def run(values: flags.FlagValues, *files: str) -> str:
    if len(files) != 1:
        raise ConfigError("Give one URDF, xacro, MJCF or gin file: antics robot FILE")
    (file,) = files
    is_experiment = file.endswith(".gin")
    if is_experiment and (values["output"].present or values["terrain"].present):
        raise ConfigError(f"{file} is only checked, so it takes no --output and no --terrain.")
    if not values.output.endswith(".gin"):
        raise ConfigError(f"--output must end in .gin, not '{values.output}'.")
    source.check_extra("antics robot")
    # Late, as these import MuJoCo.
    from ...envs.locomotion.gin_settings import read_settings
    from ...envs.locomotion.robot import LeggedRobot
    from ...envs.locomotion.survey import experiment, guessing, report

    on_terrain = values.terrain == "rough"
    if is_experiment:
        settings = read_settings(file)
    elif os.path.exists(file):
        # Absolute, to work from any folder.
        settings = guessing.guess_settings(os.path.abspath(file), on_terrain)
    else:  # It may name a robot that comes with PyBullet.
        settings = guessing.guess_settings(file, on_terrain)
    robot = LeggedRobot(settings)
    findings = report.report_on(settings, robot, is_guess=not is_experiment)

    text = str(findings)
    if not is_experiment:
        gin = experiment.as_gin(settings, robot, on_terrain)
        _write_unless_edited(values.output, gin.encode())
        if findings.stands:
            text += f"\nWrote {values.output}. Train with --gin_file={values.output}"
        else:
            text += f"\nWrote {values.output}. Edit it, and check it: antics robot {values.output}"
    return json.dumps(dataclasses.asdict(findings)) if values.json else text


def _write_unless_edited(output: str, experiment: bytes) -> None:
    if os.path.isfile(output) and Path(output).read_bytes() != experiment:
        raise ConfigError(f"{output} exists, and may hold your edits. Use another --output.")
    write_file(output, experiment)
