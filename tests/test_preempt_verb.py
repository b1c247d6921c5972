"""kube-scheduler's own preemption, for a GPU pod on nodes that are short of CPU."""

import pytest

from harness.objects import BY_HAND, agent_node, changed, node, pod, running
from harness.plugin import Doctor
from harness.priorities import ending, evicted_for_a_marker, fill, of_class, protect, start, with_cpu
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("priorities")

NO_CANDIDATE = "no candidate node for preemption"
ALL_CORES = 64


def take_cpu(cluster, name, on):
    return start(cluster, with_cpu(ALL_CORES, of_class("low", pod(name, nodeName=on))))


def urgent(name, size, **spec):
    return with_cpu(1, of_class("high", pod(name, size, **spec)))


def assert_finds_no_candidate(cluster, name):
    """Waits until kube-scheduler's preemption has run for the pod."""

    def status():
        return cluster.pod(name)["status"]

    until(lambda: "nominatedNodeName" in status() or NO_CANDIDATE in str(status()), "preemption to run")
    assert "nominatedNodeName" not in status()
    assert ending(cluster) == []


def test_nobody_is_evicted_for_a_pod_that_would_get_no_card(cluster, extender, quota):
    cluster.create(node("no-gpu"))
    cluster.create(agent_node("small", 8))
    cluster.create(agent_node("full", 16))
    cluster.create(agent_node("other-model", 16, model="V100"))
    fill(cluster, extender, "full", ("holder", "high", 16, 0))
    for name in ("no-gpu", "small", "full", "other-model"):
        take_cpu(cluster, f"on-{name}", name)
    extender.wait_for("small", "other-model")
    cluster.create(changed(urgent("no-card", 12), "metadata", annotations={"nvidia.com/use-gputype": "T4"}))
    assert_finds_no_candidate(cluster, "no-card")
    quota({"limits.gpuslice.io/memory": "17Gi"})
    until(lambda: not extender.fits(pod("probe", 4), "small"))
    cluster.create(urgent("over-quota", 4))
    assert_finds_no_candidate(cluster, "over-quota")

    quota({"limits.gpuslice.io/memory": "30Gi"})  # kube-scheduler does not watch quotas.
    until(lambda: ending(cluster) in (["on-other-model"], ["on-small"]))


@pytest.mark.parametrize("mode", ["off", "report"])
def test_with_preemption_off_cpu_is_freed_and_no_card_is(cluster, start_extender, mode):
    extender = start_extender("--preemption", mode)
    cluster.create(agent_node("full", 16))
    start(cluster, with_cpu(ALL_CORES, of_class("low", running("on-the-card", 16, "full", 0))))
    until_equal(lambda: extender.used("full"), [16])
    cluster.create(urgent("urgent", 12))
    assert_finds_no_candidate(cluster, "urgent")

    cluster.create(changed(agent_node("free", 16), "spec", unschedulable=True))
    take_cpu(cluster, "on-the-cpu", "free")
    extender.wait_for("free")
    cluster.call("/api/v1/nodes/free", "PATCH", {"spec": {"unschedulable": False}})
    until_equal(lambda: ending(cluster), ["on-the-cpu"])
    latecomer = cluster.create(of_class("middle", pod("latecomer", 12, **BY_HAND)))
    assert not extender.fits(latecomer, "free"), "the card is kept while the victim ends"
    cluster.delete_pod("on-the-cpu")
    assert cluster.bound_node("urgent") == "free"


@pytest.mark.threads
def test_a_pod_that_lacks_both_a_card_and_cpu_gets_both(cluster, extender):
    cluster.create(agent_node("n", 16))
    fill(cluster, extender, "n", ("on-the-card", "low", 16, 0))
    take_cpu(cluster, "on-the-cpu", "n")
    cluster.create(urgent("urgent", 12))
    for victim in ("on-the-card", "on-the-cpu"):
        until_equal(lambda: ending(cluster), [victim])
        cluster.delete_pod(victim)
    assert cluster.bound_node("urgent") == "n"


