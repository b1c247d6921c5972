"""The agent gives each pod its own card, whatever order, delay or mistake comes before it."""

import json
import re

import pytest

from harness import web
from harness.cluster import PODS
from harness.objects import ALIYUN, BY_HAND, ON_NODE, container, ours, pod, recorded_cards, uuid
from harness.waiting import until, until_equal


def book(cluster, extender, manifest):
    manifest["spec"] |= BY_HAND
    extender.wait_offered(manifest)
    created = cluster.create(manifest)
    assert extender.bind(created, "node1") == ""


def hand_written(index, amount):
    annotations = {"IDX": index, "POD": amount, "DEV": 16, "ASSIGNED": "false", "ASSUME_TIME": 1}
    return {ALIYUN + name: str(value) for name, value in annotations.items()}


def test_pods_that_skip_the_extender_get_a_real_card_and_are_counted(cluster, start_agent, extender):
    start_agent("T4:16Gi,T4:16Gi")
    cluster.create(pod("plain", 4, **ON_NODE))
    assert cluster.card("plain") == uuid(0)
    assert cluster.event("plain", "skipped gpuslice-scheduler")["reason"] == "GPUPlacedByAgent"
    cluster.create(pod("annotated", 4, hand_written(1, 1), **ON_NODE))
    assert cluster.card("annotated") == uuid(1)
    cluster.create(pod("no-such-card", 4, hand_written(7, 4), **ON_NODE))
    assert cluster.card("no-such-card") == uuid(0)
    until_equal(lambda: extender.used("node1"), [8, 4])

    cluster.create(pod("full-card", 10, hand_written(0, 10), **ON_NODE))
    assert cluster.card("full-card") == uuid(1)
    assert cluster.annotations("full-card")[ALIYUN + "IDX"] == "1"
    assert cluster.event("full-card", f"moved to {uuid(1)}")["type"] == "Warning"
    until_equal(lambda: extender.used("node1"), [8, 14])


def test_a_pod_with_no_room_fails_with_the_figures_and_stops_no_other(cluster, start_agent):
    start_agent("T4:16Gi,T4:16Gi")
    for name in ("a", "b"):
        cluster.create(pod(name, 10, **ON_NODE))
    assert {cluster.card("a"), cluster.card("b")} == {uuid(0), uuid(1)}
    cluster.create(pod("eight", 8, **ON_NODE))
    cluster.create(pod("six", 6, **ON_NODE))
    message = cluster.admission_failure("eight")
    assert "needs 8 GiB on one card, but the most free on one card is 6 GiB" in message
    assert "it has nodeName, or its scheduler does not call gpuslice-scheduler" in message
    assert cluster.card("six") == uuid(0)


def test_a_copied_manifests_record_is_void(cluster, start_agent, extender):
    start_agent("T4:16Gi,T4:16Gi")
    cluster.create(pod("original", ours("10Gi")))
    assert cluster.card("original") == uuid(0)
    cluster.create(pod("copy", ours("10Gi"), cluster.annotations("original"), **ON_NODE))
    assert cluster.card("copy") == uuid(1)
    assert recorded_cards(cluster.pod("copy")) == {"main": [uuid(1)]}


