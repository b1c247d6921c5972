"""Programs die, restart and are replaced while pods come and go."""

import ctypes
import os
import socket
from pathlib import Path

import pytest

from harness.churn import CARDS, PLACES
from harness.cluster import CTR, ROOT, kill_every_container, tool
from harness.objects import BY_HAND, MEM, agent_node, container, ours, pod, recorded_cards, uuid
from harness.plugin import status
from harness.programs import VERSION
from harness.release import IN_OURS, install, needs_the_webhook, our_pods
from harness.waiting import until, until_equal


def booked_gibibytes():
    return [card["bookedBytes"] >> 30 for card in status()["nodes"][0]["cards"]]


def test_each_program_is_killed_in_turn_and_then_the_node_reboots(
    cluster, start_agent, extender, start_churn
):
    agent = start_agent(CARDS)
    churn = start_churn()
    churn.check()

    extender.kill()
    until(lambda: len(churn.running) < PLACES - 2, "pods to wait")
    extender.start()
    churn.check()

    agent.restart()
    churn.check(agent_was_down=True)

    for program in ("kubelet", "scheduler", "apiserver"):
        churn.wait_for_starts(1)
        with cluster.stopped(program):
            pass
        churn.check(agent_was_down=program == "kubelet")

    with cluster.stopped("kubelet"):
        agent.kill()
        kill_every_container()
    until(lambda: any(each["status"]["phase"] == "Failed" for each in cluster.pods()) or churn.failed)
    agent.start()
    churn.check(agent_was_down=True)

    with churn.settled():
        until_equal(lambda: extender.used("node1"), [16, 16])
    churn.end()
    until_equal(lambda: extender.used("node1"), [0, 0])


@pytest.mark.threads
def test_pods_churn_while_every_route_is_read(start_agent, extender, start_churn):
    agent = start_agent(CARDS)
    churn = start_churn()

    def read_until_enough():
        assert {agent.get("/metrics")[0], agent.get("/usage")[0], extender.get("/metrics")[0]} == {200}
        return extender.used("node1") and churn.started() >= 20

    until(read_until_enough)
    churn.check()


@needs_the_webhook
@pytest.mark.usefixtures("chart")
def test_the_other_replica_takes_over_from_a_leader_that_is_killed(cluster, start_churn):
    def leader():
        lease = cluster.call("/apis/coordination.k8s.io/v1/namespaces/gpuslice/leases/gpuslice-scheduler")
        return lease["spec"]["holderIdentity"].split("_")[0]

    install("scheduler.replicas=2", "webhook.replicas=1")
    churn = start_churn()
    churn.check()
    first = leader()
    # Its replacement must not be the one to take over.
    tool("kubectl", "cordon", "node1")
    try:
        (other,) = {each["metadata"]["name"] for each in our_pods("scheduler")} - {first}
        tool("kubectl", "delete", "pod", first, *IN_OURS, "--force")
        until_equal(leader, other)
    finally:
        tool("kubectl", "uncordon", "node1")
    churn.check()
    churn.end()
    until_equal(booked_gibibytes, [0, 0])


@needs_the_webhook
@pytest.mark.usefixtures("chart")
def test_a_rolling_upgrade_from_the_released_chart(cluster, start_churn):
    """GPUSLICE_UPGRADE_FROM names the released image's archive. Without it, today's stands in."""
    tag = VERSION
    if archive := os.environ.get("GPUSLICE_UPGRADE_FROM"):
        cluster.control("load", archive)
        tag = "0.1.0"
    image = "docker.io/library/gpuslice:"
    tool(*CTR, "images", "tag", "--force", image + tag, image + "released")
    (released,) = (ROOT / "tests/released").glob("*.tgz")
    values = ["simulate={" + CARDS + ",T4:2Gi}", "scheduler.replicas=2"]
    install(*values, "image.tag=released", chart=released)
    cluster.create(pod("steady", ours("2Gi"), {"gpuslice.io/use-cards": uuid(2)}))
    assert cluster.card("steady") == uuid(2)
    churn = start_churn()
    churn.check()

    before = {each["metadata"]["name"] for each in our_pods()}
    install(*values, f"image.tag={VERSION}", flags=["--reuse-values"])
    until(lambda: not before & {each["metadata"]["name"] for each in our_pods()}, "the old pods to end")
    churn.check(agent_was_down=True)
    churn.end()
    until_equal(booked_gibibytes, [0, 0, 2])
    assert cluster.pod("steady")["status"]["containerStatuses"][0]["restartCount"] == 0


