"""Callbacks that act at a given step."""

import os
import signal

import gin


class At:
    """Calls a function once, at the first update at or past a step."""

    def __init__(self, step, function, *arguments, **settings):
        self.step, self.act = step, lambda: function(*arguments, **settings)

    def on_update(self, run, metrics):
        if self.act and run.steps >= self.step:
            act, self.act = self.act, None
            act()


@gin.configurable
class Interrupt:
    """Sends its own process SIGTERM at the first update at or past each of these steps."""

    def __init__(self, at=()):
        self.at = at

    def on_start(self, run):
        self.ahead = [step for step in self.at if step > run.steps]

    def on_update(self, run, metrics):
        if self.ahead and run.steps >= self.ahead[0]:
            os.kill(os.getpid(), signal.SIGTERM)


class InterruptSoon:
    """Sends its own process SIGTERM three env steps after the first update at or past `at`."""

    at = None

    def on_update(self, run, metrics):
        if self.at is None or run.steps < self.at:
            return
        from antics.envs.simulation import Simulation

        step, countdown = Simulation.step, [3]

        def step_and_count(simulation, *arguments):
            countdown[0] -= 1
            if not countdown[0]:
                Simulation.step = step
                os.kill(os.getpid(), signal.SIGTERM)
            return step(simulation, *arguments)

        self.at, Simulation.step = None, step_and_count
