"""The programs that the checks of compute shares and resizing run, each in a process of its own.

Those that keep a card at work repeat one step until they are killed. They print READY after the first, read
the start and the end of a period from their input, and report how long each step of that period took.
"""

import collections
import ctypes
import importlib
import itertools
import json
import os
import random
import struct
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .memory_programs import BLOCK, WORKLOADS, small_vllm
from .rig import report, start_cuda

# It spins until it has run for that long. A jump of the timer is another process's turn, and does not count.
SPIN = b"""
.version 6.3
.target sm_50
.address_size 64
.visible .entry spin(.param .u32 microseconds) {
  .reg .pred %p;
  .reg .u32 %length;
  .reg .s64 %left, %last, %now, %step;
  ld.param.u32 %length, [microseconds];
  mul.wide.u32 %left, %length, 1000;
  mov.u64 %last, %globaltimer;
AGAIN:
  mov.u64 %now, %globaltimer;
  sub.s64 %step, %now, %last;
  mov.b64 %last, %now;
  setp.lt.s64 %p, %step, 50000;
  @%p sub.s64 %left, %left, %step;
  setp.gt.s64 %p, %left, 0;
  @%p bra AGAIN;
  ret;
}
"""
BATCH_MICROSECONDS = 10_000


def setting(name: str, otherwise: int = 0) -> int:
    return int(os.environ.get(f"GPUSLICE_CHECK_{name}", otherwise))


def own_file(name: str) -> Path:
    return Path(os.environ["LD_PRELOAD"]).with_name(name)


class Kernels:
    """Launches on one stream, through the driver's own interface."""

    def __init__(self) -> None:
        self.cuda = start_cuda()
        module = self.make("cuModuleLoadData", SPIN)
        self.kernel = self.make("cuModuleGetFunction", module, b"spin")
        self.stream = self.make("cuStreamCreate", 1)
        self.length = ctypes.c_uint32()
        self.arguments = (ctypes.c_void_p * 1)(ctypes.addressof(self.length))
        # A launch with this attribute may overlap the one before it.
        self.overlap = ctypes.create_string_buffer(struct.pack("iii", 6, 0, 1), 72)
        config = struct.pack(
            "7IPPI", 1, 1, 1, 1, 1, 1, 0, self.stream.value, ctypes.addressof(self.overlap), 1
        )
        self.config = ctypes.create_string_buffer(config, 56)

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.cuda, name)(*arguments):
            raise RuntimeError(f"{name} gives error {status}")

    def make(self, name: str, *arguments: object) -> ctypes.c_void_p:
        made = ctypes.c_void_p()
        self.call(name, ctypes.byref(made), *arguments)
        return made

    def launch(self, microseconds: int, count: int = 1, overlaps: bool = False) -> None:
        self.length.value = microseconds
        for _ in range(count):
            if overlaps:
                self.call("cuLaunchKernelEx", self.config, self.kernel, self.arguments, None)
            else:
                self.call(
                    "cuLaunchKernel", self.kernel, 1, 1, 1, 1, 1, 1, 0, self.stream, self.arguments, None
                )

    def mark(self, is_timed: bool = False) -> ctypes.c_void_p:
        event = self.make("cuEventCreate", 0 if is_timed else 2)
        self.call("cuEventRecord", event, self.stream)
        return event

    def wait(self, event: ctypes.c_void_p) -> None:
        self.call("cuEventSynchronize", event)
        self.call("cuEventDestroy_v2", event)

    def graph_of(self, microseconds: int, count: int) -> ctypes.c_void_p:
        graph = ctypes.c_void_p()
        self.call("cuStreamBeginCapture_v2", self.stream, 0)
        self.launch(microseconds, count)
        self.call("cuStreamEndCapture", self.stream, ctypes.byref(graph))
        made = self.make("cuGraphInstantiateWithFlags", graph, ctypes.c_ulonglong(0))
        self.call("cuGraphDestroy", graph)
        return made


def repeat(step: Callable[[], object]) -> None:
    step()
    print("READY", flush=True)
    period: list[float] = []
    threading.Thread(target=lambda: period.extend(json.loads(sys.stdin.readline())), daemon=True).start()
    took: list[float] | None = []
    while True:
        began = time.monotonic()
        step()
        if took is not None and period and began >= period[0]:
            took.append(time.monotonic() - began)
            if began >= period[1]:
                print("RESULT", json.dumps(took), flush=True)
                took = None
        if pause := setting("PAUSE_MS"):
            time.sleep(random.uniform(0.5, 1.5) * pause / 1000)


