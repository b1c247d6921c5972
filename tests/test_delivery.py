"""The ways in which a card reaches its container."""

import base64
import os

import pytest

from harness.objects import GPUS, ON_NODE, container, ours, pod, uuid
from harness.other_plugin import field
from harness.programs import SIMULATED_NVML, make_driver_folder

TWO_CARDS = ours("1Gi", gpus=2)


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


NAMES = [f"example.com/gpu={uuid(i)}" for i in range(2)]


@pytest.mark.parametrize(
    ("strategy", "part"),
    [
        ("cdi-cri", b"".join(field(5, field(1, name)) for name in NAMES)),
        ("cdi-annotations", field(4, field(1, "cdi.k8s.io/gpuslice_cards") + field(2, ",".join(NAMES)))),
    ],
    ids=["cri", "annotations"],
)
def test_the_form_of_a_cdi_reply_as_the_kubelet_stored_it(cluster, start_agent, strategy, part):
    """This containerd predates CDI, and passes over both forms."""
    start_agent("T4:16Gi,T4:16Gi", "--device-list-strategy", strategy, "--cdi-kind", "example.com/gpu")
    uid = cluster.create(pod("a", TWO_CARDS, **ON_NODE))["metadata"]["uid"]
    assert cluster.environment("a")["NVIDIA_VISIBLE_DEVICES"] == "void"
    (entry,) = (each for each in cluster.checkpoint()["PodDeviceEntries"] if each["PodUID"] == uid)
    assert entry["ResourceName"] == GPUS
    assert part in base64.b64decode(entry["AllocResp"])
