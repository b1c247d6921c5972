"""Moving a live node from gpushare's plugin, which a stand-in plays, to the agent and back."""

import os

import pytest

from harness.cluster import PODS, tool
from harness.gpushare import device_ids, start_plugin
from harness.objects import (
    ALIYUN,
    MEM,
    ON_NODE,
    PLACEMENT,
    agent_node,
    gpushare_node,
    node,
    pod,
    recorded_cards,
    uuid,
)
from harness.programs import BIN, run
from harness.waiting import until, until_equal

OLD_FLAGS = ["-logtostderr", "--v=5", "--memory-unit=GiB"]


@pytest.fixture
def start_gpushare(cluster, start_other_plugin):
    return lambda: start_plugin(cluster, "node1", 2, 15, start_other_plugin)


def test_pods_run_on_through_the_swap_a_kubelet_restart_and_the_way_back(
    cluster, start_gpushare, launch_agent, extender, stock_scheduler
):
    stock = stock_scheduler()
    gpushare = start_gpushare()
    booking = {"IDX": "1", "POD": "9", "DEV": "15", "ASSIGNED": "false", "ASSUME_TIME": "1"}
    cluster.create(pod("theirs", 9, {ALIYUN + key: value for key, value in booking.items()}, **ON_NODE))
    assert cluster.card("theirs") == "1"
    until_equal(lambda: extender.used("node1"), [0, 9])
    cluster.create(pod("our-scheduler-their-plugin", 7, **stock))
    assert cluster.card("our-scheduler-their-plugin") == "0"

    gpushare.stop()
    until_equal(lambda: cluster.allocatable(MEM), "0")
    cluster.patch_node(labels={"cgpu.disable.isolation": "true"})
    agent = launch_agent(*OLD_FLAGS, "--simulate", "T4:15Gi,T4:15Gi").wait_offering()
    assert sorted(cluster.checkpoint()["RegisteredDevices"][MEM]) == sorted(device_ids(2, 15))
    until_equal(
        lambda: PLACEMENT in cluster.annotations("theirs") and recorded_cards(cluster.pod("theirs")),
        {"main": [uuid(1)]},
    )
    cluster.restart_kubelet()
    agent.wait_offering()
    cluster.create(pod("too-large", 9, **stock))
    cluster.event("too-large", "the most free on one card is 8 GiB")
    cluster.delete_pod("too-large")
    cluster.create(pod("ours", 4, **stock))
    assert (cluster.card("ours"), cluster.environment("ours")["CGPU_DISABLE"]) == (uuid(1), "true")

    agent.leave()
    start_gpushare()
    cluster.create(pod("back", 8, **stock))
    assert cluster.card("back") == "0"
    assert recorded_cards(cluster.pod("back")) == {"main": ["minor:0"]}
    assert extender.used("node1") == [15, 13]
    assert [cluster.annotations("ours")[ALIYUN + key] for key in ("IDX", "POD", "ASSIGNED")] == [
        "1",
        "4",
        "true",
    ]
    for each in cluster.call(PODS)["items"]:
        assert (each["status"]["phase"], each["status"]["containerStatuses"][0]["restartCount"]) == (
            "Running",
            0,
        )


def test_the_unhealthy_gpu_config_map_closes_cards_on_both_kinds_of_node(cluster, cleanup, start_extender):
    def close(name, cards):
        manifest = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": f"unhealthy-gpu-{name}", "labels": {"test": "true"}},
            "data": {"gpus": cards},
        }
        tool("kubectl", "apply", "-n", "kube-system", "-f-", given=manifest)

    def reopen_all():
        tool("kubectl", "delete", "configmap", "-n", "kube-system", "-l", "test")

    cleanup.callback(reopen_all)
    cluster.create(gpushare_node("old", cards=3, size=15))
    cluster.create(agent_node("new", 16, 16))
    close("old", "0,2")
    close("new", "0, 1, GPU-7\r\n")
    extender = start_extender()
    assert "are healthy and in service" in extender.filter(pod("a", 4), "new")["FailedNodes"]["new"]
    assert 'lists "GPU-7", which closes no card' in extender.log()
    cluster.create(pod("first", 15))
    assert (cluster.bound_node("first"), cluster.annotations("first")[ALIYUN + "IDX"]) == ("old", "1")
    cluster.create(pod("second", 16))
    cluster.event("second", "are healthy and in service")
    close("new", "0")
    assert (cluster.bound_node("second"), cluster.annotations("second")[ALIYUN + "IDX"]) == ("new", "1")
    reopen_all()
    until(lambda: extender.fits(pod("third", 16), "new"))


def test_under_the_old_programs_name_a_card_counts_as_gpushare_counted_it(tmp_path):
    old = tmp_path / "gpushare-device-plugin-v2"
    old.symlink_to(BIN / "gpuslice-agent")
    flags = [
        "-health-check",
        "-mps=false",
        "-query-kubelet",
        "-kubelet-port",
        "10250",
        "--token=x",
        "-memory-unit",
        "mib",
    ]
    result = run(old, *flags, "--simulate", "T4:15Gi", "--list-cards")
    assert "(15975 MiB)" in result.stdout
    (warning,) = result.stderr.splitlines()
    assert '--memory-unit "mib" means GiB' in warning


def test_a_kubelet_that_is_too_old_is_refused(cluster, tmp_path):
    manifest = node("ancient")
    manifest["status"]["nodeInfo"] = {"kubeletVersion": "v1.22.17-eks-1"}
    cluster.create(manifest)
    flags = ["--simulate", "T4:16Gi", "--health-port", 0, "--device-plugin-dir", tmp_path]
    result = run("gpuslice-agent", *flags, KUBECONFIG=os.environ["KUBECONFIG"], NODE_NAME="ancient")
    assert result.returncode == 2
    assert "needs 1.23 or later" in result.stderr


def test_the_old_daemon_sets_one_mount_is_not_enough_and_it_says_so(launch_agent, tmp_path):
    agent = launch_agent(*OLD_FLAGS, "--simulate", "T4:16Gi", "--pod-resources-socket", tmp_path / "absent")
    agent.wait_unready("mount the kubelet's pod-resources folder")
