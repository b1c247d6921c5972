"""A part of the trace as ResourceClaims, through our extender and by kube-scheduler's own first fit."""

import argparse
import contextlib
import json
import time
from collections.abc import Iterator

import replay
import rig
import trace_lists
from rig import NODES, PODS, Api, Json
from trace_lists import NODE_LIST, Row, gpus_of

GROUP = "/apis/resource.k8s.io/v1"
CLAIMS = f"{GROUP}/namespaces/default/resourceclaims"
PODS_IN_BURST = 500
ROUNDS = 3
FIRST_FIT = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {{leaderElect: false}}
percentageOfNodesToScore: {}
profiles: [{{schedulerName: gpuslice}}, {{schedulerName: gpuslice-others}}]
"""
WAYS = ["gpuslice", "first fit", "first fit on a sample of the nodes"]


def serve_claims(api: Api, node: Json) -> None:
    """As an agent with --dra does on Kubernetes 1.34."""
    name = node["metadata"]["name"]
    record = json.loads(node["metadata"]["annotations"]["gpuslice.io/cards"]) | {"dra": True}
    api.call(
        f"{NODES}/{name}", "PATCH", {"metadata": {"annotations": {"gpuslice.io/cards": json.dumps(record)}}}
    )
    plenty = {"memory": {"value": "1Pi"}, "compute": {"value": "1Pi"}}
    devices: list[Json] = [{"name": f"placeholder-{number}", "capacity": plenty} for number in range(32)]
    for card in record["cards"]:
        compute = {"value": "100", "requestPolicy": {"default": "0", "validRange": {"min": "0", "step": "1"}}}
        devices.append(
            {
                "name": card["uuid"].replace("GPU-", "gpu-"),
                "allowMultipleAllocations": True,
                "attributes": {"model": {"string": card["model"]}, "uuid": {"string": card["uuid"]}},
                "capacity": {"memory": {"value": str(card["bytes"])}, "compute": compute},
            }
        )
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "gpuslice.io", "nodeName": name, "pool": pool, "devices": devices}
    api.call(f"{GROUP}/resourceslices", "POST", {"metadata": {"name": name}, "spec": spec})


def create_with_claim(api: Api, row: Row) -> None:
    pod = replay.manifest_of(row, is_steered=True)
    resources = pod["spec"]["containers"][0]["resources"]
    if limits := resources.pop("limits"):
        asked = {
            "deviceClassName": "gpuslice.io",
            "count": int(limits["gpuslice.io/gpus"]),
            "capacity": {"requests": {"memory": limits["gpuslice.io/memory"]}},
        }
        spec = {"devices": {"requests": [{"name": "gpu", "exactly": asked}]}}
        api.call(CLAIMS, "POST", {"metadata": {"name": row["name"]}, "spec": spec})
        resources["claims"] = [{"name": "gpu"}]
        pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": row["name"]}]
    api.call(PODS, "POST", pod)


@contextlib.contextmanager
def scheduling(api: Api, way: str) -> Iterator[None]:
    port = rig.free_port()
    with contextlib.ExitStack() as programs:
        if way == "gpuslice":
            programs.enter_context(rig.start_extender(rig.SCHEDULER, port))
            programs.enter_context(
                rig.start_kube_scheduler(port, "scheduler.routeOtherPods=true", "dra.enabled=true")
            )
        else:
            programs.enter_context(rig.run_kube_scheduler(FIRST_FIT.format(100 if way == "first fit" else 0)))
        yield
    api.call(f"{PODS}?gracePeriodSeconds=0", "DELETE")
    names = [each["metadata"]["name"] for each in json.loads(api.call(CLAIMS))["items"]]
    api.for_each(
        names, lambda name: api.call(f"{CLAIMS}/{name}", "PATCH", {"metadata": {"finalizers": None}})
    )
    api.call(CLAIMS, "DELETE")


def allocated(api: Api, arrivals: list[Row], way: str) -> float:
    """In GPUs, as replay.py has it."""
    bound = []
    with scheduling(api, way):
        events = api.watch(f"{PODS}?timeoutSeconds=3600")
        for row in arrivals:
            create_with_claim(api, row)
            if replay.is_bound_once_judged(events, row["name"]):
                bound.append(row)
    return gpus_of(bound)


def binds_per_second(api: Api, burst: list[Row], way: str) -> float:
    """From the first to the last, of pods that all exist before the scheduler starts."""
    api.for_each(burst, lambda row: create_with_claim(api, row))
    events = api.watch(f"{PODS}?timeoutSeconds=600&fieldSelector=spec.nodeName!%3D")
    with scheduling(api, way):
        times = []
        for event in events:
            times += [time.monotonic()] if event.startswith(b'{"type":"ADDED"') else []
            if len(times) == len(burst):
                break
    return (len(burst) - 1) / (times[-1] - times[0])


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench claims", description=__doc__)
    parser.add_argument("trace", type=trace_lists.trace_folder, help="the trace's folder")
    trace = parser.parse_args().trace
    rows = trace_lists.read(trace / NODE_LIST)[:: 2 * replay.EVERY_NTH_NODE]
    cards = sum(int(row["gpu"]) for row in rows)
    arrivals = replay.arrivals_for(cards, trace_lists.read(trace_lists.pod_lists(trace)["default"]))
    api = Api()
    rig.control("stop", "scheduler", "controllers")
    rig.output("kubectl", "apply", "-f", rig.ROOT / "config/device-class.yaml")
    for node in replay.add_nodes(api, rows):
        serve_claims(api, node)

    burst = [row for row in arrivals if row["num_gpu"] == "1"][:PODS_IN_BURST]
    rig.print_table(
        [f"Binds a second, {len(burst)} pods on {len(rows)} nodes", *WAYS],
        ([turn + 1, *(f"{binds_per_second(api, burst, way):.1f}" for way in WAYS)] for turn in range(ROUNDS)),
    )
    figures = {"gpuslice, in resources.limits": replay.allocated_for_real(api, arrivals, is_steered=True)}
    figures |= {f"{way}, with claims": allocated(api, arrivals, way) for way in WAYS[:2]}
    rig.print_table(
        [f"{len(arrivals)} pods on {cards} GPUs", "Allocated, %"],
        ([way, f"{100 * gpus / cards:.2f}"] for way, gpus in figures.items()),
    )


if __name__ == "__main__":
    main()
