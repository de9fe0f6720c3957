"""Films one episode of a policy, without a display."""

import contextlib
import dataclasses
import inspect
import io
import itertools
import math
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ..envs import Env
from ..envs.tf_environment import BatchedEnvironment
from ..runs.storage import write_file

_MAX_STEPS = 2000
_MAX_FRAME_RATE = {".mp4": 31, ".gif": 21}


def record(policy: Any, env: Env, seed: int, path: str) -> None:
    takes_mode = isinstance(env.id, str) or "render_mode" in inspect.signature(env.id).parameters
    mode = {"render_mode": "rgb_array"} if takes_mode and not env.has_own_threads else {}
    if "Panda" in env.name:
        mode["renderer"] = "Tiny"
    one = dataclasses.replace(env, count=1, kwargs=env.kwargs | mode)
    suffix = Path(path).suffix.lower()
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Or pygame looks for a display.
    with BatchedEnvironment(one, workers=1, seed=seed) as environment:
        stride = math.ceil(environment.task.frames_per_second / _MAX_FRAME_RATE[suffix])
        frames = _frames(policy, environment, stride)
        encode = _gif if suffix == ".gif" else _mp4
        write_file(path, encode(frames, environment.task.frames_per_second / stride))


def _frames(policy: Any, environment: BatchedEnvironment, stride: int) -> Iterator[np.ndarray]:
    serve = tf.function(policy.serve, autograph=False)
    time_step = environment.reset()
    for step in range(_MAX_STEPS):
        if step % stride == 0:
            yield environment.render()
        if time_step.is_last():
            return
        time_step = environment.step(serve(time_step.observation))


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
