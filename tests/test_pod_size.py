"""With the gate ResourceHealthStatus, as from 1.36, the kubelet copies device IDs into the pod's status."""

import pytest

from harness.chart import kubernetes_minor, template
from harness.cluster import PODS, tool
from harness.objects import (
    GPUS,
    MEM,
    ON_NODE,
    VGPU_MEMORY,
    VOLCANO_MEMORY,
    container,
    pod,
    uuid,
    vgpu,
)
from harness.waiting import until, until_equal

pytestmark = pytest.mark.skipif(kubernetes_minor() < 31, reason="the gate came with Kubernetes 1.31")
IN_MIB = ["--memory-unit", "MiB"]
REGISTER = "volcano.sh/node-vgpu-register"


@pytest.fixture
def set_gate(cluster, kubelet, cleanup):
    """Turns the gate on or off for the kubelet's next start."""
    path = cluster.folder / "kubelet.yaml"
    usual = path.read_text()

    def configure(is_on):
        gate = f"ResourceHealthStatus: {str(is_on).lower()}, "
        path.write_text(usual.replace("featureGates: {", "featureGates: {" + gate))

    cleanup.callback(cluster.restart_kubelet, forgetting_devices=True)
    cleanup.callback(path.write_text, usual)
    return configure


def size_with_its_ids(cluster, name):
    def read():
        text = cluster.text(f"{PODS}/{name}")
        return '"resourceID"' in text and len(text)

    return until(read, f"the status of {name} to list its devices")


def test_the_first_large_pod_of_each_spelling_is_small(cluster, set_gate, start_agent, extender):
    set_gate(True)
    cluster.restart_kubelet(forgetting_devices=True)
    start_agent(",".join(["A100:40Gi"] * 6), *IN_MIB, "--spellings", "aliyun,volcano,volcano-vgpu")
    # The webhook adds our count to the first two.
    pods = [
        pod("aliyun", {MEM: 40000, GPUS: 1}),
        pod("volcano", {VOLCANO_MEMORY: 40000, GPUS: 1}),
        pod(
            "vgpu", containers=[container(f"c{i}", vgpu(number=1, memory=40000, cores=100)) for i in range(4)]
        ),
    ]
    for each in pods:
        cluster.create(each)
        assert size_with_its_ids(cluster, each["metadata"]["name"]) < 50_000
    assert cluster.environment("aliyun")["ALIYUN_COM_GPU_MEM_CONTAINER"] == "40000"
    assert cluster.environment("vgpu", "c3")["CUDA_DEVICE_MEMORY_LIMIT_0"] == "40000m"
    assert REGISTER in cluster.node_annotations()

    cluster.create(pod("no-webhook", 256))
    cluster.event("no-webhook", f'add the line "{GPUS}: 1"')
    booking = {"volcano.sh/gpu-index": "0", "volcano.sh/predicate-time": "1"}
    cluster.create(pod("by-volcano", {VOLCANO_MEMORY: 256}, booking, schedulerName="volcano", **ON_NODE))
    cluster.event(
        "by-volcano",
        f'with no card, because this node does not list its amount as devices; add the line "{GPUS}: 1"',
    )


def test_with_the_gate_off_again_a_pod_needs_no_count(cluster, set_gate, start_agent, extender):
    set_gate(True)
    cluster.restart_kubelet(forgetting_devices=True)
    start_agent("T4:16Gi", *IN_MIB)
    cluster.create(pod("counted", {MEM: 4000, GPUS: 1}))
    assert cluster.card("counted") == uuid(0)
    cluster.create(pod("uncounted", 256))
    cluster.event("uncounted", f'add the line "{GPUS}: 1"')
    set_gate(False)
    cluster.restart_kubelet()
    assert cluster.card("uncounted") == uuid(0)
    assert cluster.pod("counted")["status"]["phase"] == "Running"


def test_running_pods_outlive_the_gates_coming(cluster, set_gate, start_agent, extender):
    set_gate(False)
    cluster.restart_kubelet()
    agent = start_agent("A100:40Gi", *IN_MIB, "--spellings", "aliyun,volcano-vgpu")
    warm_up = container("warm-up", 1000, ends=True)
    cluster.create(pod("with-init", 2000, initContainers=[warm_up]))
    cluster.create(pod("vgpu", vgpu(number=1, memory=2000)))
    assert cluster.card("with-init") == cluster.card("vgpu") == uuid(0)

    def restart_kubelet():
        """A kubelet allows its plugins a second before it admits pods, which a busy machine can miss."""
        registered = agent.log().count("registered 1000 of")
        with cluster.paused("apiserver"):
            for verb in ("stop", "start"):
                cluster.control(verb, "kubelet")
            until(lambda: agent.log().count("registered 1000 of") > registered, "the init container's IDs")
        later = f"after-{registered}"
        cluster.create(pod(later, **ON_NODE))
        cluster.environment(later)
        for name in ("with-init", "vgpu"):
            status = cluster.pod(name)["status"]
            assert (status["phase"], status["containerStatuses"][0]["restartCount"]) == ("Running", 0)

    set_gate(True)
    restart_kubelet()
    cluster.node_event("GPUResourcePaused", f"no new pods that ask for {MEM}")
    until(lambda: REGISTER not in cluster.node_annotations(), "Volcano to be kept away")
    cluster.create(pod("waiting", {MEM: 30000, GPUS: 1}))
    cluster.event("waiting", f"the node offers no {MEM} until five minutes after the last pod")
    report = tool("kubectl", "gpuslice", "doctor", check=False).stdout
    assert f"it offers no {MEM} until" in " ".join(report.split())
    assert "another plugin offers" not in report

    agent.stop()
    agent.start()
    agent.wait_ready()
    restart_kubelet()

    # The kubelet restarts a container only while each of its resources has a plugin.
    task = cluster.pod("vgpu")["status"]["containerStatuses"][0]["containerID"].split("//")[1]
    tool("ctr", "--namespace", "k8s.io", "tasks", "kill", "--signal", "KILL", task)
    until(
        lambda: (
            (again := cluster.pod("vgpu")["status"]["containerStatuses"][0])["restartCount"]
            and again["ready"]
        ),
        "its restart",
    )
    assert cluster.card("vgpu") == uuid(0)

    for name in ("with-init", "vgpu"):
        cluster.delete_pod(name)
    agent.wait_unready("when the kubelet has forgotten the old ones")
    until_equal(lambda: cluster.allocatable(MEM), "0")
    cluster.restart_kubelet(forgetting_devices=True)
    assert cluster.card("waiting") == uuid(0)
    assert size_with_its_ids(cluster, "waiting") < 50_000
    until_equal(lambda: cluster.allocatable(VGPU_MEMORY), "40960")
    assert REGISTER in cluster.node_annotations()


@pytest.mark.parametrize(
    ("value", "has_it"),
    [("memoryUnit=GiB", False), ("memoryUnit=MiB", True), ("spellings={volcano-vgpu}", True)],
)
def test_the_chart_lets_agents_read_the_kubelets_metrics_only_where_the_gate_matters(value, has_it):
    assert ("nodes/metrics" in template(value).stdout) == has_it
