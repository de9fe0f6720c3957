"""One run on several machines, over TensorFlow's collective ops, as `TF_CONFIG` describes it."""

import contextlib
import faulthandler
import json
import logging
import math
import os
import socket
import threading
import time
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from ..agents.optimizing.replicas import Replicas
from ..base.errors import AnticsError, ConfigError, Interrupted
from ..base.signals import StopSignal
from ..runs.checkpoints import Checkpoint
from .experiment import Machine

_log = logging.getLogger(__name__)
_LOST_PEER = (
    tf.errors.UnavailableError,
    tf.errors.DeadlineExceededError,
    tf.errors.AbortedError,
    tf.errors.CancelledError,
)
_Address = tuple[str, int]
_GROUP_KEY = 7001  # Clear of the strategy's own keys, which count from 1.


class Cluster(Replicas):
    def __init__(self, addresses: list[_Address], index: int, timeout: float):
        self.count, self.index, self._timeout = len(addresses), index, timeout
        self._peers = addresses[:index] + addresses[index + 1 :]
        self._instance_keys: dict[object, int] = {}
        self._deadline = math.inf
        # The op's own time-out leaves a sleeping thread behind for each call, until none are left.
        threading.Thread(target=self._abort_when_late, name="replicas", daemon=True).start()

    def _abort_when_late(self) -> None:
        while time.monotonic() < self._deadline:
            time.sleep(0.5)
        # TensorFlow has no public way to do this.
        context.context().abort_collective_ops(tf.errors.DEADLINE_EXCEEDED, "A replica is silent.")

    @contextlib.contextmanager
    def time_limit(self) -> Iterator[None]:
        outer = self._deadline
        self._deadline = min(outer, time.monotonic() + self._timeout)
        try:
            yield
        finally:
            self._deadline = outer

    def sum(self, tensor: tf.Tensor) -> tf.Tensor:
        tensor = tf.convert_to_tensor(tensor)
        # A key is good for one shape. Calls from Python come one after another and can share
        # one; each op in a graph has its own, numbered in the order of tracing.
        count = len(self._instance_keys)
        purpose = (tuple(tensor.shape), tensor.dtype) if tf.executing_eagerly() else count
        with tf.device("CPU:0"), self.time_limit():
            return tf.raw_ops.CollectiveReduceV2(
                input=tensor,
                group_size=self.count,
                group_key=_GROUP_KEY,
                instance_key=self._instance_keys.setdefault(purpose, _GROUP_KEY + count),
                ordering_token=[],
                merge_op="Add",
                final_op="Id",
            )

    def barrier_before_exit(self) -> None:
        # A replica can finish a sum while another still has to fetch from it. Once this one is
        # over, or has failed because a replica has left, all have finished the one before.
        with contextlib.suppress(tf.errors.OpError):
            self.wait_for_all()

    def from_chief(self, data: bytes) -> bytes:
        data = data if self.index == 0 else b""
        size = int(self.sum(np.array([len(data)], np.int64))[0])
        words = np.frombuffer(data.ljust(size // 4 * 4 + 4, b"\0"), np.int32)
        return self.sum(words).numpy().tobytes()[:size]

    def explain(self, error: Exception) -> Exception:
        # TensorFlow gives no one type to a lost peer, so for the others we look.
        if isinstance(error, _LOST_PEER) or (
            isinstance(error, tf.errors.OpError) and not all(map(_listens, self._peers))
        ):
            return Interrupted("Lost contact with another replica. Start them all again to resume.")
        return error


@contextlib.contextmanager
def joined(machine: Machine, stop: StopSignal) -> Iterator[Replicas]:
    addresses, index = _place_in_cluster(os.environ.get("TF_CONFIG") or "{}")
    if len(addresses) <= 1:
        yield Replicas()
        return
    _log.info("Replica %d of %d waits for the others.", index, len(addresses))
    cluster = Cluster(addresses, index, machine.replica_timeout)
    _wait_until_all_listen(addresses, index, machine.replica_start_timeout, stop)
    try:
        # The constructor waits with the GIL held, so only this watchdog can end it.
        faulthandler.dump_traceback_later(machine.replica_start_timeout, file=2, exit=True)
        try:
            # Only to start the servers: our variables live outside its scope.
            strategy = tf.distribute.MultiWorkerMirroredStrategy(
                tf.distribute.cluster_resolver.TFConfigClusterResolver()
            )
        finally:
            faulthandler.cancel_dump_traceback_later()
        stop.install_handlers()
        cluster.wait_for_all()
        yield cluster
        del strategy
    except tf.errors.OpError as error:
        if (explained := cluster.explain(error)) is error:
            raise
        raise explained from None


def share_checkpoint(replicas: Replicas, checkpoint: Checkpoint | None) -> Checkpoint | None:
    """Gives every replica the one that the chief has read."""
    if replicas.count == 1:
        return checkpoint
    data = replicas.from_chief(checkpoint.pack() if checkpoint else b"")
    return Checkpoint.unpack(data, "The first replica's checkpoint") if data else None


def _place_in_cluster(tf_config: str) -> tuple[list[_Address], int]:
    """Returns the replicas' addresses, and this one's index. A "chief" task comes first."""
    try:
        config = json.loads(tf_config)
        tasks = config.get("cluster", {})
        if others := tasks.keys() - {"chief", "worker"}:
            raise ConfigError(f"TF_CONFIG may hold a chief and workers, but not {sorted(others)}.")
        places = {
            (kind, number): address.rpartition(":")
            for kind in ("chief", "worker")
            for number, address in enumerate(tasks.get(kind, ()))
        }
        if len(places) <= 1:
            return [], 0
        index = list(places).index((config["task"]["type"], int(config["task"]["index"])))
        return [(host.strip("[]"), int(port)) for host, _, port in places.values()], index
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ConfigError(
            f"TF_CONFIG must be JSON with a cluster, and a task that is part of it: {error!r}"
        ) from None


def _wait_until_all_listen(
    addresses: list[_Address], index: int, seconds: float, stop: StopSignal
) -> None:
    """Waits where a signal or a deadline can end it. Our own open port says that we are up."""
    deadline, missing = time.monotonic() + seconds, addresses[:index] + addresses[index + 1 :]
    both = socket.has_dualstack_ipv6()
    try:
        listener = socket.create_server(
            ("", addresses[index][1]),
            family=socket.AF_INET6 if both else socket.AF_INET,
            backlog=len(addresses),
            dualstack_ipv6=both,
        )
    except OSError as error:
        raise AnticsError(f"Cannot listen on the port in TF_CONFIG: {error.strerror}.") from None
    with listener:
        while missing := [address for address in missing if not _listens(address)]:
            stop.check()
            if time.monotonic() > deadline:
                names = ", ".join(f"{host}:{port}" for host, port in missing)
                raise Interrupted(f"Not all replicas came in time ({names}). Start them all again.")
            time.sleep(0.2)


def _listens(address: _Address) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(address, timeout=1):
        return True
    return False
