"""The page from which a robot is driven, and its server on loopback.

MuJoCo draws the pictures. Its own web viewer is not used, as that lets any page in the same browser
download the model. Here every address holds a secret, which other pages and users do not know.
"""

import contextlib
import http.server
import importlib.resources
import queue
import secrets
import threading

import numpy as np

from ...base.errors import ConfigError
from ...envs import Commands

_NOTCHES = 4  # From standing to the fastest command.
_PUSH_SPEED = 0.6  # In m/s.
# The part of the command that each key changes, and which way.
_KEYS = {"w": (0, 1), "s": (0, -1), "q": (1, 1), "e": (1, -1), "a": (2, 1), "d": (2, -1)}


class Remote:
    """Serves from when it is made until its `with` block ends."""

    def __init__(self, ranges: Commands, port: int):
        """The port 0 takes any that is free."""
        self._ranges = np.array([ranges.forwards, ranges.sideways, ranges.yaw_rate])
        self._notches: np.ndarray = np.zeros(3, int)
        self._pushes = queue.SimpleQueue[list[float]]()
        self._random = np.random.default_rng(0)
        self._picture = b""
        self._has_new_picture = threading.Condition()
        self._prefix = f"/{secrets.token_urlsafe(16)}/"
        try:
            self._server = http.server.ThreadingHTTPServer(("127.0.0.1", port), self._handler())
        except OSError as error:
            raise ConfigError(f"The port {port} cannot be used: {error.strerror}.") from None
        self.url = f"http://127.0.0.1:{self._server.server_port}{self._prefix}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def __enter__(self) -> "Remote":
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def command(self) -> list[float]:
        """It is 0, or within the ranges that the robot was trained on."""
        lowest, highest = self._ranges.T
        fastest = np.where(self._notches > 0, np.maximum(highest, 0), np.minimum(lowest, 0))
        return (np.abs(self._notches) * fastest / _NOTCHES + 0.0).tolist()

    def take_pushes(self) -> list[list[float]]:
        return [self._pushes.get() for _ in range(self._pushes.qsize())]

    def show(self, jpeg: bytes) -> None:
        with self._has_new_picture:
            self._picture = jpeg
            self._has_new_picture.notify_all()

    def _press(self, key: str) -> None:
        if key in _KEYS:
            part, change = _KEYS[key]
            self._notches[part] = np.clip(self._notches[part] + change, -_NOTCHES, _NOTCHES)
        elif key == "x":
            self._notches[:] = 0
        elif key == "p":
            bearing = self._random.uniform(0, 2 * np.pi)
            self._pushes.put([_PUSH_SPEED * np.cos(bearing), _PUSH_SPEED * np.sin(bearing)])

    def _answer(self, method: str, path: str) -> tuple[str, bytes] | None:
        """Returns the type and the content of the reply, or None if there is no such thing."""
        prefix, name = path[: len(self._prefix)], path[len(self._prefix) :]
        if not secrets.compare_digest(prefix.encode(), self._prefix.encode()):
            return None
        if (method, name) == ("GET", ""):
            page = importlib.resources.files(__package__) / "remote.html"
            return "text/html; charset=utf-8", page.read_bytes()
        if (method, name) == ("GET", "picture"):
            with self._has_new_picture:
                self._has_new_picture.wait(timeout=1)
                return "image/jpeg", self._picture
        if method == "POST" and name.startswith("key/"):
            self._press(name.removeprefix("key/"))
            text = "Forwards {:+.2f} m/s, left {:+.2f} m/s, turn {:+.2f} rad/s".format(
                *self.command
            )
            return "text/plain", text.encode()
        return None

    def _handler(self) -> type[http.server.BaseHTTPRequestHandler]:
        answer = self._answer

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                reply = answer(self.command, self.path)
                if reply is None:
                    self.send_error(404, "Open the whole address that `antics play` printed")
                    return
                content_type, content = reply
                self.send_response(200)
                self.send_header("Content-Type", content_type)
                self.send_header("Cache-Control", "no-store")
                with contextlib.suppress(ConnectionError):  # The page was closed.
                    self.end_headers()
                    self.wfile.write(content)

            def do_POST(self) -> None:
                self.do_GET()

            def log_message(self, format: str, *arguments: object) -> None:
                """It would print a line for each picture."""

        return Handler
