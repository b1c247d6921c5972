"""The agent's own life: its driver, its node's record, and restarts of everything around it."""

import shutil
import socket

from harness import web
from harness.cluster import NODES
from harness.objects import (
    ALIYUN,
    COMPUTE,
    COUNT,
    GIB,
    GPUS,
    MEM,
    MEMORY,
    ON_NODE,
    PLACEMENT,
    node,
    ours,
    pod,
    uuid,
)
from harness.programs import SIMULATED_NVML, VERSION, Agent
from harness.relay import LOSE_REQUEST
from harness.waiting import until, until_equal


def test_the_node_shows_each_card_and_every_resource(cluster, start_agent):
    start_agent("T4:15Gi,L4:23000Mi")
    assert cluster.record() == {
        "version": 1,
        "cards": [
            {
                "uuid": uuid(0),
                "index": 0,
                "minor": 0,
                "model": "T4",
                "bytes": 15 * GIB,
                "healthy": True,
                "contextBytes": 192 << 20,
            },
            {
                "uuid": uuid(1),
                "index": 1,
                "minor": 1,
                "model": "L4",
                "bytes": 23000 << 20,
                "healthy": True,
                "contextBytes": 286 << 20,
            },
        ],
        "units": {MEM: "GiB"},
        "agent": {"version": VERSION, "address": "127.0.0.1:32765"},
    }
    amounts = {name: cluster.allocatable(name) for name in (MEM, COUNT, GPUS, MEMORY, COMPUTE)}
    assert amounts == {MEM: "37", COUNT: "2", GPUS: "512", MEMORY: "38360Mi", COMPUTE: "200"}


def test_without_nvml_it_names_the_fix_and_recovers_unaided(cluster, launch_agent, tmp_path):
    driver = tmp_path / "driver"
    agent = launch_agent("--nvml-library", driver / SIMULATED_NVML.name, GPUSLICE_SIM_CARDS="T4:16Gi")
    agent.wait_unready("runtimeClassName: nvidia")
    assert agent.get("/healthz")[0] == 200
    assert "install the NVIDIA driver" in agent.log()
    assert cluster.allocatable(MEM) == "0"

    staging = tmp_path / "staging"
    staging.mkdir()
    shutil.copy(SIMULATED_NVML, staging)
    staging.rename(driver)
    agent.wait_offering()
    assert "fault" not in cluster.record()
    cluster.create(pod("after", 4, **ON_NODE))
    assert cluster.card("after") == uuid(0)


def test_a_card_that_does_not_report_its_memory_is_skipped(cluster, start_agent):
    agent = start_agent("GB10:128Gi:unified,T4:16Gi")
    assert "card 0 is left out" in agent.log()
    cluster.create(pod("a", 4, **ON_NODE))
    assert cluster.card("a") == uuid(1)


def test_allocate_that_cannot_be_served_gets_a_readable_error(cluster, start_agent):
    agent = start_agent("T4:16Gi", "--allocate-timeout", 2)
    cluster.create(pod("running", 4, **ON_NODE))
    assert cluster.card("running") == uuid(0)
    assert f"no pod that the kubelet is admitting asks for 4 of {MEM}" in agent.allocate(4)
    with cluster.stopped("apiserver"):
        reply = agent.allocate(4)
        assert "gave up after 2 s: cannot list this node's pods: no answer from the API server" in reply
    assert agent.log().count(f"of {MEM} with the kubelet") == 1, "ListAndWatch must have stayed open"

    agent.restart()  # Over the socket files that a killed process leaves.
    cluster.create(pod("after", 4, **ON_NODE))
    assert cluster.card("after") == uuid(0)


def test_a_booked_pod_is_served_from_the_cache_with_no_api_call(cluster, start_agent, extender, relay):
    agent = start_agent("T4:16Gi", KUBECONFIG=relay.kubeconfig, LOG_LEVEL="debug")
    relay.rule = lambda seen: None if seen.is_watch else LOSE_REQUEST
    relay.seen.clear()
    manifest = pod("", 4)
    manifest["metadata"]["generateName"] = "web-"
    extender.wait_offered(manifest)
    with cluster.paused("kubelet"):
        name = cluster.create(manifest)["metadata"]["name"]
        until(lambda: f"the watch shows default/{name}" in agent.log())
    assert cluster.card(name) == uuid(0)
    assert {seen.method for seen in relay.seen if not seen.is_watch} <= {"PATCH"}
    assert cluster.annotations(name)[ALIYUN + "ASSIGNED"] == "false"
    relay.rule = lambda _: None
    until_equal(lambda: cluster.annotations(name)[ALIYUN + "ASSIGNED"], "true")


