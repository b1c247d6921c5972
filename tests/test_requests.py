"""What pods ask for and what their containers get, through kube-scheduler and the kubelet."""

import pytest

from harness.objects import ALIYUN, GIB, GPUS, MEM, MEMORY, container, ours, pod, recorded_cards, uuid
from harness.programs import inspect
from harness.waiting import until_equal

SIDECAR = {"restartPolicy": "Always"}


def gpushare_variables(variables):
    return {name.removeprefix(ALIYUN): value for name, value in variables.items() if name.startswith(ALIYUN)}


def test_both_spellings_fill_one_card_and_are_told_their_shares(cluster, start_agent, extender):
    start_agent("T4:16Gi")
    cluster.create(pod("legacy", 10))
    cluster.create(pod("native", ours("6143Mi", compute=30)))
    cluster.create(pod("last-mebibyte", ours("1Mi")))
    assert [cluster.card(name) for name in ("legacy", "native", "last-mebibyte")] == [uuid(0)] * 3
    assert gpushare_variables(cluster.environment("legacy")) == {
        "IDX": "0",
        "POD": "10",
        "CONTAINER": "10",
        "DEV": "16",
    }
    native = cluster.environment("native")
    assert (native["GPUSLICE_MEMORY_BYTES"], native["GPUSLICE_COMPUTE_PERCENT"]) == (str(6143 << 20), "30")
    until_equal(lambda: cluster.annotations("legacy")[ALIYUN + "ASSIGNED"], "true")

    cluster.create(pod("one-more", ours("1Mi")))
    cluster.event("one-more", "needs 1 MiB on one card, but the most free on one card is 0 MiB")


def test_several_cards_whole_cards_and_containers_apart(cluster, start_agent, extender):
    start_agent("T4:16Gi,T4:16Gi,L4:24Gi")
    cluster.create(pod("whole", ours()))
    assert cluster.card("whole") == uuid(0)
    assert cluster.environment("whole")["GPUSLICE_MEMORY_BYTES"] == str(16 * GIB)
    cluster.create(pod("wide", ours("2Gi", gpus=2)))
    assert cluster.card("wide") == f"{uuid(1)},{uuid(2)}"
    cluster.create(pod("apart", containers=[container("a", ours("14Gi")), container("b", ours("20Gi"))]))
    assert (cluster.card("apart", "a"), cluster.card("apart", "b")) == (uuid(1), uuid(2))
    assert extender.used("node1") == [16, 16, 22]


def test_a_card_count_beside_gpushares_amount_only_triggers_allocate(cluster, start_agent, extender):
    start_agent("T4:16Gi,T4:16Gi")
    cluster.create(pod("both", {MEM: 4, GPUS: 2}))
    assert cluster.card("both") == uuid(0)
    assert cluster.environment("both")[ALIYUN + "CONTAINER"] == "4"
    assert extender.used("node1") == [4, 0]


def test_an_amount_that_would_start_with_no_card_is_refused_with_the_line_to_add(
    cluster, start_agent, extender
):
    start_agent("T4:16Gi")
    cluster.create(pod("no-count", {MEMORY: "4Gi"}))
    cluster.event("no-count", 'add the line "gpuslice.io/gpus: 1"')

    cluster.create(pod("skipped-us", {MEMORY: "4Gi"}, nodeName="node1"))
    assert cluster.event("skipped-us", 'add the line "gpuslice.io/gpus: 1"')["reason"] == "GPUUnknown"
    assert not extender.fits(pod("probe", 13), "node1")


def test_several_containers_and_sidecars(cluster, start_agent, extender):
    start_agent("T4:16Gi")
    apps = [container("one", 1), container("proxy", {}), container("two", 2)]
    cluster.create(pod("pair", containers=apps))
    assert [cluster.environment("pair", name)[ALIYUN + "CONTAINER"] for name in ("one", "two")] == ["1", "2"]
    assert ALIYUN + "IDX" not in cluster.environment("pair", "proxy")
    assert extender.used("node1") == [3]

    cluster.create(pod("with-sidecar", containers=apps, initContainers=[container("side", 4, **SIDECAR)]))
    amounts = [
        cluster.environment("with-sidecar", name)[ALIYUN + "CONTAINER"] for name in ("side", "one", "two")
    ]
    assert amounts == ["4", "1", "2"]
    assert extender.used("node1") == [3 + 7]
    assert cluster.annotations("with-sidecar")[ALIYUN + "POD"] == "7"


