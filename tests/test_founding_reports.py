"""The five reports against gpushare and Volcano that gpuslice was founded on."""

import socket

import pytest

from harness.objects import MEM, container, pod, uuid
from harness.programs import inspect
from harness.waiting import until


def test_connection_refused_on_loopback(cluster, start_agent, start_extender, stock_scheduler):
    """There is no kube-proxy here, so nothing but a real listener can answer at 127.0.0.1:32766."""
    start_agent("T4:16Gi")
    stock = stock_scheduler()
    cluster.create(pod("waits", 4, **stock))
    cluster.event("waits", "127.0.0.1:32766: connect: connection refused")
    cluster.create(pod("plain", **stock))
    assert cluster.bound_node("plain") == "node1"

    start_extender(PORT="")
    assert cluster.card("waits") == uuid(0)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((cluster.node()["status"]["addresses"][0]["address"], 32766))


def test_filter_eof_when_whole_nodes_are_sent(cluster, start_agent, extender, stock_scheduler):
    start_agent("T4:16Gi,T4:16Gi")
    stock = stock_scheduler(node_cache_capable=False)
    for name, card in (("first", 0), ("second", 1)):
        cluster.create(pod(name, 10, **stock))
        assert cluster.card(name) == uuid(card)
    cluster.create(pod("third", 10, **stock))
    cluster.event("third", "needs 10 GiB on one card, but the most free on one card is 6 GiB")


def test_allocate_eof_for_a_pod_that_another_scheduler_placed(cluster, start_agent, stock_scheduler):
    agent = start_agent("T4:16Gi")
    cluster.create(pod("unplaced", 4, **stock_scheduler(with_extender=False)))
    assert cluster.card("unplaced") == uuid(0)
    cluster.event("unplaced", "skipped gpuslice-scheduler")
    assert agent.get("/readyz")[0] == 200


def test_insufficient_because_the_driver_is_missing(
    cluster, launch_agent, extender, stock_scheduler, tmp_path
):
    launch_agent("--nvml-library", tmp_path / "libnvidia-ml.so.1").wait_unready("cannot load NVML")
    cluster.create(pod("ours", 4))
    cluster.event("ours", "the node's cards cannot be used: cannot load NVML")

    # Under gpushare's entry kube-scheduler refuses before it asks us, so the cause is told elsewhere.
    cluster.create(pod("stock", 4, **stock_scheduler()))
    cluster.event("stock", f"Insufficient {MEM}")
    assert "node1 is left out: cannot load NVML" in inspect().stderr
    until(lambda: any(str(tmp_path) in event["message"] for event in cluster.events("node1")))


def test_insufficient_because_of_the_unit_or_full_cards(cluster, start_agent, extender):
    start_agent("T4:16Gi")
    cluster.create(pod("meant-mib", 3000))
    cluster.event("meant-mib", "needs 3000 GiB on one card, but the largest card has 16 GiB")
    cluster.event("meant-mib", "a plain count of GiB")
    cluster.create(pod("suffix", {MEM: "4Gi"}))
    cluster.event("suffix", f'write "{MEM}: 4" if the nodes count in GiB, or "{MEM}: 4096" if in MiB')

    cluster.create(pod("holder", 14))
    assert cluster.card("holder") == uuid(0)
    cluster.create(pod("late", 4))
    cluster.event("late", "the most free on one card is 2 GiB")
    assert "GPU Memory(GiB)" in inspect().stdout


def test_bind_code_500_for_sub_path_expr(cluster, start_agent, extender, stock_scheduler):
    start_agent("T4:16Gi", "--memory-unit", "MiB")
    main = container(
        "main",
        256,
        env=[{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        volumeMounts=[{"name": "logs", "mountPath": "/logs", "subPathExpr": "$(POD)"}],
    )
    volumes = [{"name": "logs", "emptyDir": {}}]
    before = cluster.create(pod("logger", containers=[main], volumes=volumes, **stock_scheduler()))
    assert cluster.environment("logger")["ALIYUN_COM_GPU_MEM_CONTAINER"] == "256"
    assert cluster.pod("logger")["spec"] == before["spec"] | {"nodeName": "node1"}
