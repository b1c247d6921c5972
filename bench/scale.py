"""gpuslice-scheduler beside an extender that decides nothing, on a real control plane as it grows."""

import argparse
import contextlib
import itertools
import json
import random
import socket
import statistics
import time
from collections.abc import Callable

import objects
import rig
from objects import node_name
from rig import NODES, PODS, Api, Json, Program

EXTENDERS = {"idle": rig.ROOT / "build/bench/idle_extender", "ours": rig.SCHEDULER}
MODELS = [
    ("Tesla T4", 15 << 10),
    ("NVIDIA A10", 22 << 10),
    ("NVIDIA A100", 40 << 10),
    ("NVIDIA H100", 80 << 10),
]
PODS_PER_NODE = 4
BURST = 500
CALLS = 500
TURNS = ["idle", "ours", "ours", "idle"] * 2

Figures = dict[str, str]


def random_pod(name: str) -> Json:
    """Of thousands of shapes, so that hardly two nodes are filled alike."""
    draw = random.Random(name)
    bare = objects.pod(
        name, 100 * draw.randint(5, 120), 1024 * draw.randint(2, 48), 1, 1024 * draw.randint(1, 14)
    )
    return objects.with_pod_bulk(bare)


def add_node(api: Api, index: int, pods: int = PODS_PER_NODE, has_links: bool = False) -> None:
    name = node_name(index)
    node = objects.with_node_bulk(objects.node(name, 96_000, 768 << 10, 8, *MODELS[index % 4]))
    api.call(NODES, "POST", objects.linked_as_dgx1(node) if has_links else node)
    for number in range(pods):
        card = number % 8
        pod = random_pod(f"running-{index}-{number}")
        pod["spec"]["nodeName"] = name
        created = json.loads(api.call(PODS, "POST", pod))
        api.call(f"{PODS}/{pod['metadata']['name']}/status", "PATCH", objects.running_on(created, name, card))


def measure_calls(nodes: int, ports: dict[str, int]) -> Figures:
    """Each call has a new pod, and the two extenders take turns."""
    names = [node_name(index) for index in range(nodes)]
    buffer = bytearray(8 << 20)
    figures = {}
    makers: dict[str, Callable[[str], Json]] = {
        "filter": random_pod,
        "prioritize": random_pod,
        "prioritize, two cards": lambda name: objects.pod(name, 1000, 1024, 2, 14 << 10),
        "filter, every node refusing": lambda _: objects.pod("large", 1, 1, 8, 80 << 10),
    }
    for title, make_pod in makers.items():
        verb = title.split(",")[0]
        times: dict[str, list[float]] = {extender: [] for extender in ports}
        with contextlib.ExitStack() as stack:
            connections = {
                extender: stack.enter_context(socket.create_connection(("127.0.0.1", port)))
                for extender, port in ports.items()
            }
            for call in range(CALLS):
                pod = make_pod(f"{title}-{call}".replace(", two cards", "-two"))
                body = json.dumps({"Pod": pod, "NodeNames": names}, separators=(",", ":"))
                request = rig.request_for(verb, body)
                for extender, connection in connections.items():
                    times[extender].append(rig.round_trip(connection, request, buffer))
        ours, idle = (statistics.median(times[extender]) for extender in ("ours", "idle"))
        tails = [statistics.quantiles(times[extender], n=100)[98] for extender in ("ours", "idle")]
        figures[f"{title}: median ms, ours / idle"] = f"{ours:.2f} / {idle:.2f} = {ours / idle:.1f}"
        figures[f"{title}: p99 ms, ours / idle"] = f"{tails[0]:.2f} / {tails[1]:.2f}"
    return figures


def burst(api: Api, kube_scheduler: Program, size: int) -> float:
    """Pods bound a second, from the first bind to the last. All are waiting when kube-scheduler starts."""

    label = f"burst-{time.monotonic_ns()}"

    def create(index: int) -> None:
        pod = random_pod(f"burst-{index}")
        pod["metadata"]["labels"][label] = "true"
        api.call(PODS, "POST", pod)

    with kube_scheduler.paused():
        api.for_each(range(size), create)
        events = api.watch(f"{PODS}?labelSelector={label}&fieldSelector=spec.nodeName!%3D")
    binds = (time.perf_counter() for event in events if event.startswith(b'{"type":"ADDED"'))
    times = list(itertools.islice(binds, size))
    api.for_each(range(size), lambda index: api.call(f"{PODS}/burst-{index}?gracePeriodSeconds=0", "DELETE"))
    return (size - 1) / (times[-1] - times[0])


