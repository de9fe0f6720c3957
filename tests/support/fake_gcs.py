"""A GCS emulator on loopback, behind a proxy that adds what it lacks, and faults."""

import collections
import http.client
import http.server
import json
import logging
import random
import re
import socket
import threading
import time
import urllib.parse

from gcp_storage_emulator.server import create_server


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class FakeGcs:
    BUCKET = "bucket"

    def __enter__(self):
        logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)
        self._port = free_port()
        self._emulator = create_server("127.0.0.1", self._port, True, self.BUCKET)
        self._emulator.start()
        self._proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._proxy.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
        self._proxy.gcs, self._proxy.handle_error = self, lambda *_: None  # Clients get killed.
        self.url = f"http://127.0.0.1:{self._proxy.server_port}"
        self._lock, self._link = threading.Lock(), threading.Lock()
        self.behave()
        threading.Thread(target=self._proxy.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._proxy.shutdown()
        self._proxy.server_close()
        self._emulator.stop()

    def behave(
        self,
        faults=0.0,
        kinds=(429, 503, "dropped"),
        latency=0.0,
        status=None,
        page_size=1000,
        rate_limit=False,
        bytes_per_second=None,
        intercept=lambda method, path, body: None,
    ):
        """`faults` is the share of requests that get one of `kinds`; `status` fails all.

        `intercept` may return a status for a request, or take its time.
        """
        self._faults, self._kinds, self.latency, self._status = faults, kinds, latency, status
        self._page_size, self._rate_limit = page_size, rate_limit
        self._bytes_per_second, self._intercept = bytes_per_second, intercept
        self._random, self._written_at = random.Random(0), {}
        self.counts = collections.Counter()

    def receive(self, stream, length):
        """Reads a request's body, over one link that all requests share."""
        parts = []
        while length and (part := stream.read(min(length, 1 << 16))):
            parts.append(part)
            length -= len(part)
            if speed := self._bytes_per_second:
                with self._link:
                    time.sleep(len(part) / speed)
        return b"".join(parts)

    def answer(self, method, path, headers, body):
        """Returns a status, headers and a body, or None to drop the connection."""
        intercepted = self._intercept(method, path, body)
        with self._lock:
            fault = intercepted or self._status
            if self._random.random() < self._faults:
                fault = self._random.choice(self._kinds)
            self.counts[fault] += 1
            if fault not in (None, "dropped"):
                return _error(fault)
            reply = self._apply(method, path, headers, body)
            return None if fault else reply

    def _apply(self, method, path, headers, body):
        url = urllib.parse.urlsplit(path)
        query = dict(urllib.parse.parse_qsl(url.query))
        if query.get("uploadType") == "multipart":
            name = json.loads(re.search(rb"\{.*\}", body)[0])["name"]
            described = f"{url.path.removeprefix('/upload')}/{urllib.parse.quote(name, safe='')}"
            if query.get("ifGenerationMatch") == "0" and self._forward("GET", described)[0] == 200:
                return _error(412)
            if self._rate_limit and time.monotonic() - self._written_at.get(name, -1) < 1:
                self.counts[429] += 1
                return _error(429)
            self._written_at[name] = time.monotonic()
            self.counts["bytes"] += len(body)
        status, reply_headers, reply = self._forward(method, path, headers, body)
        if method == "GET" and url.path.endswith("/o") and status == 200:
            items = sorted(json.loads(reply).get("items", []), key=lambda item: item["name"])
            items = [item for item in items if item["name"] > query.get("pageToken", "")]
            page = {"items": items[: self._page_size]}
            if len(items) > self._page_size:
                page["nextPageToken"] = page["items"][-1]["name"]
                self.counts["pages"] += 1
            reply = json.dumps(page).encode()
        return status, reply_headers, reply

    def _forward(self, method, path, headers=(), body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self._port)
        try:
            connection.request(method, path, body, dict(headers))
            reply = connection.getresponse()
            return reply.status, reply.getheaders(), reply.read()
        finally:
            connection.close()


def _error(status):
    return status, [], json.dumps({"error": {"code": status, "message": "injected"}}).encode()


class _Handler(http.server.BaseHTTPRequestHandler):
    def _relay(self):
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.server.gcs.receive(self.rfile, length)) < length:
            return  # As in GCS, an upload that is cut short stores nothing.
        time.sleep(self.server.gcs.latency)
        if reply := self.server.gcs.answer(self.command, self.path, self.headers, body):
            status, headers, body = reply
            self.send_response(status)
            for name, value in headers:
                if name.lower() not in ("content-length", "server", "date"):
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = _relay

    def log_message(self, *_):
        pass
