"""What gpuslice tells an autoscaler, on nodes that have no kubelet."""

import json

import pytest

from harness.autoscaler import GUARDS, Autoscaler, guarded, placeholders
from harness.cluster import NODES, tool
from harness.moves import deploy, named_node, place_of
from harness.objects import labelled, node, ours, pod
from harness.plugin import Doctor, explain
from harness.priorities import fill
from harness.programs import run
from harness.release import IN_OURS, install, needs_the_webhook
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("priorities")

POOLS = [
    {"name": "t4", "nodeSelector": {"pool": "t4"}, "gpus": 2, "gpuMemory": "16Gi"},
    {"name": "a100", "nodeSelector": {"pool": "a100"}, "gpus": 1, "gpuMemory": "80Gi"},
]
SIZES = {"t4": (16, 16), "a100": (80,)}


def bare_nodes(pool):
    """As a cloud starts them: they have the pool's label, and no agent has published their cards."""
    return lambda name: labelled(node(name), {"pool": pool, "kubernetes.io/hostname": name})


def start_agent_on(cluster, name):
    pool = name.split("-")[0]
    ready = named_node(name, *SIZES[pool], pool=pool)
    cluster.call(
        f"{NODES}/{name}/status", "PATCH", {"metadata": ready["metadata"], "status": ready["status"]}
    )


def told(cluster, name, text):
    until(
        lambda: text in cluster.annotations(name).get("gpuslice.io/scale-up", ""),
        f"{name} to be told {text!r}",
    )


@pytest.fixture
def autoscaler(cluster):
    return Autoscaler(cluster, {pool: bare_nodes(pool) for pool in SIZES})


@pytest.mark.threads
def test_exactly_the_nodes_that_are_needed_come_from_each_pool(cluster, start_extender, autoscaler, quota):
    extender = start_extender("--autoscaling", "--node-pools", json.dumps(POOLS))
    cluster.create(named_node("used", 16, 16, pool="t4"))
    fill(cluster, extender, "used", ("a", "high", 10, 0), ("b", "high", 10, 1))
    quota(
        {"limits.gpuslice.io/memory": "1Gi"},
        scopeSelector={
            "matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["low"]}]
        },
    )
    waiting = {"p": 7, "q": 7, "r": 7, "s": 7, "t": 9, "u": 9, "v": 9, "w": 9, "large": 75}
    for name, size in waiting.items():
        cluster.create(pod(name, size))
    cluster.create(pod("huge", 100))
    cluster.create(pod("over", 8, priorityClassName="low"))
    cluster.create(pod("gated", 8, schedulingGates=[{"name": "example.com/queue"}]))
    cluster.create(pod("elsewhere", 8, nodeSelector={"pool": "h100"}))
    for name, why in {
        "huge": "fits no empty node",
        "over": "quota",
        "gated": "gate",
        "elsewhere": "rule out every pool",
    }.items():
        told(cluster, name, why)
    until_equal(lambda: len(placeholders(cluster)), 3)
    assert "a new node of the pool a100 has been asked for" in explain(cluster, "large")["notes"]

    assert sorted(name.split("-")[0] for name in autoscaler.scale_up()) == ["a100", "t4", "t4"]
    assert autoscaler.scale_up() == []  # While the agents start.
    for name in autoscaler.added:
        start_agent_on(cluster, name)
    assert {cluster.bound_node(name) for name in waiting} == set(autoscaler.added)
    until_equal(lambda: placeholders(cluster), [])


def test_a_pool_whose_cards_are_not_known_grows_from_zero_one_node_first(cluster, start_extender, autoscaler):
    start_extender("--autoscaling", "--node-pools", "[{name: t4, nodeSelector: {pool: t4}}]")
    for i in range(5):
        cluster.create(pod(f"p{i}", ours("12Gi")))
    told(cluster, "p4", "has been asked for")
    (first,) = autoscaler.scale_up()
    taint = {"key": "startup-taint.cluster-autoscaler.kubernetes.io/gpuslice", "effect": "NoSchedule"}
    cluster.call(f"{NODES}/{first}", "PATCH", {"spec": {"taints": [taint]}})
    start_agent_on(cluster, first)
    until_equal(lambda: sum("nodeName" in each["spec"] for each in cluster.pods()), 2)
    until_equal(lambda: len(placeholders(cluster)), 2)
    until(
        lambda: any(
            "gpuslice.io/occupies" in each["metadata"].get("labels", {})
            for each in cluster.pods()
            if "nodeName" in each["spec"]
        )
    )
    assert len(autoscaler.scale_up()) == 2


