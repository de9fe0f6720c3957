"""Films one episode of a policy, without a display."""

import contextlib
import dataclasses
import io
import itertools
import logging
import math
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from ..agents.policies import Policy
from ..base.errors import ConfigError, cause_line
from ..envs import Env
from ..envs.backends.registry import backend_for
from ..envs.batch import Attributes
from ..envs.tf_environment import BatchedEnvironment
from ..envs.workers.handle import WorkerError
from ..runs.storage import write_file

_log = logging.getLogger(__name__)
_MAX_STEPS = 2000
_MAX_FRAME_RATE = {".mp4": 31, ".gif": 21}


def film(policy: Policy, env: Env, seed: int, path: str, attributes: Attributes) -> None:
    one = backend_for(env).for_filming(
        dataclasses.replace(env, count=1, log_info=(), log_info_sum=(), log_info_mean=())
    )
    try:
        try:
            data = _encoded(policy, one, seed, Path(path).suffix.lower(), attributes)
        except WorkerError:
            # Without a display, an old pygame needs this driver. Some envs draw nothing with it.
            with _dummy_video_driver():
                data = _encoded(policy, one, seed, Path(path).suffix.lower(), attributes)
    except WorkerError as error:
        raise ConfigError(
            f"{env.name} could not draw with render_mode='rgb_array' ({cause_line(error)}). "
            "If it needs OpenGL and there is no display, run under xvfb-run, or for MuJoCo "
            "install OSMesa and set MUJOCO_GL=osmesa."
        ) from None
    write_file(path, data)


@contextlib.contextmanager
def _dummy_video_driver() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        if "SDL_VIDEODRIVER" not in os.environ:
            os.environ["SDL_VIDEODRIVER"] = "dummy"
            undo.callback(os.environ.pop, "SDL_VIDEODRIVER")
        yield


def _encoded(policy: Policy, env: Env, seed: int, suffix: str, attributes: Attributes) -> bytes:
    with BatchedEnvironment(env, workers=1, seed=seed, worker_restarts=0) as environment:
        environment.simulation.set_attributes(attributes)
        rate = environment.task.frames_per_second
        stride = math.ceil(rate / _MAX_FRAME_RATE[suffix])
        encode = _gif if suffix == ".gif" else _mp4
        return encode(_frames(policy, environment, stride), rate / stride)


def _frames(policy: Policy, environment: BatchedEnvironment, stride: int) -> Iterator[np.ndarray]:
    act, state = tf.function(policy.action, autograph=False), policy.get_initial_state(1)
    time_step, is_black = environment.reset(), True
    for step in range(_MAX_STEPS):
        if step % stride == 0:
            yield (frame := environment.render())
            is_black = is_black and not frame.any()
        if time_step.is_last():
            break
        action, state, _ = act(time_step, state)
        time_step = environment.step(action)
    if is_black:
        _log.warning("Every frame of --video is black. Check the env's render(), and its driver.")


def _gif(frames: Iterator[np.ndarray], rate: float) -> bytes:
    from PIL import Image

    first, *rest = (Image.fromarray(frame).quantize(64) for frame in frames)
    buffer = io.BytesIO()
    first.save(buffer, "GIF", save_all=True, append_images=rest, duration=1000 / rate, loop=0)
    return buffer.getvalue()


def _mp4(frames: Iterator[np.ndarray], rate: float) -> bytes:
    import imageio_ffmpeg

    # The codec needs an even width and height.
    frames = (np.pad(f, [(0, f.shape[0] % 2), (0, f.shape[1] % 2), (0, 0)], "edge") for f in frames)
    first = next(frames)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "video.mp4")
        writer = imageio_ffmpeg.write_frames(
            path, first.shape[1::-1], fps=rate, macro_block_size=2, ffmpeg_log_level="error"
        )
        with contextlib.closing(writer):
            writer.send(None)
            for frame in itertools.chain([first], frames):
                writer.send(np.ascontiguousarray(frame))
        return path.read_bytes()
