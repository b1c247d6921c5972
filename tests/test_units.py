"""MiB units on nodes of any size, and changing the unit under running pods."""

import os

from harness.objects import GPUS, MEM, ON_NODE, VGPU_MEMORY, pod, uuid, vgpu
from harness.waiting import until, until_equal

EIGHT_H200 = ",".join(["H200:140Gi"] * 8)
IN_MIB = ["--memory-unit", "MiB"]


def test_eight_large_cards_offer_every_mib(cluster, kubelet, start_agent, extender):
    cluster.restart_kubelet(forgetting_devices=True)
    agent = start_agent(EIGHT_H200, *IN_MIB, "--spellings", "aliyun,volcano-vgpu")
    assert cluster.allocatable(MEM) == cluster.allocatable(VGPU_MEMORY) == "1146880"
    cluster.create(pod("small", {MEM: 256, GPUS: 1}))
    variables = cluster.environment("small")
    assert (variables["ALIYUN_COM_GPU_MEM_CONTAINER"], variables["ALIYUN_COM_GPU_MEM_DEV"]) == (
        "256",
        "143360",
    )
    cluster.create(pod("vgpu", vgpu(number=1, memory=143360 - 256)))
    assert cluster.card("small") == cluster.card("vgpu") == uuid(0)

    cluster.create(pod("no-webhook", 256))
    cluster.event("no-webhook", f'add the line "{GPUS}: 1"')

    agent.kill()
    until(
        lambda: not extender.fits(pod("next", {MEM: 256, GPUS: 1}), "node1"), "the dead agent to be noticed"
    )
    agent.start()
    cluster.restart_kubelet()
    agent.wait_offering()
    cluster.create(pod("after", {MEM: 256, GPUS: 1}))
    assert cluster.card("after") == uuid(1)
    assert cluster.pod("small")["status"]["phase"] == "Running"


def test_running_pods_keep_their_size_and_their_devices_in_mib(cluster, start_agent, extender):
    agent = start_agent("A100:80Gi")
    cluster.create(pod("old", 10))
    assert cluster.card("old") == uuid(0)
    agent.leave()
    start_agent("A100:80Gi", *IN_MIB)
    cluster.create(pod("new", 3000))
    assert cluster.environment("new")["ALIYUN_COM_GPU_MEM_CONTAINER"] == "3000"
    assert extender.used("node1") == [10240 + 3000]
    cluster.create(pod("suffix", {MEM: "16Gi"}))
    cluster.event("suffix", f'"{MEM}: 16384" if in MiB')

    # So many IDs must be short, but a reboot would fail a pod whose own were no longer listed.
    checkpoint = cluster.checkpoint()
    uid = cluster.pod("old")["metadata"]["uid"]
    (held,) = (entry["DeviceIDs"]["-1"] for entry in checkpoint["PodDeviceEntries"] if entry["PodUID"] == uid)
    assert len(held) == 10
    assert {each for each in checkpoint["RegisteredDevices"][MEM] if "-_-" in each and len(each) > 3} == set(
        held
    )
    assert cluster.allocatable(MEM) == "81920"


def test_going_back_to_gib_is_refused_while_such_pods_run(cluster, start_agent, launch_agent):
    agent = start_agent("T4:16Gi", *IN_MIB)
    cluster.create(pod("fine-grained", 3000, **ON_NODE))
    assert cluster.card("fine-grained") == uuid(0)
    agent.leave()
    refused = launch_agent("--simulate", "T4:16Gi")
    assert refused.process.wait(90) == 2
    assert "keep --memory-unit MiB, or first end default/fine-grained" in refused.log()
    assert cluster.record()["units"] == {MEM: "MiB"}

    cluster.delete_pod("fine-grained")
    refused.start()
    refused.wait_offering()
    assert cluster.allocatable(MEM) == "16"


def test_a_live_node_moves_from_devices_to_its_status(cluster, start_agent, extender):
    agent = start_agent(EIGHT_H200)
    cluster.create(pod("old", 100))
    assert cluster.card("old") == uuid(0)
    agent.leave()

    # While a pod holds devices, the kubelet fails every pod that it has none for.
    agent = start_agent(EIGHT_H200, *IN_MIB)
    assert "drain the node to offer it all" in agent.log()
    cluster.create(pod("new", 256))
    assert cluster.card("new") == uuid(0)
    assert extender.used("node1")[0] == 100 * 1024 + 256

    for name in ("old", "new"):
        cluster.delete_pod(name)
    agent.wait_unready("when the kubelet has forgotten the old ones")
    until_equal(lambda: cluster.allocatable(MEM), "0")
    cluster.create(pod("waiting", {MEM: 256, GPUS: 1}))
    cluster.event("waiting", f"the node offers no {MEM}")
    if os.environ.get("GPUSLICE_WAIT_FOR_KUBELET"):
        until(
            lambda: MEM not in cluster.checkpoint()["RegisteredDevices"], "its own five minutes", patience=400
        )
    else:
        cluster.restart_kubelet(forgetting_devices=True)
    assert cluster.card("waiting") == uuid(0)
    assert cluster.allocatable(MEM) == "1146880"
