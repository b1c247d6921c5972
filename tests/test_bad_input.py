"""What comes over the network, at and past each stated limit."""

import contextlib
import json
import resource
import socket

import pytest

from harness import web
from harness.objects import CARDS, GPUS, agent_node, changed, container, ours, pod
from harness.programs import VERSION, Extender
from harness.waiting import until

MIB = 1 << 20
PROBE = pod("probe", ours("1Gi"))


def header(length):
    return f"POST /gpushare-scheduler/filter HTTP/1.1\r\nContent-Length: {length}\r\n\r\n".encode()


@pytest.fixture
def connect(cleanup):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def open_one(port, first=b""):
        connection = cleanup.enter_context(socket.create_connection(("127.0.0.1", int(port)), timeout=90))
        connection.sendall(first)
        return connection

    return open_one


@pytest.fixture
def extender(cluster, extender):
    cluster.create(agent_node("n", 16))
    extender.wait_offered(PROBE, "n")
    return extender


def test_five_thousand_whole_nodes_are_answered(extender):
    images = [
        {"names": [f"r/{i}@sha256:{'0' * 200}", f"r/{i}:{'v' * 130}"], "sizeBytes": i} for i in range(50)
    ]
    labels = {f"feature.node.kubernetes.io/f{i}": "true" for i in range(100)}
    node = changed(agent_node("n", 16), "status", images=images)
    others = [changed(node, "metadata", name=f"x{i}", labels=labels) for i in range(4999)]
    body = json.dumps({"Pod": PROBE, "Nodes": {"items": [node, *others]}}).encode()
    assert len(body) > 100 * MIB
    reply = extender.post("filter", body)
    assert (reply["Nodes"]["items"], len(reply["FailedNodes"])) == ([node], 4999)
    assert extender.peak_memory() < 500 * MIB


PAST_LIMITS = {
    "depth": (lambda: b"[" * 1_000_000, "nested deeper than the limit of 128"),
    "values": (lambda: b"[" + b"0," * 20_000_000 + b"0]", "over the limit of 16 million values"),
    "nodes": (lambda: {"Pod": PROBE, "NodeNames": ["n"] * 100_001}, "limit of 100,000 nodes"),
    "name": (lambda: {"Pod": PROBE, "NodeNames": ["n" * 254]}, "over 253 characters"),
    "pod": (lambda: {"Pod": pod("p", 1, {"a": "x" * 8 * MIB}), "NodeNames": ["n"]}, "limit of 8 MiB"),
}


@pytest.mark.parametrize("case", PAST_LIMITS)
def test_a_call_past_a_limit_is_refused_with_it_in_little_memory(extender, case):
    body, reason = PAST_LIMITS[case]
    assert reason in extender.post("filter", body())["Error"]
    assert extender.peak_memory() < 200 * MIB
    assert extender.fits(PROBE, "n")


def test_bodies_are_taken_up_to_the_limit_and_refused_at_once_past_it(extender, connect):
    large = {"Pod": PROBE, "NodeNames": ["n"], "Padding": "x" * 20_000_000}
    assert extender.post("filter", large)["NodeNames"] == ["n"]

    def exchange(request):
        return connect(extender.port, request).makefile().read()

    huge = exchange(header(9999999999) + b"{")
    assert huge.startswith("HTTP/1.1 200")
    assert "larger than the limit of 256 MiB" in huge
    assert exchange(b"\x16\x03\x01 not http\r\n\r\n").startswith("HTTP/1.1 400")
    assert "header limit exceeded" in exchange(b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 300 + b"\r\n")
    assert extender.get("/gpushare-scheduler/filter")[0] == 405
    assert extender.get("/filter")[0] == 404
    assert extender.get("/version") == (200, VERSION)


def test_pods_and_nodes_past_their_limits_are_refused_and_stop_no_other(cluster, extender):
    def refusal(manifest, node="n"):
        return extender.filter(manifest, node)["FailedNodes"].get(node)

    def with_containers(count):
        return pod("p", containers=[container(f"c{i}", ours("1Mi")) for i in range(count)])

    assert refusal(with_containers(128)) is None
    assert "20000 containers ask for a GPU, and the limit is 128" in refusal(with_containers(20_000))
    assert "asks for 257 cards, and the limit is 256" in refusal(pod("p", {GPUS: 257}))
    cluster.create(agent_node("full", *[16] * 256))
    cluster.create(agent_node("over", *[16] * 257))
    extender.wait_offered(pod("p", {GPUS: 256}), "full")
    until(lambda: f"{CARDS} annotation lists more than the limit of 256" in refusal(PROBE, "over"))


def test_idle_and_slow_clients_give_way_to_kube_scheduler(cluster, extender, connect):
    openings = [b"", b"POST /gpushare-sch", header(200 * MIB) + b"{"]
    crowd = [connect(extender.port, openings[i % 3]) for i in range(5000)]
    cluster.create(PROBE)
    assert cluster.bound_node("probe") == "n"
    assert "too many connections" in crowd[0].makefile().read()
    assert extender.descriptors() < 4096 + 100
    assert extender.peak_memory() < 200 * MIB
    assert extender.log().count("closing the slowest") == 1


@pytest.mark.threads
def test_a_crowd_does_not_use_up_few_descriptors(cluster, supervise, connect):
    cluster.create(agent_node("n", 16))
    health = web.free_port()
    extender = supervise(Extender("--health-port", health, under=["prlimit", "--nofile=256"])).wait_ready()
    for _ in range(300):
        for port in (extender.port, health):
            connect(port)
    cluster.create(PROBE)
    assert cluster.bound_node("probe") == "n"


def test_bodies_that_never_end_are_held_within_a_cap_on_memory(extender, connect):
    for _ in range(20):
        with contextlib.suppress(ConnectionError):
            connect(extender.port, header(200 * MIB) + b" " * 100 * MIB)
    assert extender.fits(PROBE, "n")
    assert extender.peak_memory() < 600 * MIB, "2,000 MiB were sent"


def test_clients_that_never_read_are_held_within_it_too(extender, connect):
    node = changed(agent_node("n", 16), "spec", padding="x" * 60 * MIB)
    body = json.dumps({"Pod": PROBE, "Nodes": {"items": [node]}}).encode()
    for _ in range(20):
        assert connect(extender.port, header(len(body)) + body).recv(12) == b"HTTP/1.1 200"
    assert extender.fits(PROBE, "n")
    assert extender.peak_memory() < 900 * MIB, "1,200 MiB of replies wait"
