"""Shows a stored policy as it acts: a robot in a browser, and any other env in its own window."""

import dataclasses
import io
import time
from collections.abc import Callable

import numpy as np
from PIL import Image

from ...base.errors import ConfigError, cause_line
from ...base.typed_json import EncodedAttributes
from ...envs import Env, Locomotion
from ...envs.backends.registry import backend_for
from ...envs.tf_environment import BatchedEnvironment
from ...envs.workers.handle import WorkerError
from ..evaluation import Evaluator
from .remote import Remote
from .scoring import Opened

_MOST_SECONDS_BEHIND = 0.25  # If drawing is slower than this, the robot goes in slow motion.
_FRAME_SECONDS = 1 / 30
_ENDLESS = 2**31 - 1


def play(
    opened: Opened, episodes: int, seed: int, port: int, announce: Callable[[str], None]
) -> None:
    """Plays the episodes in a window. A robot plays until the process is interrupted."""
    evaluator, attributes, _, _ = opened
    evaluator.close()
    env = dataclasses.replace(evaluator.described, count=1)
    if isinstance(env.id, Locomotion) and not env.wrappers:
        task = env.id.changed(events=env.id.events | {"push": None})  # Only the user pushes.
        endless = dataclasses.replace(env, id=task, max_episode_steps=_ENDLESS)
        filmed = backend_for(env).for_filming(endless)
        with Remote(env.id.commands, port) as remote:
            stage = _Stage(evaluator, filmed, seed, attributes)
            with stage.environment:
                _drive(stage, remote, announce)
        return
    try:
        windowed = env.with_kwargs(render_mode="human")
        stage = _Stage(evaluator, windowed, seed, attributes)
        with stage.environment:
            _watch(stage, episodes, announce)
    except WorkerError as error:
        raise ConfigError(
            f"{env.name} could not open its window with render_mode='human' "
            f"({cause_line(error)}). Without a display, film it with `antics eval --video`."
        ) from None


class _Stage:
    """Steps one env in a worker, as a renderer that lacks its display can crash its process."""

    def __init__(self, evaluator: Evaluator, env: Env, seed: int, attributes: EncodedAttributes):
        self.environment = BatchedEnvironment(env, workers=1, seed=seed, worker_restarts=0)
        self.step_seconds = 1 / self.environment.task.frames_per_second
        self._attributes = attributes
        self._take_step = evaluator.stepper(self.environment)

    def step(self) -> None:
        self.environment.simulation.set_attributes(self._attributes)
        self._take_step()


def _watch(stage: _Stage, episodes: int, announce: Callable[[str], None]) -> None:
    while episodes > 0:
        due = time.monotonic() + stage.step_seconds
        stage.step()
        for episode in stage.environment.episodes.take_finished():
            announce(f"Return {episode.score:.5g} in {episode.length} steps.")
            episodes -= 1
        time.sleep(max(0, due - time.monotonic()))


def _drive(stage: _Stage, remote: Remote, announce: Callable[[str], None]) -> None:
    batch = stage.environment.simulation.batch
    batch.set_attribute("command", remote.command)
    stage.step()
    remote.show(_as_jpeg(stage.environment.render()))
    announce(f"Open {remote.url} to drive the robot. Ctrl-C ends it.")

    simulated_until = time.monotonic()
    while True:
        started = time.monotonic()
        simulated_until = max(simulated_until, started - _MOST_SECONDS_BEHIND)
        batch.set_attribute("command", remote.command)
        for push in remote.take_pushes():
            batch.set_attribute("push", push)
        while simulated_until < started:
            stage.step()
            simulated_until += stage.step_seconds
        stage.environment.episodes.take_finished()
        remote.show(_as_jpeg(stage.environment.render()))
        time.sleep(max(0, started + _FRAME_SECONDS - time.monotonic()))


def _as_jpeg(picture: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()
