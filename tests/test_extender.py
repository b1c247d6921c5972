"""Filter and prioritize, on nodes that have no kubelet."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import web
from harness.cluster import NODES
from harness.objects import (
    ALIYUN,
    BY_HAND,
    CARDS,
    MEM,
    PLACEMENT,
    agent_node,
    gpushare_node,
    node,
    ours,
    pod,
    running,
)
from harness.programs import Extender
from harness.relay import failure
from harness.waiting import until, until_equal


def test_gpushares_stock_entry_works_on_what_gpushare_set_up(cluster, extender, stock_scheduler):
    cluster.create(gpushare_node("old", cards=2, size=15))
    cluster.create(running("theirs", 9, "old", card=1))
    until_equal(lambda: extender.used("old"), [0, 9])
    cluster.create(pod("new", 6, **stock_scheduler()))
    assert cluster.bound_node("new") == "old"
    annotations = cluster.annotations("new")
    assert int(annotations.pop(ALIYUN + "ASSUME_TIME")) > 1_600_000_000 * 10**9
    assert json.loads(annotations.pop(PLACEMENT))["containers"] == {"main": ["minor:1"]}
    assert annotations == {
        ALIYUN + "IDX": "1",
        ALIYUN + "POD": "6",
        ALIYUN + "DEV": "15",
        ALIYUN + "ASSIGNED": "false",
    }
    pods = [
        {"name": "new", "namespace": "default", "usedGPU": 6},
        {"name": "theirs", "namespace": "default", "usedGPU": 9},
    ]
    cards = [
        {"id": 0, "totalGPU": 15, "usedGPU": 0, "pods": []},
        {"id": 1, "totalGPU": 15, "usedGPU": 15, "pods": pods},
    ]
    assert extender.inspect() == {
        "nodes": [{"name": "old", "totalGPU": 30, "usedGPU": 15, "devs": cards, "unit": "GiB"}]
    }
    assert extender.inspect("nowhere") == {
        "nodes": [],
        "error": "there is no such node; leave its name out to list them",
    }


def test_nodes_refused_for_one_reason_are_counted_together(cluster, extender):
    for name, used in (("a", 9), ("b", 11), ("c", 14)):
        cluster.create(agent_node(name, 16))
        cluster.create(running(f"on-{name}", used, name, card=0))
    cluster.create(agent_node("small", 4))
    until_equal(lambda: [extender.used(name) for name in ("a", "b", "c", "small")], [[9], [11], [14], [0]])
    cluster.create(pod("eight", 8))
    cluster.event("eight", "3 needs 8 GiB on one card, but the most free on one card is 7 GiB")
    cluster.event("eight", "1 needs 8 GiB on one card, but the largest card has 4 GiB")
    reply = extender.filter(pod("probe", 8), "a", "small")
    assert (list(reply["FailedNodes"]), list(reply["FailedAndUnresolvableNodes"])) == (
        ["a", "small"],
        ["a", "small"],
    )


def test_the_tightest_node_wins(cluster, extender):
    sizes = {"roomy": 80, "tight": 8, "middle": 16, "tiny": 2}
    for name, size in sizes.items():
        cluster.create(agent_node(name, size))
    extender.wait_for(*sizes)
    scores = extender.post("prioritize", {"Pod": pod("probe", 7), "NodeNames": list(sizes)})
    assert {entry["Host"]: entry["Score"] for entry in scores} == {
        "roomy": 1,
        "tight": 10,
        "middle": 5,
        "tiny": 0,
    }
    cluster.create(pod("real", 7))
    assert cluster.bound_node("real") == "tight"


@pytest.mark.threads
def test_a_burst_fills_every_card_with_no_refused_bind(cluster, extender):
    names = [f"n{i}" for i in range(10)]
    for name in names:
        cluster.create(agent_node(name, 16, 16))
    extender.wait_for(*names)
    with cluster.paused("scheduler"):
        pods = [cluster.create(pod(f"p{i}", 8)) for i in range(40)]
        cluster.create(running("marker", 1, "elsewhere", card=0))
        cluster.create(agent_node("elsewhere", 1))
        until_equal(lambda: extender.used("elsewhere"), [1])
    for created in pods:
        cluster.bound_node(created["metadata"]["name"])
    assert [extender.used(name) for name in names] == [[16, 16]] * 10
    assert "did not bind" not in extender.log()


@pytest.mark.threads
def test_a_refused_pod_is_annotated_when_room_appears(cluster, extender):
    """kube-scheduler has no part in this one: a retry of its own would make the annotation needless."""
    cluster.create(agent_node("n", 16))
    cluster.create(running("holder", 16, "n", card=0))
    until_equal(lambda: extender.used("n"), [16])
    assert not extender.fits(cluster.create(pod("waiter", 16, **BY_HAND)), "n")
    assert "gpuslice.io/retry" not in cluster.annotations("waiter")
    cluster.delete_pod("holder")
    until(lambda: "gpuslice.io/retry" in cluster.annotations("waiter"))


def test_a_waiting_pod_starts_although_the_watch_showed_room_late(cluster, start_extender, relay):
    extender = start_extender(KUBECONFIG=relay.kubeconfig, LOG_LEVEL="debug")
    cluster.create(agent_node("n", 16))
    cluster.create(running("holder", 16, "n", card=0))
    until_equal(lambda: extender.used("n"), [16])
    cluster.create(pod("waiter", 16))
    cluster.event("waiter", "wait for a pod to end")
    with relay.watches_late():
        refusals = extender.log().count("waiter fits 0")
        cluster.delete_pod("holder")
        until(lambda: extender.log().count("waiter fits 0") > refusals, "a retry by kube-scheduler")
    assert cluster.bound_node("waiter") == "n"


def test_filter_follows_the_nodes_current_cards(cluster, extender):
    def verdicts():
        return [extender.fits(pod("probe", limits), "n") for limits in (16, 24, ours("1Gi", gpus=2))]

    def reregister(*sizes):
        wanted = agent_node("n", *sizes)
        cluster.call(
            f"{NODES}/n/status", "PATCH", {"metadata": wanted["metadata"], "status": wanted["status"]}
        )

    cluster.create(agent_node("n", 16, 16))
    until_equal(verdicts, [True, False, True])
    reregister(24)
    until_equal(verdicts, [True, True, False])
    reregister()
    until_equal(verdicts, [False, False, False])
    cluster.call(f"{NODES}/n", "DELETE")
    until(lambda: "has not seen this node" in extender.filter(pod("probe", 1), "n")["FailedNodes"]["n"])
    cluster.create(agent_node("n", 16, 16))
    until_equal(verdicts, [True, False, True])


def test_a_dead_agents_record_gets_no_pods(cluster, start_agent, extender):
    agent = start_agent("T4:16Gi,T4:16Gi")
    extender.wait_offered(pod("probe", 16))
    agent.kill()
    agent.wait_withdrawn()
    until(lambda: not extender.fits(pod("probe", 1), "node1"))
    cluster.create(pod("large", 20))
    cluster.event("large", f"the node offers no {MEM}; check that gpuslice-agent is running")
    start_agent("L4:24Gi")
    assert cluster.environment("large")[ALIYUN + "DEV"] == "24"


def test_one_bad_node_or_pod_stops_no_other_and_is_booked_cautiously(cluster, extender):
    cluster.create(node("damaged", {MEM: 16}, {CARDS: "{not json"}))
    cluster.create(agent_node("good", 16, 16))
    cluster.create(pod("adrift", 10, {PLACEMENT: '{"version": 99}'}, nodeName="good"))
    cluster.set_phase("adrift", "Running")
    report = "default/adrift is booked on every card of good, because its record was written by a newer"
    until(lambda: report in extender.log())
    extender.wait_for("damaged", "good")
    reply = extender.filter(pod("probe", 6), "damaged", "good")
    assert reply["NodeNames"] == ["good"]
    assert "annotation is damaged" in reply["FailedNodes"]["damaged"]
    assert not extender.fits(pod("probe", 7), "good")
    assert extender.inspect("good")["nodes"][0]["pending"] == [
        {"name": "adrift", "namespace": "default", "usedGPU": 10}
    ]


@pytest.mark.threads
def test_both_forms_agree_also_fifty_at_once_while_pods_churn(cluster, extender):
    nodes = [
        cluster.create(n) for n in (agent_node("big", 80), gpushare_node("small", 1, 2), node("cpu-only"))
    ]
    extender.wait_for("big", "small", "cpu-only")
    probe = pod("probe", 4)

    def ask(_):
        by_name = extender.post("filter", {"pod": probe, "nodenames": ["big", "small", "cpu-only"]})
        whole = extender.post("filter", {"Pod": probe, "NodeNames": None, "Nodes": {"items": nodes}})
        assert (by_name["NodeNames"], by_name["Nodes"]) == (["big"], None)
        assert (whole["NodeNames"], whole["Nodes"]["items"]) == (None, nodes[:1])
        assert whole["FailedNodes"] == by_name["FailedNodes"]
        assert "no shared GPUs on this node" in whole["FailedNodes"]["cpu-only"]

    def churn(i):
        assert extender.bind(cluster.create(pod(f"churn{i}", 1, **BY_HAND)), "big") == ""
        cluster.delete_pod(f"churn{i}")

    with ThreadPoolExecutor(50) as askers, ThreadPoolExecutor(4) as churners:
        results = [churners.map(churn, range(40)), askers.map(ask, range(300))]
        assert [len(list(outcomes)) for outcomes in results] == [40, 300]


MALFORMED = {
    "empty": (b"", "not valid JSON"),
    "cut short": (b'{"Pod": {', "not valid JSON"),
    "not utf-8": (b'{"Pod": "\xff"}', "not valid JSON"),
    "deep": (b"[" * 100_000, "nested deeper than the limit of 128"),
    "null": (b"null", "has no pod"),
    "no pod": (b'{"Pod": null, "NodeNames": ["n"]}', "has no pod"),
    "wrong types": (b'{"Pod": 7, "PodName": [], "Node": {}, "NodeNames": "n"}', "has no pod"),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_malformed_input_gets_200_and_a_reason(extender, case):
    body, reason = MALFORMED[case]
    assert reason in extender.post("filter", body)["Error"]
    assert reason in extender.post("bind", body)["Error"]
    assert extender.post("prioritize", body) == []


def test_nothing_is_answered_before_both_lists_are_loaded(cluster, supervise, relay):
    cluster.create(agent_node("n", 16))
    waiting = cluster.create(pod("a", 4, **BY_HAND))
    relay.rule = lambda seen: failure(403, 'cannot list resource "pods"') if "/pods" in seen.path else None
    extender = supervise(Extender(PORT=web.free_port(), KUBECONFIG=relay.kubeconfig))
    extender.wait_unready('cannot list resource "pods"')
    assert extender.get("/healthz")[0] == 200
    assert "not ready" in extender.filter(waiting, "n")["Error"]
    assert "not ready" in extender.bind(waiting, "n")
    relay.rule = lambda _: None
    assert extender.wait_ready().bind(waiting, "n") == ""
