"""Pods under each mode of NVIDIA's container runtime. programs/nvidia_runtime.py stands in for it."""

import pytest

from harness.nvidia import CARDS, Toolkit, create_runtime_class
from harness.objects import GPUS, ON_NODE, VOLCANO_MEMORY, container, ours, pod, uuid
from harness.plugin import Doctor, explanations, gpuslice
from harness.release import install, needs_the_webhook
from harness.waiting import until

LOOK = "echo NODES=$(cd /dev; ls nvidia[0-9]*)"


@pytest.fixture
def toolkit(cluster, kubelet, cleanup):
    return Toolkit(cluster, cleanup)


def on_second_card(name, limits=None, runtime_class="nvidia", **spec):
    spec = {"runtimeClassName": runtime_class, "restartPolicy": "Never"} | spec
    main = container("main", limits or ours("1Gi"), first=LOOK)
    choice = {"gpuslice.io/use-cards": uuid(1)}
    return pod(name, None, choice, containers=[main], **spec)


def received(cluster, manifest):
    """The container's cards as device nodes, in NVIDIA's variable and in ours."""
    variables = cluster.environment(cluster.create(manifest)["metadata"]["name"])
    return variables["NODES"], variables["NVIDIA_VISIBLE_DEVICES"], variables.get("GPUSLICE_CARDS")


def test_a_pod_gets_its_card_in_the_operators_cdi_mode(cluster, toolkit, start_agent):
    toolkit.set_mode("cdi", with_operators_spec=True)
    start_agent(CARDS, "--spellings", "volcano")
    assert received(cluster, on_second_card("ours", **ON_NODE)) == ("nvidia1", "void", uuid(1))
    by_index = on_second_card("volcano", {VOLCANO_MEMORY: 1024}, **ON_NODE)
    assert received(cluster, by_index) == ("nvidia1", "void", uuid(1))
    both = pod("both", containers=[container("main", ours("1Gi", gpus=2), first=LOOK)], **ON_NODE)
    both["spec"]["runtimeClassName"] = "nvidia"
    assert received(cluster, both) == ("nvidia0 nvidia1", "void", f"{uuid(0)},{uuid(1)}")
    legacy = on_second_card("legacy", runtime_class="nvidia-legacy", **ON_NODE)
    assert received(cluster, legacy) == ("nvidia1", uuid(1), uuid(1))


def test_volume_mounts_name_the_card_in_cdi_mode_too(cluster, toolkit, start_agent):
    toolkit.set_mode("cdi", with_operators_spec=False)
    start_agent(CARDS, "--device-list-strategy", "volume-mounts", "--nvidia-runtime-mode", "cdi")
    assert received(cluster, on_second_card("a", **ON_NODE)) == ("nvidia1", "void", uuid(1))


def test_a_container_is_told_its_card_although_auto_mode_overwrites_the_variable(
    cluster, toolkit, start_agent
):
    toolkit.set_mode("auto", with_operators_spec=False)
    start_agent(CARDS)
    assert received(cluster, on_second_card("a", **ON_NODE)) == ("nvidia1", "void", uuid(1))


def test_under_the_legacy_hook_the_container_engine_is_given_the_device_nodes(cluster, toolkit, start_agent):
    """Before 25.10, an operator with CDI on wrote the specification, and left its runtime on the hook."""
    toolkit.set_mode("legacy", with_operators_spec=True)
    start_agent(CARDS, NVIDIA_VISIBLE_DEVICES="all")
    got = received(cluster, on_second_card("a", **ON_NODE))
    assert toolkit.devices_in_spec("a") == ["nvidia-uvm", "nvidia1", "nvidiactl"]
    assert got == ("nvidia1", uuid(1), uuid(1))


def test_an_agent_that_cannot_see_the_hosts_device_nodes_names_none(cluster, toolkit, start_agent):
    toolkit.set_mode("legacy", with_operators_spec=False)
    start_agent(CARDS, KUBERNETES_SERVICE_HOST="10.96.0.1")
    assert received(cluster, on_second_card("a", **ON_NODE)) == ("nvidia1", uuid(1), uuid(1))
    assert toolkit.devices_in_spec("a") == []