def measure_bursts(api: Api) -> Figures:
    port = rig.free_port()
    rates: dict[str, list[float]] = {extender: [] for extender in EXTENDERS}
    refused = 0
    peak = 0.0
    with rig.start_kube_scheduler(port) as kube_scheduler:
        with rig.start_extender(EXTENDERS["idle"], port):
            burst(api, kube_scheduler, 100)  # It is still loading its lists.
        for turn in TURNS:
            with rig.start_extender(EXTENDERS[turn], port) as extender:
                rates[turn].append(burst(api, kube_scheduler, BURST))
                refused += extender.log().count("did not bind")
                peak = max(peak, extender.mebibytes("VmHWM"))
            rig.say(f"  {turn}: {rates[turn][-1]:.1f} pods a second")
    ours, idle = (statistics.mean(rates[extender]) for extender in ("ours", "idle"))
    return {
        "pods bound a second, ours / idle": f"{ours:.1f} / {idle:.1f} = {ours / idle:.2f}",
        "binds refused": f"{refused} of {BURST * len(rates['ours'])}",
        "peak MiB, through start-up and a burst": f"{peak:.0f}",
    }


def restart_api_server(api: Api) -> None:
    rig.control("stop", "apiserver")
    rig.control("start", "apiserver")
    rig.until(lambda: api.call("/readyz"), "the API server")


def list_again(api: Api, extender: Program, port: int) -> None:
    """An API server that has restarted no longer has the changes that a watch missed."""
    name = f"late-{time.monotonic_ns()}"
    pod = random_pod(name)
    pod["spec"]["nodeName"] = name
    with extender.paused():
        restart_api_server(api)  # Ends the watches, which would still be sent what follows.
        api.call(NODES, "POST", objects.node(name, 1000, 1024, 1, *MODELS[0]))
        api.call(PODS, "POST", pod)
        restart_api_server(api)
    rig.until(
        lambda: rig.get(port, f"/gpushare-scheduler/inspect/{name}")[1].count(name.encode()) > 1, "new lists"
    )


def measure(api: Api, nodes: int) -> Figures:
    figures = measure_bursts(api)
    ports = {extender: rig.free_port() for extender in EXTENDERS}
    started = time.monotonic()
    with rig.start_extender(EXTENDERS["ours"], ports["ours"]) as ours:
        figures["seconds until ready"] = f"{time.monotonic() - started:.1f}"
        with rig.start_extender(EXTENDERS["idle"], ports["idle"]):
            figures |= measure_calls(nodes, ports)
        list_again(api, ours, ports["ours"])
        figures["peak MiB, through listing everything again"] = f"{ours.mebibytes('VmHWM'):.0f}"
    sizes = [len(api.call(path)) / 1024 for path in (f"{PODS}/running-0-0", f"{NODES}/{node_name(0)}")]
    figures["KiB of JSON in a pod / a node"] = f"{sizes[0]:.1f} / {sizes[1]:.1f}"
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench scale", description=__doc__)
    parser.add_argument("nodes", type=int, nargs="*", default=[500, 5000], help="the sizes to measure at")
    parser.add_argument("--links", action="store_true", help="link each node's cards as on a DGX-1")
    options = parser.parse_args()
    sizes = sorted(options.nodes)
    if sizes[0] < 200:
        parser.error("a burst needs 200 nodes or more")
    rig.control("stop", "scheduler", "controllers")
    api = Api()
    columns = []
    for built, nodes in itertools.pairwise([0, *sizes]):
        rig.say(f"Growing the cluster to {nodes} nodes and {PODS_PER_NODE * nodes} pods")
        api.for_each(range(built, nodes), lambda index: add_node(api, index, has_links=options.links))
        columns.append(measure(api, nodes))
    rig.print_columns(sizes, columns)


if __name__ == "__main__":
    main()