def keep_queue_full(_: int) -> None:
    """A step is 10 ms of work, or one longer kernel. About 100 ms stay queued."""
    kernels, length = Kernels(), setting("KERNEL_US", 1000)
    count = max(BATCH_MICROSECONDS // length, 1)
    graph = kernels.graph_of(length, count) if setting("GRAPH") else None
    overlaps = bool(setting("OVERLAP"))
    queued: collections.deque[ctypes.c_void_p] = collections.deque()

    def step() -> None:
        if graph:
            kernels.call("cuGraphLaunch", graph, kernels.stream)
        else:
            kernels.launch(length, count, overlaps)
        queued.append(kernels.mark())
        if len(queued) * count * length > 100_000:
            kernels.wait(queued.popleft())

    repeat(step)


def serve(_: int) -> None:
    kernels = Kernels()

    def step() -> None:
        kernels.launch(1000, 20)
        kernels.wait(kernels.mark())

    repeat(step)


def capture_graphs(_: int) -> None:
    """Each capture begins while earlier work is in flight."""
    kernels = Kernels()

    def step() -> None:
        kernels.launch(500, 2)
        graph = kernels.graph_of(10, 50)
        kernels.call("cuGraphLaunch", graph, kernels.stream)
        kernels.wait(kernels.mark())
        kernels.call("cuGraphExecDestroy", graph)

    repeat(step)


def time_turns(_: int) -> None:
    """Reports the milliseconds from each of many kernels of 100 microseconds to the next."""
    kernels, gaps, gap = Kernels(), [], ctypes.c_float()
    kernels.launch(20_000)  # The rest is queued behind it.
    events = []
    for _ in range(120):
        kernels.launch(100)
        events.append(kernels.mark(is_timed=True))
    kernels.wait(kernels.mark())
    for before, after in itertools.pairwise(events):
        kernels.call("cuEventElapsedTime", ctypes.byref(gap), before, after)
        gaps.append(gap.value)
    report(gaps)


def model_of(torch: Any) -> Any:
    return torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(8))).cuda()


def train(_: int) -> None:
    """With RANK set, on one of two cards, together with the other rank."""
    torch = importlib.import_module("torch")
    torch.cuda.set_device(setting("CARD"))
    model, batch = model_of(torch), torch.randn(2048, 2048, device="cuda")
    if "RANK" in os.environ:
        torch.distributed.init_process_group(
            "nccl", os.environ["GPUSLICE_CHECK_STORE"], world_size=2, rank=int(os.environ["RANK"])
        )
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        torch.cuda.synchronize()

    repeat(step)


def capture_with_pytorch(_: int) -> None:
    torch = importlib.import_module("torch")
    model, batch = model_of(torch).requires_grad_(False), torch.randn(256, 2048, device="cuda")

    def step() -> None:
        expected, graph = model(batch), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            got = model(batch)
        graph.replay()
        torch.testing.assert_close(got, expected, rtol=1e-2, atol=1e-2)

    repeat(step)


def serve_with_vllm(_: int) -> None:
    with small_vllm(captures_graphs=True) as generate:
        repeat(generate)


def count_launches(_: int) -> None:
    """Reports how many launches of each library the limiter has seen, or why that library could not run."""
    torch = importlib.import_module("torch")
    square, image = torch.ones(512, 512, device="cuda"), torch.ones(4, 16, 64, 64, device="cuda")
    result, weights = torch.empty_like(square), torch.ones(16, 16, 3, 3, device="cuda")
    compiled = torch.compile(lambda it: (it + 1).sin())
    calls: dict[str, Callable[[], object]] = {
        "runtime": lambda: result.add_(1),
        "cuBLAS": lambda: torch.mm(square, square, out=result),
        "cuDNN": lambda: torch.nn.functional.conv2d(image, weights),
        "Triton": lambda: compiled(square),
    }
    seen: dict[str, object] = {}
    for name, call in calls.items():
        try:
            call()
        except Exception as error:  # Triton, for one, needs a C compiler.
            seen[name] = type(error).__name__
            continue
        before = launches_in(own_file("activity"))
        call()
        seen[name] = launches_in(own_file("activity")) - before
    report(seen)


def reduce_with_nccl(_: int) -> None:
    """Reports how many launches the limiter has seen for ten reductions over two cards."""
    torch = importlib.import_module("torch")
    nccl = importlib.import_module("torch.cuda.nccl")
    tensors = [torch.ones(1 << 20, device=f"cuda:{card}") for card in (0, 1)]
    nccl.all_reduce(tensors)
    before = launches_in(own_file("activity"))
    for _ in range(10):
        nccl.all_reduce(tensors)
    report(launches_in(own_file("activity")) - before)


def launches_in(activity: Path) -> int:
    return sum(entry[0] for entry in struct.iter_unpack("8Q", activity.read_bytes()[64:]))


def grow_and_shrink(share: int) -> None:
    """Writes its own control file, as the agent would, and reports what it holds when it is refused."""
    workload = WORKLOADS[os.environ["GPUSLICE_CHECK_WORKLOAD"]][0]()
    blocks: list[object] = []

    def fill_after_resizing(size: int) -> int:
        with own_file("control").open("r+b") as control:
            control.seek(16)
            control.write(struct.pack("Q", size))
        try:
            while len(blocks) * BLOCK <= share:
                blocks.append(workload.take())
        except (MemoryError, RuntimeError):
            pass
        return len(blocks) * BLOCK

    held = [fill_after_resizing(size) for size in (share // 2, share, share // 2)]
    blocks.clear()
    workload.tidy()
    report([*held, fill_after_resizing(share // 2)])


PROGRAMS: dict[str, Callable[[int], None]] = {
    each.__name__: each
    for each in (
        keep_queue_full,
        serve,
        capture_graphs,
        time_turns,
        train,
        capture_with_pytorch,
        serve_with_vllm,
        count_launches,
        reduce_with_nccl,
        grow_and_shrink,
    )
}