def test_init_containers_are_booked_at_the_peak(cluster, start_agent, extender):
    start_agent("T4:16Gi")
    inits = [
        container("early", 5, ends=True),
        container("side", 2, **SIDECAR),
        container("late", 6, ends=True),
    ]
    cluster.create(pod("staged", initContainers=inits, containers=[container("main", 3)]))
    amounts = [
        cluster.environment("staged", name)[ALIYUN + "CONTAINER"]
        for name in ("early", "side", "late", "main")
    ]
    assert amounts == ["5", "2", "6", "3"]
    assert extender.used("node1") == [2 + 6]


def test_equal_containers_each_get_their_own_card(cluster, start_agent, extender):
    """Every Allocate here asks for one ID, so only the order tells them apart."""
    start_agent("A:4Gi,B:8Gi,C:16Gi")
    inits = [container("side", ours("4Gi"), **SIDECAR), container("init", ours("15Gi"), ends=True)]
    apps = [container("a", ours("8Gi")), container("b", ours("16Gi"))]
    cluster.create(pod("equal", initContainers=inits, containers=apps))
    cards = {name: [cluster.card("equal", name)] for name in ("side", "init", "a", "b")}
    assert cards == {"side": [uuid(0)], "init": [uuid(2)], "a": [uuid(1)], "b": [uuid(2)]}
    assert recorded_cards(cluster.pod("equal")) == cards


@pytest.mark.parametrize("sizes", [(8, 16), (16, 8)])
def test_cards_of_different_sizes(cluster, start_agent, extender, sizes):
    start_agent(",".join(f"X:{size}Gi" for size in sizes))
    cluster.create(pod("twelve", 12))
    assert cluster.card("twelve") == uuid(sizes.index(16))
    cluster.create(pod("ten", 10))
    cluster.event("ten", "the most free on one card is 8 GiB")
    cluster.create(pod("eight", 8))
    assert cluster.card("eight") == uuid(sizes.index(8))
    assert cluster.environment("eight")[ALIYUN + "DEV"] == "8"
    cells = [{8: "8/8", 16: "12/16"}[size] for size in sizes]
    assert inspect().stdout.splitlines()[1].split()[2:] == [*cells, "20/24"]


def test_visible_devices_in_the_image_and_in_the_spec(cluster, start_agent, extender):
    start_agent("T4:16Gi,T4:16Gi")
    cluster.create(pod("filler", 16))
    assert cluster.card("filler") == uuid(0)
    cluster.create(pod("no-gpu"))
    assert cluster.card("no-gpu") == "all", "the test image must set it, as CUDA images do"

    cluster.create(pod("image", 3))
    assert cluster.card("image") == uuid(1)
    assert "CUDA_VISIBLE_DEVICES" not in cluster.environment("image")

    greedy = container("main", 3, env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}])
    cluster.create(pod("spec", containers=[greedy]))
    assert cluster.environment("spec")["CUDA_VISIBLE_DEVICES"] == uuid(1)
    assert cluster.event("spec", "remove NVIDIA_VISIBLE_DEVICES from its env")["type"] == "Warning"


def test_gpushares_index_is_the_minor_number(cluster, start_agent, extender):
    start_agent("A:8Gi:minor=5,B:16Gi:minor=2")
    cluster.create(pod("large", 12))
    assert cluster.card("large") == uuid(1)
    assert cluster.environment("large")[ALIYUN + "IDX"] == cluster.annotations("large")[ALIYUN + "IDX"] == "2"
    assert inspect().stdout.split()[2:4] == ["GPU2(Allocated/Total)", "GPU5(Allocated/Total)"]


def test_mib_units_on_a_card_too_large_for_gpushares_ids(cluster, start_agent, extender):
    start_agent("A100:80Gi", "--memory-unit", "MiB", "--reserve-memory", "1Gi")
    assert cluster.allocatable(MEM) == str(79 * 1024)
    cluster.create(pod("small", 256))
    assert cluster.environment("small")[ALIYUN + "DEV"] == str(79 * 1024)
    assert inspect().stdout.split()[3:8] == ["GPU", "Memory(MiB)", "node1", "10.244.255.1", "256/80896"]
