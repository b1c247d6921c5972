"""Real processes on the stand-in driver, which share a library, limits and a ledger as in a container."""

import select
import shutil
import subprocess
import sys
from pathlib import Path

from .cluster import ROOT
from .objects import uuid
from .waiting import PATIENCE

LIBRARY = ROOT / "build/lib/libgpuslice-limit.so"
STATE = Path("/var/lib/kubelet/gpuslice/pods")
DRIVER = ROOT / "build/lib/simgpu"
COMPILER = "x86_64-conda-linux-gnu-gcc"
CONTEXT = 520  # The MiB that the stand-in's context takes.
REFUSED = -2


class Worker:
    """Call it with a line of Python for cuda_worker.py."""

    def __init__(self, environment, log):
        self.log_path = log
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                [sys.executable, "-S", ROOT / "tests/harness/cuda_worker.py"],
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
    def __init__(self, folder, cleanup, cards="H200:16Gi,H200:24Gi"):
        self.folder, self.cleanup, self.workers = folder, cleanup, 0
        self.outside = {
            "LD_LIBRARY_PATH": str(DRIVER),
            "GPUSLICE_SIM_CARDS": cards,
            "GPUSLICE_SIM_STATE": str(folder / "cards"),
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