def test_twelve_equal_pods_bound_in_reverse_and_admitted_from_a_new_list(cluster, start_agent, extender):
    agent = start_agent("T4:12Gi,T4:12Gi,T4:12Gi,T4:12Gi")
    names = [f"p{i:02}" for i in range(12)]
    pods = [cluster.create(pod(name, 4, **BY_HAND)) for name in names]
    extender.wait_offered(pods[0])
    with cluster.paused("kubelet"):
        # Restarting first ends the kubelet's watch, so that it cannot hear of the binds one by one.
        with cluster.stopped("apiserver"):
            pass
        for created in reversed(pods):
            assert extender.bind(created, "node1") == ""
        booked = {name: recorded_cards(cluster.pod(name))["main"][0] for name in names}
        # Restarting again makes the version that it would resume from too old.
        with cluster.stopped("apiserver"):
            pass
    assert booked == {name: uuid(3 - i // 3) for i, name in enumerate(names)}
    assert {name: cluster.card(name) for name in names} == booked
    assert re.findall(r"of default/(\w+) gets", agent.log()) != names[::-1], "the order was not upset"


def test_the_later_booking_is_admitted_first_while_the_watch_is_late(cluster, start_agent, relay):
    start_agent("T4:16Gi,T4:16Gi", KUBECONFIG=relay.kubeconfig)
    with relay.watches_late():
        # gpushare's extender annotates A and then B, and their Bindings arrive the other way round.
        cluster.create(pod("a", 10, hand_written(0, 10), **BY_HAND))
        cluster.create(pod("b", 10, hand_written(1, 10), **BY_HAND))
        for name in ("b", "a"):
            binding = {"metadata": {"name": name}, "target": {"name": "node1"}}
            cluster.call(f"{PODS}/{name}/binding", "POST", binding)
        assert (cluster.card("a"), cluster.card("b")) == (uuid(0), uuid(1))


def test_a_pod_deleted_before_admission_leaves_its_card_to_nobody(cluster, start_agent, extender, relay):
    start_agent("T4:16Gi,T4:16Gi", KUBECONFIG=relay.kubeconfig)
    with relay.watches_late():
        with cluster.paused("kubelet"):
            book(cluster, extender, pod("a", 10))
            book(cluster, extender, pod("b", 10))
            cluster.delete_pod("a")
        assert cluster.card("b") == uuid(1)
        assert recorded_cards(cluster.pod("b")) == {"main": [uuid(1)]}


def test_a_reused_name_gets_its_own_card_not_its_predecessors(cluster, start_agent, extender, relay):
    agent = start_agent("S:8Gi,L:16Gi", KUBECONFIG=relay.kubeconfig)
    book(cluster, extender, pod("web-0", ours("4Gi")))
    assert cluster.card("web-0") == uuid(0)
    with relay.watches_late():
        cluster.delete_pod("web-0")
        until(lambda: not cluster.kubelet_pods())
        book(cluster, extender, pod("web-0", ours("12Gi")))
        until(lambda: agent.log().count("default/web-0 gets") == 2)
        assert cluster.card("web-0") == uuid(1)


def test_a_burst_of_thirty_starts_on_its_recorded_cards(cluster, start_agent, extender):
    start_agent("T4:10Gi,T4:10Gi,T4:10Gi")
    names = [f"p{i}" for i in range(30)]
    for i, name in enumerate(names):
        cluster.create(pod(name, 1 if i % 2 else ours("1Gi")))
    cards = [cluster.card(name) for name in names]
    assert [[card] for card in cards] == [recorded_cards(cluster.pod(name))["main"] for name in names]
    assert [cards.count(uuid(i)) for i in range(3)] == [10, 10, 10]


def test_a_pod_that_asks_only_in_an_init_container_is_not_taken_for_the_next(cluster, start_agent, extender):
    start_agent("T4:16Gi,T4:16Gi")
    with cluster.paused("kubelet"):
        for name in ("a", "b"):
            book(cluster, extender, pod(name, initContainers=[container("init", 10)]))
    assert (cluster.card("a", "init"), cluster.card("b", "init")) == (uuid(0), uuid(1))


def test_room_granted_to_a_pod_that_the_kubelet_then_rejects_goes_to_the_next(cluster, start_agent):
    start_agent("T4:16Gi")
    with cluster.paused("kubelet"):
        cluster.create(pod("hungry", ours("10Gi") | {"cpu": 5000}, **ON_NODE))
        cluster.create(pod("modest", ours("10Gi"), **ON_NODE))
    assert "cpu" in cluster.admission_failure("hungry")
    assert cluster.card("modest") == uuid(0)


@pytest.mark.threads
def test_two_replicas_overbook_but_exactly_two_pods_start(cluster, start_agent, start_extender, relay):
    start_agent("A:24Gi,A:24Gi")
    first = start_extender()
    second = start_extender(PORT=web.free_port(), KUBECONFIG=relay.kubeconfig)
    book(cluster, first, pod("filler", 24))
    until_equal(lambda: second.used("node1"), [24, 0])
    with relay.watches_late(), cluster.paused("kubelet"):
        for name, replica in (("a", first), ("b", first), ("c", second)):
            book(cluster, replica, pod(name, ours("12Gi")))

    def phases():
        return sorted(cluster.pod(name)["status"]["phase"] for name in "abc")

    until_equal(phases, ["Failed", "Running", "Running"])
    until_equal(lambda: (first.used("node1"), second.used("node1")), ([24, 24], [24, 24]))


def test_a_card_booked_twice_moves_the_later_pod(cluster, start_agent, start_extender, relay):
    start_agent("T4:16Gi,T4:16Gi")
    first = start_extender()
    second = start_extender(PORT=web.free_port(), KUBECONFIG=relay.kubeconfig)
    with relay.watches_late():
        book(cluster, first, pod("a", 10))
        assert cluster.card("a") == uuid(0)
        book(cluster, second, pod("b", 10))
        assert cluster.card("b") == uuid(1)
    cluster.event("b", "was moved")
    until_equal(lambda: second.used("node1"), [10, 10])


def test_a_static_pod_is_refused_with_that_reason(cluster, start_agent, cleanup):
    agent = start_agent("T4:16Gi")
    manifest = cluster.folder / "static-pods/static.json"
    manifest.write_text(json.dumps(pod("static", 4)))
    cleanup.callback(manifest.unlink)
    until(lambda: "It lacks default/static-node1: a deleted pod, or a static pod" in agent.log())
    cluster.create(pod("ordinary", 4, **ON_NODE))
    assert cluster.card("ordinary") == uuid(0)
