"""gpuslice-scheduler on a full cluster, with and without a backlog of as many pods as there are nodes.

The API server is real. The benchmark takes kube-scheduler's part, and tries a pod again only when the
extender patches it, so every pod that is bound is the extender's own doing.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import multiprocessing
import queue
import random
import socket
import statistics
import threading
import time
from dataclasses import dataclass, field

import objects
import rig
from rig import NODES, Api, Json, Program

TEAMS = [f"team-{number}" for number in range(10)]
LENDING_TEAMS = [f"team-{number}" for number in range(10, 50)]  # These two are for --teams.
GANGS = 200
PRIORITIES = {"batch": 0, "normal": 10, "service": 100, "urgent": 1000}
CARD = 16 << 10
SECONDS = 40
ENDS_PER_SECOND = 5
PROBES_PER_SECOND = 40
RETRY = "gpuslice.io/retry"
BUDGETS = "/apis/policy/v1/namespaces/{}/poddisruptionbudgets"

Figures = dict[str, str]


def path_of(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def manifest(name: str, team: str, priority: str, mebibytes: int, cards: int = 1) -> Json:
    pod = objects.with_pod_bulk(objects.pod(name, 1000, 4096, cards, mebibytes))
    pod["metadata"]["namespace"] = team
    pod["metadata"]["labels"]["class"] = priority
    pod["spec"] |= {"priorityClassName": priority, "terminationGracePeriodSeconds": 0}
    return pod


def create(api: Api, pod: Json) -> Json:
    created: Json = json.loads(api.call(path_of(pod).rsplit("/", 1)[0], "POST", pod))
    return created


def prepare(api: Api) -> None:
    for name, value in PRIORITIES.items():
        api.call(
            "/apis/scheduling.k8s.io/v1/priorityclasses", "POST", {"metadata": {"name": name}, "value": value}
        )
    for team in TEAMS:
        api.call("/api/v1/namespaces", "POST", {"metadata": {"name": team}})
        api.call(f"/api/v1/namespaces/{team}/serviceaccounts", "POST", {"metadata": {"name": "default"}})
        # No controller ever counts its pods, so it allows no eviction.
        spec = {"minAvailable": "100%", "selector": {"matchLabels": {"class": "batch"}}}
        api.call(BUDGETS.format(team), "POST", {"metadata": {"name": "batch"}, "spec": spec})


def add_node(api: Api, index: int, running: list[str]) -> None:
    """Two cards, full with four pods. One pod in ten is a batch pod, under a budget."""
    name = objects.node_name(index)
    api.call(
        NODES, "POST", objects.with_node_bulk(objects.node(name, 96_000, 768 << 10, 2, "Tesla T4", CARD))
    )
    draw = random.Random(index)
    for number in range(4):
        priority = "batch" if draw.random() < 0.1 else "service"
        pod = manifest(f"running-{index}-{number}", draw.choice(TEAMS), priority, CARD // 2)
        pod["spec"]["nodeName"] = name
        api.call(f"{path_of(pod)}/status", "PATCH", objects.running_on(create(api, pod), name, number % 2))
        running.append(path_of(pod))


def set_quotas(api: Api, nodes: int) -> None:
    """The first team has a tenth less than it uses, and ten of those that lend borrow a tenth.

    The others' quotas are never reached.
    """
    for team in TEAMS:
        is_short = team in (TEAMS[0], *LENDING_TEAMS[:10])
        size = f"{nodes * 32 * 9 // (10 * len(TEAMS))}Gi" if is_short else "1000Ti"
        hard = {"limits.gpuslice.io/memory": size, "limits.gpuslice.io/gpus": "1000000"}
        lends = {"gpuslice.io/borrow-limit": "1000Ti"} if team in LENDING_TEAMS else {}
        api.call(
            f"/api/v1/namespaces/{team}/resourcequotas",
            "POST",
            {"metadata": {"name": "gpus", "annotations": lends}, "spec": {"hard": hard}},
        )


def gang(nodes: int, index: int) -> list[Json]:
    """From two to eight pods, which each need a whole card."""
    draw = random.Random(index)
    name, team, priority = f"gang-{nodes}-{index}", draw.choice(TEAMS), draw.choice(["batch", "normal"])
    members = [manifest(f"{name}-{member}", team, priority, CARD) for member in range(draw.randint(2, 8))]
    for member in members:
        member["metadata"]["labels"]["gpuslice.io/group"] = name
        member["metadata"]["annotations"]["gpuslice.io/group-size"] = str(len(members))
    return members


@dataclass
class LazyScheduler:
    api: Api
    port: int
    names: str  # Of all nodes, as JSON.
    bound: int = 0
    urgent_bound: int = 0
    patches: int = 0
    due: queue.SimpleQueue[Json] = field(default_factory=queue.SimpleQueue)

    def post(self, verb: str, body: str) -> bytes:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("POST", f"/gpushare-scheduler/{verb}", body)
            return connection.getresponse().read()

    def schedule(self, pod: Json) -> None:
        asked = json.dumps(pod)
        reply = self.post("filter", f'{{"Pod":{asked},"NodeNames":{self.names}}}')
        # The refusals are most of the reply, and are left unread.
        passed = json.loads(reply[: reply.index(b',"FailedNodes"')] + b"}")["NodeNames"]
        if not passed:
            return
        scores = json.loads(self.post("prioritize", f'{{"Pod":{asked},"NodeNames":{json.dumps(passed)}}}'))
        meta = pod["metadata"]
        order = {"PodName": meta["name"], "PodNamespace": meta["namespace"], "PodUID": meta["uid"]}
        order["Node"] = max(scores, key=lambda score: int(score["Score"]))["Host"]
        if "gpuslice.io/group" in meta["labels"]:  # Its bind waits for the others'.
            threading.Thread(target=self.bind, args=(pod, order), daemon=True).start()
        else:
            self.bind(pod, order)

    def bind(self, pod: Json, order: Json) -> None:
        if json.loads(self.post("bind", json.dumps(order)))["Error"]:
            self.due.put(pod)
        else:
            self.bound += 1
            self.urgent_bound += pod["metadata"]["labels"]["class"] == "urgent"

    def follow_patches(self) -> None:
        def follow() -> None:
            for line in events:
                if line.startswith(b'{"type":"MODIFIED"') and RETRY.encode() in line:
                    self.patches += 1
                    self.due.put(json.loads(line)["object"])

        events = self.api.watch("/api/v1/pods?fieldSelector=spec.nodeName%3D")
        threading.Thread(target=follow, daemon=True).start()

    def work_until(self, deadline: float) -> None:
        with contextlib.suppress(queue.Empty):
            while (left := deadline - time.monotonic()) > 0:
                self.schedule(self.due.get(timeout=left))


def probe(port: int, names: str) -> list[float]:
    """Milliseconds for each of a steady stream of filter calls that every node refuses."""
    pod = json.dumps(manifest("probe", TEAMS[1], "batch", CARD, cards=2))
    request = rig.request_for("filter", f'{{"Pod":{pod},"NodeNames":{names}}}')
    buffer = bytearray(8 << 20)
    times = []
    with socket.create_connection(("127.0.0.1", port)) as connection:
        for _ in range(SECONDS * PROBES_PER_SECOND):
            times.append(rig.round_trip(connection, request, buffer))
            time.sleep(max(1 / PROBES_PER_SECOND - times[-1] / 1000, 0))
    return times


def churn(
    scheduler: LazyScheduler, extender: Program, running: list[str], has_backlog: bool
) -> tuple[list[float], float]:
    """Ends pods at a steady rate. Returns the probe's times and the extender's CPU seconds."""
    cpu = extender.cpu_seconds()
    # In a process of its own, which this one's threads cannot hold up.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        times = pool.apply_async(probe, (scheduler.port, scheduler.names))
        started = time.monotonic()
        for step in range(SECONDS * ENDS_PER_SECOND):
            with contextlib.suppress(OSError):  # It may have been evicted.
                scheduler.api.call(running.pop(), "DELETE")
            name = f"new-{time.monotonic_ns()}"
            if not has_backlog:
                scheduler.due.put(
                    create(scheduler.api, manifest(name, TEAMS[step % len(TEAMS)], "service", CARD // 2))
                )
            elif step % ENDS_PER_SECOND == 0:
                scheduler.due.put(create(scheduler.api, manifest(name, TEAMS[1], "urgent", CARD)))
            scheduler.work_until(started + (step + 1) / ENDS_PER_SECOND)
        scheduler.work_until(time.monotonic() + 2)
        return times.get(), extender.cpu_seconds() - cpu


def ratio(above: float, below: float, digits: int = 2) -> str:
    return f"{above:.{digits}f} / {below:.{digits}f} = {above / below:.1f}"


def measure(api: Api, nodes: int, gangs: int, running: list[str]) -> Figures:
    port = rig.free_port()
    random.Random(nodes).shuffle(running)
    names = json.dumps([objects.node_name(index) for index in range(nodes)], separators=(",", ":"))
    with rig.start_extender(rig.SCHEDULER, port) as extender:
        scheduler = LazyScheduler(api, port, names)
        scheduler.follow_patches()
        rig.say("  with no backlog and no quota")
        calm, calm_cpu = churn(scheduler, extender, running, has_backlog=False)

        rig.say(f"  {nodes} pods and {gangs} gangs come and wait")
        set_quotas(api, nodes)
        waiting: list[Json] = []

        def add_waiting(index: int) -> None:
            draw = random.Random(index)
            priority = draw.choice(["batch", "normal", "service"])
            pod = manifest(
                f"waiting-{nodes}-{index}", draw.choice(TEAMS), priority, 64 * draw.randint(64, 256)
            )
            waiting.append(create(api, pod))

        cpu = extender.cpu_seconds()
        api.for_each(range(nodes), add_waiting)
        api.for_each(
            range(gangs), lambda index: waiting.extend([create(api, pod) for pod in gang(nodes, index)])
        )
        for pod in waiting:
            scheduler.schedule(pod)

        def is_settled() -> bool:
            scheduler.work_until(time.monotonic() + 1)  # A reclaim needs its pod to be tried again.
            return scheduler.due.empty() and extender.is_idle()

        rig.until(is_settled, "the extender to finish planning")
        arrival_cpu = extender.cpu_seconds() - cpu
        scheduler.work_until(time.monotonic() + 2)

        rig.say("  with the backlog")
        scheduler.bound = scheduler.patches = 0
        evicted = extender.log().count("Evicted to make room")
        busy, busy_cpu = churn(scheduler, extender, running, has_backlog=True)
        evicted = extender.log().count("Evicted to make room") - evicted
        peak = extender.mebibytes("VmHWM")
    medians = [statistics.median(times) for times in (busy, calm)]
    tails = [statistics.quantiles(times, n=100)[98] for times in (busy, calm)]
    return {
        "filter: median ms, backlog / none": ratio(medians[0], medians[1]),
        "filter: p99 ms, backlog / none": ratio(tails[0], tails[1]),
        "pod patches / pods bound": ratio(scheduler.patches, scheduler.bound, digits=0),
        "urgent pods bound / created, and pods evicted": f"{scheduler.urgent_bound} / {SECONDS}, {evicted}",
        "CPU seconds, backlog / none": ratio(busy_cpu, calm_cpu),
        "CPU ms for each pod that joins the backlog": f"{1000 * arrival_cpu / len(waiting):.1f}",
        "peak MiB": f"{peak:.0f}",
    }


def remove_backlog(api: Api) -> None:
    for team in TEAMS:
        api.call(f"/api/v1/namespaces/{team}/pods?fieldSelector=spec.nodeName%3D", "DELETE")
        api.call(f"/api/v1/namespaces/{team}/resourcequotas", "DELETE")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench backlog", description=__doc__)
    parser.add_argument("nodes", type=int, nargs="*", default=[500, 5000], help="the sizes to measure at")
    parser.add_argument("--teams", action="store_true", help="add 40 teams that lend, and 200 waiting gangs")
    arguments = parser.parse_args()
    TEAMS.extend(LENDING_TEAMS if arguments.teams else [])
    sizes = sorted(arguments.nodes)
    if sizes[0] < 200:
        parser.error("it needs 200 nodes or more, so that enough pods can end")
    rig.control("stop", "scheduler", "controllers")
    api = Api()
    prepare(api)
    columns = []
    running: list[str] = []
    for built, nodes in itertools.pairwise([0, *sizes]):
        remove_backlog(api)
        rig.say(f"Growing the cluster to {nodes} nodes and {4 * nodes} pods")
        api.for_each(range(built, nodes), lambda index: add_node(api, index, running))
        columns.append(measure(api, nodes, GANGS if arguments.teams else 0, running))
    rig.print_columns(sizes, columns)


if __name__ == "__main__":
    main()
