"""Messages between the trainer and a worker. It needs no shared memory, so no `/dev/shm`."""

import os
import pickle
import select
import socket
import struct
import time
from typing import Any

_LENGTH = struct.Struct("<Q")


class Channel:
    """Strictly request and reply: at most one message is on its way at a time."""

    def __init__(self, connection: socket.socket):
        self._socket = connection
        self._received = bytearray()
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)

    def send(self, message: Any) -> None:
        payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._socket.sendall(_LENGTH.pack(len(payload)) + payload)

    def receive(self) -> Any:
        """Raises EOFError if the other end is gone. After a TimeoutError, call it again."""
        received = self._received
        while (
            len(received) < _LENGTH.size
            or len(received) < _LENGTH.size + _LENGTH.unpack_from(received)[0]
        ):
            if not (part := self._socket.recv(1 << 16)):
                raise EOFError
            received += part
        self._received = bytearray()
        return pickle.loads(memoryview(received)[_LENGTH.size :])

    def spin(self, seconds: float) -> None:
        """Waits briefly for a message without sleeping, but gives way to any other process.

        A core that has gone idle is slow to wake, above all in a virtual machine.
        """
        deadline = time.perf_counter() + seconds
        while not self._poller.poll(0) and time.perf_counter() < deadline:
            os.sched_yield()

    def close(self) -> None:
        self._socket.close()
