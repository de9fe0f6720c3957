"""Films one episode without a display."""

import contextlib
import dataclasses
import io
import itertools
import logging
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ..base.errors import ConfigError, cause_line
from ..base.typed_json import EncodedAttributes
from ..envs import Env
from ..envs.backends.registry import backend_for
from ..envs.tf_environment import BatchedEnvironment
from ..envs.workers.handle import WorkerError
from ..runs.storage import write_file
from .staging import reporting_write_errors

_log = logging.getLogger(__name__)
_MAX_STEPS = 2000
_MAX_FRAME_RATE = {".mp4": 31, ".gif": 21}
_GIF_COLOURS = 128
_FRAMES_FOR_A_PALETTE = 16
# Is given an env, and returns what takes one step in it.
MakeStepper = Callable[[BatchedEnvironment], Callable[[], object]]


def film(
    make_stepper: MakeStepper, env: Env, seed: int, path: str, attributes: EncodedAttributes
) -> None:
    """Writes an .mp4 or a .gif to `path`. `attributes` are set on the env first."""
    single = dataclasses.replace(env, count=1, log_info=(), log_info_sum=(), log_info_mean=())
    single = backend_for(env).for_filming(single)
    suffix = Path(path).suffix.lower()
    try:
        try:
            video = _play_and_encode(make_stepper, single, seed, suffix, attributes)
        except WorkerError:
            # Without a display, an old pygame needs this driver. It is not tried first, as some
            # envs draw nothing with it.
            with _dummy_video_driver():
                video = _play_and_encode(make_stepper, single, seed, suffix, attributes)
    except WorkerError as error:
        raise ConfigError(
            f"{env.name} could not draw with render_mode='rgb_array' ({cause_line(error)}). "
            "If it needs OpenGL and there is no display, run under xvfb-run, or for MuJoCo "
            "install OSMesa and set MUJOCO_GL=osmesa."
        ) from None
    write_file(path, video)


@contextlib.contextmanager
def _dummy_video_driver() -> Iterator[None]:
    """Has the workers that start meanwhile use SDL's dummy driver, unless the user chose one."""
    with contextlib.ExitStack() as undo:
        if "SDL_VIDEODRIVER" not in os.environ:
            os.environ["SDL_VIDEODRIVER"] = "dummy"
            undo.callback(os.environ.pop, "SDL_VIDEODRIVER")
        yield


def _play_and_encode(
    make_stepper: MakeStepper, env: Env, seed: int, suffix: str, attributes: EncodedAttributes
) -> bytes:
    # In a worker, because a renderer that lacks its display can crash the whole process.
    with BatchedEnvironment(env, workers=1, seed=seed, worker_restarts=0) as environment:
        environment.simulation.set_attributes(attributes)
        steps_per_second = environment.task.frames_per_second
        steps_per_frame = math.ceil(steps_per_second / _MAX_FRAME_RATE[suffix])
        frames = _frames(make_stepper, environment, steps_per_frame)
        encode = _encode_gif if suffix == ".gif" else _encode_mp4
        return encode(frames, steps_per_second / steps_per_frame)


def _frames(
    make_stepper: MakeStepper, environment: BatchedEnvironment, steps_per_frame: int
) -> Iterator[np.ndarray]:
    take_step = make_stepper(environment)
    environment.start()
    all_black = True
    for step in range(_MAX_STEPS):
        if step % steps_per_frame == 0:
            frame = environment.render()
            all_black = all_black and not frame.any()
            yield frame
        if environment.episodes.take_finished():  # A game with lives goes on past a last step.
            break
        take_step()
    else:
        _log.info("The video shows the first %d steps of the episode.", _MAX_STEPS)
    if all_black:
        raise ConfigError("Every frame is black. Check the env's render(), and its video driver.")


def _encode_gif(frames: Iterator[np.ndarray], rate: float) -> bytes:
    from PIL import Image

    pictures = list(frames)
    # One palette for all. With one each, dark colours would flicker.
    samples = np.concatenate(pictures[:: math.ceil(len(pictures) / _FRAMES_FOR_A_PALETTE)])
    palette = Image.fromarray(samples).quantize(_GIF_COLOURS, Image.Quantize.MAXCOVERAGE)
    first, *rest = (
        Image.fromarray(picture).quantize(palette=palette, dither=Image.Dither.NONE)
        for picture in pictures
    )
    buffer = io.BytesIO()
    first.save(buffer, "GIF", save_all=True, append_images=rest, duration=1000 / rate, loop=0)
    return buffer.getvalue()


def _encode_mp4(frames: Iterator[np.ndarray], rate: float) -> bytes:
    import imageio_ffmpeg

    frames = map(_pad_to_even_size, frames)
    first = next(frames)
    height, width, _ = first.shape
    with (
        reporting_write_errors("a temporary copy of the video"),
        tempfile.TemporaryDirectory() as folder,
    ):
        path = Path(folder, "video.mp4")
        writer = imageio_ffmpeg.write_frames(
            path, (width, height), fps=rate, macro_block_size=2, ffmpeg_log_level="error"
        )
        with contextlib.closing(writer):
            writer.send(None)  # The writer is a generator, and this starts it.
            for frame in itertools.chain([first], frames):
                writer.send(np.ascontiguousarray(frame))
        return path.read_bytes()


def _pad_to_even_size(frame: np.ndarray) -> np.ndarray:
    """The codec needs an even width and height."""
    height, width, _ = frame.shape
    return np.pad(frame, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
