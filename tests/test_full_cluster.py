"""Preemption, on nodes that have no kubelet. An evicted pod ends when a test removes it."""

import pytest

from harness.cluster import PODS, tool, write_kubeconfig
from harness.objects import BY_HAND, agent_node, changed, labelled, pod, running
from harness.plugin import explain
from harness.waiting import until, until_equal

PRIORITIES = {"low": -10, "middle": 10, "high": 100}


@pytest.fixture(scope="module", autouse=True)
def priority_classes(running_cluster):
    for name, value in PRIORITIES.items():
        tool("kubectl", "create", "priorityclass", name, f"--value={value}")
    tool("kubectl", "create", "priorityclass", "patient", "--value=100", "--preemption-policy=Never")
    until(
        lambda: tool("kubectl", "create", "--dry-run=server", "-f-", given=of_class("patient", pod("probe")))
    )
    yield
    tool("kubectl", "delete", "priorityclass", "patient", *PRIORITIES)


def of_class(name, manifest):
    return changed(manifest, "spec", priorityClassName=name)


@pytest.fixture
def fill(cluster):
    """Starts pods, given as (name, class, GiB, card), and waits until the extender counts them."""

    def start(extender, node, *pods):
        for name, priority, size, card in pods:
            cluster.create(labelled(of_class(priority, running(name, size, node, card)), {"app": name[0]}))
            ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            cluster.patch_pod(f"{name}/status", {"status": ready})
        until_equal(lambda: sum(extender.used(node)), sum(each[2] for each in pods))

    return start


def ending(cluster):
    return sorted(
        each["metadata"]["name"]
        for each in cluster.call(PODS)["items"]
        if "deletionTimestamp" in each["metadata"]
    )


def evicted_for_a_marker(cluster, extender, fill):
    """Has the preemptor act on a later, less important claim, so that it has surely seen the earlier ones."""
    cluster.create(labelled(agent_node("marker", 1), {"marker": "true"}))
    fill(extender, "marker", ("marker-victim", "low", 1, 0))
    cluster.create(of_class("middle", pod("marker", 1, nodeSelector={"marker": "true"})))
    cluster.event("marker", "Evicted default/marker-victim")
    return [name for name in ending(cluster) if name != "marker-victim"]


@pytest.mark.threads
def test_f18_under_gpushares_entry_and_the_shipped_role_it_frees_one_card_and_keeps_the_room(
    cluster, start_extender, stock_scheduler, shipped_roles, fill, tmp_path
):
    shipped_roles("gpuslice-scheduler")
    server = {"server": cluster.server, "certificate-authority": str(cluster.authority)}
    kubeconfig = write_kubeconfig(
        tmp_path / "config", server, {"token": cluster.token, "as": "gpuslice-scheduler"}
    )
    extender = start_extender(KUBECONFIG=kubeconfig)
    cluster.create(agent_node("n", 16, 16, 16))
    fill(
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


def test_explain_tells_of_an_eviction_for_a_pod_of_the_default_priority(cluster, extender, fill):
    cluster.create(agent_node("n", 16))
    fill(extender, "n", ("spare", "low", 10, 0))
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


def test_nobody_is_evicted_in_vain(cluster, extender, fill):
    cluster.create(agent_node("n", 16, 16))
    cluster.create(changed(agent_node("tainted", 16), "spec", taints=[{"key": "k", "effect": "NoSchedule"}]))
    fill(extender, "n", ("a", "low", 4, 0), ("b", "high", 10, 0), ("c", "low", 4, 1), ("d", "high", 10, 1))
    fill(extender, "tainted", ("e", "low", 16, 0))
    cluster.create(of_class("high", pod("too-large-for-what-could-be-freed", 8)))
    cluster.create(of_class("patient", pod("never-preempts", 6)))
    cluster.create(of_class("low", pod("an-equal", 6)))
    for name in ("too-large-for-what-could-be-freed", "never-preempts", "an-equal"):
        cluster.event(name, "the most free on one card is 2 GiB")
    forged = changed(cluster.create(of_class("low", pod("forged", 6, **BY_HAND))), "spec", priority=1000)
    assert not extender.fits(forged, "n")
    assert evicted_for_a_marker(cluster, extender, fill) == []


def test_a_budget_is_kept_also_by_victims_that_it_would_allow_one_at_a_time(cluster, cleanup, extender, fill):
    def budget(app, least):
        tool("kubectl", "create", "pdb", app, f"--selector=app={app}", f"--min-available={least}")
        cleanup.callback(tool, "kubectl", "delete", "pdb", app)
        path = f"/apis/policy/v1/namespaces/default/poddisruptionbudgets/{app}"
        until(lambda: cluster.call(path)["status"]["currentHealthy"] == {"a": 2, "b": 1}[app])

    cluster.create(agent_node("n", 16, 16, 16))
    fill(extender, "n", ("a1", "low", 8, 0), ("a2", "low", 8, 0), ("b", "low", 16, 1), ("c", "middle", 16, 2))
    budget("a", 1)
    budget("b", 1)
    cluster.create(of_class("middle", pod("blocked", 16)))
    cluster.event("blocked", "a PodDisruptionBudget")
    assert ending(cluster) == []
    cluster.create(of_class("high", pod("urgent", 16)))
    cluster.event("urgent", "Evicted default/c from n")
    assert ending(cluster) == ["c"]


def test_it_can_only_report(cluster, start_extender, fill):
    extender = start_extender("--preemption", "report")
    cluster.create(agent_node("n", 16))
    fill(extender, "n", ("a", "low", 10, 0))
    cluster.create(of_class("high", pod("urgent", 10)))
    cluster.event("urgent", "Evicting default/a from n would make room")
    assert ending(cluster) == []
