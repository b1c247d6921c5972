"""gpuslice's own preemption, on nodes that have no kubelet. An evicted pod ends when a test removes it."""

import pytest

from harness.cluster import PODS, tool, write_kubeconfig
from harness.objects import BY_HAND, agent_node, changed, pod, running
from harness.plugin import explain
from harness.priorities import ending, evicted_for_a_marker, fill, of_class, protect, start, wait_for_budget
from harness.relay import failure
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("priorities")


@pytest.mark.threads
def test_under_gpushares_entry_and_the_shipped_role_it_frees_one_card_and_keeps_the_room(
    cluster, start_extender, stock_scheduler, shipped_roles, tmp_path
):
    shipped_roles("gpuslice-scheduler")
    server = {"server": cluster.server, "certificate-authority": str(cluster.authority)}
    kubeconfig = write_kubeconfig(
        tmp_path / "config", server, {"token": cluster.token, "as": "gpuslice-scheduler"}
    )
    extender = start_extender(KUBECONFIG=kubeconfig)
    cluster.create(agent_node("n", 16, 16, 16))
    fill(
        cluster,
        extender,
        "n",
        ("a1", "low", 5, 0),
        ("a2", "low", 5, 0),
        ("a3", "low", 1, 0),
        ("b", "middle", 10, 1),
        ("c", "high", 10, 2),
    )
    stock = stock_scheduler()
    cluster.create(of_class("high", pod("urgent", 15, **stock)))
    cluster.event("urgent", "Evicted default/a1, default/a2 from n")
    assert ending(cluster) == ["a1", "a2"]
    assert (
        cluster.event("a1", "for default/urgent, whose priority of 100 is above this pod's -10")["reason"]
        == "GPUPreempted"
    )
    assert "the room is kept" in explain(cluster, "urgent")["notes"][0]

    cluster.delete_pod("a1")
    until_equal(lambda: extender.used("n"), [6, 10, 10])
    replacement = cluster.create(of_class("low", pod("replacement", 8, **BY_HAND)))
    assert not extender.fits(replacement, "n")
    assert "does not fit" in extender.bind(replacement, "n")
    cluster.delete_pod("a2")
    assert cluster.bound_node("urgent") == "n"
    until_equal(lambda: extender.used("n"), [16, 10, 10])
    assert ending(cluster) == []


def test_explain_tells_of_an_eviction_for_a_pod_of_the_default_priority(cluster, extender):
    cluster.create(agent_node("n", 16))
    fill(cluster, extender, "n", ("spare", "low", 10, 0))
    cluster.create(pod("ordinary", 10))
    cluster.event("ordinary", "Evicted default/spare")
    assert explain(cluster, "ordinary")["notes"] == [
        "Evicted default/spare from n; the room is kept for this pod"
    ]


