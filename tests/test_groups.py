"""Pods that start together, on nodes that have no kubelet. An evicted pod ends when a test removes it."""

import pytest

from harness.cluster import tool
from harness.objects import agent_node, custom_resource_definition, labelled, member, pod, running
from harness.plugin import explain
from harness.priorities import ending, evicted_for_a_marker, fill, of_class, start
from harness.relay import failure
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("priorities")


def bound(cluster):
    return sorted(each["metadata"]["name"] for each in cluster.pods() if "nodeName" in each["spec"])


def waits_because(cluster, name, reason):
    until_equal(lambda: explain(cluster, name)["reason"], reason)
    return explain(cluster, name)["cause"]


@pytest.mark.threads
def test_two_groups_never_each_hold_a_part_and_one_that_waits_holds_nothing(cluster, extender):
    for node in "mn":
        cluster.create(agent_node(node, 16, 16))
    for name in ("a0", "b0", "a1", "b1"):
        cluster.create(member(name[0], 3, pod(name, 16)))
    assert waits_because(cluster, "a0", "GroupIncomplete").startswith(
        "only 2 of the 3 pods of its group a exist"
    )
    assert (bound(cluster), extender.used("m"), extender.used("n")) == ([], [0, 0], [0, 0])
    for name in ("a2", "b2"):
        cluster.create(member(name[0], 3, pod(name, 16)))
    until_equal(lambda: bound(cluster), ["a0", "a1", "a2"])
    assert "all 3 pods of its group b exist, but only 1 of the 3" in waits_because(
        cluster, "b0", "GroupDoesNotFit"
    )
    cluster.create(pod("single", 16))
    cluster.bound_node("single")

    cluster.delete_pod("a1")
    cluster.create(member("a", 3, pod("a3", 16)))
    until_equal(lambda: bound(cluster), ["a0", "a2", "a3", "single"])
    for name in ("a0", "a2", "a3"):
        cluster.delete_pod(name)
    until_equal(lambda: bound(cluster), ["b0", "b1", "b2", "single"])


def test_a_group_waits_for_a_member_that_kube_scheduler_cannot_place(cluster, extender):
    cluster.create(agent_node("n", 16, 16))
    cluster.create(member("g", 2, pod("g0", 8)))
    cluster.create(member("g", 2, pod("g1", 8, nodeSelector={"zone": "b"})))
    assert "only 1 of the 2" in waits_because(cluster, "g0", "GroupDoesNotFit")
    assert bound(cluster) == []
    cluster.create(labelled(agent_node("m", 16), {"zone": "b"}))
    until_equal(lambda: bound(cluster), ["g0", "g1"])


def test_room_is_made_for_a_whole_group_or_for_none_of_it(cluster, extender):
    cluster.create(agent_node("n", 16, 16, 16))
    fill(cluster, extender, "n", ("a", "low", 16, 0), ("b", "low", 16, 1), ("c", "high", 16, 2))
    for i in range(3):
        cluster.create(member("three", 3, of_class("high", pod(f"three{i}", 16))))
    waits_because(cluster, "three2", "GroupDoesNotFit")
    assert evicted_for_a_marker(cluster, extender) == []
    for i in range(2):
        cluster.create(member("two", 2, of_class("high", pod(f"two{i}", 16))))
    until_equal(lambda: ending(cluster), ["a", "b", "marker-victim"])
    cluster.delete_pod("a")
    until_equal(lambda: extender.used("n"), [0, 16, 16])
    assert not extender.fits(of_class("low", pod("replacement", 16)), "n")
    cluster.delete_pod("b")
    until_equal(lambda: bound(cluster), ["c", "marker-victim", "two0", "two1"])


def test_a_group_is_evicted_whole(cluster, extender):
    for node in "mn":
        cluster.create(agent_node(node, 16))
        start(cluster, member("g", 2, of_class("low", running(f"on-{node}", 16, node, 0))))
    until_equal(lambda: extender.used("m") + extender.used("n"), [16, 16])
    cluster.create(of_class("high", pod("urgent", 8)))
    until_equal(lambda: ending(cluster), ["on-m", "on-n"])
    cluster.event("on-m", "Its whole group is evicted")


@pytest.mark.parametrize("room_is_taken", [False, True])
def test_after_a_crash_between_the_binds_a_group_becomes_whole_or_is_evicted(
    cluster, start_extender, relay, room_is_taken
):
    extender = start_extender("--group-timeout", "2s" if room_is_taken else "1m", KUBECONFIG=relay.kubeconfig)
    cluster.create(agent_node("n", 16, 16))
    relay.rule = lambda seen: failure(403, "Forbidden") if "/g1/binding" in seen.path else None
    for name in ("g0", "g1"):
        cluster.create(member("g", 2, pod(name, 16)))
    until_equal(lambda: bound(cluster), ["g0"])
    extender.stop()
    if room_is_taken:
        cluster.create(running("other", 16, "n", 1))
    start_extender("--group-timeout", "2s" if room_is_taken else "1m")
    if room_is_taken:
        assert cluster.event("g0", "only 1 of the 2 GPU pods")["reason"] == "GPUGroupIncomplete"
        assert ending(cluster) == ["g0"]
    else:
        until_equal(lambda: bound(cluster), ["g0", "g1"])


def test_a_member_that_is_retried_after_the_others_have_succeeded_starts_alone(cluster, extender):
    cluster.create(agent_node("n", 16))
    cluster.create(member("g", 2, running("done", 16, "n", 0)))
    cluster.set_phase("done", "Succeeded")
    until_equal(lambda: extender.used("n"), [0])
    cluster.create(member("g", 2, pod("retried", 16)))
    assert cluster.bound_node("retried") == "n"


def test_a_pod_group_gives_the_size(cluster, extender, apply):
    def of_pod_group(group, name):
        return labelled(pod(name, 8), {"scheduling.x-k8s.io/pod-group": group})

    cluster.create(agent_node("n", 16, 16))
    cluster.create(of_pod_group("early", "no-crd"))
    cluster.event("no-crd", "start one by one, because the cluster has no PodGroups")
    cluster.bound_node("no-crd")

    approval = {"api-approved.kubernetes.io": "unapproved, for a test"}
    apply(
        custom_resource_definition(
            "scheduling.x-k8s.io", "PodGroup", "podgroups", "v1alpha1", annotations=approval
        )
    )
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "job"}}
    until(lambda: tool("kubectl", "create", "-f-", given=group | {"spec": {"minMember": 2}}))
    cluster.create(of_pod_group("job", "first"))
    assert "only 1 of the 2" in waits_because(cluster, "first", "GroupIncomplete")
    assert bound(cluster) == ["no-crd"]
    cluster.create(of_pod_group("job", "second"))
    until_equal(lambda: bound(cluster), ["first", "no-crd", "second"])


def test_a_size_that_cannot_be_read_stops_only_its_pod(cluster, extender):
    cluster.create(agent_node("n", 16))
    cluster.create(member("g", "four", pod("typo", 4)))
    cluster.event("typo", 'gpuslice.io/group-size is "four"; give the number of pods')
    cluster.create(member("h", " 1 ", pod("alone", 4)))
    until_equal(lambda: bound(cluster), ["alone"])
