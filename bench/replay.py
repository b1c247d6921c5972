"""A part of the trace through the real kube-scheduler with the chart's configuration, beside `simulate`."""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path

import objects
import rig
import trace_lists
from rig import NODES, PODS, Api, Json
from trace_lists import NODE_LIST, Row, gpus_of

CARD_MEBIBYTES = 16_000
EVERY_NTH_NODE = 5


def arrivals_for(cards: int, pods: list[Row]) -> list[Row]:
    """Shuffled, until they ask for all the cards."""
    arrivals = []
    asked = 0.0
    for pod in random.Random(1).sample(pods, len(pods)):
        if asked >= cards:
            break
        arrivals.append(pod)
        asked += gpus_of([pod])
    return arrivals


def manifest_of(row: Row, is_steered: bool) -> Json:
    cards = int(row["num_gpu"])
    share = int(row["gpu_milli"]) * CARD_MEBIBYTES // 1000
    pod = objects.pod(row["name"], int(row["cpu_milli"]), int(row["memory_mib"]), cards, share)
    if models := row.get("gpu_spec"):
        pod["metadata"]["annotations"]["gpuslice.io/use-models"] = models.replace("|", ",")
    if cards == 0:
        pod["spec"]["schedulerName"] = "gpuslice-others" if is_steered else "default-scheduler"
    return pod


def is_bound_once_judged(events: Iterator[bytes], name: str) -> bool:
    for event in events:
        pod = json.loads(event)["object"]
        conditions = pod["status"].get("conditions") if pod["metadata"].get("name") == name else None
        if conditions and conditions[0].get("reason") != "SchedulerError":  # That is tried again.
            return "nodeName" in pod["spec"]
    raise OSError("the watch ended")


def allocated_for_real(api: Api, arrivals: list[Row], is_steered: bool) -> float:
    """In GPUs. Each pod is created when the last has been judged, so the policy sees none in advance."""
    port = rig.free_port()
    with (
        rig.start_extender(rig.SCHEDULER, port),
        rig.start_kube_scheduler(port, f"scheduler.routeOtherPods={str(is_steered).lower()}"),
    ):
        events = api.watch(f"{PODS}?timeoutSeconds=3600")
        bound = []
        for row in arrivals:
            api.call(PODS, "POST", manifest_of(row, is_steered))
            if is_bound_once_judged(events, row["name"]):
                bound.append(row)
    api.call(f"{PODS}?gracePeriodSeconds=0", "DELETE")
    return gpus_of(bound)


def row_of(api: Api, nodes: Path, cards: int, pods: Path) -> list[str]:
    arrivals = arrivals_for(cards, trace_lists.read(pods))
    table = trace_lists.write(rig.folder() / "pods.csv", arrivals, trace_lists.POD_COLUMNS)
    row = [str(len(arrivals))]
    for others in ("steered", "stock"):
        real = 100 * allocated_for_real(api, arrivals, others == "steered") / cards
        simulated = trace_lists.simulate(nodes, table, "--other-pods", others)["allocatedPercent"]
        row.append(f"{real:.2f} / {simulated:.2f}")
    return row


def add_nodes(api: Api, rows: list[Row]) -> list[Json]:
    for real_node in json.loads(api.call(NODES))["items"]:
        api.call(f"{NODES}/{real_node['metadata']['name']}", "PATCH", {"spec": {"unschedulable": True}})
    nodes = []
    for row in rows:
        host = int(row["cpu_milli"]), int(row["memory_mib"])
        nodes.append(objects.node(row["sn"], *host, int(row["gpu"]), row["model"], CARD_MEBIBYTES))
        api.call(NODES, "POST", nodes[-1])
    return nodes


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench replay", description=__doc__)
    parser.add_argument("trace", type=trace_lists.trace_folder, help="the trace's folder")
    trace = parser.parse_args().trace
    rows = trace_lists.read(trace / NODE_LIST)[::EVERY_NTH_NODE]
    nodes = trace_lists.write(rig.folder() / "nodes.csv", rows, list(rows[0]))
    cards = sum(int(row["gpu"]) for row in rows)
    api = Api()
    add_nodes(api, rows)
    rig.print_table(
        [
            f"{len(rows)} nodes, {cards:,} GPUs",
            "Pods",
            "Steered: real / simulated",
            "Unsteered: real / simulated",
        ],
        ([name, *row_of(api, nodes, cards, pods)] for name, pods in trace_lists.pod_lists(trace).items()),
    )


if __name__ == "__main__":
    main()
