"""The agent under Volcano's own scheduler, which is played by writing the records that it writes."""

from harness.objects import (
    ON_NODE,
    VGPU_CORES,
    VGPU_MEMORY,
    VGPU_NUMBER,
    VOLCANO_MEMORY,
    VOLCANO_NUMBER,
    container,
    ours,
    pod,
    uuid,
    vgpu,
)
from harness.waiting import until, until_equal

V = "volcano.sh/"
BY_VOLCANO = ON_NODE | {"schedulerName": "volcano"}
NOW = "2026-01-02T03:04:05+08:00"
HANDSHAKE = V + "node-vgpu-handshake"
QUESTION = "Requesting_2026.01.02 03:04:05"
END_OF_TIME = "18446744073709551615"


def share_booking(indexes):
    return {V + "gpu-index": indexes, V + "predicate-time": "1700000000000000000"}


def vgpu_booking(devices):
    times = {V + "vgpu-time": "1700000000", V + "bind-time": "1700000000"}
    lists = {V + "vgpu-ids-new": devices, V + "devices-to-allocate": devices}
    return times | lists | {V + "vgpu-node": "node1", V + "bind-phase": "allocating"}


def wait_annotated(cluster, name, wanted):
    until_equal(lambda: {key: cluster.annotations(name).get(key) for key in wanted}, wanted)


def wait_answered(cluster):
    until(lambda: cluster.node_annotations().get(HANDSHAKE, "").startswith("Reported 2"), "the answer")


def wait_unlocked(cluster, lock):
    until(lambda: lock not in cluster.node_annotations(), "the lock to be released")


def test_the_node_carries_volcanos_records_until_the_spelling_is_off(cluster, start_agent):
    flags = ["--spellings", "volcano,volcano-vgpu", "--gpu-memory-factor", 10]
    agent = start_agent("A:8Gi:mig,Tesla T4:15Gi,Tesla T4:15Gi", *flags)
    amounts = {
        VOLCANO_MEMORY: "3072",
        VOLCANO_NUMBER: "2",
        VGPU_NUMBER: "20",
        VGPU_MEMORY: "3072",
        VGPU_CORES: "200",
    }
    assert {name: cluster.allocatable(name) for name in amounts} == amounts
    annotations = cluster.node_annotations()
    assert annotations[V + "node-vgpu-register"] == "".join(
        f"{uuid(i)},10,1536,NVIDIA-Tesla T4,true,hami-core:" for i in (1, 2)
    )
    assert annotations[V + "gpu-unhealthy-ids"] == "0", "Volcano would choose the card that is left out"
    listed = cluster.checkpoint()["RegisteredDevices"]
    assert {"1-0", "2-1535"} < set(listed[VOLCANO_MEMORY])
    assert f"{uuid(2)}-memory-1535" in listed[VGPU_MEMORY]

    cluster.create(
        pod("tens", vgpu(number=1, memory=300), vgpu_booking(f"{uuid(2)},NVIDIA,300,0:"), **BY_VOLCANO)
    )
    assert cluster.environment("tens")["CUDA_DEVICE_MEMORY_LIMIT_0"] == "3000m"

    agent.leave()
    start_agent("T4:15Gi")
    assert [key for key in cluster.node_annotations() if key.startswith(V)] == []


def test_the_handshake_is_answered(cluster, start_agent):
    cluster.patch_node(annotations={HANDSHAKE: QUESTION})
    start_agent("T4:16Gi", "--spellings", "volcano-vgpu")
    wait_answered(cluster)
    cluster.patch_node(annotations={HANDSHAKE: "Deleted_2026.01.02 03:05:05"})
    wait_answered(cluster)


def test_gpu_share_pods_get_the_cards_that_volcano_chose(cluster, start_agent, extender):
    start_agent("T4:16Gi:minor=7,T4:16Gi:minor=0,T4:16Gi,T4:16Gi", "--spellings", "volcano")
    cluster.patch_node(annotations={"gpu": NOW})
    two = [container("a", {VOLCANO_MEMORY: 1024}), container("b", {VOLCANO_MEMORY: 2048})]
    cluster.create(pod("two", annotations=share_booking("1"), containers=two, **BY_VOLCANO))
    for name, amount in (("a", "1024"), ("b", "2048")):
        variables = cluster.environment("two", name)
        assert (variables["NVIDIA_VISIBLE_DEVICES"], variables["VOLCANO_GPU_ALLOCATED"]) == ("1", amount)
    wait_annotated(cluster, "two", share_booking("1") | {V + "gpu-assigned": "true"})
    wait_unlocked(cluster, "gpu")

    cluster.create(pod("whole", {VOLCANO_NUMBER: 2}, share_booking("3,2"), **BY_VOLCANO))
    assert cluster.card("whole") == f"{uuid(2)},{uuid(3)}"
    until_equal(lambda: extender.used("node1"), [3, 16, 16, 0])  # By minor number.


