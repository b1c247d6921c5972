"""Checks compute shares and resizing, and measures what their design assumes of a card."""

import functools
import signal
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .memory_programs import BLOCK
from .rig import MIB, Bench, NotRunError, Verdict
from .tenants import SETTLING_SECONDS, Steps, Tenant, containers, side_by_side, tenant

POINTS = 5  # By which a split may be off.
# While it is idle, its neighbour has the card to itself but still pays for an event after each launch.
ABSENT_SERVER = Tenant("50:critical", "")


def first_part(steps: list[Steps]) -> float:
    """In percent, for steps of the same length."""
    return 100 * steps[0].rate / sum(each.rate for each in steps)


def check_turns(bench: Bench) -> Verdict:
    gaps: list[float] = []
    neighbour = tenant("0", KERNEL_US=10_000)
    side_by_side(
        bench,
        neighbour,
        is_gated=False,
        seconds=0.1,
        meanwhile=lambda _: gaps.extend(bench.run("time_turns").met),
    )
    usual = statistics.median(gaps)
    waits = [gap - usual for gap in gaps if gap > 2 * usual]
    if not waits:
        return False, "a process was never interrupted by its neighbour; is MPS on?"
    (alone,) = side_by_side(bench, neighbour, is_gated=False, seconds=1)
    both = side_by_side(bench, tenant("0", KERNEL_US=500), neighbour, is_gated=False)
    lost = 1 - sum(each.rate for each in both) / alone.rate
    turn = statistics.median(waits) * (1 - lost) / (1 + lost)
    text = f"kernels of 0.5 ms get {first_part(both):.1f}% beside kernels of 10 ms; "
    text += f"a turn is about {turn:.1f} ms, and switching takes {100 * lost:.1f}% of the time"
    return abs(first_part(both) - 50) <= POINTS, text


def check_event_cost(bench: Bench) -> Verdict:
    def kept(**settings: int) -> float:
        pair = tenant("50", "keep_queue_full", 1, **settings), ABSENT_SERVER
        without, gated = (side_by_side(bench, *pair, is_gated=it, seconds=1)[0].rate for it in (False, True))
        return 100 * gated / without

    short, usual = kept(KERNEL_US=5), kept(KERNEL_US=50)
    try:
        overlapping = f"{kept(KERNEL_US=50, OVERLAP=1):.0f}%"
    except NotRunError:
        overlapping = "not supported"
    text = f"of their speed, kernels of 5 us keep {short:.0f}%, of 50 us {usual:.0f}%"
    return usual >= 90, f"{text}, and overlapping ones {overlapping}"


def check_shares(bench: Bench) -> Verdict:
    rivals = {
        "kernels": tenant("25", KERNEL_US=5000),
        "graphs": tenant("25", GRAPH=1),
        "3 processes": tenant("25", processes=3),
    }
    got = {name: first_part(side_by_side(bench, tenant("75"), rival)) for name, rival in rivals.items()}
    text = ", ".join(f"{part:.1f}% beside {name}" for name, part in got.items())
    return all(abs(part - 75) <= POINTS for part in got.values()), f"a share of 75 gets {text}"


def check_cpu_limit(bench: Bench) -> Verdict:
    """A CPU limit stops a container for the rest of each 100 ms, and so does this."""

    def throttle(children: list[Any]) -> None:
        for _ in range(round(10 * (SETTLING_SECONDS + 3))):
            for sent in (signal.SIGSTOP, signal.SIGCONT):
                children[1].send_signal(sent)
                time.sleep(0.05)

    part = first_part(side_by_side(bench, tenant("75"), tenant("25"), meanwhile=throttle))
    return (
        part >= 75 - POINTS,
        f"a share of 75 gets {part:.1f}% beside a process that is stopped half of the time",
    )


