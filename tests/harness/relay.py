"""A relay between a program and the real API server, for faults that the server will not make itself."""

import contextlib
import http.client
import json
import select
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Seen:
    method: str
    path: str
    body: bytes

    @property
    def is_watch(self):
        return "watch=true" in self.path


@dataclass
class Answer:
    """Sent in place of the server's reply."""

    status: int
    body: dict
    headers: tuple = ()


def failure(status, message, headers=()):
    return Answer(status, {"kind": "Status", "code": status, "message": message}, headers)


LOSE_REQUEST = "hang up without passing the request on"
LOSE_REPLY = "pass the request on, and hang up"
GO_SILENT = "keep the connection open, and send nothing"


class Relay(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.cluster = cluster
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.rule = lambda _: None  # Returns an Answer, one of the faults above, or None.
        self.repeats_events = False
        self.closed = threading.Event()
        self._flowing = threading.Event()
        self._flowing.set()
        self._era = 0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Programs hang up whenever they are stopped."""

    def writes(self):
        return [seen for seen in self.seen if seen.method != "GET"]

    def once(self, matches, action):
        left = [action]
        self.rule = lambda seen: left.pop() if left and matches(seen) else None

    @contextlib.contextmanager
    def watches_late(self, then_lost=False):
        """Holds events back. Afterwards they arrive or, if `then_lost`, their watches end with 410 Gone."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._era += then_lost
            self._flowing.set()

    def pass_events(self, reply, output):
        era, previous = self._era, b""
        while line := reply.readline():
            self._flowing.wait()
            if era != self._era:
                output.write(
                    json.dumps({"type": "ERROR", "object": failure(410, "too old").body}).encode() + b"\n"
                )
                return
            output.write(line + previous + line if self.repeats_events else line)
            previous = line


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        relay = self.server
        seen = Seen(self.command, self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
        relay.seen.append(seen)
        action = relay.rule(seen)
        if isinstance(action, Answer):
            self._reply(action.status, json.dumps(action.body).encode() + b"\n", action.headers)
        elif action == GO_SILENT:
            self._reply(200, b"")
            relay.closed.wait()
        elif action != LOSE_REQUEST:
            self._forward(seen, action)

    do_POST = do_PATCH = do_PUT = do_GET

    def do_CONNECT(self):
        """As an HTTP proxy, but whatever is asked for, the tunnel leads to the test's API server."""
        self.server.seen.append(Seen("CONNECT", self.path, b""))
        with socket.create_connection(("127.0.0.1", self.server.cluster.port)) as upstream:
            self._reply(200, b"")
            other = {upstream: self.connection, self.connection: upstream}
            while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                other[source].sendall(data)

    def _forward(self, seen, action):
        cluster = self.server.cluster
        upstream = http.client.HTTPSConnection("127.0.0.1", cluster.port, context=cluster.tls)
        with contextlib.closing(upstream):
            headers = {
                "Authorization": f"Bearer {cluster.token}",
                "Content-Type": self.headers.get("Content-Type", ""),
            }
            upstream.request(seen.method, seen.path, seen.body, headers)
            reply = upstream.getresponse()
            if seen.is_watch:
                self._reply(reply.status, b"")
                self.server.pass_events(reply, self.wfile)
            elif action != LOSE_REPLY:
                self._reply(reply.status, reply.read())

    def _reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
