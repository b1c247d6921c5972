"""What `doctor` says of the settings that HAMi leaves behind."""

from harness.chart import render
from harness.cluster import tool
from harness.objects import NVIDIA_GPU, agent_node, hami, node, offering, pod, uuid
from harness.plugin import Doctor
from harness.release import needs_the_webhook

SETTINGS = {
    "memoryFactor": 1,
    "defaultMemory": 0,
    "defaultCores": 0,
    "defaultGPUNum": 1,
    "deviceMemoryScaling": 1,
}
OUR_NODE = offering(agent_node("n", 16, spellings=["aliyun", "hami"]), {NVIDIA_GPU: 10})


def findings():
    return [
        f"{each['object']}: {each['problem']}; {each['fix']}" for each in Doctor().checks["hami"]["findings"]
    ]


def test_each_changed_setting_is_named_while_hami_still_runs(cluster, cleanup):
    def configure(**changes):
        lines = "".join(f"  {name}: {value}\n" for name, value in (SETTINGS | changes).items())
        metadata = {
            "name": "hami-scheduler-device",
            "labels": {"app.kubernetes.io/component": "hami-scheduler"},
        }
        manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
        tool(
            "kubectl", "apply", "-f-", given=manifest | {"data": {"device-config.yaml": "nvidia:\n" + lines}}
        )

    cluster.create(node("hamis", {NVIDIA_GPU: 10}, {"hami.io/node-nvidia-register": ""}))
    configure()
    cleanup.callback(tool, "kubectl", "delete", "configmap", "hami-scheduler-device")
    assert Doctor().checks["hami"]["outcome"] == "ok"

    configure(memoryFactor=1024, defaultMemory=4096, defaultCores=30, deviceMemoryScaling=1.5)
    factor, scaling, memory, cores = findings()
    assert "memoryFactor is 1024" in factor
    assert "deviceMemoryScaling is 1.5, but gpuslice never overbooks" in scaling
    assert memory.endswith("--set hami.defaultMemory=4096")
    assert cores.endswith("--set hami.defaultCores=30")

    configure(defaultMemory=4096, defaultCores=30, deviceMemoryScaling=0.9)
    values = ["spellings={hami}", "hami.defaultMemory=4096", "hami.defaultCores=30", "webhook.enabled=true"]
    tool("kubectl", "apply", "-f-", given=render(*values, namespace="default")["Deployment/gpuslice-webhook"])
    cleanup.callback(tool, "kubectl", "delete", "deployment", "gpuslice-webhook")
    (left,) = findings()
    assert left.endswith("agent.reserveMemory")


def test_a_running_pod_shows_a_memory_factor_after_hami_is_gone(cluster):
    cluster.create(OUR_NODE)
    for name, asked, given in [("plain", 2048, 2048), ("scaled", 2, 2048)]:
        allocated = {"hami.io/vgpu-devices-allocated": f"{uuid(0)},NVIDIA,{given},0:;"}
        cluster.create(pod(name, hami(gpu=1, gpumem=asked), allocated, nodeName="n"))
    (finding,) = findings()
    assert finding.startswith("pod default/scaled: HAMi gave more memory")


@needs_the_webhook
def test_a_namespace_that_opted_out_of_hamis_webhook_is_named_until_it_is_excluded(cluster, cleanup):
    def configure(*values):
        hooks = render(*values)["MutatingWebhookConfiguration/gpuslice-webhook"]
        tool("kubectl", "apply", "-f-", given=hooks)

    cluster.create(OUR_NODE)
    tool("kubectl", "label", "namespace", "kube-public", "hami.io/webhook=ignore")
    cleanup.callback(tool, "kubectl", "label", "namespace", "kube-public", "hami.io/webhook-")
    configure()
    cleanup.callback(tool, "kubectl", "delete", "mutatingwebhookconfiguration", "gpuslice-webhook")
    (finding,) = findings()
    assert finding.startswith("namespace kube-public: its label hami.io/webhook=ignore has no effect")
    configure("webhook.excludeNamespaces={kube-public}")
    assert findings() == []
