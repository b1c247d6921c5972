"""The ways in which a card reaches its container."""

import json
import os
from pathlib import Path

import pytest

from harness.chart import kubernetes_minor
from harness.cluster import tool
from harness.objects import ON_NODE, container, ours, pod, uuid
from harness.plugin import explanations
from harness.programs import SIMULATED_NVML, make_driver_folder
from harness.waiting import until


def test_volume_mounts_also_across_a_restart(cluster, start_agent):
    agent = start_agent("T4:16Gi,T4:16Gi,T4:16Gi", "--device-list-strategy", "volume-mounts")
    main = container("main", ours("10Gi", gpus=2), first="echo MOUNTED=$(ls $NVIDIA_VISIBLE_DEVICES)")
    cluster.create(pod("a", containers=[main], **ON_NODE))
    variables = cluster.environment("a")
    assert variables["NVIDIA_VISIBLE_DEVICES"] == "/var/run/nvidia-container-devices"
    assert variables["MOUNTED"] == f"{uuid(0)} {uuid(1)}"
    agent.restart()
    cluster.create(pod("b", ours("10Gi"), **ON_NODE))
    assert cluster.card("b") == uuid(2)


def test_device_nodes_and_the_drivers_folder_as_on_gke(cluster, launch_agent, tmp_path):
    make_driver_folder(tmp_path, "nvidia3", "nvidia5")
    flags = ["--device-list-strategy", "device-nodes", "--driver-root", tmp_path]
    agent = launch_agent(*flags, GPUSLICE_SIM_CARDS="T4:8Gi:minor=3,T4:16Gi:minor=5")
    agent.wait_unready("nvidia-uvm, which CUDA needs")
    os.link(tmp_path / "dev/nvidiactl", tmp_path / "dev/nvidia-uvm")
    agent.wait_offering()
    look = "echo NODES=$(cd /dev; ls nvidia*); cd /usr/local/nvidia; echo LIBS=$(ls lib64)"
    look += "; (: >x) || echo RO=yes"
    cluster.create(pod("a", containers=[container("main", ours("10Gi"), first=look)], **ON_NODE))
    variables = cluster.environment("a")
    assert variables["NODES"] == "nvidia-uvm nvidia5 nvidiactl"
    assert (variables["LIBS"], variables["RO"]) == (SIMULATED_NVML.name, "yes")
    assert variables["NVIDIA_VISIBLE_DEVICES"] == "void"


@pytest.fixture
def write_cdi_spec(kubelet, cleanup, tmp_path):
    """As `nvidia-ctk cdi generate` writes it, for three cards. It takes a function that names each card."""
    if " 1.6." in tool("containerd", "--version").stdout.replace(" v", " "):
        pytest.skip("CDI needs containerd 1.7")
    make_driver_folder(tmp_path, "nvidia0", "nvidia1", "nvidia2")
    path = Path("/var/run/cdi/nvidia.json")  # The cluster has its own /run.
    path.parent.mkdir(exist_ok=True)
    cleanup.callback(path.unlink, missing_ok=True)

    def node(name):
        return {"deviceNodes": [{"path": f"/dev/{name}", "hostPath": f"{tmp_path}/dev/{name}"}]}

    def write(kind, name_of):
        library = f"/lib64/{SIMULATED_NVML.name}"
        mount = {"hostPath": f"{tmp_path}{library}", "containerPath": library, "options": ["ro", "bind"]}
        spec = {
            "cdiVersion": "0.5.0",
            "kind": kind,
            "devices": [{"name": name_of(i), "containerEdits": node(f"nvidia{i}")} for i in range(3)],
            "containerEdits": node("nvidiactl") | {"mounts": [mount]},
        }
        path.write_text(json.dumps(spec))

    return write


needs_cdi_in_cri = pytest.mark.skipif(kubernetes_minor() < 29, reason="cdi-cri needs Kubernetes 1.29")
THREE_CARDS = "T4:8Gi,T4:16Gi,T4:16Gi"


@pytest.mark.parametrize("strategy", [pytest.param("cdi-cri", marks=needs_cdi_in_cri), "cdi-annotations"])
def test_containerd_gives_a_container_its_cards_through_cdi(cluster, write_cdi_spec, start_agent, strategy):
    write_cdi_spec("example.com/gpu", uuid)
    start_agent(THREE_CARDS, "--device-list-strategy", strategy, "--cdi-kind", "example.com/gpu")
    look = "echo NODES=$(cd /dev; ls nvidia*); echo LIBS=$(ls /lib64)"
    containers = [container("main", ours("10Gi", gpus=2), first=look), container("plain", {}, first=look)]
    cluster.create(pod("a", containers=containers, **ON_NODE))
    variables = cluster.environment("a")
    assert (variables["NODES"], variables["LIBS"]) == ("nvidia1 nvidia2 nvidiactl", SIMULATED_NVML.name)
    assert variables["NVIDIA_VISIBLE_DEVICES"] == "void"
    assert cluster.environment("a", "plain")["NODES"] == ""


@needs_cdi_in_cri
def test_a_cdi_specification_that_names_cards_by_index_is_explained(cluster, write_cdi_spec, start_agent):
    write_cdi_spec("nvidia.com/gpu", str)
    start_agent(THREE_CARDS, "--device-list-strategy", "cdi-cri")
    cluster.create(pod("a", ours("8Gi"), **ON_NODE))
    cluster.event("a", f"unresolvable CDI devices nvidia.com/gpu={uuid(0)}")
    until(lambda: "--device-name-strategy=uuid" in str(explanations("a")), "explain to give the fix")
