"""Pods are moved so that a larger one can start. With no kubelet, a pod ends when a test removes it."""

import pytest

from harness.moves import bound_pod_of, deploy, named_node, place_of, pods_of
from harness.objects import MEM, member, pod
from harness.plugin import explain, gpuslice
from harness.priorities import ending, fill, of_class, protect
from harness.waiting import until_equal

pytestmark = pytest.mark.usefixtures("priorities")


@pytest.fixture
def scattered(cluster, cleanup, start_extender):
    """Two cards of 16 GiB. A Deployment has 6 on a, and a pod with no controller has 8 on b."""

    def start(*flags, **spec):
        extender = start_extender(*flags)
        for name in "ab":
            cluster.create(named_node(name, 16))
        fill(cluster, extender, "b", ("fixed", "high", 8, 0))
        return extender, deploy(cluster, cleanup, "web", 6, "a", **spec)

    return start


def test_a_large_pod_starts_on_the_real_kubelet_after_one_move(cluster, cleanup, start_extender, start_agent):
    extender = start_extender("--defragment=on")
    start_agent("T4:16Gi,T4:16Gi")
    cluster.create(named_node("small", 8))
    cluster.create(pod("bystander", 12))
    bystander = cluster.card("bystander")
    moved = deploy(cluster, cleanup, "web", 6, "node1")
    freed = cluster.card(moved)
    cluster.create(pod("large", 14))
    assert (cluster.card("large"), place_of(cluster, "web")) == (freed, ("small", 0))
    assert (cluster.card("bystander"), ending(cluster)) == (bystander, [])
    assert "gpuslice_scheduler_moves_total 1" in extender.get("/metrics")[1]


@pytest.mark.threads
def test_room_is_kept_for_both_pods_and_the_replacement_is_not_moved_again(cluster, scattered):
    extender, moved = scattered("--defragment=on")
    with cluster.paused("controllers"):
        cluster.create(pod("large", 16))
        evicted = cluster.event(moved, "Evicted so that default/large can start; room on b is kept")
        assert evicted["reason"] == "GPUEvictedForMove"
        for node in "ab":
            assert not extender.fits(pod("thief", 4), node)
        assert not extender.fits(of_class("high", pod("thief", 4, priority=100)), "b")
    assert place_of(cluster, "web") == ("b", 0)
    cluster.delete_pod(moved)
    assert cluster.bound_node("large") == "a"
    assert extender.fits(pod("last", 2), "b")

    cluster.create(named_node("c", 6))
    cluster.create(pod("second", 8))
    explain(cluster, "second")
    assert "1 pod moved within the last hour" in gpuslice("defragment", "second", "--yes", check=False).stderr


def test_by_default_moves_are_only_named_and_the_command_carries_them_out(cluster, scattered):
    _, moved = scattered()
    cluster.create(pod("large", 16))
    cluster.event("large", f"Moving default/{moved} from a to card 0 of b would let this pod start")
    assert explain(cluster, "large")["moves"] == [{"pod": f"default/{moved}", "node": "b", "cards": [0]}]
    declined = gpuslice("defragment", "large", given="n\n", check=False)
    assert (declined.returncode, ending(cluster)) == (1, [])
    assert f"default/{moved} from a to card 0 of b" in declined.stdout

    assert "room on b is kept" in gpuslice("defragment", "large", "--timeout=0", given="y\n").stdout
    assert place_of(cluster, "web") == ("b", 0)
    cluster.delete_pod(moved)
    assert cluster.bound_node("large") == "a"
    assert not [key for key in cluster.annotations("large") if "move" in key]


def test_no_move_is_named_for_a_pod_that_lacks_something_else_too(cluster, scattered):
    scattered()
    cluster.create(pod("large", {MEM: 16, "example.com/fpga": 1}))
    assert "moves" not in explain(cluster, "large")


def test_a_budget_holds_a_move_back_until_it_is_lifted(cluster, cleanup, scattered):
    _, moved = scattered("--defragment=on")
    protect(cluster, cleanup, "web", least=1, healthy=1)
    cluster.create(pod("large", 16))
    explain(cluster, "large")
    assert "protected by a PodDisruptionBudget" in gpuslice("defragment", "large", check=False).stderr
    assert ending(cluster) == []
    cluster.call("/apis/policy/v1/namespaces/default/poddisruptionbudgets/web", "DELETE")
    until_equal(lambda: ending(cluster), [moved])


def test_preemption_prefers_a_move_to_an_eviction(cluster, scattered):
    extender, moved = scattered()
    cluster.create(named_node("c", 16))
    fill(cluster, extender, "c", ("least", "low", 16, 0))
    cluster.create(of_class("middle", pod("large", 16)))
    cluster.event("large", "Moving")
    assert (ending(cluster), place_of(cluster, "web")) == ([moved], ("b", 0))


def test_a_group_gets_its_room_by_a_move(cluster, scattered):
    _, moved = scattered("--defragment=on")
    cluster.create(named_node("c", 12))
    for name in ("g0", "g1"):
        cluster.create(member("g", 2, pod(name, 12)))
    until_equal(lambda: ending(cluster), [moved])
    assert bound_pod_of(cluster, "web")["spec"]["nodeName"] == "b"
    cluster.delete_pod(moved)
    assert {cluster.bound_node("g0"), cluster.bound_node("g1")} == {"a", "c"}
    assert len(pods_of(cluster, "web")) == 1
