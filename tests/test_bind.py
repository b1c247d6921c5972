"""Bind, and what stays booked, on nodes that have no kubelet."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cluster import PODS
from harness.objects import BY_HAND, agent_node, container, pod, recorded_cards, uuid
from harness.relay import LOSE_REPLY, LOSE_REQUEST, failure
from harness.waiting import until, until_equal


@pytest.fixture
def extender(start_extender, relay):
    return start_extender(KUBECONFIG=relay.kubeconfig)


@pytest.fixture
def add_node(cluster, extender):
    def add(*sizes):
        cluster.create(agent_node("n", *sizes))
        extender.wait_for("n")

    return add


@pytest.fixture
def waiting(cluster):
    return lambda name, amount: cluster.create(pod(name, amount, **BY_HAND))


def is_binding(seen):
    return seen.path.endswith("/binding")


def race(extender, pods):
    with ThreadPoolExecutor(len(pods)) as pool:
        return list(pool.map(lambda created: extender.bind(created, "n"), pods))


@pytest.mark.parametrize("restart", [False, True], ids=["racing", "restart after the first"])
def test_exactly_two_of_three_fit(extender, add_node, waiting, restart):
    add_node(24, 24)
    assert extender.bind(waiting("filler", 24), "n") == ""
    pods = [waiting(name, 12) for name in "abc"]
    errors = []
    if restart:
        errors.append(extender.bind(pods.pop(), "n"))
        extender.kill()
        extender.start()
        extender.wait_ready()
    errors += race(extender, pods)
    assert sorted(errors)[:2] == ["", ""]
    assert "needs 12 GiB on one card, but the most free on one card is 0 GiB" in max(errors)
    assert extender.used("n") == [24, 24]


@pytest.mark.threads
def test_three_hundred_racing_binds_never_overbook_nor_hold_up_filter(
    cluster, extender, add_node, waiting, relay
):
    add_node(100, 100)
    pods = [waiting(f"p{i}", 1) for i in range(300)]
    release = threading.Event()
    relay.rule = lambda seen: release.wait() and None if is_binding(seen) else None
    with ThreadPoolExecutor(1) as background:
        errors = background.submit(race, extender, pods)
        try:
            until(lambda: not extender.fits(pod("probe", 1), "n"), "filter to answer while binds wait")
        finally:
            release.set()
    assert errors.result().count("") == 200
    bound = [live for live in cluster.call(PODS)["items"] if "nodeName" in live["spec"]]
    cards = [recorded_cards(live)["main"][0] for live in bound]
    assert (cards.count(uuid(0)), cards.count(uuid(1))) == (100, 100)


def test_a_terminating_pod_keeps_its_share(cluster, extender, add_node, waiting):
    add_node(16, 1)
    assert extender.bind(waiting("leaving", 16), "n") == ""
    cluster.delete_pod("leaving", grace=600)
    cluster.create(pod("marker", 1, {"ALIYUN_COM_GPU_MEM_IDX": "1"}, nodeName="n"))
    until_equal(lambda: extender.used("n"), [16, 1])
    assert "most free on one card is 0 GiB" in extender.bind(waiting("next", 16), "n")
    cluster.delete_pod("leaving")
    until_equal(lambda: extender.used("n"), [0, 1])


@pytest.mark.threads
def test_a_hundred_pods_come_and_go_and_nothing_leaks(cluster, extender, add_node, waiting, relay):
    add_node(4)
    for i in range(100):
        name = f"p{i}"
        relay.repeats_events = i % 3 == 0
        assert extender.bind(waiting(name, 3), "n") == ""
        assert extender.used("n") == [3]
        if i % 10 == 9:
            with relay.watches_late(then_lost=True):
                cluster.delete_pod(name)
        elif i % 2:
            cluster.set_phase(name, "Succeeded" if i % 4 == 1 else "Failed")
        else:
            cluster.delete_pod(name)
        until_equal(lambda: extender.used("n"), [0])


def test_a_pod_that_the_watch_never_shows_is_fetched_and_later_released(
    cluster, extender, add_node, waiting, relay
):
    add_node(4)
    with relay.watches_late(then_lost=True):
        assert extender.bind(waiting("unseen", 3), "n") == ""
        assert "most free on one card is 1 GiB" in extender.bind(waiting("second", 3), "n")
        cluster.delete_pod("unseen")
    until_equal(lambda: extender.used("n"), [0])


def test_bind_is_one_write_that_leaves_the_spec_alone(cluster, extender, add_node, relay):
    add_node(16)
    mounts = [{"name": "logs", "mountPath": "/logs", "subPathExpr": "$(POD)"}]
    main = container(
        "main", 1, volumeMounts=mounts, resizePolicy=[{"resourceName": "cpu", "restartPolicy": "NotRequired"}]
    )
    before = cluster.create(
        pod("a", containers=[main], volumes=[{"name": "logs", "emptyDir": {}}], **BY_HAND)
    )
    assert extender.bind(before, "n") == ""
    assert [(seen.method, seen.path) for seen in relay.writes()] == [("POST", f"{PODS}/a/binding")]
    assert cluster.pod("a")["spec"] == before["spec"] | {"nodeName": "n"}
    assert recorded_cards(cluster.pod("a")) == {"main": [uuid(0)]}
    assert extender.bind(before, "n") == "", "a repeated bind succeeds"
    assert extender.used("n") == [1]


def test_the_api_servers_own_refusal_comes_back_and_the_retry_succeeds(cluster, extender, add_node):
    add_node(16)
    gated = cluster.create(pod("gated", 16, schedulingGates=[{"name": "example.com/wait"}], **BY_HAND))
    assert "has non-empty .spec.schedulingGates" in extender.bind(gated, "n")
    assert extender.used("n") == [0]
    cluster.patch_pod("gated", {"spec": {"schedulingGates": None}})
    assert extender.bind(gated, "n") == ""


@pytest.mark.parametrize("status", [403, 500])
def test_a_refusal_leaves_nothing_booked(extender, add_node, waiting, relay, status):
    add_node(16)
    created = waiting("a", 16)
    relay.once(is_binding, failure(status, "a webhook said no"))
    assert f"the binding was refused: a webhook said no (HTTP {status})" in extender.bind(created, "n")
    assert extender.used("n") == [0]
    assert extender.bind(created, "n") == ""


def test_a_pod_that_took_the_name_is_not_bound_in_anothers_place(cluster, extender, add_node, waiting):
    add_node(16)
    old = waiting("a", 4)
    cluster.delete_pod("a")
    waiting("a", 4)
    assert "UID" in extender.bind(old, "n")
    assert "nodeName" not in cluster.pod("a")["spec"]
    assert extender.used("n") == [0]


def test_a_binding_whose_reply_is_lost_is_found_to_have_landed(extender, add_node, waiting, relay):
    add_node(16)
    created = waiting("a", 16)
    relay.once(is_binding, LOSE_REPLY)
    with relay.watches_late():
        assert extender.bind(created, "n") == ""
        assert extender.used("n") == [16]


@pytest.mark.threads
def test_a_binding_of_unknown_outcome_stays_booked_but_does_not_block_its_own_retry(
    extender, add_node, waiting, relay
):
    add_node(16)
    created = waiting("a", 16)
    relay.once(is_binding, LOSE_REQUEST)
    assert "outcome is not known yet" in extender.bind(created, "n")
    assert not extender.fits(pod("other", 1), "n")
    assert extender.fits(created, "n")
    assert extender.bind(created, "n") == ""
    until_equal(lambda: extender.used("n"), [16])


@pytest.mark.threads
def test_sigterm_finishes_a_bind_in_flight(cluster, extender, add_node, waiting, relay):
    add_node(16)
    created = waiting("a", 4)

    def terminate_first(seen):
        if is_binding(seen):
            extender.process.terminate()
            until(lambda: "finishing the calls in flight" in extender.log())

    relay.rule = terminate_first
    assert extender.bind(created, "n") == ""
    assert cluster.bound_node("a") == "n"
