"""Exports a robot's run as C, and reports the time of one control step and the size of the code."""

import argparse
import subprocess
import tempfile

from contestants import BINARY

MAIN = r"""
#include <stdio.h>
#include <time.h>
#include "robot.h"

int main(void)
{
    enum { STEPS = 100000 };
    robot_robot robot;
    robot_sensors sensors = {.gravity = {0, 0, -1}, .command = {0.5f, 0, 0}};
    float targets[ROBOT_JOINTS];
    robot_reset(&robot);
    const clock_t started = clock();
    for (int step = 0; step < STEPS; step++) {
        robot_step(&robot, &sensors, targets);
        for (int i = 0; i < ROBOT_JOINTS; i++) sensors.angles[i] = targets[i];
    }
    printf("%.1f us a step\n", 1e6 * (clock() - started) / CLOCKS_PER_SEC / STEPS);
    return 0;
}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root_dir")
    root = parser.parse_args().root_dir
    with tempfile.TemporaryDirectory() as folder:
        flags = f"--root_dir={root}", "--format=c", f"--output={folder}/robot.c"
        subprocess.run([*BINARY, "export", *flags], check=True, capture_output=True)
        with open(f"{folder}/main.c", "w") as source:
            source.write(MAIN)
        for command in (
            "cc -std=c99 -O2 -c robot.c",
            "cc -std=c99 -O2 main.c robot.o -o main -lm",
            "./main",
            "size robot.o",
            "grep stack robot.h",
        ):
            subprocess.run(command.split(), cwd=folder, check=True)


if __name__ == "__main__":
    main()
