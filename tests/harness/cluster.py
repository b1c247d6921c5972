"""The cluster of tools/cluster, from inside."""

import contextlib
import json
import os
import signal
import ssl
import subprocess
from pathlib import Path

import urllib3

from .objects import CARDS, pod
from .waiting import until

ROOT = Path(__file__).parents[2]
PODS = "/api/v1/namespaces/default/pods"
NODES = "/api/v1/nodes"
PLUGINS = Path("/var/lib/kubelet/device-plugins")
CHECKPOINT = PLUGINS / "kubelet_internal_checkpoint"
CTR = ["ctr", "--namespace", "k8s.io"]


def tool(*command, given=None, check=True):
    """Runs kubectl, helm or the like. `given` is a manifest, or text, for its standard input."""
    text = given if given is None or isinstance(given, str) else json.dumps(given)
    result = subprocess.run(
        list(map(str, command)), input=text, capture_output=True, text=True, cwd=ROOT, timeout=300
    )
    assert not check or result.returncode == 0, result.stderr
    return result


class Api:
    """Any cluster's API server."""

    def __init__(self, server, authority, token):
        self.server, self.authority, self.token = server, authority, token
        self.tls = ssl.create_default_context(cafile=self.authority)
        self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        # The tests poll, and a handshake costs the API server more than most calls.
        self._connections = urllib3.PoolManager(ssl_context=self.tls, maxsize=8, retries=False, timeout=90)

    def text(self, path, method="GET", body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body)
        try:
            reply = self._connections.request(method, self.server + path, body=data, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise OSError(f"{method} {path}") from error
        assert reply.status < 300, f"{method} {path}: {reply.status} {reply.data.decode()}"
        return reply.data.decode()

    def call(self, path, method="GET", body=None):
        return json.loads(self.text(path, method, body))

    def create(self, manifest):
        if manifest["kind"] == "Node":
            return self.call(NODES, "POST", manifest)
        return self.call(f"/api/v1/namespaces/{manifest['metadata']['namespace']}/pods", "POST", manifest)

    def pods(self):
        return self.call(PODS)["items"]

    def pod(self, name):
        return self.call(f"{PODS}/{name}")

    def annotations(self, name):
        return self.pod(name)["metadata"].get("annotations", {})

    def patch_pod(self, name, patch):
        return self.call(f"{PODS}/{name}", "PATCH", patch)

    def set_phase(self, name, phase):
        self.patch_pod(f"{name}/status", {"status": {"phase": phase}})

    def delete_pod(self, name, grace=0):
        self.call(f"{PODS}/{name}?gracePeriodSeconds={grace}", "DELETE")

    def node(self, name="node1"):
        return self.call(f"{NODES}/{name}")

    def node_annotations(self, name="node1"):
        return self.node(name)["metadata"].get("annotations", {})

    def record(self, name="node1"):
        return json.loads(self.node_annotations(name).get(CARDS, "null"))

    def of_cards(self, member):
        return [card.get(member) for card in self.record()["cards"]]

    def patch_node(self, **metadata):
        self.call(f"{NODES}/node1", "PATCH", {"metadata": metadata})

    def allocatable(self, resource, node="node1"):
        return self.node(node)["status"]["allocatable"].get(resource, "0")

    def bound_node(self, name):
        return until(lambda: self.pod(name)["spec"].get("nodeName"), f"{name} to be bound")

    def output(self, name, container="main"):

        def log():
            status = self.pod(name)["status"]
            if status["phase"] == "Failed":
                raise RuntimeError(f"{name} failed: {status.get('message')}")
            text = self.text(f"{PODS}/{name}/log?container={container}")
            return text if "END\n" in text else None

        return until(log, f"{container} of {name} to start")

    def environment(self, name, container="main"):
        """What the running container really received."""
        lines = self.output(name, container).splitlines()
        return dict(line.split("=", 1) for line in lines if "=" in line)

    def card(self, name, container="main"):
        variables = self.environment(name, container)
        return variables.get("GPUSLICE_CARDS", variables["NVIDIA_VISIBLE_DEVICES"])

    def admission_failure(self, name):
        until(lambda: self.pod(name)["status"]["phase"] == "Failed", f"{name} to fail")
        return self.pod(name)["status"]["message"]

    def events(self, uid):
        return self.call(f"/api/v1/events?fieldSelector=involvedObject.uid={uid}")["items"]

    def event(self, name, text):
        """Waits for an event about the pod that has `text` in it."""
        uid = self.pod(name)["metadata"]["uid"]

        def find():
            events = self.events(uid)
            matching = [event for event in events if text in event["message"]]
            assert matching, [event["message"] for event in events]
            return matching[0]

        return until(find, f"an event with {text!r}")

    def node_event(self, reason, text):
        return until(
            lambda: [
                each for each in self.events("node1") if each["reason"] == reason and text in each["message"]
            ],
            f"the node's {reason}",
        )


class Cluster(Api):
    def __init__(self):
        self.folder = Path(os.environ["CLUSTER_DIR"])
        self.port = int(os.environ["CLUSTER_API_PORT"])
        token = (self.folder / "tokens.csv").read_text().split(",")[0]
        super().__init__(f"https://127.0.0.1:{self.port}", self.folder / "certs/apiserver.crt", token)
        self.why_no_kubelet = os.environ["CLUSTER_NO_KUBELET"]
        self._api_server_restarted = False

    def kubelet_pods(self):
        pods = [item["metadata"] for item in self.call(f"{NODES}/node1/proxy/pods")["items"] or []]
        return [each["name"] for each in pods if each["namespace"] == "default"]

    def checkpoint(self):
        return json.loads(CHECKPOINT.read_text())["Data"]

    def restart_kubelet(self, forgetting_devices=False):
        """A kubelet otherwise takes five minutes to forget a plugin that has gone."""
        with self.stopped("kubelet"):
            if forgetting_devices:
                CHECKPOINT.unlink(missing_ok=True)
        # A new kubelet frees no devices of deleted pods until it has taken in its first list.
        self.create(pod("first", nodeName="node1"))
        self.environment("first")
        self.delete_pod("first")
        until(lambda: "first" not in self.kubelet_pods(), "the kubelet to drop the pod")

    def leave_node_bare(self):
        """Call it when no plugin runs. It removes what they and the tests have left on the node."""

        devices = self.checkpoint()["RegisteredDevices"] if CHECKPOINT.exists() else []
        until(lambda: all(self.allocatable(name) == "0" for name in devices), "the offers to end")
        metadata = self.node()["metadata"]
        self.patch_node(
            **{
                kind: {
                    key: None
                    for key in metadata.get(kind, {})
                    if key.startswith("node-role") or "kubernetes.io/" not in key
                }
                for kind in ("annotations", "labels")
            }
        )
        left = dict.fromkeys(name for name in self.node()["status"]["capacity"] if "/" in name)
        self.call(f"{NODES}/node1/status", "PATCH", {"status": {"capacity": left, "allocatable": left}})

    def control(self, verb, *arguments):
        subprocess.run([ROOT / "tools/cluster", verb, self.folder, *arguments], check=True)

    @contextlib.contextmanager
    def stopped(self, program):
        self.control("stop", program)
        self._api_server_restarted |= program == "apiserver"
        try:
            yield
        finally:
            self.control("start", program)
            until(lambda: self.text("/readyz"), "the API server")

    @contextlib.contextmanager
    def paused(self, program):
        pid = int((self.folder / f"{program}.pid").read_text())
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def clear(self):
        self._delete_what_tests_made()
        if self._api_server_restarted:
            self._api_server_restarted = False
            self._restart_watchers()

    def _delete_what_tests_made(self):
        self.call(f"{PODS}?gracePeriodSeconds=0", "DELETE")
        self.call(f"{NODES}?labelSelector=made-by-test", "DELETE")
        if not self.why_no_kubelet:
            until(lambda: not self.kubelet_pods(), "the kubelet to drop its pods")

    def _restart_watchers(self):
        """Their watches come back one by one over half a minute, so the next test would meet stale caches."""
        for program in ("scheduler", "controllers"):
            self.control("stop", program)
            self.control("start", program)
        if not self.why_no_kubelet:
            self.restart_kubelet()


def write_kubeconfig(path, cluster, user):
    path.write_text(
        json.dumps(
            {
                "current-context": "test",
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "clusters": [{"name": "test", "cluster": cluster}],
                "users": [{"name": "test", "user": user}],
            }
        )
    )
    return str(path)


def kill_every_container():
    for task in tool(*CTR, "tasks", "list", "--quiet").stdout.split():
        tool(*CTR, "tasks", "kill", "--all", "--signal", "KILL", task, check=False)
    until(lambda: "RUNNING" not in tool(*CTR, "tasks", "list").stdout, "the containers to end")