@pytest.mark.threads
def test_a_deleted_and_a_rejected_pod_hold_up_none_of_the_other_38(cluster, start_agent, extender):
    start_agent(",".join(["T4:16Gi"] * 8))
    extender.wait_offered(pod("probe", 1))
    too_hungry = container("main", {MEM: 1, "cpu": 1000})
    names = [f"p{i}" for i in range(38)]
    with cluster.paused("kubelet"):
        for manifest in (pod("deleted", 1, **BY_HAND), pod("rejected", containers=[too_hungry], **BY_HAND)):
            assert extender.bind(cluster.create(manifest), "node1") == ""
        for name in names:
            cluster.create(pod(name, 1))
        for name in names:
            cluster.bound_node(name)
        cluster.delete_pod("deleted")
    assert "cpu" in cluster.admission_failure("rejected")
    for name in names:
        assert [cluster.card(name)] == recorded_cards(cluster.pod(name))["main"]
    assert "did not bind" not in extender.log()
    until_equal(lambda: sum(extender.used("node1")), 38)


def cut_connections(process, socket_name):
    """Ends the connections that a process of ours has accepted on that socket, and leaves it listening."""
    sockets = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
    connected = {
        f"socket:[{fields[6]}]"
        for fields in sockets
        if fields[-1].endswith(socket_name) and fields[5] == "03"
    }
    numbers = [
        int(each.name)
        for each in Path(f"/proc/{process.pid}/fd").iterdir()
        if os.path.basename(os.path.realpath(each)) in connected
    ]
    assert numbers
    syscall, pidfd_open, pidfd_getfd = ctypes.CDLL(None).syscall, 434, 438
    handle = syscall(pidfd_open, process.pid, 0)
    for number in numbers:
        with socket.socket(fileno=syscall(pidfd_getfd, handle, number, 0)) as connection:
            connection.shutdown(socket.SHUT_RDWR)
    os.close(handle)


@pytest.mark.threads
def test_restarts_a_dropped_stream_and_a_repeated_allocate_change_nothing(cluster, start_agent, extender):
    agent = start_agent(CARDS)
    extender.wait_offered(pod("probe", 1))
    for name, amount in (("a", 10), ("b", 12)):
        cluster.create(pod(name, amount))
        cluster.card(name)
    cards = {name: cluster.card(name) for name in "ab"}
    used = extender.used("node1")

    def registrations():
        return agent.log().count(f"of {MEM} with the kubelet")

    def changes_nothing(fault):
        before = registrations()
        fault()
        until(lambda: registrations() > before, "the agent to register again")
        until_equal(lambda: cluster.allocatable(MEM), "32")
        assert {name: cluster.card(name) for name in "ab"} == cards
        assert extender.used("node1") == used

    changes_nothing(cluster.restart_kubelet)
    changes_nothing(agent.restart)
    changes_nothing(lambda: cut_connections(agent.process, "aliyungpushare.sock"))
    assert "no pod that the kubelet is admitting" in agent.allocate(10)
    assert [cluster.pod(name)["status"]["containerStatuses"][0]["restartCount"] for name in "ab"] == [0, 0]

    # A kubelet that has lost its checkpoint calls Allocate again when a container restarts.
    changes_nothing(lambda: cluster.restart_kubelet(forgetting_devices=True))
    task = cluster.pod("a")["status"]["containerStatuses"][0]["containerID"].split("/")[-1]
    tool(*CTR, "tasks", "kill", "--signal", "KILL", task)
    until(lambda: cluster.pod("a")["status"]["containerStatuses"][0]["restartCount"] == 1)
    assert (cluster.card("a"), extender.used("node1")) == (cards["a"], used)

    with cluster.paused("kubelet"):
        assert extender.bind(cluster.create(pod("unlucky", 4, **BY_HAND)), "node1") == ""
        agent.kill()
    cluster.admission_failure("unlucky")
    until_equal(lambda: extender.used("node1"), used)


def test_a_pod_that_waited_through_a_restart_is_tried_again(cluster, extender):
    cluster.create(agent_node("n", 16))
    extender.wait_for("n")
    cluster.create(pod("waiter", ours("32Gi")))
    cluster.event("waiter", "largest card")
    extender.kill()
    extender.start()
    until(lambda: "gpuslice.io/retry" in cluster.annotations("waiter"))


def test_so_is_one_whose_refusal_kube_scheduler_did_not_record(cluster, extender):
    cluster.create(agent_node("n", 16))
    extender.wait_for("n")
    assert not extender.fits(cluster.create(pod("waiter", ours("32Gi"), **BY_HAND)), "n")
    extender.kill()
    extender.start()
    until(lambda: "gpuslice.io/retry" in cluster.annotations("waiter"))


def test_an_agent_that_is_told_to_stop_gets_no_pods_until_the_next_is_registered(
    cluster, start_agent, extender
):
    agent = start_agent(CARDS)
    extender.wait_offered(pod("probe", 4))
    with cluster.stopped("kubelet"):
        agent.stop()
        until(lambda: not extender.fits(pod("probe", 4), "node1"))
        agent.start()
        agent.wait_unready("no kubelet answers")
        assert (cluster.record()["away"], cluster.allocatable(MEM)) == (True, "32")
    extender.wait_offered(pod("probe", 4))
