"""The drop-in installation, made by its guide's commands, on a cluster that has never shared a GPU."""

from harness.cluster import tool
from harness.guide import blocks
from harness.kubeadm import booked_gibibytes, gpu_pod
from harness.objects import MEMORY
from harness.plugin import Doctor


def test_the_clusters_own_kube_scheduler_places_pods_through_the_extender(cluster, reader):
    cluster.push()
    reader.follow("drop-in.md", "Install the chart")
    cluster.configure_kube_scheduler(reader)
    (check,) = blocks("drop-in.md", "Check the installation")
    assert "checked that it sees its card and no other" in tool("sh", "-c", check).stdout
    stored = cluster.text("/api/v1/namespaces/kube-system/configmaps/kubeadm-config")
    assert "/etc/kubernetes/gpuslice-scheduler.yaml" in stored, "for the next kubeadm upgrade"

    for name, limits, place in [
        ("large", {MEMORY: "20Gi"}, ("worker2", "nvidia0")),
        ("first", 10, ("worker1", "nvidia0")),
        ("second", {MEMORY: "10Gi"}, ("worker1", "nvidia1")),
    ]:
        assert cluster.create(gpu_pod(name, limits))["spec"]["schedulerName"] == "default-scheduler"
        assert cluster.where(name) == place, name
    assert booked_gibibytes() == {"worker1": [10, 10], "worker2": [20]}
    # worker1 has 12 GiB free in all, so kube-scheduler alone would send this pod there.
    cluster.create(gpu_pod("fragmented", 12))
    cluster.event("fragmented", "needs 12 GiB on one card")
    assert Doctor().verdict == (0, [])

    def call_extender(node, host):
        return tool(*cluster.on(node), "busybox", "wget", "-qO-", f"http://{host}:32766/readyz", check=False)

    assert call_extender("control-plane", "127.0.0.1").returncode == 0
    assert "Connection refused" in call_extender("worker1", "control-plane").stderr
