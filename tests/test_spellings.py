"""Pods written for gpushare, Volcano and HAMi, side by side under our scheduler."""

import json

from harness.cluster import tool
from harness.objects import (
    BY_HAND,
    CARDS,
    EVERY_SPELLING,
    GPUS,
    MEM,
    NVIDIA_GPU,
    ON_NODE,
    VOLCANO_MEMORY,
    VOLCANO_NUMBER,
    agent_node,
    container,
    hami,
    node,
    ours,
    pod,
    uuid,
    vgpu,
)
from harness.waiting import until, until_equal


def test_four_spellings_fill_two_cards_to_the_byte(cluster, start_agent, extender):
    start_agent("T4:8Gi,T4:8Gi", *EVERY_SPELLING, "--memory-unit", "MiB")
    pods = {
        "aliyun": ({MEM: 5000}, 0),
        "volcano": ({VOLCANO_MEMORY: 4000}, 1),
        "vgpu": (vgpu(number=1, memory=3191), 0),
        "hami": (hami(gpu=1, gpumem=4191), 1),
        "ours": (ours("1Mi", gpus=2), None),
    }
    for name, (limits, card) in pods.items():
        cluster.create(pod(name, limits))
        assert cluster.card(name) == (f"{uuid(0)},{uuid(1)}" if card is None else uuid(card))
    assert extender.used("node1") == [8192, 8192]

    one_more = [{MEM: 1}, {VOLCANO_MEMORY: 1}, vgpu(number=1, memory=1), hami(gpu=1, gpumem=1), ours("1Mi")]
    for i, limits in enumerate(one_more):
        cluster.create(pod(f"more-{i}", limits))
        cluster.event(f"more-{i}", "needs 1 MiB on one card, but the most free on one card is 0")
        assert "nodeName" not in cluster.pod(f"more-{i}")["spec"]


def test_each_spelling_gets_its_own_variables(cluster, start_agent, extender):
    start_agent("T4:16Gi:minor=5,L4:24Gi,A10:20Gi", *EVERY_SPELLING)

    def variables(name, limits, cards):
        cluster.create(pod(name, limits, {"gpuslice.io/use-cards": ",".join(map(uuid, cards))}))
        prefixes = ("NVIDIA_", "CUDA_", "VOLCANO_", "GPUSLICE_", "ALIYUN_")
        return {key: value for key, value in cluster.environment(name).items() if key.startswith(prefixes)}

    assert variables("hami", hami(gpu=2, gpumem_percentage=33, gpucores=20, priority=1), [0, 1]) == {
        "NVIDIA_VISIBLE_DEVICES": f"{uuid(0)},{uuid(1)}",
        "GPUSLICE_CARDS": f"{uuid(0)},{uuid(1)}",
        "CUDA_DEVICE_MEMORY_LIMIT_0": "5406m",
        "CUDA_DEVICE_MEMORY_LIMIT_1": "8110m",
        "CUDA_DEVICE_SM_LIMIT": "20",
        "CUDA_DEVICE_MEMORY_SHARED_CACHE": "/usr/local/vgpu/main.cache",
        "CUDA_TASK_PRIORITY": "1",
    }
    assert (
        cluster.annotations("hami")["hami.io/vgpu-devices-allocated"]
        == f"{uuid(0)},NVIDIA,5406,20:{uuid(1)},NVIDIA,8110,20:;"
    )
    # With no vgpu-number, Volcano's own plugin injects nothing.
    assert variables("vgpu", vgpu(memory="3k", cores=30), [1]) == {
        "NVIDIA_VISIBLE_DEVICES": uuid(1),
        "GPUSLICE_CARDS": uuid(1),
        "CUDA_DEVICE_MEMORY_LIMIT_0": "3000m",
        "CUDA_DEVICE_SM_LIMIT": "30",
        "CUDA_DEVICE_MEMORY_SHARED_CACHE": "/tmp/vgpu/main.cache",
    }
    assert variables("share", {VOLCANO_MEMORY: 1024}, [0]) == {
        "NVIDIA_VISIBLE_DEVICES": "0",
        "GPUSLICE_CARDS": uuid(0),
        "VOLCANO_GPU_ALLOCATED": "1024",
        "VOLCANO_GPU_MEMORY_TOTAL": "16384",
    }
    assert variables("whole", {VOLCANO_NUMBER: 1}, [0, 1, 2])["NVIDIA_VISIBLE_DEVICES"] == "2"


def test_containers_of_one_pod_in_different_spellings_and_on_different_cards(cluster, start_agent, extender):
    start_agent("T4:16Gi,T4:16Gi,T4:16Gi", *EVERY_SPELLING)
    containers = [
        container("proxy", {}),
        container("a", hami(gpu=1, gpumem=12288)),
        container("b", vgpu(number=1, memory=10240, cores=10)),
        container("c", vgpu(number=1)),
    ]
    warm_up = container("warm-up", hami(gpu=1, gpumem=8192), ends=True)
    cluster.create(pod("mixed", containers=containers, initContainers=[warm_up]))
    assert [cluster.card("mixed", name) for name in ("c", "a", "b")] == [uuid(0), uuid(1), uuid(2)]
    assert cluster.environment("mixed", "warm-up")["CUDA_DEVICE_MEMORY_LIMIT_0"] == "8192m"
    assert extender.used("node1") == [16, 12, 10]


