"""Compute shares on the stand-in driver, with the real limiter and the real agent. It needs no cluster."""

import contextlib
import ctypes
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import rig

LIB = rig.ROOT / "build/lib"
CARD = "GPU-00000000-0000-0000-0000-000000000000"
SETTLING_SECONDS = 2
# The arguments of lib/simgpu/busy, for the shares of 75 and of 25.
PAIRS = {
    "kernels of 20 µs": ("kernel=20", "kernel=20"),
    "kernels of 1 ms": ("kernel=1000", "kernel=1000"),
    "kernels of 50 ms": ("kernel=50000", "kernel=50000"),
    "20 µs against 50 ms": ("kernel=20", "kernel=50000"),
    "50 ms against 20 µs": ("kernel=50000", "kernel=20"),
    "kernels against graphs of 20 ms": ("kernel=1000", "kernel=200 batch=100 graph=1"),
    "one process against eight": ("kernel=1000", "kernel=1000 processes=8"),
    "eight processes against one": ("kernel=1000 processes=8", "kernel=1000"),
}


@dataclass
class Result:
    percent: list[float]  # Of the card's time, for each container, by the stand-in's own count.
    latencies: list[float]  # The last container's, in milliseconds.
    agent_percent: float  # Of a core.


class Card:
    """One simulated card, on which the runs follow each other."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        os.environ.update(GPUSLICE_SIM_CARDS="H200:140Gi", GPUSLICE_SIM_STATE=str(folder / "card"))
        self.nvml, self.device = ctypes.CDLL(str(LIB / "simgpu/libnvidia-ml.so.1")), ctypes.c_void_p()
        self.nvml.nvmlInit_v2()
        self.nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(self.device))
        self.nvml.simgpuMicrosecondsUsed.restype = ctypes.c_uint64

    def seconds_used(self, count: int) -> list[float]:
        return [self.nvml.simgpuMicrosecondsUsed(self.device, b"%d" % each) / 1e6 for each in range(count)]

    def new_container(self) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        shutil.copy(LIB / "libgpuslice-limit.so", folder)
        (folder / "limits").write_text(f"{CARD} 32Gi\n")
        (folder / "ledger").touch()
        return folder

    def run(self, containers: list[tuple[str, str]], is_limited: bool, seconds: float = 10) -> Result:
        """Each container has its terms for the agent's --gate, and the arguments of its program."""
        folders = [self.new_container() for _ in containers]
        with contextlib.ExitStack() as stack:
            gates = [
                f"--gate={folder}:{terms}" for folder, (terms, _) in zip(folders, containers, strict=True)
            ]
            agent = stack.enter_context(
                running([str(rig.ROOT / "build/bin/gpuslice-agent"), *gates], folders[0] / "agent")
            )
            rig.until(lambda: (folders[0] / "agent").read_text() == "ready\n", "the agent")
            for number, (folder, (_, load)) in enumerate(zip(folders, containers, strict=True)):
                limiter = str(folder / "libgpuslice-limit.so") if is_limited else ""
                command = [str(LIB / "simgpu/busy"), *load.split()]
                stack.enter_context(
                    running(
                        command, folder / "output", GPUSLICE_SIM_CONTAINER=str(number), LD_PRELOAD=limiter
                    )
                )
            time.sleep(SETTLING_SECONDS)
            skipped = (folders[-1] / "output").stat().st_size
            before, cpu_before, started = (
                self.seconds_used(len(folders)),
                rig.cpu_seconds(agent),
                time.monotonic(),
            )
            time.sleep(seconds)
            after, cpu, elapsed = (
                self.seconds_used(len(folders)),
                rig.cpu_seconds(agent),
                time.monotonic() - started,
            )
        time.sleep(0.2)  # The card drops their work.
        lines = (folders[-1] / "output").read_text()[skipped:].splitlines()
        return Result(
            [100 * (now - then) / elapsed for now, then in zip(after, before, strict=True)],
            [float(line.split()[1]) for line in lines if line.startswith("took")],
            100 * (cpu - cpu_before) / elapsed,
        )


@contextlib.contextmanager
def running(command: list[str], output: Path, **variables: str) -> Iterator[int]:
    with (
        output.open("w") as file,
        subprocess.Popen(command, env=os.environ | variables, stdout=file) as process,
    ):
        try:
            yield process.pid
        finally:
            process.kill()


def split_row(card: Card, title: str, loads: tuple[str, str]) -> list[str]:
    without, limited = (
        card.run([("75", loads[0]), ("25", loads[1])], it, 15 if it else 3) for it in (False, True)
    )
    return [
        title,
        *(" : ".join(f"{part:.1f}" for part in each.percent) for each in (without, limited)),
        f"{100 * sum(limited.percent) / sum(without.percent):.1f}%",
        f"{limited.agent_percent:.1f}%",
    ]


def latency_row(card: Card, title: str, request: str, pause: int) -> list[str]:
    server, batch = ("30:critical", f"{request} pause={pause}"), ("70", "kernel=5000")
    runs = [
        card.run([server], False),
        card.run([batch, server], False, 20),
        card.run([batch, server], True, 30),
    ]
    alone, without, limited = (
        statistics.quantiles(run.latencies, n=100, method="inclusive")[-1] for run in runs
    )
    figures = [f"{each:.1f}" for each in (alone, without, limited, limited - alone)]
    return [
        title,
        *figures,
        f"{runs[1].percent[0]:.0f}%, {runs[2].percent[0]:.0f}%",
        f"{runs[2].agent_percent:.1f}%",
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        card = Card(Path(folder))
        lone = {
            length: [card.run([("20", f"kernel={length}")], it, 5) for it in (False, True)]
            for length in (20, 5000)
        }
        rig.print_table(
            [
                "A lone container with a share of 20",
                "% of the card, no limit",
                "With the limit",
                "Agent's CPU",
            ],
            (
                [
                    f"kernels of {length} µs",
                    f"{without.percent[0]:.1f}",
                    f"{limited.percent[0]:.1f}",
                    f"{limited.agent_percent:.1f}%",
                ]
                for length, (without, limited) in lone.items()
            ),
        )
        rig.print_table(
            ["Shares of 75 and 25", "% of the card, no limit", "With the limit", "Total kept", "Agent's CPU"],
            (split_row(card, title, loads) for title, loads in PAIRS.items()),
        )
        rig.print_table(
            [
                "A critical container, p99 in ms",
                "Alone",
                "Beside batch, no limit",
                "With the limit",
                "Above alone",
                "Batch's time without, with",
                "Agent's CPU",
            ],
            [
                latency_row(card, "requests of 2 ms", "kernel=500 batch=4", 20),
                latency_row(card, "requests of 20 ms", "kernel=1000 batch=20", 80),
            ],
        )


if __name__ == "__main__":
    main()
