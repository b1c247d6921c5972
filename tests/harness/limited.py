"""Real processes on the stand-in driver, which share a library, limits and a ledger as in a container."""

import os
import re
import select
import shutil
import subprocess
import sys
from pathlib import Path

from .cluster import ROOT, tool
from .objects import ON_NODE, container, pod, uuid
from .waiting import PATIENCE

# `./dev test arm64` names its own build, and a Python and a compiler that go with it.
BUILD = Path(os.environ.get("GPUSLICE_LIMITER_BUILD", ROOT / "build"))
PYTHON = os.environ.get("GPUSLICE_WORKER_PYTHON", sys.executable)
COMPILER = os.environ.get("GPUSLICE_LIMITER_COMPILER", "x86_64-conda-linux-gnu-gcc")
LIBRARY = BUILD / "lib/libgpuslice-limit.so"
STATE = Path("/var/lib/kubelet/gpuslice/pods")
DRIVER = BUILD / "lib/simgpu"
CONTEXT = 520  # The MiB that a context takes on the stand-in's H200.
REFUSED = -2


class Worker:
    """Call it with a line of Python for cuda_worker.py."""

    def __init__(self, environment, log):
        self.log_path = log
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                [PYTHON, "-S", ROOT / "tests/harness/cuda_worker.py"],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)

    def answer(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], f"no answer: {self.log()}"
        value = eval(self.process.stdout.readline() or f"RuntimeError({self.log()!r})")
        if isinstance(value, Exception):
            raise value
        return value

    def __call__(self, line):
        self.tell(line)
        return self.answer()

    def log(self):
        return self.log_path.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


class Container:
    def __init__(self, folder, cleanup, cards="H200:16Gi,H200:24Gi", state=None):
        self.folder, self.cleanup, self.workers = folder, cleanup, 0
        self.outside = {
            "LD_LIBRARY_PATH": str(DRIVER),
            "GPUSLICE_SIM_CARDS": cards,
            "GPUSLICE_SIM_STATE": str(state or folder / "cards"),
        }
        self.inside = self.outside | {"LD_PRELOAD": str(shutil.copy(LIBRARY, folder))}
        (folder / "ledger").touch()
        self.limit(f"{uuid(0)} 4Gi")
        self.observer = self.worker(limited=False)

    def limit(self, *lines):
        (self.folder / "limits").write_text("\n".join(lines) + "\n")

    def worker(self, limited=True, **variables):
        self.workers += 1
        worker = Worker(
            (self.inside if limited else self.outside) | variables, self.folder / f"{self.workers}.log"
        )
        self.cleanup.callback(worker.kill)
        return worker

    def started(self, **options):
        """A worker whose context is in its variable `context`."""
        worker = self.worker(**options)
        assert worker("context = start(); context") > 0, worker.log()
        return worker

    def fill(self, *arguments, **variables):
        return subprocess.run(
            [DRIVER / "fill", *arguments],
            env=self.inside | variables,
            capture_output=True,
            text=True,
            timeout=90,
        )

    def used(self, card=0):
        """By the stand-in driver's own count, in MiB."""
        return self.observer(f"nvml_info({card})")[1][3]

    def peak(self, card=0):
        return self.observer(f"peak({card})")


KINDS = [
    "plain",
    "pitched",
    "managed",
    "pool",
    "own-pool",
    "virtual",
    "array",
    "array3d",
    "mipmap",
    "graph",
    "captured",
]
ROUTES = ["link", "dlsym", "resolver"]
# With 4 GiB, beside one context, in blocks of 256 MiB.
FILLED = "got 3328 MiB on a card of 4096 MiB, then CUDA_ERROR_OUT_OF_MEMORY\n"


def import_cuda_images(cluster, tmp_path_factory):
    """`cuda` has a shell, glibc and the stand-in driver. The other two have one program and its libc."""
    if cluster.why_no_kubelet:
        return
    musl = Path(os.environ["GPUSLICE_MUSL"])
    hello = tmp_path_factory.mktemp("hello")
    (hello / "main.c").write_text('int puts(const char*); int main(void) { return puts("END") < 0; }')
    tool(COMPILER, hello / "main.c", "-o", hello / "glibc")
    tool(
        COMPILER,
        "-nostdlib",
        musl / "Scrt1.o",
        hello / "main.c",
        f"-L{musl}",
        "-l:libc.so",
        "-o",
        hello / "musl",
    )
    loader = "/lib64/ld-linux-x86-64.so.2"

    def libraries_of(program):
        return {path: path for path in [loader, *re.findall(r"=> (/lib\S+)", tool("ldd", program).stdout)]}

    as_root = hello / "fill-as-root"
    shutil.copy(DRIVER / "fill", as_root)
    as_root.chmod(0o4755)
    driver = {f"/lib/{library.name}": library for library in DRIVER.glob("*.so.1")}
    driver |= {"/bin/fill": DRIVER / "fill", "/bin/busy": DRIVER / "busy", "/bin/fill-as-root": as_root}
    shell = {f"/bin/{name}": shutil.which("busybox") for name in ("sh", "env", "sleep", "grep", "head")}
    for name, files in {
        "cuda": libraries_of(DRIVER / "fill") | driver | shell,
        "glibc": libraries_of(hello / "glibc") | {"/bin/hello": hello / "glibc"},
        "musl": {loader: musl / "libc.so", "/bin/hello": hello / "musl"},
    }.items():
        folder = tmp_path_factory.mktemp(name)
        for path, source in files.items():
            (folder / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, folder / path[1:])
        cluster.control("import", folder, f"{name}:test")


def gpu_pod(name, limits, script="fill", annotations=None, env=None, **fields):
    """Its processes share a count of the card with each other, and not with other pods."""
    variables = {"GPUSLICE_SIM_CARDS": "H200:16Gi"} | (env or {})
    main = container(
        "main",
        limits,
        first=script,
        image="cuda:test",
        env=[{"name": k, "value": v} for k, v in variables.items()],
        **fields,
    )
    return pod(name, annotations=annotations, containers=[main], **ON_NODE)


def on_shared_card(folder, name, limits, script, cards="H200:16Gi", **options):
    """Such pods share the stand-in's count of the card, in `folder`, which they have as /card."""
    variables = {
        "GPUSLICE_SIM_CARDS": cards,
        "GPUSLICE_SIM_STATE": "/card/count",
        "GPUSLICE_SIM_CONTAINER": name,
    }
    mounts = [{"name": "card", "mountPath": "/card"}]
    manifest = gpu_pod(name, limits, script, env=variables, volumeMounts=mounts, **options)
    manifest["spec"]["volumes"] = [{"name": "card", "hostPath": {"path": str(folder)}}]
    return manifest


def reports(cluster, name):
    return "".join(
        line + "\n" for line in cluster.output(name).splitlines() if line.startswith(("got ", "cannot start"))
    )
