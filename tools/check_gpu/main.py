"""Checks gpuslice on this machine's real GPU, with no cluster, and prints a report to paste into a bug.

Run it with the Python that has PyTorch, JAX, CuPy or vLLM, and with llama.cpp on the PATH; those that are
missing are skipped. It needs an idle card with room for the share, ends within eight minutes, and exits with
1 if a check fails.
"""

import argparse
import contextlib
import functools
import platform
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import compute_checks, compute_programs, layout_checks
from .memory_checks import CHECKS, SERVERS, check_discovery, check_smi, check_workload
from .memory_programs import BLOCK, PROGRAMS, WORKLOADS, fill_the_share
from .rig import AGENT, MIB, Bench, NotRunError, Verdict, limited_environment, report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--card", type=int, default=0, help="position among the cards that the agent offers")
    parser.add_argument("--share-mib", type=int, default=4096, help="the limit to test with")
    parts = {
        "layout": [*layout_checks.CHECKS],
        "memory": [*CHECKS, *WORKLOADS, *SERVERS],
        "compute": [*compute_checks.CHECKS],
    }
    names = [name for part in parts.values() for name in part]
    programs = PROGRAMS | compute_programs.PROGRAMS
    parser.add_argument(
        "--part",
        choices=parts,
        help="run just the checks of MIG devices and links, of the memory limit, or of compute shares",
    )
    parser.add_argument("--only", choices=names, action="append", help="run just this; can be repeated")
    parser.add_argument("--gguf", help="a model that fits the share, for llama.cpp to run")
    parser.add_argument("--workload", choices=[*WORKLOADS, *programs], help=argparse.SUPPRESS)
    options = parser.parse_args()
    share = options.share_mib * MIB
    if options.workload:
        try:
            programs.get(options.workload, functools.partial(fill_the_share, options.workload))(share)
        except ModuleNotFoundError:
            report(None)
        return 0

    listing = subprocess.run([AGENT, "--list-cards"], capture_output=True, text=True, check=False)
    found = re.findall(
        r"^card [\d:]+: (\S+), (\d+) bytes .*?/dev/nvidia\d+, (.*)$", listing.stdout, re.MULTILINE
    )
    cards = [(uuid, int(size), model) for uuid, size, model in found]
    print(subprocess.run([AGENT, "--version"], capture_output=True, text=True, check=False).stdout, end="")
    print(f"Linux {platform.release()}, {' '.join(platform.libc_ver())}, Python {platform.python_version()}")
    with contextlib.suppress(OSError):
        print(Path("/proc/driver/nvidia/version").read_text().splitlines()[0])
    print(listing.stdout + listing.stderr)
    if not 0 <= options.card < len(cards) or not 2048 * MIB <= share <= cards[options.card][1] - 8 * BLOCK:
        print("FAIL  give a --card from that list, and a --share-mib from 2048 to 1024 less than its size")
        return 1

    uuid = cards[options.card][0]
    print(f"With a share of {share // MIB} MiB on {uuid}:")
    has_mig = any(card[0].startswith("MIG-") for card in cards)  # A process can use only one such device.
    passed = []
    with tempfile.TemporaryDirectory() as folder:
        second = next((card[0] for card in cards if card[0] != uuid and not has_mig), None)
        bench = Bench(uuid, share, limited_environment(Path(folder), uuid, share), options.gguf, second)
        checks: dict[str, Callable[[Bench], Verdict]] = {
            "card discovery": lambda _: check_discovery(cards),
            "nvidia-smi": lambda _: check_smi(uuid, share, bench.limited),
        }
        for name in options.only or parts.get(options.part, names):
            checks[name] = (CHECKS | SERVERS | compute_checks.CHECKS | layout_checks.CHECKS).get(
                name, functools.partial(check_workload, name)
            )
        for name, check in checks.items():
            try:
                verdict, text = check(bench)
            except NotRunError as error:
                verdict, text = error.args[0]
            print(
                f"{'skip' if verdict is None else 'ok' if verdict else 'FAIL':5} {name:20} {text}", flush=True
            )
            passed.append(verdict is not False)
    return 0 if all(passed) else 1
