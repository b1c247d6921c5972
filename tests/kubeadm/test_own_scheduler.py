"""The default installation, made by the install guide's commands, on three nodes."""

import pytest

from harness.chart import RELEASE, packaged
from harness.cluster import tool
from harness.kubeadm import WORKERS, booked_gibibytes, gpu_deployment, gpu_pod
from harness.objects import GPUS, MEMORY, container, ours, pod
from harness.plugin import Doctor, explanations
from harness.release import IN_OURS, our_pods
from harness.waiting import until, until_equal

EMPTY = {"worker1": [0, 0], "worker2": [0]}


@pytest.fixture(scope="module", autouse=True)
def installation(reader):
    return reader.follow("install.md", "Install gpuslice")


def test_the_guide_ends_with_a_canary_that_checks_its_card_and_its_limit(cluster, installation):
    assert "checked that it sees its card and no other" in installation
    assert "checked that the limiter refused an allocation past its share" in installation
    assert Doctor().verdict == (0, [])
    assert [cluster.record(node)["cards"][0]["model"] for node in WORKERS] == ["T4", "L4"]
    for each in our_pods():
        logs = tool("kubectl", "logs", *IN_OURS, each["metadata"]["name"], "--all-containers").stdout
        assert "forbidden" not in logs


def test_the_cluster_confines_its_kubelets_and_its_pods(cluster):
    def refusal(*command):
        kubectl = ["kubectl", "--kubeconfig=/etc/kubernetes/kubelet.conf"]
        return tool(*cluster.on("worker1"), *kubectl, *command, check=False).stderr

    assert "no relationship found between node" in refusal("get", "secret", *IN_OURS, "gpuslice-webhook")
    assert "is not allowed to modify labels" in refusal("label", "node", "worker1", "kubernetes.io/role=x")
    privileged = pod("p", containers=[container("main", {}, securityContext={"privileged": True})])
    assert "violates PodSecurity" in tool("kubectl", "create", "-f-", given=privileged, check=False).stderr


def test_pods_go_to_the_nodes_whose_cards_fit_them(cluster):
    for name, limits, annotations, place in [
        ("large", {MEMORY: "20Gi"}, None, ("worker2", "nvidia0")),
        ("two-cards", ours("4Gi", gpus=2), None, ("worker1", "nvidia0 nvidia1")),
        ("on-an-l4", {MEMORY: "2Gi"}, {"gpuslice.io/use-models": "L4"}, ("worker2", "nvidia0")),
        ("gpushare", 12, None, ("worker1", "nvidia0")),
        ("last", {MEMORY: "10Gi"}, None, ("worker1", "nvidia1")),
    ]:
        cluster.create(gpu_pod(name, limits, annotations))
        assert cluster.where(name) == place, name
    assert booked_gibibytes() == {"worker1": [16, 14], "worker2": [22]}

    cluster.create(gpu_pod("waiter", {MEMORY: "4Gi"}))
    cluster.event("waiter", "the most free on one card is 2 GiB")
    cluster.delete_pod("on-an-l4", grace=1)
    assert cluster.where("waiter") == ("worker2", "nvidia0")


def start_on(cluster, node, manifest):
    """Starts a Deployment's pods on that worker, and leaves them free to move."""
    (other,) = set(WORKERS) - {node}
    tool("kubectl", "cordon", other)
    tool("kubectl", "create", "-f-", given=manifest)
    wait_on(cluster, node, manifest)
    tool("kubectl", "uncordon", other)


def wait_on(cluster, node, manifest, **patience):
    wanted = [node] * manifest["spec"]["replicas"]
    name = manifest["metadata"]["name"]
    until(lambda: [each for each, _ in cluster.places_of(name)] == wanted, f"{name} on {node}", **patience)


def test_a_drained_nodes_pods_move_to_other_cards(cluster):
    service = gpu_deployment("service", {MEMORY: "8Gi"}, replicas=3)
    start_on(cluster, "worker2", service)
    tool("kubectl", "drain", "worker2", "--ignore-daemonsets", "--timeout=3m")
    wait_on(cluster, "worker1", service)
    booked = booked_gibibytes()
    assert (sorted(booked["worker1"]), booked["worker2"]) == ([8, 16], [0])

    cluster.create(gpu_pod("large", {MEMORY: "20Gi"}))
    cluster.event("large", "were unschedulable")
    assert "cordon" in str(explanations("large"))
    tool("kubectl", "uncordon", "worker2")
    assert cluster.where("large") == ("worker2", "nvidia0")


def run_one_replica_on_each_worker(component):
    def is_spread():
        pods = our_pods(component)
        nodes = sorted(each["spec"].get("nodeName", "") for each in pods)
        if len(nodes) == 2 and nodes[0] == nodes[1] != "":
            tool("kubectl", "delete", "pod", *IN_OURS, pods[0]["metadata"]["name"])
        return nodes == WORKERS

    # A rolling update can leave both on one node, because the old pods count for the anti-affinity.
    until(is_spread, f"a {component} on each worker")
    tool("kubectl", "rollout", "status", *IN_OURS, f"deployment/gpuslice-{component}")


def test_a_node_is_lost_with_the_leading_scheduler_and_a_webhook_and_then_returns(cluster):
    on_workers = [
        rf"--set={each}.nodeSelector.gpuslice\.io/enabled=true" for each in ("scheduler", "webhook")
    ]
    values = ["--reuse-values", "--set=scheduler.replicas=2", *on_workers]
    tool("helm", "upgrade", *RELEASE, packaged("*.tgz"), "--wait", *values)
    for component in ("scheduler", "webhook"):
        run_one_replica_on_each_worker(component)

    def leaders_node():
        lease = cluster.call("/apis/coordination.k8s.io/v1/namespaces/gpuslice/leases/gpuslice-scheduler")
        nodes = {each["metadata"]["name"]: each["spec"]["nodeName"] for each in our_pods("scheduler")}
        return nodes.get(lease["spec"].get("holderIdentity", "").split("_")[0])

    lost = until(leaders_node, "a leader")
    (other,) = set(WORKERS) - {lost}
    # Kubernetes otherwise waits five minutes before it evicts the pods of a lost node.
    impatient = [{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "tolerationSeconds": 0}]
    service = gpu_deployment("service", {MEMORY: "8Gi"}, replicas=2, tolerations=impatient)
    start_on(cluster, lost, service)
    cluster.create(gpu_pod("bystander", {MEMORY: "8Gi"}, nodeSelector={"kubernetes.io/hostname": other}))
    bystander = cluster.container_of("bystander")

    cluster.power("off", lost)
    wait_on(cluster, other, service, patience=240)
    assert leaders_node() == other
    totals = {node: sum(cards) for node, cards in booked_gibibytes().items()}
    assert totals == {other: 24, lost: 16}, "nobody knows yet that the lost node's pods have ended"

    cluster.power("on", lost)
    until_equal(lambda: booked_gibibytes()[lost], EMPTY[lost])
    until(lambda: Doctor().verdict == (0, []) and cluster.allocatable(GPUS, lost) != "0", "a healthy cluster")
    cluster.create(gpu_pod("afterwards", {MEMORY: "16Gi"}))
    assert cluster.where("afterwards") == (lost, "nvidia0")
    assert cluster.container_of("bystander") == bystander
