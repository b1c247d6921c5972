"""Runs the check's own programs under the limiter, and measures them from outside."""

import contextlib
import ctypes
import ctypes.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIB = 1 << 20
PATIENCE_SECONDS = 180  # For one program.
DEADLINE = time.monotonic() + 460
PACKAGE = Path(__file__).resolve().parents[2]
AGENT = str(PACKAGE / "bin/gpuslice-agent")

Verdict = tuple[bool | None, str]  # None: it was skipped.


def start_cuda() -> Any:
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    if cuda.cuInit(0) != 0 or cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0) != 0:
        raise RuntimeError("CUDA did not start")
    return cuda


def report(met: object) -> None:
    """Prints what a program has met, and keeps its memory until its parent has measured that."""
    print("RESULT", json.dumps(met), flush=True)
    sys.stdin.read()


class Meter:
    """Samples what is used on the whole card, since PIDs do not match in every container."""

    def __init__(self, uuid: str) -> None:
        self.nvml = ctypes.CDLL("libnvidia-ml.so.1")
        self.device = ctypes.c_void_p()
        self.nvml.nvmlInit_v2()
        self.nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(self.device))
        self.before = self.peak = self.used()
        self.done = threading.Event()
        threading.Thread(target=self.watch, daemon=True).start()

    def used(self) -> int:
        figures = (ctypes.c_ulonglong * 3)()
        self.nvml.nvmlDeviceGetMemoryInfo(self.device, figures)
        return int(figures[2])

    def watch(self) -> None:
        while not self.done.wait(0.005):
            self.peak = max(self.peak, self.used())

    def stop(self) -> int:
        self.done.set()
        return max(self.peak, self.used()) - self.before

    def wait_until_freed(self) -> None:
        """The driver takes a moment to free a process's memory. It gives up after two seconds."""
        end = time.monotonic() + 2
        while self.used() > self.before and time.monotonic() < end:
            time.sleep(0.02)


def last_words_in(log: Any) -> str:
    log.seek(0)
    return " | ".join(log.read().strip().splitlines()[-3:])[:400]


class NotRunError(Exception):
    """Its argument is the check's verdict."""


@dataclass
class Run:
    met: Any
    used: int  # The most that it has really held on the card.
    status: int = 0
    last_words: str = ""


@dataclass
class Bench:
    uuid: str  # For a job on two cards it has both, with a comma between.
    share: int
    limited: dict[str, str]
    gguf: str | None
    second_uuid: str | None

    def command_for(self, program: str) -> list[str]:
        script = str(PACKAGE / "bin/gpuslice-check-gpu")
        return [sys.executable, script, "--workload", program, "--share-mib", str(self.share // MIB)]

    @contextlib.contextmanager
    def start(self, command: list[str], variables: dict[str, str], log: Any) -> Iterator[Any]:
        """Whatever the program has started is killed with it, at the latest when its time is up."""
        seconds = min(PATIENCE_SECONDS, DEADLINE - time.monotonic())
        if seconds <= 0:
            raise NotRunError((False, "the eight minutes are over; run the rest with --only or --part"))
        pipe = subprocess.PIPE
        child = subprocess.Popen(
            command,
            env=self.limited | variables,
            stdin=pipe,
            stdout=pipe,
            stderr=log,
            text=True,
            start_new_session=True,
        )

        def kill() -> None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)

        watchdog = threading.Timer(seconds, kill)
        watchdog.start()
        try:
            yield child
        finally:
            watchdog.cancel()
            kill()
            child.wait()

    def run(self, name: str, meanwhile: Callable[[], object] = lambda: None, **variables: str) -> Run:
        """Runs one of the programs under the limit. `meanwhile` runs while it holds its memory."""
        meter = Meter(self.uuid.partition(",")[0])
        with tempfile.TemporaryFile("w+") as log:
            with self.start(self.command_for(name), variables, log) as child:
                result = next((line for line in child.stdout if line.startswith("RESULT ")), "")
                used = meter.stop()
                meanwhile()
                child.communicate("")
            last_words = last_words_in(log)
        meter.wait_until_freed()
        if not result:
            raise NotRunError((False, f"it did not start, or not in time: {last_words}"))
        met = json.loads(result.removeprefix("RESULT "))
        if met is None:
            raise NotRunError((None, "not installed"))
        return Run(met, used, child.returncode, last_words)


def limited_environment(folder: Path, uuid: str, share: int) -> dict[str, str]:
    library = shutil.copy(PACKAGE / "lib/libgpuslice-limit.so", folder)
    (folder / "limits").write_text("".join(f"{each} {share}\n" for each in uuid.split(",")))
    (folder / "ledger").touch()
    return os.environ | {"LD_PRELOAD": str(library), "CUDA_VISIBLE_DEVICES": uuid}
