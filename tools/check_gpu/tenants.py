"""Runs programs side by side, each as in a container of its own, with or without the agent's gates."""

import contextlib
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .rig import AGENT, Bench, NotRunError, last_words_in, limited_environment

SETTLING_SECONDS = 1.5


@dataclass
class Tenant:
    terms: str  # As the agent's --gate has them after the folder.
    program: str = "keep_queue_full"  # With "" it runs nothing.
    processes: Sequence[dict[str, object]] = field(default_factory=lambda: [{}])  # The variables of each.


def tenant(terms: str, program: str = "keep_queue_full", processes: int = 1, **settings: int) -> Tenant:
    return Tenant(
        terms, program, [{f"GPUSLICE_CHECK_{name}": it for name, it in settings.items()}] * processes
    )


@dataclass
class Steps:
    """How long they took, in seconds, for each process of one tenant."""

    took: list[list[float]]

    @property
    def rate(self) -> float:
        return sum(len(each) / sum(each) for each in self.took)

    @property
    def p99_ms(self) -> float:
        return 1000 * statistics.quantiles(self.took[0] * 2, n=100, method="inclusive")[-1]


@contextlib.contextmanager
def containers(bench: Bench, terms: Sequence[str], is_gated: bool) -> Iterator[list[Bench]]:
    with contextlib.ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in terms]
        made = [replace(bench, limited=limited_environment(it, bench.uuid, bench.share)) for it in folders]
        if is_gated:
            command = [AGENT, *(f"--gate={folder}:{it}" for folder, it in zip(folders, terms, strict=True))]
            log = stack.enter_context(tempfile.TemporaryFile("w+"))
            if (
                stack.enter_context(bench.start(command, {"LD_PRELOAD": ""}, log)).stdout.readline()
                != "ready\n"
            ):
                raise NotRunError((False, f"the agent did not start: {last_words_in(log)}"))
        yield made


def line_from(child: Any, log: Any, start: str) -> str:
    for line in child.stdout:
        if line.startswith("RESULT null"):
            raise NotRunError((None, "not installed"))
        if line.startswith(start):
            return str(line.removeprefix(start))
    raise NotRunError((False, f"a program failed, or took too long: {last_words_in(log)}"))


def side_by_side(
    bench: Bench,
    *tenants: Tenant,
    is_gated: bool = True,
    seconds: float = 3,
    meanwhile: Callable[[list[Any]], object] = lambda _: None,
) -> list[Steps]:
    """The tenants start in turn. `meanwhile` gets all their processes, when the period is about to begin."""
    with contextlib.ExitStack() as stack:
        boxes = stack.enter_context(containers(bench, [each.terms for each in tenants], is_gated))
        log = stack.enter_context(tempfile.TemporaryFile("a+"))
        groups = []
        for each, box in zip(tenants, boxes, strict=True):
            settings = [{name: str(it) for name, it in own.items()} for own in each.processes if each.program]
            groups.append(
                [stack.enter_context(box.start(box.command_for(each.program), it, log)) for it in settings]
            )
            for child in groups[-1]:
                line_from(child, log, "READY")
        children = [child for group in groups for child in group]
        start = time.monotonic() + SETTLING_SECONDS
        for child in children:
            print(json.dumps([start, start + seconds]), file=child.stdin, flush=True)
        meanwhile(children)
        return [Steps([json.loads(line_from(child, log, "RESULT ")) for child in group]) for group in groups]