def test_it_registers_again_after_a_kubelet_restart(cluster, start_agent):
    agent = start_agent("T4:16Gi,T4:16Gi")
    cluster.create(pod("before", 10, **ON_NODE))
    assert cluster.card("before") == uuid(0)
    with cluster.stopped("kubelet"):
        agent.wait_unready("no kubelet answers")
        # Tells the old kubelet's last report from the new one's.
        cluster.call(f"{NODES}/node1/status", "PATCH", {"status": {"allocatable": {MEM: "0", GPUS: "0"}}})
    agent.wait_offering()
    cluster.create(pod("after", 10, **ON_NODE))
    assert (cluster.card("before"), cluster.card("after")) == (uuid(0), uuid(1))


def test_edited_records_are_restored_also_across_a_restart(cluster, start_agent):
    agent = start_agent("T4:16Gi,T4:16Gi")
    cluster.create(pod("a", 10, **ON_NODE))
    assert cluster.card("a") == uuid(0)
    honest = cluster.annotations("a")[PLACEMENT]
    forged = {PLACEMENT: honest.replace(uuid(0), uuid(1)).replace("GiB", "MiB"), ALIYUN + "IDX": "1"}

    def is_restored():
        annotations = cluster.annotations("a")
        return (annotations.get(PLACEMENT), annotations[ALIYUN + "IDX"]) == (honest, "0")

    for edit in (forged, {PLACEMENT: None}, {PLACEMENT: "{"}):
        cluster.patch_pod("a", {"metadata": {"annotations": edit}})
        until(is_restored)

    agent.kill()
    agent.wait_withdrawn()
    cluster.patch_pod("a", {"metadata": {"annotations": forged}})
    agent.start()
    agent.wait_offering()
    until(is_restored)
    cluster.create(pod("b", ours("10Gi"), **ON_NODE))
    assert cluster.card("b") == uuid(1)


def test_it_repairs_its_node_and_otherwise_writes_nothing(cluster, supervise, relay, tmp_path):
    """This node has no kubelet, so every change to it is the test's."""
    flags = [
        "--simulate",
        "T4:16Gi",
        "--device-plugin-dir",
        tmp_path / "new",
        "--health-port",
        web.free_port(),
    ]
    agent = supervise(Agent(cluster, *flags, NODE_NAME="bare", KUBECONFIG=relay.kubeconfig))
    until(lambda: 'the cluster has no node "bare"' in agent.log())
    cluster.create(node("bare"))
    until(lambda: cluster.record("bare"))
    for i in range(5):
        cluster.call(f"{NODES}/bare", "PATCH", {"metadata": {"labels": {"turn": str(i)}}})
    cluster.call(f"{NODES}/bare/status", "PATCH", {"status": {"capacity": {COUNT: "0"}}})
    until_equal(lambda: cluster.node("bare")["status"]["capacity"][COUNT], "1")
    cluster.call(f"{NODES}/bare", "DELETE")
    cluster.create(node("bare"))
    until(lambda: cluster.record("bare"))
    assert [seen.path for seen in relay.writes()] == ["/api/v1/nodes/bare/status"] * 3
    pod_calls = [seen.path for seen in relay.seen if "/pods" in seen.path]
    assert pod_calls
    assert all("spec.nodeName%3Dbare&" in path or "metadata.name%3Dnone" in path for path in pod_calls)


def test_a_health_port_that_is_taken_only_draws_a_warning(cluster, launch_agent):
    with socket.create_server(("127.0.0.1", 32765)):
        agent = launch_agent("--simulate", "T4:16Gi")
        until_equal(lambda: cluster.allocatable(MEM), "16")
    assert "going on without /readyz" in agent.log()