def test_vgpu_entries_belong_to_the_containers_that_ask(cluster, start_agent):
    start_agent("T4:16Gi,T4:16Gi,T4:16Gi", "--spellings", "volcano-vgpu")
    cluster.patch_node(annotations={"hamivgpu": NOW})
    containers = [
        container("proxy", {}),
        container("a", vgpu(number=1, memory=1000, cores=10)),
        container("b", vgpu(number=2, memory=2000)),
    ]
    devices = f"{uuid(2)},NVIDIA,1000,10:;{uuid(1)},NVIDIA,2000,0:{uuid(0)},NVIDIA,2000,0:"
    warm_up = container("warm-up", vgpu(number=1, memory=500), ends=True)
    cluster.create(
        pod(
            "job",
            annotations=vgpu_booking(devices),
            containers=containers,
            initContainers=[warm_up],
            **BY_VOLCANO,
        )
    )
    assert [cluster.card("job", name) for name in ("warm-up", "a", "b")] == [
        uuid(2),
        uuid(2),
        f"{uuid(0)},{uuid(1)}",
    ]
    served = {V + "bind-phase": "success", V + "vgpu-time": END_OF_TIME, V + "devices-to-allocate": ";"}
    wait_annotated(cluster, "job", vgpu_booking(devices) | served)
    wait_unlocked(cluster, "hamivgpu")


def test_a_pod_that_volcano_placed_is_refused_and_never_moved(cluster, start_agent):
    start_agent("T4:16Gi,T4:16Gi", "--spellings", "volcano,volcano-vgpu")
    cluster.create(pod("unseen-by-volcano", ours("12Gi"), **ON_NODE))
    assert cluster.card("unseen-by-volcano") == uuid(0)
    cluster.patch_node(annotations={"gpu": NOW, "hamivgpu": NOW})

    cluster.create(
        pod("full", vgpu(number=1, memory=8000), vgpu_booking(f"{uuid(0)},NVIDIA,8000,0:"), **BY_VOLCANO)
    )
    assert "the card that Volcano chose has no room" in cluster.admission_failure("full")
    wait_annotated(cluster, "full", {V + "bind-phase": "failed", V + "vgpu-time": END_OF_TIME})
    wait_unlocked(cluster, "hamivgpu")

    cluster.create(pod("astray", {VOLCANO_MEMORY: 1000}, share_booking("7"), **BY_VOLCANO))
    assert "do not name a card of this node" in cluster.admission_failure("astray")
    wait_annotated(cluster, "astray", {V + "gpu-assigned": "true"})
    wait_unlocked(cluster, "gpu")


def test_a_lock_whose_pod_never_comes_is_released_but_a_strangers_annotation_stays(cluster, start_agent):
    start_agent("T4:16Gi", "--spellings", "volcano,volcano-vgpu")
    cluster.patch_node(annotations={"gpu": "tesla", "hamivgpu": NOW})
    wait_unlocked(cluster, "hamivgpu")
    assert cluster.node_annotations()["gpu"] == "tesla"


def test_founding_report_a_vgpu_pod_that_another_scheduler_placed(cluster, start_agent, stock_scheduler):
    start_agent("T4:16Gi", "--spellings", "volcano,volcano-vgpu")
    unaware = stock_scheduler(with_extender=False)
    cluster.create(pod("vgpu", vgpu(number=1, memory=3000), **unaware))
    cluster.create(pod("share", {VOLCANO_MEMORY: 1000}, **unaware))
    assert cluster.card("vgpu") == cluster.card("share") == uuid(0)
    # Volcano's scheduler counts them by these.
    assert cluster.annotations("vgpu")[V + "vgpu-ids-new"] == f"{uuid(0)},NVIDIA,3000,0:"
    assert cluster.annotations("share")[V + "gpu-index"] == "0"