def test_an_option_that_has_no_effect_draws_a_warning(cluster, start_agent, extender):
    start_agent("T4:16Gi", "--spellings", "hami")
    options = {"nvidia.com/vgpu-mode": "mps", "hami.io/gpu-scheduler-policy": "numa"}
    cluster.create(pod("hopeful", hami(gpu=1, gpumem=1000), options))
    assert cluster.card("hopeful") == uuid(0)
    event = cluster.event("hopeful", "nvidia.com/vgpu-mode: mps is not supported")
    assert (event["type"], event["reason"]) == ("Warning", "GPUOptionIgnored")
    assert "numa is not supported" in event["message"]


def test_pods_choose_models_and_ask_to_spread_over_nodes(cluster, extender):
    for name, model in (("a10", "NVIDIA A10"), ("a100", "NVIDIA A100-SXM4-80GB")):
        manifest = agent_node(name, 16)
        manifest["metadata"]["annotations"][CARDS] = manifest["metadata"]["annotations"][CARDS].replace(
            "T4", model
        )
        cluster.create(manifest)
    extender.wait_for("a10", "a100")

    def node_of(name, annotations):
        cluster.create(pod(name, 2, annotations))
        return cluster.bound_node(name)

    assert node_of("chosen", {"nvidia.com/use-gputype": "a100, h100"}) == "a100"
    assert node_of("packed", {"hami.io/node-scheduler-policy": "binpack"}) == "a100"
    assert node_of("spread", {"gpuslice.io/node-policy": "spread"}) == "a10"
    cluster.create(pod("choosy", 2, {"gpuslice.io/use-models": "H100"}))
    cluster.event("choosy", "2 no card passes gpuslice.io/use-models")


def test_a_pod_for_nvidias_own_plugin_is_none_of_our_business(
    cluster, start_agent, start_other_plugin, extender
):
    start_agent("T4:16Gi")
    start_other_plugin(
        NVIDIA_GPU, "nvidia-gpu.sock", ["GPU-other"], lambda: {"NVIDIA_VISIBLE_DEVICES": "GPU-other"}
    )
    cluster.create(pod("whole", {NVIDIA_GPU: 1}))
    assert cluster.card("whole") == "GPU-other"
    cluster.create(pod("ours", 16))
    assert cluster.card("ours") == uuid(0)
    assert cluster.annotations("whole") == {}
    assert not any(
        event["reason"].startswith("GPU") for event in cluster.events(cluster.pod("whole")["metadata"]["uid"])
    )
    assert "whole" not in json.dumps(extender.inspect())

    refusal = extender.filter(pod("slice", hami(gpu=1, gpumem=1000)), "node1")["FailedNodes"]["node1"]
    assert "add hami to its gpuslice-agent's --spellings" in refusal


def test_with_hami_on_such_a_pod_takes_a_whole_card_of_ours_or_of_nvidias_plugin_or_dra_driver(
    cluster, start_agent, extender
):
    start_agent("T4:16Gi", "--spellings", "hami")
    cluster.create(node("nvidias", {NVIDIA_GPU: 1}))
    cluster.create(node("hamis", {NVIDIA_GPU: 10}, {"hami.io/node-nvidia-register": "[]"}))
    cluster.create(node("dra"))  # Its cards are in ResourceSlices, which kube-scheduler checks.
    first, second = (cluster.create(pod(name, {NVIDIA_GPU: 1}, **BY_HAND)) for name in ("first", "second"))
    nodes = ["node1", "nvidias", "hamis", "dra"]
    until_equal(lambda: extender.filter(first, *nodes)["NodeNames"], ["node1", "nvidias", "dra"])
    assert extender.bind(first, "node1") == ""
    assert cluster.environment("first")["CUDA_DEVICE_MEMORY_LIMIT_0"] == "16384m"
    assert extender.filter(second, *nodes)["NodeNames"] == ["nvidias", "dra"]
    assert extender.bind(second, "nvidias") == ""
    assert extender.bind(cluster.create(pod("third", {NVIDIA_GPU: 1}, **BY_HAND)), "dra") == ""
    assert cluster.annotations("second") == cluster.annotations("third") == {}
    assert not extender.fits(pod("share", hami(gpu=1, gpumem=1000)), "dra")

    # Where kube-scheduler has not passed it, a node that shows no card is taken to have none.
    tool("kubectl", "delete", "node", "nvidias", "hamis")
    cluster.create(pod("fourth", {NVIDIA_GPU: 11}))
    cluster.event("fourth", "No card takes this pod")


def test_no_pod_is_sent_to_a_kubelet_that_has_no_devices_left_for_it(cluster, start_agent, extender):
    start_agent("T4:16Gi", "--spellings", "hami", "--device-split-count", 1)
    cluster.create(pod("first", hami(gpu=1, gpumem=1000), **ON_NODE))
    assert cluster.card("first") == uuid(0)
    second = cluster.create(pod("second", hami(gpu=1, gpumem=1000)))
    until(lambda: f"has only 0 of {NVIDIA_GPU} left" in str(extender.filter(second, "node1")))
    cluster.create(pod("triggered", hami(gpumem=1000) | {GPUS: 1}))
    assert cluster.environment("triggered")["CUDA_DEVICE_MEMORY_LIMIT_0"] == "1000m"
    cluster.delete_pod("first", grace=1)
    assert cluster.card("second") == uuid(0)
