"""The bridge from a batch of NumPy envs to TensorFlow."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..base.limits import WORKER_TIMEOUT
from . import spaces, specs
from .backends.pettingzoo.game import Game
from .env import Env
from .games.others import Others
from .games.seats import SeatedBatch
from .simulation import Simulation
from .workers.opening import open_batch

# isort: split
import tensorflow as tf
from tf_agents.environments.tf_environment import TFEnvironment
from tf_agents.trajectories.time_step import TimeStep
from tf_agents.typing.types import NestedTensor

MakeOthers = Callable[[Game, int], Others]  # For so many copies of a game.
_ALIGNMENT = 64  # Bytes. TensorFlow's kernels assume it.


class BatchedEnvironment(TFEnvironment):
    """`env.count` copies of an env, stepped by one `tf.py_function` call.

    The batch has a row for each copy, or in a team that acts at once for each of its agents.
    Actions are clipped by the policy, not here. Close the environment, or use it in `with`.

    Args:
        env: What to simulate.
        workers: Worker processes; by default one per available CPU. With 0 the envs step here.
        seed: With an env's index, it gives that env's seed. None seeds at random.
        worker_timeout: Seconds after which a silent worker counts as hung.
        worker_restarts: How many failures of workers are ridden out.
        check_for_stop: Called before each step and during waits. It may raise to stop them.
    """

    def __init__(
        self,
        env: Env,
        *,
        workers: int | None = None,
        seed: int | Sequence[int] | None = None,
        worker_timeout: float = WORKER_TIMEOUT,
        worker_restarts: int = 3,
        check_for_stop: Callable[[], None] = lambda: None,
    ):
        self._open_batch = functools.partial(
            open_batch, env, workers, worker_timeout, worker_restarts, check_for_stop
        )
        self.simulation = Simulation(self._open_batch(), check_for_stop)
        self.task = self.simulation.task
        self.episodes = self.simulation.episodes
        rows = self.simulation.batch.size
        super().__init__(*specs.task_specs(self.task.describe()), batch_size=rows)
        self._error: BaseException | None = None
        self.seed(seed)

    def seed(self, seed: int | Sequence[int] | None) -> None:
        """Sets the seeds of the resets to come, and drops the episodes under way."""
        self.simulation.seed(seed)

    def start(self) -> None:
        """Resets the envs now, unless episodes are under way."""
        self.simulation.current()

    def restart_every(self, steps: int) -> None:
        """Has most envs abandon their episodes that often. Only the others are then scored."""
        self.simulation.restart_every(steps)

    def seat(self, make_others: MakeOthers) -> None:
        """Says who plays the other seats, if the env is a game that has any."""
        batch = self.simulation.batch
        if isinstance(batch, SeatedBatch) and batch.task.rows_per_env < batch.game.seats:
            batch.others = make_others(batch.game, batch.size)

    def remake(self) -> None:
        """Replaces the envs with newly made ones. Compiled functions that step them still work."""
        self.simulation.replace_batch(self._open_batch)

    def close(self) -> None:
        self.simulation.batch.close()

    def __enter__(self) -> "BatchedEnvironment":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def render(self) -> np.ndarray:
        return self.simulation.batch.render()

    @contextlib.contextmanager
    def original_errors(self) -> Iterator[None]:
        """Raises what the envs raised in a compiled call, instead of TensorFlow's wrapping."""
        self._error = None
        try:
            yield
        except tf.errors.OpError:
            if self._error is None:
                raise
        if self._error is not None:
            raise self._error

    def _current_time_step(self) -> TimeStep:
        return self.unpack(self.current_packed())

    def _reset(self) -> TimeStep:
        return self.unpack(self._call(self.simulation.reset))

    def _step(self, action: NestedTensor) -> TimeStep:
        return self.unpack(self.step_packed(action))

    # A packed time step is one uint8 tensor of [envs, bytes]. Between steps the simulators empty
    # the caches, so every tensor and op in a collection loop costs many microseconds.

    def current_packed(self) -> tf.Tensor:
        return self._call(self.simulation.current)

    def step_packed(self, action: NestedTensor) -> tf.Tensor:
        spec = self.action_spec()
        if tf.nest.is_nested(spec):
            parts = [leaf for _, leaf in spaces.leaves(self.task.action_space, action)]
            rows = [tf.reshape(tf.cast(part, tf.float32), [self.batch_size, -1]) for part in parts]
            flat = tf.concat(rows, 1)
        else:
            flat = tf.convert_to_tensor(action, spec.dtype)
        return self._call(lambda tensor: self.simulation.step(tensor.numpy()), flat)

    def unpack(self, packed: tf.Tensor) -> TimeStep:
        """Returns the `TimeStep` in packed rows. Works under XLA, and on any leading axes."""
        flat_specs = tf.nest.flatten(self.time_step_spec())
        widths = [spec.shape.num_elements() * spec.dtype.size for spec in flat_specs]
        outer = [-1 if size is None else size for size in packed.shape[:-1]]
        leaves = []
        for column, spec in zip(tf.split(packed, widths, axis=-1), flat_specs, strict=True):
            # A bitcast to a wider dtype consumes a last axis, which holds each number's bytes.
            byte_axis = [spec.dtype.size] if spec.dtype.size > 1 else []
            data = tf.reshape(column, [*outer, *spec.shape, *byte_axis])
            leaves.append(data > 0 if spec.dtype.is_bool else tf.bitcast(data, spec.dtype))
        return tf.nest.pack_sequence_as(self.time_step_spec(), leaves)

    def _call(self, advance: Callable[..., np.ndarray], *arguments: tf.Tensor) -> tf.Tensor:
        """Runs `advance` in Python, and packs the rows that it returns."""
        shape = self.batch_size, self.task.row_dtype.itemsize

        def packed_rows(*tensors: tf.Tensor) -> tf.Tensor:
            try:
                return _to_tensor(advance(*tensors).view(np.uint8).reshape(shape))
            except BaseException as error:
                self._error = error
                raise

        if tf.executing_eagerly():
            return packed_rows(*arguments)
        with tf.device("CPU:0"):
            packed = tf.py_function(packed_rows, arguments, tf.uint8)
        packed.set_shape(shape)
        return packed


def _to_tensor(array: np.ndarray) -> tf.Tensor:
    """Copies bytes. `tf.constant` runs an op to do so, which takes a fifth of a step's overhead."""
    memory = np.empty(array.size + _ALIGNMENT, np.uint8)
    start = -memory.__array_interface__["data"][0] % _ALIGNMENT
    aligned = memory[start : start + array.size].reshape(array.shape)
    aligned[...] = array
    return tf.experimental.dlpack.from_dlpack(aligned.__dlpack__())
