"""Where TensorFlow computes, and with how many threads."""

import contextlib
import logging
from collections.abc import Iterator

from ..base.errors import ConfigError
from ..base.signals import StopSignal
from ..config import gin_state

# isort: split
import tensorflow as tf

_log = logging.getLogger(__name__)


def limit_threads(threads: int) -> None:
    # Spare threads spin while they wait, on the cores that the workers need.
    try:
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
    except RuntimeError:
        _log.debug("TensorFlow is running already, so it keeps its threads.")


def choose(device: str | None) -> str:
    """Returns a name such as "GPU:0". Call it before anything starts TensorFlow's runtime."""
    gpus = tf.config.get_visible_devices("GPU")
    if device is None:
        # A step of a small network takes less time than the trip to a GPU.
        device = "gpu" if gpus and _config_has_cnn() else "cpu"
    kind, _, number = device.upper().partition(":")
    with contextlib.suppress(RuntimeError, ValueError):  # The program has set them up itself.
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
        # This cannot be undone, and a program that calls Antics may want the GPU later.
        if kind == "CPU" and StopSignal.owns_process:
            tf.config.set_visible_devices([], "GPU")
    return f"{kind}:{int(number or 0)}"


@contextlib.contextmanager
def placed_on(name: str) -> Iterator[None]:
    """This starts TensorFlow's runtime, which replicas must have joined before."""
    known = [each.name.partition("device:")[2] for each in tf.config.list_logical_devices()]
    if name not in known:
        raise ConfigError(f"Machine.device asks for {name}, and there are only {known}.")
    with tf.device(name):
        yield


def _config_has_cnn() -> bool:
    return any(name.endswith("antics.Cnn") for name in gin_state.references().values())
