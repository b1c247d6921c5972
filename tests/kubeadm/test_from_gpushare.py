"""The migration guide's commands, on a cluster where gpushare's extender is behind its NodePort Service."""

import json
import sys
from functools import partial

from harness.cluster import ROOT, tool
from harness.gpushare import extender_entry
from harness.guide import blocks
from harness.kubeadm import booked_gibibytes, gpu_pod
from harness.objects import MEM, MEMORY, PLACEMENT
from harness.plugin import Doctor
from harness.release import IN_OURS, our_pods
from harness.waiting import until, until_equal

IN_SYSTEM = ["--namespace", "kube-system"]
EXTENDER = "gpushare-schd-extender"
PLUGIN = "gpushare-device-plugin-ds"
CARDS = {"worker1": "2 16", "worker2": "1 24"}
SERVICE = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": EXTENDER},
    "spec": {
        "type": "NodePort",
        "selector": {"app": EXTENDER},
        "ports": [{"port": 12345, "nodePort": 32766}],
    },
}


def stand_in(kind, name, arguments, folders=(), **spec):
    """As in gpushare's own manifests, but the program is harness.gpushare, on this machine's Python."""
    folders = [sys.prefix, str(ROOT / "tests"), "/lib", "/lib64", *folders]
    main = {
        "name": "main",
        "image": "busybox:stable",
        "command": ["sh", "-c", f"exec {sys.executable} -B -m harness.gpushare {arguments}"],
        "workingDir": str(ROOT / "tests"),
        "env": [
            {"name": "PORT", "value": "12345"},
            {"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        ],
        "volumeMounts": [{"name": f"v{i}", "mountPath": path} for i, path in enumerate(folders)],
    }
    volumes = [{"name": f"v{i}", "hostPath": {"path": path}} for i, path in enumerate(folders)]
    spec |= {"hostNetwork": True, "serviceAccountName": "gpushare", "containers": [main], "volumes": volumes}
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    selected = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": selected}


def apply(manifest):
    tool("kubectl", "apply", *IN_SYSTEM, "-f-", given=manifest)


def apply_plugin():
    cases = " ".join(f"{node}) echo {cards};;" for node, cards in CARDS.items())
    arguments = f"plugin `case $NODE_NAME in {cases} esac`"
    folders = ["/var/lib/kubelet/device-plugins"]
    apply(stand_in("DaemonSet", PLUGIN, arguments, folders, nodeSelector={"gpushare": "true"}))


def apply_extender():
    role = "node-role.kubernetes.io/control-plane"
    tolerations = [{"key": role, "operator": "Exists"}]
    apply(stand_in("Deployment", EXTENDER, "extender", nodeSelector={role: ""}, tolerations=tolerations))
    apply(SERVICE)


def configure_gpushares_entry(cluster, reader):
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf"},
        "extenders": [extender_entry()],
    }
    cluster.configure_kube_scheduler(reader, json.dumps(config))


def install_gpushare(cluster, reader):
    tool("kubectl", "create", "serviceaccount", *IN_SYSTEM, "gpushare")
    binding = ["--clusterrole=cluster-admin", "--serviceaccount=kube-system:gpushare"]
    tool("kubectl", "create", "clusterrolebinding", "gpushare", *binding)
    tool("kubectl", "label", "node", *CARDS, "gpushare=true")
    apply_plugin()
    apply_extender()
    configure_gpushares_entry(cluster, reader)
    until_equal(lambda: [cluster.allocatable(MEM, node) for node in CARDS], ["32", "24"])


def pods_on(cluster, node, namespace, label):
    query = f"labelSelector={label}&fieldSelector=spec.nodeName={node}"
    return cluster.call(f"/api/v1/namespaces/{namespace}/pods?{query}")["items"]


def move_node(cluster, reader, commands, node):
    """Runs the guide's four commands, and waits where their comments say to."""
    plugins = partial(pods_on, cluster, node, "kube-system", f"app={PLUGIN}")
    agents = partial(pods_on, cluster, node, "gpuslice", "app.kubernetes.io/component=agent")
    old, new = (plugins, agents) if plugins() else (agents, plugins)
    cordon, remove_label, add_label, uncordon = commands.splitlines()
    reader.run(f"{cordon}\n{remove_label}", NODE=node)
    until(lambda: not old(), "the old plugin's pod to go")
    until_equal(lambda: cluster.allocatable(MEM, node), "0")
    reader.run(add_label, NODE=node)
    until(lambda: any(each["ready"] for it in new() for each in it["status"].get("containerStatuses", [])))
    until(lambda: cluster.allocatable(MEM, node) != "0", "the new plugin's offer")
    reader.run(uncordon, NODE=node)


def extender_answers(cluster):
    call = ["busybox", "wget", "-qO-", "http://127.0.0.1:32766/readyz"]
    return tool(*cluster.on("control-plane"), *call, check=False)


def test_pods_run_on_through_the_takeover_and_the_way_back(cluster, reader):
    def start(name, limits):
        cluster.create(gpu_pod(name, limits))
        return cluster.where(name)

    install_gpushare(cluster, reader)
    assert start("large", 20) == ("worker2", "nvidia0")
    assert start("theirs", 10) == ("worker1", "nvidia0")
    assert PLACEMENT not in cluster.annotations("theirs")
    containers = {name: cluster.container_of(name) for name in ("large", "theirs")}

    cluster.push()
    replace_extender, move = blocks("migrate.md", "From gpushare")
    reader.run(replace_extender)
    cluster.wait_for_webhook()
    assert start("our-extender", 10) == ("worker1", "nvidia1")
    assert PLACEMENT in cluster.annotations("our-extender")

    # The mistake that the guide warns of: with no pod behind the Service, kube-proxy refuses every call.
    apply(SERVICE)
    until(lambda: "Connection refused" in extender_answers(cluster).stderr, "kube-proxy to take the port")
    (finding,) = (each for each in Doctor().findings if each["object"] == f"service kube-system/{EXTENDER}")
    tool("sh", "-c", finding["fix"])
    until(lambda: extender_answers(cluster).returncode == 0, "the extender to have its port again")

    for node in CARDS:
        move_node(cluster, reader, move, node)
    assert booked_gibibytes() == {"worker1": [10, 10], "worker2": [20]}
    assert start("our-agent", 6) == ("worker1", "nvidia0")
    tool("kubectl", "delete", "daemonset", *IN_SYSTEM, PLUGIN)
    cluster.configure_kube_scheduler(reader)
    assert start("our-names", {MEMORY: "5Gi"}) == ("worker1", "nvidia1")
    tool("kubectl", "rollout", "status", *IN_OURS, "daemonset/gpuslice-scheduler")
    assert Doctor("--canary").verdict == (0, [])
    containers |= {name: cluster.container_of(name) for name in ("our-extender", "our-agent")}

    tool("kubectl", "delete", "pod", "our-names")
    apply_plugin()
    (move_back,) = blocks("roll-back.md", "Return to gpushare")
    for node in CARDS:
        move_node(cluster, reader, move_back, node)
    uninstall, clear_node = blocks("upgrade.md", "Uninstall")
    reader.run(uninstall)
    for node in CARDS:
        reader.run(clear_node, NODE=node)
    until(lambda: not our_pods(), "our pods to end")
    apply_extender()
    configure_gpushares_entry(cluster, reader)
    assert start("theirs-again", 6) == ("worker1", "nvidia1"), "gpushare counts the pods that we placed"
    assert {name: cluster.container_of(name) for name in containers} == containers
