"""Keeps two cards full of pods that come and go, and checks each from its containers' own environments."""

import collections
import contextlib
import http.client
import random
import threading

from .cluster import PODS, tool
from .objects import MEM, container, ours, pod, recorded_cards
from .waiting import until

CARDS = "T4:16Gi,T4:16Gi"
GIB_EACH = 4
PLACES = 8
# How a pod fails that reaches the kubelet while no agent is registered, or whose agent dies in Allocate.
AGENT_WAS_DOWN = (
    "no healthy devices",
    "unregistered device",
    "unhealthy devices",
    "code = Unavailable",
    "code = Canceled",
)


def workload(kind, name, replicas, manifest):
    labels = {"churn": name}
    template = {"metadata": {"labels": labels}, "spec": manifest["spec"]}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    if kind == "StatefulSet":
        spec |= {"serviceName": name, "podManagementPolicy": "Parallel"}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "labels": labels}, "spec": spec}


# All take the same, so they are hard to tell apart, and any leak leaves a place empty. One is too many.
WORKLOADS = [
    workload("Deployment", "ours", 3, pod("", ours("4Gi"))),
    workload("Deployment", "gpushare", 2, pod("", 4)),
    workload("StatefulSet", "named", 2, pod("", ours("4Gi"))),
    workload("StatefulSet", "init", 2, pod("", {MEM: 4}, initContainers=[container("init", 4, ends=True)])),
]


class Churn:
    def __init__(self, cluster):
        self.cluster = cluster
        self.cards = {}  # By pod, container and restart.
        self.failed = {}
        self.broken = []
        self.running = {}
        self._is_paused = False
        self._turn = threading.Lock()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        tool("kubectl", "apply", "-f-", given={"apiVersion": "v1", "kind": "List", "items": WORKLOADS})
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.end()

    def end(self):
        self._stop.set()
        self._thread.join()
        tool("kubectl", "delete", "deployments,statefulsets", "-l", "churn", "--cascade=foreground")

    def _run(self):
        while not self._stop.wait(0.2):
            # The API server or the kubelet may be down, and a pod may be gone before its log is read.
            with self._turn, contextlib.suppress(AssertionError, OSError, http.client.HTTPException):
                self._look()
                if not self._is_paused and len(self.running) >= PLACES - 2:
                    self.cluster.delete_pod(random.choice(list(self.running.values())), grace=1)

    def _card_of(self, live, status):
        name, uid = live["metadata"]["name"], live["metadata"]["uid"]
        key = (uid, status["name"], status["restartCount"])
        if key not in self.cards:
            log = self.cluster.text(f"{PODS}/{name}/log?container={status['name']}")
            assert "END\n" in log
            assert self.cluster.pod(name)["metadata"]["uid"] == uid
            self.cards[key] = dict(line.split("=", 1) for line in log.splitlines() if "=" in line)[
                "NVIDIA_VISIBLE_DEVICES"
            ]
        return self.cards[key]

    def _look(self):
        used, running = collections.Counter(), {}
        for live in self.cluster.call(f"{PODS}?labelSelector=churn")["items"]:
            meta, status = live["metadata"], live["status"]
            if status["phase"] == "Failed" and "deletionTimestamp" not in meta:
                self.failed[meta["uid"]] = status.get("message", "")
                self.cluster.call(f"{PODS}/{meta['name']}", "DELETE", {"preconditions": {"uid": meta["uid"]}})
            states = [each["state"] for each in status.get("containerStatuses", [])]
            if status["phase"] != "Running" or not any("running" in state for state in states):
                continue
            with contextlib.suppress(AssertionError):
                for each in status["containerStatuses"] + status.get("initContainerStatuses", []):
                    if [card := self._card_of(live, each)] != recorded_cards(live)[each["name"]]:
                        self.broken.append(f"{meta['name']} runs on {card}, not on {recorded_cards(live)}")
                used[live["spec"]["nodeName"], card] += GIB_EACH
                if "deletionTimestamp" not in meta:
                    running[meta["uid"]] = meta["name"]
        self.running = running
        if max(used.values(), default=0) > 16:
            self.broken.append(f"a card is over its size: {used}")

    def started(self):
        with self._turn:
            return len({uid for uid, _, _ in self.cards})

    def wait_for_starts(self, count=3):
        goal = self.started() + count
        until(lambda: self.started() >= goal, f"{count} more pods to start")

    @contextlib.contextmanager
    def settled(self):
        """Ends no pod meanwhile, and begins when every place is taken."""

        def is_full():
            with self._turn:
                self._look()
                return len(self.running) == PLACES

        with self._turn:
            self._is_paused = True
        until(is_full, "every place to be taken")
        assert self.broken == []
        yield
        self._is_paused = False

    def take_failures(self):
        with self._turn:
            failed, self.failed = self.failed, {}
        return list(failed.values())

    def check(self, agent_was_down=False):
        self.wait_for_starts()
        with self.settled():
            excuses = AGENT_WAS_DOWN if agent_was_down else ()
            assert [why for why in self.take_failures() if not any(map(why.__contains__, excuses))] == []