def test_doctor_and_explain_give_the_setting_where_the_node_does_not_show_its_mode(
    cluster, toolkit, start_agent, extender
):
    toolkit.set_mode("cdi", with_operators_spec=False)
    agent = start_agent(CARDS)
    canary = Doctor("--canary", "--canary-runtime-class=nvidia").finding("canary")
    assert canary["severity"] == "error"
    assert "--nvidia-runtime-mode=cdi (in the chart, agent.nvidiaRuntimeMode=cdi)" in canary["fix"]

    for name, policy in {"once": "Never", "again": "Always"}.items():
        cluster.create(on_second_card(name, restartPolicy=policy))
    for name in ("once", "again"):
        until(lambda name=name: "unresolvable" in str(cluster.pod(name)["status"]), f"{name} to fail")
        (explanation,) = explanations(name)
        assert (explanation["reason"], explanation["remedy"]) == ("CannotStart", canary["fix"])
    doctor = Doctor()
    assert doctor.verdict == (1, [("container-starts", "error", "node node1")])
    assert doctor.finding("container-starts")["fix"] == canary["fix"]

    cluster.delete_pod("again")
    agent.leave()
    start_agent(CARDS, "--nvidia-runtime-mode=cdi")
    assert received(cluster, on_second_card("mended")) == ("nvidia1", "void", uuid(1))
    until(lambda: Doctor().verdict == (0, []), "doctor to pass over the pod that failed before")


@needs_the_webhook
def test_the_chart_beside_the_operator_and_what_its_canary_proves(cluster, toolkit, chart):
    def canary_under(fault):
        toolkit.set_mode("cdi", with_operators_spec=True, fault=fault)
        doctor = Doctor("--canary")
        assert doctor.status == 1
        return doctor.finding("canary")["problem"]

    toolkit.set_mode("cdi", with_operators_spec=True)
    cluster.patch_node(labels={"gpuslice.io/enabled": "true"})
    install("simulate=false", "runtimeClassName=nvidia", "webhook.replicas=1")
    until(lambda: cluster.allocatable(GPUS) != "0", "the kubelet's offer")
    assert received(cluster, on_second_card("a", runtime_class=None)) == ("nvidia1", "void", uuid(1))
    cluster.create(on_second_card("legacy", runtime_class="nvidia-legacy"))
    assert toolkit.devices_in_spec("legacy") == ["nvidia-uvm", "nvidia1", "nvidiactl"]

    doctor = Doctor("--canary")
    assert doctor.verdict == (0, [])
    card = uuid(int("on card 1" in doctor.checks["canary"]["summary"]))
    assert doctor.checks["canary"]["details"] == [
        "checked that it started under the runtime that GPU pods use: the RuntimeClass nvidia",
        f"checked that it sees its card and no other: {card}",
        "checked that the limiter refused an allocation past its share: 1 MiB",
    ]
    assert "also sees cards that it was not given: /dev/nvidia" in canary_under("adds-all-cards")
    assert ": cannot load NVML" in canary_under("ignores-variable")
    assert "the limiter was not loaded" in canary_under("hides-preload")

    toolkit.set_mode("cdi", with_operators_spec=True)
    cluster.patch_node(labels={"gpuslice.io/memory-limit": "observe"})
    unchecked = (
        "could not check that the limiter refused an allocation past its share: the memory limit is only"
    )
    until(lambda: unchecked in gpuslice("doctor", "--canary").stdout, "the agent to see the label")


def test_a_runtime_class_whose_handler_the_node_lacks(cluster, cleanup, start_agent, extender):
    create_runtime_class(cleanup, "absent")
    start_agent(CARDS)
    cluster.create(on_second_card("a", runtime_class="absent"))
    cluster.event("a", "no runtime for")
    until(lambda: cluster.pod("a")["status"].get("containerStatuses"), "the pod's status")
    assert "nvidia-ctk runtime configure" in explanations("a")[0]["remedy"]
    assert Doctor().verdict == (1, [("container-starts", "error", "node node1")])
