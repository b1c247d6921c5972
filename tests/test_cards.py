"""Cards that an operator closes or keeps back, and that other processes use."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cluster import tool
from harness.objects import (
    GIB,
    GPUS,
    MEM,
    NVIDIA_GPU,
    ON_NODE,
    agent_node,
    labelled,
    ours,
    pod,
    running,
    uuid,
)
from harness.plugin import Doctor, explain, gpuslice, status
from harness.priorities import ending, protect
from harness.programs import run
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("no_earlier_events")

TWO = "T4:16Gi,T4:16Gi"


def is_pinned_to(card):
    return {"gpuslice.io/use-cards": uuid(card)}


def test_cordon_closes_one_card_live_and_uncordon_wakes_who_waits(cluster, start_agent, extender):
    agent = start_agent(TWO)
    cluster.create(pod("resident", 2))
    assert cluster.card("resident") == uuid(0)
    assert gpuslice("cordon", "node1", "0").stdout == f"card 0 ({uuid(0)}) of node1 cordoned\n"
    until(lambda: not extender.fits(pod("probe", 1, is_pinned_to(0)), "node1"))
    until(lambda: "card 0 is cordoned" in agent.log())
    assert [card["health"] for card in status()["nodes"][0]["cards"]] == ["closed", "healthy"]
    assert Doctor().finding("cards")["fix"] == "kubectl gpuslice uncordon node1 0"
    cluster.create(pod("unscheduled", 12, **ON_NODE))
    assert cluster.card("unscheduled") == uuid(1)
    cluster.create(pod("waits", 8))
    cluster.event("waits", "the most free on one card is 4 GiB")
    gpuslice("uncordon", "node1", uuid(0).lower())
    assert cluster.card("waits") == uuid(0)
    assert "gpuslice.io/cordoned-cards" not in cluster.node_annotations()


def test_a_cordons_reason_is_shown_as_text_until_it_is_lifted(cluster):
    cluster.create(agent_node("a", 16, 16))
    gpuslice("cordon", "a", "0", "--reason", 'fan "2"\x1b[0m, ticket 7')
    gpuslice("cordon", "a", "0", "1")
    reason = 'fan "2" [0m, ticket 7'
    assert f"a card 0: it is cordoned: {reason}" in gpuslice("status").stdout
    assert [card["cordonReason"] for card in status("a")["nodes"][0]["cards"]] == [reason, ""]
    gpuslice("uncordon", "a", "0", "1")
    assert [key for key in cluster.node_annotations("a") if "cordon" in key] == []


def test_drain_evicts_the_cards_pods_within_their_budgets(cluster, cleanup):
    cluster.create(agent_node("a", 16, 16))
    ready = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}
    for name, card in (("free", 0), ("protected", 0), ("other-card", 1)):
        cluster.create(labelled(running(name, 4, "a", card), {"app": name}))
        cluster.patch_pod(f"{name}/status", ready)
    protect(cluster, cleanup, "protected", least=1, healthy=1)
    blocked = gpuslice("drain", "a", "0", "--timeout", "1s", "--reason", "swap", check=False)
    assert (blocked.returncode, ending(cluster)) == (1, ["free"])
    assert "pod default/free evicted; it has no controller" in blocked.stdout
    assert "default/protected yet, and trying again: Cannot evict pod as it would violate" in blocked.stderr
    assert status("a")["nodes"][0]["cards"][0]["cordonReason"] == "swap"

    cluster.delete_pod("free")
    tool("kubectl", "delete", "pdb", "protected")
    with ThreadPoolExecutor() as pool:
        drain = pool.submit(gpuslice, "drain", "a", uuid(0))
        until_equal(lambda: ending(cluster), ["protected"])
        assert not drain.done()
        cluster.delete_pod("protected")
        assert drain.result().stdout.endswith(f"card 0 ({uuid(0)}) of a drained\n")
    assert "such as 30s" in gpuslice("drain", "a", "0", "--timeout", "5", check=False).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a"], "give a node and a card's index"),
        (["a", "2"], 'a has no card "2"'),
        (["a", "0", "--reason", "x" * 201], "at most 200 bytes"),
        (["b", "0"], 'nodes "b" not found'),
    ],
)
def test_cordon_names_a_mistake_and_changes_nothing(cluster, arguments, message):
    cluster.create(agent_node("a", 16, 16))
    assert message in gpuslice("cordon", *arguments, check=False).stderr
    assert "gpuslice.io/cordoned-cards" not in cluster.node_annotations("a")


def test_excluded_cards_are_left_to_another_plugin(cluster, start_agent, start_other_plugin, extender):
    start_other_plugin(NVIDIA_GPU, "nvidia-gpu.sock", [uuid(2), uuid(3)], lambda *_: {})
    agent = start_agent(",".join(["T4:16Gi"] * 4), "--exclude-cards", f"2, {uuid(3)}")
    until_equal(lambda: (cluster.allocatable(MEM), cluster.allocatable(GPUS)), ("32", "512"))
    for name in ("a", "b"):
        cluster.create(pod(name, 16))
    assert {cluster.card("a"), cluster.card("b")} == {uuid(0), uuid(1)}
    cluster.create(pod("c", 1))
    cluster.event("c", "the most free on one card is 0 GiB")
    assert (cluster.allocatable(NVIDIA_GPU), Doctor().checks["other-plugins"]["outcome"]) == ("2", "ok")

    cluster.delete_pod("c")
    cluster.patch_node(annotations={"gpuslice.io/exclude-cards": "3"})
    until_equal(lambda: cluster.allocatable(MEM), "48")
    agent.wait_ready()
    assert "of the same cards" in Doctor().finding("other-plugins")["problem"]


def test_a_card_that_is_excluded_under_a_pod_leaves_when_the_pod_has(cluster, start_agent, extender):
    start_agent(TWO)
    cluster.create(pod("resident", 2))
    assert cluster.card("resident") == uuid(0)
    cluster.patch_node(annotations={"gpuslice.io/exclude-cards": "0"})
    until_equal(lambda: cluster.of_cards("maxPods"), [0, None])
    until(lambda: not extender.fits(pod("probe", 1, is_pinned_to(0)), "node1"))
    assert extender.used("node1") == [2, 0]
    cluster.delete_pod("resident")
    until_equal(lambda: (cluster.of_cards("uuid"), cluster.allocatable(MEM)), ([uuid(1)], "16"))


def test_a_nodes_annotations_set_its_reserve_and_cap(cluster, start_agent, extender):
    cluster.patch_node(
        annotations={"gpuslice.io/reserve-memory": " 2 GiB", "gpuslice.io/max-pods-per-card": "2"}
    )
    agent = start_agent("T4:16Gi", "--reserve-memory", "1Gi", "--max-pods-per-card", 5)
    assert (cluster.of_cards("bytes"), cluster.of_cards("maxPods")) == ([14 * GIB], [2])
    for name in ("a", "b"):
        cluster.create(pod(name, 1))
        cluster.card(name)
    cluster.create(pod("third", 1))
    assert explain(cluster, "third")["reason"] == "PodsCapped"
    cluster.create(pod("unscheduled", 1, **ON_NODE))
    assert "already have 2 pods each" in cluster.admission_failure("unscheduled")
    cluster.delete_pod("a")
    assert cluster.card("third") == uuid(0)

    cluster.patch_node(annotations={"gpuslice.io/reserve-memory": "2"})
    agent.wait_unready("gpuslice.io/reserve-memory takes a size with its unit")
    assert (cluster.of_cards("bytes"), cluster.allocatable(MEM)) == ([14 * GIB], "14")


@pytest.mark.parametrize("flag", ["--exclude-cards=first", "--ignore-xids=x", "--max-pods-per-card=-1"])
def test_a_wrong_flag_is_named(flag):
    result = run("gpuslice-agent", "--node-name=n", flag)
    assert (result.returncode, flag.split("=")[0] in result.stderr) == (2, True)


@pytest.mark.parametrize("is_subtracted", [False, True])
def test_foreign_memory_is_reported_and_our_pods_is_not_counted_twice(
    cluster, start_agent, extender, take_memory, tmp_path, is_subtracted
):
    agent = start_agent(
        "H200:16Gi", f"--subtract-foreign-memory={is_subtracted}", GPUSLICE_SIM_STATE=tmp_path / "cards"
    )
    cluster.create(pod("ours", ours("6Gi")))
    take_memory("ours", agent, "most=3Gi")
    stranger = take_memory(None, agent, "most=4Gi")
    foreign = 4864 << 20  # With its context of 520 MiB, rounded up to 256.
    until_equal(lambda: cluster.of_cards("foreignBytes"), [foreign])
    cluster.node_event("GPUForeignMemory", "in use by processes that are not gpuslice's pods")
    assert "processes outside gpuslice hold 4864 MiB" in Doctor().finding("cards")["problem"]
    assert status()["summary"]["freeBytes"] == 10 * GIB - foreign * is_subtracted

    until_equal(lambda: extender.fits(pod("probe", 8), "node1"), not is_subtracted)
    cluster.create(pod("next", 8))
    stranger.kill()
    assert cluster.card("next") == uuid(0)
    until_equal(lambda: cluster.of_cards("foreignBytes"), [None])
