"""kubectl gpuslice status and explain beside kubectl get pods, on a real control plane."""

import argparse
import json
import statistics
import subprocess
import time

import objects
import rig
import scale
from rig import PODS, Api

PODS_PER_NODE = 10
WAITING = 100
RUNS = 3
BASELINE = "get pods -A -o json"
COMMANDS = [
    BASELINE,
    "gpuslice status",
    "gpuslice status -o json",
    "gpuslice explain waiting-0",
    "gpuslice doctor",
]


def add_waiting(api: Api, index: int) -> None:
    """Each asks for another amount, so that none can share its answer."""
    api.call(
        PODS, "POST", objects.with_pod_bulk(objects.pod(f"waiting-{index}", 100, 1024, 8, (70 << 10) + index))
    )
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no node"}
    api.call(f"{PODS}/waiting-{index}/status", "PATCH", {"status": {"conditions": [condition]}})


def seconds_for(command: str) -> float:
    started = time.perf_counter()
    # Doctor may find fault with these made-up nodes.
    subprocess.run(["kubectl", *command.split()], stdout=subprocess.DEVNULL, check="doctor" not in command)
    return time.perf_counter() - started


def page_figures() -> list[list[str]]:
    port, page = rig.free_port(), rig.free_port()
    rows = []
    with rig.Program(rig.SCHEDULER, "--port", port, "--status-port", page).wait_ready(port):
        for at, path in ((page, "/status.json"), (port, "/metrics")):
            times = []
            for _ in range(21):
                started = time.perf_counter()
                size = len(rig.get(at, path)[1])
                times.append(1000 * (time.perf_counter() - started))
            rows.append([path, f"{statistics.median(times):.1f}", f"{size / 1024:.0f}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench plugin", description=__doc__)
    parser.add_argument("nodes", type=int, nargs="?", default=1000)
    nodes = parser.parse_args().nodes
    rig.control("stop", "scheduler", "controllers")
    api = Api()
    rig.say(f"Making {nodes} nodes, {PODS_PER_NODE * nodes} running pods and {WAITING} that wait")
    api.for_each(range(nodes), lambda index: scale.add_node(api, index, PODS_PER_NODE))
    api.for_each(range(WAITING), lambda index: add_waiting(api, index))
    seen = json.loads(subprocess.check_output(["kubectl", "gpuslice", "status", "-o", "json"]))["summary"]
    if (seen["nodes"], seen["waitingPods"]) != (nodes, WAITING):
        raise SystemExit(f"bench: status missed something: {seen}")
    turns = [{command: seconds_for(command) for command in COMMANDS} for _ in range(RUNS)]
    medians = {command: statistics.median(turn[command] for turn in turns) for command in COMMANDS}
    rig.print_table(
        ["kubectl", "Seconds", "Ratio"],
        (
            [f"`{command}`", f"{took:.1f}", f"{took / medians[BASELINE]:.2f}"]
            for command, took in medians.items()
        ),
    )
    rig.print_table(["The scheduler's", "Milliseconds", "KiB"], page_figures())


if __name__ == "__main__":
    main()
