"""The throwaway cluster of tools/cluster, from inside, and the programs that the benchmarks run beside it."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

Json = dict[str, Any]
Item = TypeVar("Item")

ROOT = Path(__file__).parents[1]
SCHEDULER = ROOT / "build/bin/gpuslice-scheduler"
PODS = "/api/v1/namespaces/default/pods"
NODES = "/api/v1/nodes"


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, as the docs have it."""
    print("", "| " + " | ".join(header) + " |", "|---" * len(header) + "|", sep="\n")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def print_columns(sizes: Sequence[int], columns: Sequence[dict[str, str]]) -> None:
    """One column of figures for each size of cluster."""
    print_table(
        ["Figure", *(f"{nodes:,} nodes" for nodes in sizes)],
        ([title, *(column[title] for column in columns)] for title in columns[0]),
    )


def until(condition: Callable[[], object], what: str, pause: float = 0.05) -> None:
    deadline = time.monotonic() + 300
    last: object = None
    while time.monotonic() < deadline:
        try:
            if last := condition():
                return
        except (OSError, http.client.HTTPException) as error:
            last = error
        time.sleep(pause)
    sys.exit(f"bench: gave up waiting for {what}; last: {last!r}")


# Below the ports that the kernel gives to clients, which could take one while no extender listens on it.
_PORTS = iter(range(10000, 20000))


def free_port() -> int:
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", next(_PORTS))) as listener:
            return int(listener.getsockname()[1])


def folder() -> Path:
    return Path(os.environ["CLUSTER_DIR"])


def control(verb: str, *programs: str) -> None:
    for program in programs:
        subprocess.run([ROOT / "tools/cluster", verb, folder(), program], check=True)


class Api:
    """It keeps one connection for each thread."""

    def __init__(self) -> None:
        self._tls = ssl.create_default_context(cafile=folder() / "certs/apiserver.crt")
        self._token = (folder() / "tokens.csv").read_text().split(",")[0]
        self._local = threading.local()

    def _connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(
            "127.0.0.1", int(os.environ["CLUSTER_API_PORT"]), context=self._tls
        )

    def call(self, path: str, method: str = "GET", body: Json | None = None) -> bytes:
        connection: http.client.HTTPSConnection
        connection, used = vars(self._local).pop("kept", (None, 0))
        if time.monotonic() - used > 30:  # The server closes one that is idle for long.
            connection = self._connect()
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": kind}
        connection.request(method, path, json.dumps(body).encode() if body else None, headers)
        reply = connection.getresponse()
        content = reply.read()
        self._local.kept = connection, time.monotonic()
        if reply.status >= 300:
            raise OSError(f"{method} {path}: {reply.status} {content[:3000]!r}")
        return content

    def watch(self, path: str) -> Iterator[bytes]:
        """The events, unread. `path` has a query. The watch is open when this returns."""
        connection = self._connect()
        # With no version it would wait for the server's cache to reach etcd's, which an idle one never does.
        connection.request(
            "GET", path + "&watch=true&resourceVersion=0", headers={"Authorization": f"Bearer {self._token}"}
        )
        return iter(connection.getresponse())

    def for_each(self, items: Iterable[Item], act: Callable[[Item], object]) -> None:
        with ThreadPoolExecutor(8) as pool:
            for _ in pool.map(act, items):
                pass


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


class Program:
    def __init__(self, *command: object, **variables: str) -> None:
        self._log = folder() / f"bench-{time.monotonic_ns()}.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                list(map(str, command)), env=os.environ | variables, stdout=log, stderr=log
            )

    def __enter__(self) -> "Program":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def log(self) -> str:
        return self._log.read_text()

    def childrens_mebibytes(self) -> float:
        """Anonymous memory alone, because they share the pages of the program's files."""
        command = ["grep", "-shE", "^(PPid|RssAnon):", *map(str, Path("/proc").glob("[0-9]*/status"))]
        lines = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        return sum(map(int, re.findall(rf"PPid:\t{self._process.pid}\nRssAnon:\s*(\d+)", lines))) / 1024

    def mebibytes(self, figure: str) -> float:
        """`figure` is a line of the process's status, such as VmHWM."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.findall(rf"{figure}:\s*(\d+)", status)[0]) / 1024

    def cpu_seconds(self) -> float:
        return cpu_seconds(self._process.pid)

    def is_idle(self) -> bool:
        """Whether it uses less than a tenth of a core over the next second."""
        before = self.cpu_seconds()
        time.sleep(1)
        return self.cpu_seconds() - before < 0.1

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def wait_ready(self, port: int) -> "Program":
        def is_ready() -> bool:
            if self._process.poll() is not None:
                sys.exit(f"bench: a program ended:\n{self.log()}")
            return get(port, "/readyz")[0] == 200

        until(is_ready, "a program to be ready")
        return self


def get(port: int, path: str) -> tuple[int, bytes]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.status, reply.read()


def request_for(verb: str, body: str) -> bytes:
    return f"POST /gpushare-scheduler/{verb} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


def round_trip(connection: socket.socket, request: bytes, buffer: bytearray) -> float:
    """In milliseconds. It reads the reply without parsing it, so that the client adds little."""
    started = time.perf_counter()
    connection.sendall(request)
    received = connection.recv_into(buffer)
    header = bytes(buffer[: buffer.index(b"\r\n\r\n") + 4])
    size = len(header) + int(header.split(b"Content-Length: ")[1].split(b"\r")[0])
    while received < size:
        received += connection.recv_into(memoryview(buffer)[received:])
    took = 1000 * (time.perf_counter() - started)
    if buffer.find(b'"gpu-node-', 0, size) < 0:
        raise OSError(f"the reply names no node: {buffer[: min(size, 500)]!r}")
    return took


def start_extender(program: Path, port: int) -> Program:
    return Program(program, "--port", port).wait_ready(port)


def output(*command: object, given: str = "") -> str:
    return subprocess.check_output(list(map(str, command)), input=given, text=True)


def start_kube_scheduler(extender_port: int, *values: str) -> Program:
    """With the chart's configuration. It is alone, so it elects no leader."""
    version = output("kube-scheduler", "--version").split()[1]
    options = [f"--set={value}" for value in values]
    rendered = output(
        "helm",
        "template",
        ROOT / "chart",
        "--kube-version",
        version,
        "-s",
        "templates/own-scheduler.yaml",
        *options,
    )
    config = output(
        "kubectl", "label", "--local", "-f-", "a=b", "-o", r"jsonpath={.data.config\.yaml}", given=rendered
    )
    config = config.replace(":32766", f":{extender_port}").replace("leaderElect: true", "leaderElect: false")
    return run_kube_scheduler(config)


def run_kube_scheduler(config: str) -> Program:
    path = folder() / "bench-scheduler.yaml"
    path.write_text(f"{config}\nclientConnection: {{kubeconfig: {os.environ['KUBECONFIG']}, qps: -1}}\n")
    has_gate = re.search(r"v1\.3[45]\.", output("kube-scheduler", "--version"))
    gates = ["--feature-gates=DRAConsumableCapacity=true"] if has_gate else []
    return Program("kube-scheduler", "--config", path, "--secure-port", 0, *gates)