def test_one_node_at_a_time_is_released_and_nothing_is_left_when_it_is_turned_off(
    cluster, cleanup, start_extender
):
    extender = start_extender("--autoscaling")
    for name in ("a", "b", "c", "empty"):
        cluster.create(named_node(name, 16))
    cluster.call(f"{NODES}/c", "PATCH", {"metadata": {"annotations": {GUARDS[0]: "true"}}})
    fill(cluster, extender, "c", ("bare", "high", 12, 0))
    first = deploy(cluster, cleanup, "one", 6, "a")
    deploy(cluster, cleanup, "two", 8, "b", {"gpuslice.io/movable": "false"})
    until_equal(lambda: guarded(cluster), ["b", "c"])

    # The other nodes then have 12 GiB free, in pieces of 4.
    cluster.create(named_node("d", 16))
    fill(cluster, extender, "d", ("other", "high", 12, 0))
    cluster.create(pod("filler", 4, nodeSelector={"kubernetes.io/hostname": "b"}))
    until_equal(lambda: guarded(cluster), ["a", "b", "c", "d"])
    cluster.delete_pod("filler")
    until_equal(lambda: guarded(cluster), ["b", "c", "d"])

    # As Cluster Autoscaler drains it.
    taint = {"key": "ToBeDeletedByClusterAutoscaler", "value": "1", "effect": "NoSchedule"}
    cluster.call(f"{NODES}/a", "PATCH", {"spec": {"taints": [taint]}})
    until(lambda: not extender.fits(pod("thief", 4), "b"), "room to be kept for the replacement")
    cluster.delete_pod(first)
    assert place_of(cluster, "one") == ("b", 0)

    cluster.call(f"{NODES}/empty", "DELETE")
    cluster.create(pod("waiting", 16))
    until(lambda: placeholders(cluster))
    extender.stop()
    start_extender()
    until_equal(lambda: (guarded(cluster), placeholders(cluster)), ([], []))
    assert GUARDS[0] in cluster.node_annotations("c")
    assert "gpuslice.io/occupies" not in json.dumps(
        [each["metadata"].get("labels") for each in cluster.pods()]
    )


@pytest.mark.parametrize(
    ("pools", "message"),
    [
        ("{name: t4}", "--node-pools is no list"),
        ("[{name: T4}]", "pool 1: name is missing or is no DNS label"),
        ("[{name: a, gpu: 1}]", "pool 1: gpu is not known"),
        ("[{name: a, gpus: 1, gpuMemory: 16}]", "gpuMemory is no size with a unit"),
        ("[{name: a, nodeSelector: {p: a}}, {name: b}]", "pool 2: it has no nodeSelector"),
    ],
)
def test_a_mistake_in_the_pools_is_named(pools, message):
    result = run("gpuslice-scheduler", "--autoscaling", "--node-pools", pools)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


@needs_the_webhook
@pytest.mark.usefixtures("chart")
def test_the_chart_leaves_nothing_behind_when_it_is_turned_off_or_uninstalled(cluster):
    values = ["webhook.replicas=1", "autoscaling.enabled=true"]
    for leave in (lambda: install(values[0]), lambda: tool("helm", "uninstall", "gpuslice", *IN_OURS)):
        install(*values)
        if not cluster.pods():
            for name in ("p", "q", "waiting"):
                cluster.create(pod(name, ours("12Gi")))
                explain(cluster, name)
        until_equal(lambda: (guarded(cluster), len(placeholders(cluster))), (["node1"], 1))
        leave()
        assert (guarded(cluster), placeholders(cluster)) == ([], [])


@needs_the_webhook
@pytest.mark.usefixtures("chart")
def test_doctor_only_warns_while_every_pool_is_at_zero(cluster):
    install("webhook.replicas=1", "autoscaling.enabled=true", "agent.nodeSelector.pool=none")
    until_equal(lambda: Doctor().finding("agents")["severity"], "warning")
    assert "scaled to zero" in Doctor().finding("agents")["problem"]