def check_latency(batch: Tenant, server: Tenant, bench: Bench) -> Verdict:
    (alone,) = side_by_side(bench, server, is_gated=False)
    (batch_without, without), (batch_gated, gated) = (
        side_by_side(bench, batch, server, is_gated=it, seconds=6) for it in (False, True)
    )
    text = f"p99 {alone.p99_ms:.1f} ms alone, {without.p99_ms:.1f} with no gate, "
    text += f"{gated.p99_ms:.1f} as critical; "
    text += f"the batch job keeps {100 * batch_gated.rate / batch_without.rate:.0f}% of its speed"
    return gated.p99_ms <= alone.p99_ms + 12, text


def check_captures(program: str, bench: Bench) -> Verdict:
    """A capture that is ruined ends the program."""
    count = len(side_by_side(bench, tenant("50"), tenant("50", program))[1].took[0])
    return count >= 10, f"{count} graphs were captured and run beside a busy neighbour"


def check_hooks(bench: Bench) -> Verdict:
    with containers(bench, ["50"], is_gated=True) as (box,):
        seen = box.run("count_launches").met
    text = ", ".join(
        f"{name} {it}" if isinstance(it, int) else f"{name} did not run ({it})" for name, it in seen.items()
    )
    return 0 not in seen.values(), f"launches seen: {text}"


def check_nccl(bench: Bench) -> Verdict:
    if not bench.second_uuid:
        return None, "it needs two cards"
    both = replace(bench, uuid=f"{bench.uuid},{bench.second_uuid}")
    with containers(both, ["50"], is_gated=True) as (box,):
        seen = box.run("reduce_with_nccl").met

    def rates(is_gated: bool) -> list[Steps]:
        with tempfile.TemporaryDirectory() as folder:
            jobs = [
                Tenant(
                    terms,
                    "train",
                    [
                        {
                            "RANK": rank,
                            "GPUSLICE_CHECK_CARD": rank ^ job,
                            "GPUSLICE_CHECK_STORE": f"file://{folder}/{job}",
                        }
                        for rank in (0, 1)
                    ],
                )
                for job, terms in enumerate(("70", "30"))
            ]
            return side_by_side(both, *jobs, is_gated=is_gated, seconds=6)

    without, gated = rates(False), rates(True)
    kept = sum(each.rate for each in gated) / sum(each.rate for each in without)
    text = f"{seen} launches seen for 10 reductions; "
    text += f"of two crossed jobs a share of 70 gets {first_part(gated):.0f}%, "
    return seen >= 10 and kept >= 0.8, text + f"and together they keep {100 * kept:.0f}% of their speed"


def check_resize(workload: str, bench: Bench) -> Verdict:
    with containers(bench, ["50"], is_gated=True) as (box,):
        half, whole, shrinking, shrunk = box.run(
            "grow_and_shrink", lambda: None, GPUSLICE_CHECK_WORKLOAD=workload
        ).met
    text = f"got {half // MIB} MiB of half the share, {whole // MIB} after growing, "
    text += f"and {shrunk // MIB} after shrinking"
    grew = abs(whole - half - bench.share // 2) <= BLOCK
    return grew and shrinking == whole and abs(shrunk - half) <= BLOCK, text


CHECKS: dict[str, Callable[[Bench], Verdict]] = {
    "turns": check_turns,
    "event cost": check_event_cost,
    "compute shares": check_shares,
    "CPU limit": check_cpu_limit,
    "latency": functools.partial(
        check_latency, tenant("70", KERNEL_US=5000), tenant("30:critical", "serve", PAUSE_MS=100)
    ),
    "captures": functools.partial(check_captures, "capture_graphs"),
    "resize": functools.partial(check_resize, "CUDA driver"),
    "resize, PyTorch": functools.partial(check_resize, "PyTorch"),
    "captures, PyTorch": functools.partial(check_captures, "capture_with_pytorch"),
    "launch hooks": check_hooks,
    "NCCL": check_nccl,
    "training and vLLM": functools.partial(
        check_latency, tenant("70", "train"), tenant("30:critical", "serve_with_vllm", PAUSE_MS=100)
    ),
}
