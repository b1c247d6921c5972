"""Our programs, run by hand from build/bin with nothing but the variables that they document."""

import contextlib
import json
import os
import re
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

from . import web
from .cluster import ROOT
from .objects import GPUS, OFFERS
from .waiting import until

VERSION = "0.2.0"
BIN = ROOT / "build/bin"
# `./dev test threads` and `addresses` name their own builds of the scheduler and the agent.
DAEMONS = Path(os.environ.get("GPUSLICE_DAEMONS", BIN))
SIMULATED_NVML = ROOT / "build/lib/simgpu/libnvidia-ml.so.1"


def make_driver_folder(folder, *device_nodes):
    """As a driver's installer leaves it. The nodes are all /dev/null."""
    (folder / "lib64").mkdir()
    (folder / "dev").mkdir()
    shutil.copy(SIMULATED_NVML, folder / "lib64")
    for name in ("nvidiactl", *device_nodes):
        os.mknod(folder / "dev" / name, stat.S_IFCHR | 0o666, os.stat("/dev/null").st_rdev)


def run(program, *arguments, **variables):
    return subprocess.run(
        [BIN / program, *map(str, arguments)],
        env={name: str(value) for name, value in variables.items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=90,
        check=False,
    )


def simulate(*arguments, **variables):
    """What `kubectl gpuslice simulate -o json` finds."""
    result = run("kubectl-gpuslice", "simulate", "-o", "json", *arguments, **variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def inspect(*arguments):
    """The output of `kubectl inspect gpushare`, through kubectl itself."""
    return subprocess.run(
        ["kubectl", "inspect", "gpushare", *arguments], capture_output=True, text=True, check=True
    )


@contextlib.contextmanager
def dashboard(*arguments):
    """Runs `kubectl gpuslice dashboard`, and gives its first line and its page's address."""
    command = ["kubectl", "gpuslice", "dashboard", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            (url,) = re.findall(r"http://\S+", line)
            until(lambda: web.call(url)[0] == 200, "the page")
            yield line, url
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


class Program:
    def __init__(self, name, arguments, variables, port, under=()):
        self.name = name
        self.command = [*under, DAEMONS / name, *map(str, arguments)]
        names = ("KUBECONFIG", "TSAN_OPTIONS", "ASAN_OPTIONS")
        inherited = {key: os.environ[key] for key in names if key in os.environ}
        self.variables = inherited | {key: str(value) for key, value in variables.items()}
        self.port = port
        descriptor, path = tempfile.mkstemp(".log", f"{name}-", os.environ["CLUSTER_DIR"])
        os.close(descriptor)
        self.log_path = Path(path)
        self.start()

    def start(self):
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                self.command, env=self.variables, stdin=subprocess.DEVNULL, stderr=log
            )

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None
        assert not re.search("(Thread|Address)Sanitizer|: runtime error: ", self.log()), self.log()

    def stop(self):
        """Also fails a test during which the program died."""
        if self.process:
            process, self.process = self.process, None
            process.terminate()
            assert process.wait(60) == 0, self.log()

    def log(self):
        return self.log_path.read_text()

    def _memory(self, field):
        return (
            int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])
            << 10
        )

    def anonymous_memory(self):
        """Leaves out the pages of files, which come and go as the kernel pleases."""
        return self._memory("RssAnon")

    def peak_memory(self):
        return self._memory("VmHWM")

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def get(self, path):
        return web.call(f"http://127.0.0.1:{self.port}{path}")

    def wait_ready(self):
        def ready():
            status, why = self.get("/readyz")
            assert status == 200, why
            return True

        until(ready, f"{self.name} to be ready")
        return self

    def wait_unready(self, text):
        until(
            lambda: self.get("/readyz")[0] == 503 and text in self.get("/readyz")[1],
            f"/readyz to say {text!r}",
        )


class Extender(Program):
    def __init__(self, *flags, under=(), **variables):
        port = variables.setdefault("PORT", os.environ["PORT"])
        super().__init__("gpuslice-scheduler", flags, variables, port or 32766, under)

    def post(self, verb, body):
        status, text = web.call(f"http://127.0.0.1:{self.port}/gpushare-scheduler/{verb}", "POST", body)
        assert status == 200, text
        return json.loads(text)

    def filter(self, pod, *nodes):
        return self.post("filter", {"Pod": pod, "Nodes": None, "NodeNames": nodes})

    def fits(self, pod, node):
        return self.filter(pod, node)["NodeNames"] == [node]

    def bind(self, pod, node):
        """Returns the error, which is empty on success."""
        meta = pod["metadata"]
        order = {
            "PodName": meta["name"],
            "PodNamespace": meta["namespace"],
            "PodUID": meta["uid"],
            "Node": node,
        }
        return self.post("bind", order)["Error"]

    def inspect(self, node=""):
        return json.loads(self.get(f"/gpushare-scheduler/inspect/{node}".rstrip("/"))[1])

    def used(self, node):
        """What is booked on each card."""
        reply = self.inspect(node)
        assert reply["nodes"], reply
        return [card["usedGPU"] for card in reply["nodes"][0]["devs"]]

    def wait_for(self, *nodes):
        for node in nodes:
            until(lambda node=node: self.used(node) is not None, f"the extender to see {node}")

    def wait_offered(self, pod, node="node1"):
        until(lambda: self.fits(pod, node), f"the extender to offer {node}")


class Agent(Program):
    def __init__(self, cluster, *arguments, **variables):
        self.cluster = cluster
        port = int(arguments[arguments.index("--health-port") + 1]) if "--health-port" in arguments else 32765
        spellings = arguments[arguments.index("--spellings") + 1] if "--spellings" in arguments else "aliyun"
        self.resources = [GPUS, *(name for spelling in spellings.split(",") for name in OFFERS[spelling])]
        super().__init__("gpuslice-agent", arguments, {"NODE_NAME": "node1"} | variables, port)

    def wait_offering(self):
        self.wait_ready()
        until(
            lambda: all(self.cluster.allocatable(name) != "0" for name in self.resources),
            "the kubelet's offer",
        )
        return self

    def wait_withdrawn(self):
        until(
            lambda: all(self.cluster.allocatable(name) == "0" for name in self.resources), "the offer to end"
        )

    def leave(self):
        self.stop()
        self.wait_withdrawn()

    def restart(self):
        self.kill()
        self.wait_withdrawn()
        self.start()
        self.wait_offering()

    def allocate(self, count):
        """Calls Allocate as the kubelet does, and returns what grpcurl printed."""
        request = {"container_requests": [{"devices_ids": [f"id-{i}" for i in range(count)]}]}
        command = ["grpcurl", "-plaintext", "-authority", "localhost", "-d", json.dumps(request)]
        command += ["-import-path", ROOT / "src/agent/deviceplugin/proto", "-proto", "device_plugin.proto"]
        command += [
            "unix:///var/lib/kubelet/device-plugins/aliyungpushare.sock",
            "v1beta1.DevicePlugin/Allocate",
        ]
        return subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=90
        ).stdout
