"""The cluster of tools/kubeadm-cluster, from inside."""

import os
from pathlib import Path

from .chart import packaged
from .cluster import PODS, ROOT, Api, tool
from .guide import blocks
from .objects import container, pod, workload
from .plugin import status
from .programs import VERSION
from .release import IN_OURS, our_pods
from .waiting import until

WORKERS = ["worker1", "worker2"]  # With two T4 of 16 GiB, and with one L4 of 24 GiB.
TOOL = ROOT / "tools/kubeadm-cluster"
LIST_CARDS = "echo NODES=$(cd /dev; ls nvidia[0-9]*)"


def gpu_pod(name, limits, annotations=None, **spec):
    """For `KubeadmCluster.where`."""
    return pod(name, None, annotations, containers=[container("main", limits, first=LIST_CARDS)], **spec)


def gpu_deployment(name, limits, replicas, **spec):
    template = {"containers": gpu_pod(name, limits)["spec"]["containers"], **spec}
    return workload("Deployment", name, limits, template, replicas=replicas)


def booked_gibibytes():
    return {node["name"]: [card["bookedBytes"] >> 30 for card in node["cards"]] for node in status()["nodes"]}


class KubeadmCluster(Api):
    def __init__(self):
        self.folder = Path(os.environ["CLUSTER_DIR"])
        self.registry = os.environ["CLUSTER_REGISTRY"]
        tool("kubectl", "create", "serviceaccount", "tests")
        binding = ["--clusterrole=cluster-admin", "--serviceaccount=default:tests"]
        tool("kubectl", "create", "clusterrolebinding", "tests", *binding)
        super().__init__(
            tool("kubectl", "config", "view", "-o", "jsonpath={.clusters[0].cluster.server}").stdout,
            self.folder / "control-plane/etc/kubernetes/pki/ca.crt",
            tool("kubectl", "create", "token", "tests", "--duration=24h").stdout.strip(),
        )

    def on(self, node):
        """The start of a command that runs on that node."""
        return [TOOL, "on", self.folder, node]

    def power(self, state, node):
        tool(TOOL, f"power-{state}", self.folder, node)

    def push(self, archive=None, tag=VERSION):
        source = f"oci-archive:{archive or packaged('*.oci.tar')}"
        tool("skopeo", "copy", source, f"docker://{self.registry}/gpuslice:{tag}")

    def wait_for_webhook(self):
        """kube-proxy routes to the webhook's pods a moment after they are ready."""
        until(lambda: self.call(f"{PODS}?dryRun=All", "POST", pod("probe", 1)), "the webhook to answer")

    def where(self, name):
        """The pod's node, and the cards that its container really has."""
        cards = self.environment(name)["NODES"]
        return self.pod(name)["spec"]["nodeName"], cards

    def places_of(self, app):
        """The same for a Deployment's running pods, sorted."""
        return sorted(
            self.where(each["metadata"]["name"])
            for each in self.call(f"{PODS}?labelSelector=app={app}")["items"]
            if each["status"]["phase"] == "Running" and "deletionTimestamp" not in each["metadata"]
        )

    def container_of(self, name):
        """Its ID, which changes if it is ever restarted. It must be running."""
        until(lambda: self.pod(name)["status"]["phase"] != "Pending", f"{name} to start")
        (state,) = self.pod(name)["status"]["containerStatuses"]
        assert "running" in state["state"], state
        return state["containerID"]

    def configure_kube_scheduler(self, reader, config=None):
        """Follows drop-in.md. `config` is the text of a file to use in place of gpuslice's."""
        heading = "Add the extender entry to kube-scheduler"
        write, fetch, apply = blocks("drop-in.md", heading)
        (settings,) = blocks("drop-in.md", heading, "yaml")
        path = "/etc/kubernetes/gpuslice-scheduler.yaml"
        if config:
            settings = settings.replace(path, path := "/etc/kubernetes/scheduler-policy-config.yaml")
            tool(*self.on("control-plane"), "tee", path, given=config)
        else:
            reader.run(write, under=self.on("control-plane"))
        reader.run(fetch, under=self.on("control-plane"))
        file = reader.folder / "cluster.yaml"
        others, _ = file.read_text().split("\nscheduler:")  # kubeadm sorts the keys, so this one is the last.
        file.write_text(f"{others}\n{settings}")
        reader.run(apply, under=self.on("control-plane"))

        def is_running():
            live = self.call("/api/v1/namespaces/kube-system/pods/kube-scheduler-control-plane")
            is_ready = any(each["ready"] for each in live["status"].get("containerStatuses", []))
            return f"--config={path}" in live["spec"]["containers"][0]["command"] and is_ready

        until(is_running, "kube-scheduler to restart")

    def print_state(self):
        """pytest shows it if the test has failed."""
        commands = [["get", "nodes,pods", "-A", "-o", "wide"], ["events", "-A", "--types=Warning"]]
        for each in our_pods():
            commands.append(["logs", *IN_OURS, each["metadata"]["name"], "--all-containers", "--tail=40"])
        for each in commands:
            print("$ kubectl", *each)
            print(tool("kubectl", "--request-timeout=10s", *each, check=False).stdout)
