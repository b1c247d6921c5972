"""Checks card discovery and the memory limit."""

import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from .memory_programs import WORKLOADS
from .rig import MIB, Bench, Meter, Verdict

# Kernels are loaded when they are first launched, which cannot be refused.
HEADROOM_MIB = 256


def check_context(bench: Bench) -> Verdict:
    run = bench.run("only_start")
    estimate, charged = run.met["threads"] * 2048 + 112 * MIB, bench.share - run.met["free"]
    text = f"really {run.used // MIB} MiB, first charged {estimate // MIB}, then {charged // MIB}"
    return 0 < run.used <= min(estimate, charged + 32 * MIB), text


def check_thread(bench: Bench) -> Verdict:
    """Some drivers list a process under the ID of the thread that started CUDA."""
    usual, threaded = (
        bench.share - bench.run(name).met["free"] for name in ("only_start", "start_on_a_thread")
    )
    return abs(
        usual - threaded
    ) <= 32 * MIB, f"charged {threaded // MIB} MiB, and on the main thread {usual // MIB}"


def check_fork(bench: Bench) -> Verdict:
    meter = Meter(bench.uuid)
    kept = charged = 0

    def look() -> None:
        nonlocal kept, charged
        meter.wait_until_freed()
        kept = meter.used() - meter.before
        charged = bench.share - bench.run("only_start").met["free"]

    took = bench.run("leave_an_orphan", look).met
    meter.stop()
    text = f"after its parent, the card holds {kept // MIB} MiB; a new process finds {charged // MIB} charged"
    return took and (kept >= bench.share // 2) == (charged >= bench.share // 2), text


def check_pool(bench: Bench) -> Verdict:
    run = bench.run("reuse_a_pool")
    return (
        run.met == [0, 0] and run.used <= bench.share + HEADROOM_MIB * MIB,
        f"results {run.met}, really used {run.used // MIB} MiB",
    )


def check_vllms_sizing(bench: Bench) -> Verdict:
    met = bench.run("size_as_vllm_does").met
    is_held = met["total"] <= bench.share
    text = f"{met['free'] // MIB} of {met['total'] // MIB} MiB free, and 92% of that total "
    text += "fit" if met["took"] else "do not fit"
    return is_held and met["took"] and met["free"] >= 0.92 * met["total"], text


def check_vllm(bench: Bench) -> Verdict:
    run = bench.run("run_vllm")
    return (
        bench.share // 2 < run.used <= bench.share + HEADROOM_MIB * MIB,
        f"{run.met}: really used {run.used // MIB} MiB",
    )


def check_llama_cpp(bench: Bench) -> Verdict:
    program = shutil.which("llama-server") or shutil.which("llama-cli")
    if program is None:
        return None, "not installed"
    with bench.start([program, "--list-devices"], {}, subprocess.STDOUT) as child:
        shown = re.search(r"CUDA0: .*\((\d+) MiB, (\d+) MiB free\)", child.communicate()[0])
    if shown is None:
        return False, "it lists no CUDA device"
    is_held, text = int(shown[1]) <= bench.share // MIB, f"saw {shown[1]} MiB, {shown[2]} free"
    if bench.gguf is None:
        return is_held, text + "; give --gguf to run a model too"
    meter = Meter(bench.uuid)
    command = [str(Path(program).with_name("llama-bench")), "-m", bench.gguf, "-ngl", "99", "-r", "1"]
    with bench.start(command, {}, subprocess.STDOUT) as child:
        child.communicate()
    used = meter.stop()
    text += f"; llama-bench exited with {child.returncode}, and really used {used // MIB} MiB"
    return is_held and child.returncode == 0 and 0 < used <= bench.share + HEADROOM_MIB * MIB, text


def check_release(bench: Bench) -> Verdict:
    status, files = bench.run("open_one_card", LD_PRELOAD="").met
    return status == 0 and len(files) <= 1, f"NVML gives {status}, and has opened {len(files)} cards for one"


CHECKS: dict[str, Callable[[Bench], Verdict]] = {
    "context charge": check_context,
    "start on a thread": check_thread,
    "forked child": check_fork,
    "pool reuse": check_pool,
    "vLLM's check": check_vllms_sizing,
    "opening one card": check_release,
}
# These come last, because they take longest.
SERVERS: dict[str, Callable[[Bench], Verdict]] = {"llama.cpp": check_llama_cpp, "vLLM": check_vllm}


def check_workload(name: str, bench: Bench) -> Verdict:
    run = bench.run(name, lambda: None, **WORKLOADS[name][1])
    met, used, share = run.met, run.used, bench.share
    faults = {
        "it did not see the share as the card's size": met["total"] != share,
        "it was never refused": not met["refusal"],
        f"it failed otherwise ({met['refusal'][:200]})": not re.search(
            "^$|(?i:out ?of ?memory|resource_exhausted)", met["refusal"]
        ),
        "it got under half of its share": met["got"] < share // 2,
        "NVML did not show what it took": used < met["got"],
        f"it used over {HEADROOM_MIB} MiB more than its share": used > share + HEADROOM_MIB * MIB,
        f"it did not recover ({run.last_words})": run.status != 0,
    }
    figures = (
        f"{met['version']}: saw {met['total'] // MIB} MiB, got {met['got'] // MIB}, really used {used // MIB}"
    )
    return not any(faults.values()), "; ".join(
        [figures, *(fault for fault, found in faults.items() if found)]
    )


def ask_smi(fields: str, environment: dict[str, str] | None = None) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    text = subprocess.run(command, env=environment, capture_output=True, text=True, check=False).stdout
    return [[field.strip() for field in line.split(",")] for line in text.splitlines()]


def check_discovery(cards: list[tuple[str, int, str]]) -> Verdict:
    if not shutil.which("nvidia-smi"):
        return None, "nvidia-smi is not installed"
    in_mig_mode = [row[0] for row in ask_smi("uuid,mig.mode.current") if row[-1] == "Enabled"]
    rows = ask_smi("uuid,name,memory.total,memory.reserved")
    shown = {row[0]: row[1:] for row in rows if len(row) == 4 and row[0] not in in_mig_mode}
    cards = [card for card in cards if not card[0].startswith("MIG-")]  # Those have a check of their own.
    for uuid, size, model in cards:
        name, total, reserved = shown.get(uuid, ["missing", "", ""])
        usable = int(total) - int(reserved) if total.isdigit() and reserved.isdigit() else 0
        if name != model or abs(usable - size // MIB) > 2:
            return (
                False,
                f"the agent has {model} of {size // MIB} MiB, and nvidia-smi {name} of {usable}",
            )
    return len(shown) == len(cards), f"the agent offers {len(cards)} of nvidia-smi's {len(shown)} cards"


def check_smi(uuid: str, share: int, limited: dict[str, str]) -> Verdict:
    if not shutil.which("nvidia-smi"):
        return None, "not installed"
    if uuid.startswith("MIG-"):
        return None, "its queries are for whole cards"
    total = next((row[-1] for row in ask_smi("uuid,memory.total", limited) if row[0] == uuid), "nothing")
    return total == str(share // MIB), f"shows {total} MiB"
