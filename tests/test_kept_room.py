"""Room that frees up is kept for a pod that waits, on nodes that have no kubelet."""

import pytest

from harness.cluster import tool
from harness.objects import agent_node, member, pod
from harness.plugin import explain, gpuslice
from harness.priorities import ending, fill, of_class, protect
from harness.programs import Extender
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("priorities")

KEPT = "gpuslice.io/kept-room"


@pytest.fixture
def start_extender(supervise):
    return lambda *flags: supervise(Extender(*flags)).wait_ready()


@pytest.fixture
def half_free(cluster, start_extender):
    """A card of 16 GiB, of which a pod that nobody may evict holds half."""

    def start(*flags):
        extender = start_extender(*flags)
        cluster.create(agent_node("n", 16))
        fill(cluster, extender, "n", ("holder", "high", 8, 0))
        return extender

    return start


@pytest.mark.threads
def test_smaller_pods_do_not_overtake_a_pod_that_never_preempts(cluster, half_free):
    half_free()
    cluster.create(of_class("low", pod("early", 4)))
    cluster.bound_node("early")
    cluster.create(of_class("patient", pod("large", 16)))
    until(lambda: KEPT in cluster.annotations("large"))
    cluster.delete_pod("early")
    cluster.create(of_class("low", pod("small", 4)))
    explanation = explain(cluster, "small")
    assert (explanation["reason"], explanation["cause"]) == (
        "RoomKept",
        "the free room on n is kept for default/large, which is ahead of it",
    )
    kept = "room on n is kept for it from pods of a lower priority, for up to 15 min more"
    assert f"default/large: {kept}." in gpuslice("status").stdout
    assert kept in gpuslice("explain", "large").stdout
    cluster.create(of_class("high", pod("equal", 4)))
    cluster.bound_node("equal")
    cluster.delete_pod("equal")
    cluster.delete_pod("holder")
    assert (cluster.bound_node("large"), ending(cluster)) == ("n", [])


def test_it_is_kept_from_equals_after_a_wait_and_only_for_a_while(cluster, half_free):
    half_free("--keep-room-after", "1s", "--keep-room-for", "6s")
    cluster.create(pod("large", 16))
    until(lambda: KEPT in cluster.annotations("large"))
    cluster.create(pod("small", 4))
    cluster.event("small", "is kept for")
    assert cluster.bound_node("small") == "n"


def test_it_is_kept_for_all_of_a_group(cluster, start_extender):
    extender = start_extender()
    cluster.create(agent_node("n", 16, 16))
    fill(cluster, extender, "n", ("a", "low", 8, 0), ("b", "low", 8, 1))
    for name in ("g0", "g1"):
        cluster.create(member("g", 2, of_class("patient", pod(name, 16))))
    until(lambda: KEPT in cluster.annotations("g1"))
    cluster.delete_pod("a")
    until_equal(lambda: extender.used("n"), [0, 8])
    cluster.create(of_class("low", pod("small", 4)))
    assert explain(cluster, "small")["reason"] == "RoomKept"
    cluster.delete_pod("b")
    assert [cluster.bound_node(name) for name in ("g0", "g1")] == ["n", "n"]


def test_no_more_is_kept_than_the_operator_allows(cluster, start_extender):
    extender = start_extender("--keep-room-percent", "50")
    cluster.create(agent_node("n", 16, 16, 16, 16))
    fill(cluster, extender, "n", *[(f"p{card}", "low", 8, card) for card in range(4)])
    for i in range(4):
        cluster.create(of_class("patient", pod(f"large{i}", 16)))
        explain(cluster, f"large{i}")
    until_equal(
        lambda: [KEPT in cluster.annotations(f"large{i}") for i in range(4)], [True, True, False, False]
    )
    for name in ("small0", "small1"):
        cluster.create(of_class("low", pod(name, 8)))
        cluster.bound_node(name)


def test_a_pod_for_which_room_is_kept_still_preempts_once_a_budget_allows(cluster, cleanup, start_extender):
    extender = start_extender()
    cluster.create(agent_node("n", 16))
    fill(cluster, extender, "n", ("a", "low", 8, 0))
    protect(cluster, cleanup, "a", 1, 1)
    cluster.create(of_class("high", pod("urgent", 16)))
    until(lambda: KEPT in cluster.annotations("urgent"))
    tool("kubectl", "delete", "pdb", "a")
    cluster.event("urgent", "Evicted default/a")
    cluster.delete_pod("a")
    assert cluster.bound_node("urgent") == "n"


def test_it_can_be_turned_off(cluster, half_free):
    half_free("--keep-room-percent", "0", "--keep-room-after", "0s")
    cluster.create(of_class("patient", pod("large", 16)))
    explain(cluster, "large")
    cluster.create(of_class("low", pod("small", 4)))
    assert cluster.bound_node("small") == "n"
