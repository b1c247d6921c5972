"""Stand-ins for gpushare's device plugin and extender. They serve pods of one container in `default`.

They follow pkg/gpu/nvidia/allocate.go of AliyunContainerService/gpushare-device-plugin, and
pkg/cache/nodeinfo.go of AliyunContainerService/gpushare-scheduler-extender. In a pod, run one as
`python -m harness.gpushare extender` or `python -m harness.gpushare plugin CARDS GIB_EACH`.
"""

import json
import os
import signal
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .cluster import NODES, PODS, Api
from .objects import ALIYUN, COUNT, MEM, uuid
from .other_plugin import OtherPlugin


def extender_entry(port=32766):
    """What gpushare's guide adds to kube-scheduler's configuration."""
    return {
        "urlPrefix": f"http://127.0.0.1:{port}/gpushare-scheduler",
        "filterVerb": "filter",
        "bindVerb": "bind",
        "enableHTTPS": False,
        "nodeCacheCapable": True,
        "managedResources": [{"name": MEM, "ignoredByScheduler": False}],
        "ignorable": False,
    }


def device_ids(cards, size):
    return [f"{uuid(card)}-_-{n}" for card in range(cards) for n in range(size)]


def bookings_on(api, node):
    """The annotations of each pod that is booked on the node, by the pod's name."""
    pods = [each["metadata"] for each in api.call(f"{PODS}?fieldSelector=spec.nodeName={node}")["items"]]
    return {
        each["name"]: each["annotations"] for each in pods if ALIYUN + "IDX" in each.get("annotations", {})
    }


def start_plugin(api, node, cards, size, start=OtherPlugin):
    def serve_the_oldest_waiting_pod():
        _, name, card = min(
            (int(booked[ALIYUN + "ASSUME_TIME"]), name, booked[ALIYUN + "IDX"])
            for name, booked in bookings_on(api, node).items()
            if booked[ALIYUN + "ASSIGNED"] == "false"
        )
        api.patch_pod(name, {"metadata": {"annotations": {ALIYUN + "ASSIGNED": "true"}}})
        return {"NVIDIA_VISIBLE_DEVICES": card, ALIYUN + "DEV": str(size)}

    count = {COUNT: str(cards)}
    api.call(f"{NODES}/{node}/status", "PATCH", {"status": {"capacity": count, "allocatable": count}})
    return start(MEM, "aliyungpushare.sock", device_ids(cards, size), serve_the_oldest_waiting_pod)


def booking_for(api, pod, node):
    """The annotations that put the pod on the node's tightest card, or None if no card has room."""
    capacity = api.node(node)["status"]["capacity"]
    cards, wanted = int(capacity.get(COUNT, 0)), int(pod["spec"]["containers"][0]["resources"]["limits"][MEM])
    size = int(capacity.get(MEM, 0)) // max(cards, 1)
    free = [size] * cards
    for booked in bookings_on(api, node).values():
        free[int(booked[ALIYUN + "IDX"])] -= int(booked[ALIYUN + "POD"])
    fitting = sorted((room, card) for card, room in enumerate(free) if room >= wanted)
    if not fitting:
        return None
    booking = {"IDX": fitting[0][1], "POD": wanted, "DEV": size, "ASSIGNED": "false"}
    return {ALIYUN + key: str(value) for key, value in (booking | {"ASSUME_TIME": time.time_ns()}).items()}


def serve_extender(api, port):
    def filter_nodes(call):
        return {"NodeNames": [node for node in call["NodeNames"] if booking_for(api, call["Pod"], node)]}

    def bind(call):
        name, node = call["PodName"], call["Node"]
        if not (booking := booking_for(api, api.pod(name), node)):
            return {"Error": f"The node {node} can't place the pod {name}"}
        api.patch_pod(name, {"metadata": {"annotations": booking}})
        api.call(f"{PODS}/{name}/binding", "POST", {"metadata": {"name": name}, "target": {"name": node}})
        return {}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # kube-scheduler keeps its connection open, as it does with gpushare.

        def do_POST(self):
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            verb = {"filter": filter_nodes, "bind": bind}[self.path.removeprefix("/gpushare-scheduler/")]
            reply = json.dumps(verb(call)).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    ThreadingHTTPServer(("", port), Handler).serve_forever()


def main(program, *arguments):
    signal.signal(
        signal.SIGTERM, lambda *_: os._exit(0)
    )  # A container's first process has no default for it.
    account = Path("/var/run/secrets/kubernetes.io/serviceaccount")
    server = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}"
    api = Api(server, account / "ca.crt", (account / "token").read_text())
    if program == "extender":
        serve_extender(api, int(os.environ["PORT"]))
    else:
        start_plugin(api, os.environ["NODE_NAME"], *map(int, arguments)).server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
