"""The bridge from a batch of NumPy envs to TensorFlow."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..base.errors import AnticsError
from ..base.limits import available_cpus
from . import specs
from .batch import EnvBatch, Steps
from .env import Env
from .episodes import EpisodeCounter
from .restarts import Restarts
from .workers.pool import WorkerPool

# isort: split
import tensorflow as tf
from tf_agents.environments.tf_environment import TFEnvironment
from tf_agents.trajectories.time_step import TimeStep

_ALIGNMENT = 64  # Bytes. TensorFlow's kernels assume it.


class BatchedEnvironment(TFEnvironment):
    """`env.count` copies of an env, stepped by one `tf.py_function` call.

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
        worker_timeout: float = 120.0,
        worker_restarts: int = 3,
        check_for_stop: Callable[[], None] = lambda: None,
    ):
        workers = min(available_cpus() if workers is None else workers, env.count)
        env.check_count_fits(in_workers=workers > 0)
        self.batch: EnvBatch
        if workers and not env.has_own_threads:
            self.batch = WorkerPool(env, workers, worker_timeout, worker_restarts, check_for_stop)
        else:
            self.batch = env.make_batch(env.count, threads=max(workers, 1))
        self.task = self.batch.task
        super().__init__(*specs.task_specs(self.task.describe()), batch_size=env.count)
        self.episodes = EpisodeCounter(env.count)
        self.seconds_stepping = 0.0
        self._check_for_stop = check_for_stop
        self._rows: np.ndarray | None = None
        self._restarts: Restarts | None = None
        self._error: BaseException | None = None
        self._float_fields = [
            name
            for name in self.task.row_dtype.names or ()
            if self.task.row_dtype[name].base.kind == "f" and name != "discount"
        ]
        self.seed(seed)

    def seed(self, seed: int | Sequence[int] | None) -> None:
        """Sets the seeds of the resets to come, and drops the episodes under way."""
        self._seed_source = np.random.SeedSequence(seed)
        self._rows = None

    def restart_every(self, steps: int) -> None:
        """Has most envs abandon their episodes that often. Only the others are then scored."""
        self._restarts = Restarts(self.batch_size, steps)
        self.episodes.scored = self._restarts.spared

    def close(self) -> None:
        self.batch.close()

    def __enter__(self) -> "BatchedEnvironment":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def render(self) -> np.ndarray:
        return self.batch.render()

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

    def start(self) -> None:
        """Resets the envs now, unless episodes are under way."""
        if self._rows is None:
            self._reset_rows()

    def _reset_rows(self) -> None:
        children = self._seed_source.spawn(self.batch_size)
        self._accept(self.batch.reset([int(each.generate_state(1)[0]) >> 1 for each in children]))

    def _step_rows(self, actions: Any) -> None:
        self._check_for_stop()
        self.start()
        restart = self._restarts.next_step() if self._restarts else ()
        started = time.perf_counter()
        steps = self.batch.step(actions.numpy(), restart)
        self.seconds_stepping += time.perf_counter() - started
        self._accept(steps)

    def _accept(self, steps: Steps) -> None:
        for name in self._float_fields:
            if not (finite := np.isfinite(steps.rows[name])).all():
                env = int(np.argwhere(~finite)[0, 0])
                raise AnticsError(
                    f"Env {env} returned a non-finite {name} at step "
                    f"{self.episodes.lengths[env] + 1} of its episode. It was not trained on."
                )
        self._rows = steps.rows
        self.episodes.add(steps)

    def _current_time_step(self) -> TimeStep:
        return self.unpack(self.current_packed())

    def _reset(self) -> TimeStep:
        return self.unpack(self._call(self._reset_rows))

    def _step(self, action: Any) -> TimeStep:
        return self.unpack(self.step_packed(tf.convert_to_tensor(action, self.action_spec().dtype)))

    # A packed time step is one uint8 tensor of [envs, bytes]. Between steps the simulators empty
    # the caches, so every tensor and op in a collection loop costs many microseconds.

    def current_packed(self) -> tf.Tensor:
        return self._call(self.start)

    def step_packed(self, action: tf.Tensor) -> tf.Tensor:
        return self._call(self._step_rows, action)

    def unpack(self, packed: tf.Tensor) -> TimeStep:
        """Works under XLA, and on any number of leading axes."""
        flat_specs = tf.nest.flatten(self.time_step_spec())
        widths = [spec.shape.num_elements() * spec.dtype.size for spec in flat_specs]
        outer = [-1 if size is None else size for size in packed.shape[:-1]]
        leaves = []
        for column, spec in zip(tf.split(packed, widths, axis=-1), flat_specs, strict=True):
            width = [spec.dtype.size] if spec.dtype.size > 1 else []
            leaves.append(tf.bitcast(tf.reshape(column, [*outer, *spec.shape, *width]), spec.dtype))
        return tf.nest.pack_sequence_as(self.time_step_spec(), leaves)

    def _call(self, advance: Callable[..., None], *arguments: Any) -> tf.Tensor:
        """Runs `advance` in Python, and returns the rows that it leaves."""
        shape = self.batch_size, self.task.row_dtype.itemsize

        def packed_rows(*tensors: Any) -> tf.Tensor:
            try:
                advance(*tensors)
            except BaseException as error:
                self._error = error
                raise
            assert self._rows is not None
            return _to_tensor(self._rows.view(np.uint8).reshape(shape))

        if tf.executing_eagerly():
            return packed_rows(*arguments)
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