def test_a_nominated_pod_whose_card_is_taken_stops_holding_the_nodes_cpu(cluster, extender):
    cluster.create(agent_node("n", 16))
    cluster.create(agent_node("full", 16))
    fill(cluster, extender, "full", ("holder", "high", 16, 0))
    for name in ("n", "full"):  # So kube-scheduler always has a candidate, which the verb turns down.
        take_cpu(cluster, f"on-{name}", name)
    extender.wait_for("n")
    cluster.create(with_cpu(ALL_CORES, of_class("high", pod("urgent", 12))))
    until_equal(lambda: cluster.pod("urgent")["status"].get("nominatedNodeName"), "n")
    fill(cluster, extender, "n", ("intruder", "high", 8, 0))
    cluster.delete_pod("on-n")
    until(lambda: "nominatedNodeName" not in cluster.pod("urgent")["status"])
    cluster.create(with_cpu(1, of_class("low", pod("small", 4))))
    assert cluster.bound_node("small") == "n"
    until(lambda: NO_CANDIDATE in str(cluster.pod("urgent")["status"]))


def test_no_cpu_is_freed_where_a_budget_keeps_the_card(cluster, cleanup, extender):
    cluster.create(agent_node("n", 16, 16))
    start(cluster, with_cpu(ALL_CORES, of_class("low", running("both", 16, "n", 0))))
    start(cluster, of_class("low", running("bystander", 16, "n", 1)))
    protect(cluster, cleanup, "b", 2, healthy=2)
    until_equal(lambda: extender.used("n"), [16, 16])
    cluster.create(urgent("urgent", 12))
    cluster.event("urgent", "a PodDisruptionBudget forbids evicting them: default/b")
    assert_finds_no_candidate(cluster, "urgent")


def test_kube_scheduler_and_gpuslice_do_not_both_evict_for_one_pod(cluster, extender):
    cluster.create(agent_node("short-of-cards", 16))
    cluster.create(agent_node("short-of-cpu", 16))
    fill(cluster, extender, "short-of-cards", ("on-the-card", "low", 16, 0))
    take_cpu(cluster, "on-the-cpu", "short-of-cpu")
    extender.wait_for("short-of-cpu")
    cluster.create(urgent("urgent", 12))
    until(lambda: ending(cluster))
    assert len(evicted_for_a_marker(cluster, extender)) == 1


def test_the_verb_takes_both_forms_and_evicts_nobody_for_bad_input(cluster, extender):
    cluster.create(agent_node("n", 16))
    cluster.create(node("no-gpu"))
    victim = start(cluster, of_class("low", running("victim", 16, "n", 0)))
    until_equal(lambda: extender.used("n"), [16])
    by_uid = {"Pods": [{"UID": victim["metadata"]["uid"]}], "NumPDBViolations": 0}
    whole = {"Pods": [victim], "NumPDBViolations": 0}
    asking = changed(changed(pod("asking", 12), "spec", priority=100), "metadata", uid="not-created")
    for key, victims in (("NodeNameToMetaVictims", by_uid), ("NodeNameToVictims", whole)):
        nodes = {"n": victims, "no-gpu": victims, "unknown": victims}
        assert extender.post("preempt", {"Pod": asking, key: nodes})["NodeNameToMetaVictims"] == {"n": by_uid}
        plain = extender.post("preempt", {"Pod": pod("no-gpu"), key: nodes})
        assert plain["NodeNameToMetaVictims"] == dict.fromkeys(nodes, by_uid)
    for body, cause in (({}, "has no pod"), ({"Pod": asking}, "has no victims")):
        reply = extender.post("preempt", body)
        assert reply["NodeNameToMetaVictims"] == {}
        assert cause in reply["Error"]


def test_doctor_names_the_risk_of_an_entry_that_it_cannot_see_once_a_gpu_pod_outranks_another(cluster):
    cluster.create(agent_node("n", 16))
    take_cpu(cluster, "bystander", "n")
    cluster.create(of_class("patient", pod("never-preempts", 4, **BY_HAND)))
    assert Doctor().checks["preemption"]["outcome"] == "ok"
    cluster.create(urgent("urgent", 4, **BY_HAND))
    finding = Doctor().finding("preemption")
    assert finding["problem"].startswith("pod default/urgent outranks other pods")
    assert "preemptVerb: preempt" in finding["fix"]
