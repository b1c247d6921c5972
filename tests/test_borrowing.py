"""Quotas that lend, on nodes that have no kubelet. An evicted pod ends when a test removes it."""

import pytest

from harness.cluster import tool
from harness.objects import agent_node, changed, labelled, lending_quota, pod, running
from harness.plugin import explain, gpuslice
from harness.priorities import ending, fill, of_class, protect
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("priorities")


def theirs(cluster):
    """The node of each pod of the other team."""
    pods = cluster.call("/api/v1/namespaces/team/pods")["items"]
    return {
        each["metadata"]["name"]: "ending"
        if "deletionTimestamp" in each["metadata"]
        else each["spec"].get("nodeName")
        for each in pods
    }


def evicted_elsewhere_for_a_marker(cluster):
    """As evicted_for_a_marker, in a namespace with no quota."""
    path = "/api/v1/namespaces/kube-public/pods"
    cluster.create(labelled(agent_node("marker", 1), {"marker": "true"}))
    marker = pod("marker", 1, nodeSelector={"marker": "true"})
    try:
        for manifest in (of_class("low", running("victim", 1, "marker", 0)), marker):
            cluster.create(changed(manifest, "metadata", namespace="kube-public"))
            until(lambda: "kube-public/victim" in gpuslice("status", "marker").stdout)
        until(lambda: "deletionTimestamp" in cluster.call(f"{path}/victim")["metadata"])
    finally:
        cluster.call(f"{path}?gracePeriodSeconds=0", "DELETE")
    return ending(cluster)


@pytest.fixture
def quotas(cluster, extender, apply, team):
    """Gives the default namespace and the other team each (figure, borrow limit) in GiB."""

    def give(ours, other):
        cluster.create(agent_node("huge", 1000, model="Probe"))
        for move, (figure, limit) in ((dict, ours), (team, other)):
            apply(move(lending_quota(f"{figure}Gi", limit and f"{limit}Gi")))
            until(lambda move=move: "ResourceQuota" in str(extender.filter(move(pod("probe", 999)), "huge")))
        tool("kubectl", "delete", "node", "huge")

    return give


@pytest.mark.threads
def test_a_team_borrows_idle_room_up_to_its_limit_and_gives_it_back(cluster, extender, quotas, team):
    quotas((16, 24), (32, 0))
    cluster.create(agent_node("n", 16, 16, 16))
    for name, priority in (("a", "high"), ("b", "high"), ("c", "middle"), ("d", "high"), ("e", "high")):
        cluster.create(of_class(priority, pod(name, 8)))
        cluster.bound_node(name)
    cluster.create(of_class("low", pod("past-the-limit", 8)))
    assert explain(cluster, "past-the-limit")["reason"] == "OverQuota"
    assert "Namespace default has 40 GiB of 16 GiB, 24 GiB of 24 GiB borrowed." in gpuslice("status").stdout
    cluster.delete_pod("past-the-limit")

    for name in ("free", "reclaims"):
        cluster.create(team(of_class("low", pod(name, 8))))
    event = cluster.event("c", "for team/reclaims")
    assert "borrow" in event["message"]
    assert ending(cluster) == ["c"], "the least important, although it is above the pod that reclaims"
    cluster.delete_pod("c")
    cluster.create(of_class("middle", pod("replacement", 8)))
    until_equal(lambda: theirs(cluster), {"free": "n", "reclaims": "n"})
    explain(cluster, "replacement")
    assert evicted_elsewhere_for_a_marker(cluster) == []
    assert set(theirs(cluster).values()) == {"n"}, "the replacement takes nothing back"


def test_a_reclaim_keeps_to_budgets_and_leaves_a_team_its_quota(cluster, cleanup, extender, quotas, team):
    quotas((16, 32), (64, 0))
    cluster.create(agent_node("n", 16, 16, 16))
    fill(cluster, extender, "n", ("a", "low", 16, 0), ("b", "middle", 16, 1), ("c", "high", 16, 2))
    protect(cluster, cleanup, "a", 1, 1)
    for name in ("first", "second", "third"):
        cluster.create(team(of_class("low", pod(name, 16))))
    until_equal(lambda: ending(cluster), ["b", "c"])
    tool("kubectl", "delete", "pdb", "a")
    for name in "bc":
        cluster.delete_pod(name)
    until_equal(lambda: list(theirs(cluster).values()).count("n"), 2)
    assert evicted_elsewhere_for_a_marker(cluster) == []


def test_borrowers_that_compete_get_room_in_proportion_to_their_quotas(cluster, extender, quotas, team):
    quotas((8, 100), (16, 100))
    cluster.create(agent_node("n", 24, 24))
    fill(cluster, extender, "n", *[(f"p{i}", "low", 4, i // 6) for i in range(12)])
    for i in range(12):
        cluster.create(team(of_class("low", pod(f"q{i}", 4))))

    def settled():
        for name in ending(cluster):
            cluster.delete_pod(name)
        return len(cluster.pods()), list(theirs(cluster).values()).count("n")

    until_equal(settled, (4, 8))
    assert evicted_elsewhere_for_a_marker(cluster) == []


def test_at_its_quota_a_pod_displaces_only_its_own_teams(cluster, extender, quotas, team):
    quotas((16, 0), (16, 0))
    cluster.create(agent_node("n", 16, 16, 16))
    fill(cluster, extender, "n", ("batch", "low", 8, 0), ("steady", "middle", 8, 0))
    cluster.create(team(of_class("low", pod("other", 8))))
    cluster.create(of_class("high", pod("urgent", 8)))
    cluster.event("urgent", "Evicted default/batch")
    assert (ending(cluster), cluster.pod("urgent")["spec"].get("nodeName")) == (["batch"], None)
    cluster.delete_pod("batch")
    assert (cluster.bound_node("urgent"), theirs(cluster)) == ("n", {"other": "n"})


def test_a_quota_with_a_scope_counts_only_its_priority_class(cluster, extender, apply):
    cluster.create(agent_node("n", 64))
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}
    apply(lending_quota("10Gi", scopeSelector=scope))
    fill(cluster, extender, "n", ("a", "high", 6, 0), ("b", "low", 20, 0))

    def fits(priority, size):
        return extender.fits(of_class(priority, pod("probe", size)), "n")

    until_equal(lambda: [fits("high", 4), fits("high", 5), fits("low", 30)], [True, False, True])