def test_an_evicted_deployments_replacement_starts_no_loop(cluster, cleanup, start_agent, extender):
    start_agent("T4:16Gi")
    template = {"metadata": {"labels": {"app": "batch"}}, "spec": of_class("low", pod("batch", 10))["spec"]}
    spec = {"selector": {"matchLabels": {"app": "batch"}}, "template": template}
    tool(
        "kubectl",
        "create",
        "-f-",
        given={"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "batch"}, "spec": spec},
    )
    cleanup.callback(tool, "kubectl", "delete", "deployment", "batch", "--cascade=foreground")

    def replicas():
        return [
            (each["metadata"]["name"], each["status"]["phase"])
            for each in cluster.call(f"{PODS}?labelSelector=app")["items"]
        ]

    until(lambda: [phase for _, phase in replicas()] == ["Running"])
    cluster.create(of_class("high", pod("urgent", 10)))
    cluster.card("urgent")
    until_equal(lambda: [phase for _, phase in replicas()], ["Pending"])
    ((replacement, _),) = replicas()
    cluster.event(replacement, "the most free on one card is")
    assert extender.log().count("Evicted to make room") == 1


def test_nobody_is_evicted_in_vain(cluster, extender):
    cluster.create(agent_node("n", 16, 16))
    cluster.create(changed(agent_node("tainted", 16), "spec", taints=[{"key": "k", "effect": "NoSchedule"}]))
    fill(
        cluster,
        extender,
        "n",
        ("a", "low", 4, 0),
        ("b", "high", 10, 0),
        ("c", "low", 4, 1),
        ("d", "high", 10, 1),
    )
    fill(cluster, extender, "tainted", ("e", "low", 16, 0))
    cluster.create(of_class("high", pod("too-large-for-what-could-be-freed", 8)))
    cluster.create(of_class("patient", pod("never-preempts", 6)))
    cluster.create(of_class("low", pod("an-equal", 6)))
    for name in ("too-large-for-what-could-be-freed", "never-preempts", "an-equal"):
        cluster.event(name, "the most free on one card is 2 GiB")
    forged = changed(cluster.create(of_class("low", pod("forged", 6, **BY_HAND))), "spec", priority=1000)
    assert not extender.fits(forged, "n")
    assert evicted_for_a_marker(cluster, extender) == []


def test_a_budget_is_kept_also_by_victims_that_it_would_allow_one_at_a_time(cluster, cleanup, extender):
    cluster.create(agent_node("n", 16, 16, 16))
    fill(
        cluster,
        extender,
        "n",
        ("a1", "low", 8, 0),
        ("a2", "low", 8, 0),
        ("b", "low", 16, 1),
        ("c", "middle", 16, 2),
    )
    protect(cluster, cleanup, "a", 1, healthy=2)
    protect(cluster, cleanup, "b", 1, healthy=1)
    cluster.create(of_class("middle", pod("blocked", 16)))
    cluster.event("blocked", "a PodDisruptionBudget")
    assert ending(cluster) == []
    cluster.create(of_class("high", pod("urgent", 16)))
    cluster.event("urgent", "Evicted default/c from n")
    assert ending(cluster) == ["c"]


def test_it_can_only_report(cluster, start_extender):
    extender = start_extender("--preemption", "report")
    cluster.create(agent_node("n", 16))
    fill(cluster, extender, "n", ("a", "low", 10, 0))
    cluster.create(of_class("high", pod("urgent", 10)))
    cluster.event("urgent", "Evicting default/a from n would make room")
    assert ending(cluster) == []


def evictions(relay):
    return [seen.path for seen in relay.writes() if "/eviction" in seen.path]


def test_a_budget_over_many_pods_hides_no_victim_and_blocked_pods_delay_nobody(
    cluster, cleanup, relay, start_extender
):
    extender = start_extender(KUBECONFIG=relay.kubeconfig)
    cluster.create(agent_node("n", *[16] * 61))
    protected = [(f"a{card}", "low", 16, card) for card in range(60)]
    fill(cluster, extender, "n", *protected, ("unprotected", "middle", 16, 60))
    protect(cluster, cleanup, "a", 60, healthy=60)
    for number in range(5):
        cluster.create(of_class("middle", pod(f"blocked-{number}", 16)))
    for number in range(5):
        event = cluster.event(f"blocked-{number}", "a PodDisruptionBudget forbids evicting them: default/a")
        assert event["reason"] == "GPUPreemptionBlocked"
    cluster.create(of_class("high", pod("urgent", 16)))
    cluster.event("urgent", "Evicted default/unprotected from n")
    assert evictions(relay) == [f"{PODS}/unprotected/eviction?dryRun=All", f"{PODS}/unprotected/eviction"]

    not_ready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    cluster.patch_pod("a7/status", not_ready)
    wait_for_budget(cluster, "a", healthy=59)
    tool("kubectl", "patch", "pdb", "a", "--type=merge", "-p", '{"spec": {"minAvailable": 59}}')
    until_equal(lambda: ending(cluster), ["a7", "unprotected"])  # Its eviction takes nothing from the budget.


@pytest.mark.parametrize("status", [429, 500, 503])
def test_an_api_error_is_not_taken_for_a_budget(cluster, relay, start_extender, status):
    extender = start_extender(KUBECONFIG=relay.kubeconfig)
    cluster.create(agent_node("n", 16, 16))
    fill(cluster, extender, "n", ("least", "low", 16, 0), ("more", "middle", 16, 1))
    relay.once(lambda seen: "/eviction" in seen.path, failure(status, "please try again later"))
    urgent = cluster.create(of_class("high", pod("urgent", 16)))
    cluster.event("urgent", "Evicted default/")
    assert ending(cluster) == ["least"]
    assert "GPUPreemptionBlocked" not in [
        each["reason"] for each in cluster.events(urgent["metadata"]["uid"])
    ]


def test_a_pod_that_an_admission_rule_protects_is_passed_over_and_named(cluster, relay, start_extender):
    extender = start_extender(KUBECONFIG=relay.kubeconfig)
    cluster.create(agent_node("n", 16, 16))
    fill(cluster, extender, "n", ("guarded", "low", 16, 0), ("other", "middle", 16, 1))
    denial = failure(429, 'admission webhook "guard.example.com" denied the request: it is migrating')
    relay.rule = lambda seen: denial if "/guarded/eviction" in seen.path else None
    cluster.create(of_class("middle", pod("blocked", 16)))
    event = cluster.event("blocked", "an admission rule forbids evicting them: for default/guarded")
    assert "it is migrating" in event["message"]
    cluster.create(of_class("high", pod("urgent", 16)))
    cluster.event("urgent", "Evicted default/other from n")


def test_the_victim_is_one_that_is_recreated_and_fits_elsewhere(cluster, start_extender):
    extender = start_extender("--defragment=off")  # Or that pod would be moved, and not merely evicted.

    def replica(name, size, node):
        # The garbage collector leaves alone the pods of a kind that it does not know.
        owner = {"apiVersion": "example.com/v1", "kind": "Set", "name": "set", "uid": "1", "controller": True}
        return changed(of_class("low", running(name, size, node, 0)), "metadata", ownerReferences=[owner])

    for name in ("of-bare", "of-large", "of-small"):
        cluster.create(agent_node(name, 80))
    cluster.create(agent_node("spare", 16))
    start(cluster, of_class("low", running("bare", 12, "of-bare", 0)))
    start(cluster, replica("large", 70, "of-large"))
    start(cluster, replica("small", 15, "of-small"))
    until_equal(
        lambda: [extender.used(f"of-{name}") for name in ("bare", "large", "small")], [[12], [70], [15]]
    )
    extender.wait_for("spare")
    cluster.create(of_class("high", pod("urgent", 70)))
    cluster.event("urgent", "Evicted default/")
    assert ending(cluster) == ["small"]


def test_two_pods_do_not_both_evict_for_a_quota_that_holds_one(cluster, extender, quota, team):
    cluster.create(agent_node("n", 16, 16))
    for card in (0, 1):
        cluster.create(team(of_class("low", running(f"theirs-{card}", 16, "n", card))))
    until_equal(lambda: extender.used("n"), [16, 16])
    quota({"limits.gpuslice.io/memory": "19Gi"})
    until(lambda: "leaves 19 GiB" in str(extender.filter(pod("probe", {"gpuslice.io/gpus": 2}), "n")))
    for name in ("first", "second"):
        cluster.create(of_class("high", pod(name, 16)))
    cluster.event("first", "Evicted team/")
    cluster.event("second", "needs 16 GiB")
    evicted_for_a_marker(cluster, extender)
    theirs = cluster.call("/api/v1/namespaces/team/pods")["items"]
    assert sum("deletionTimestamp" in each["metadata"] for each in theirs) == 1
