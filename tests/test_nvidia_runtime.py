"""Pods under each mode of NVIDIA's container runtime. programs/nvidia_runtime.py stands in for it."""

import pytest

from harness.nvidia import CARDS, Toolkit
from harness.objects import ON_NODE, VOLCANO_MEMORY, container, ours, pod, uuid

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
