"""The guides' commands for an upgrade and a rollback, on three nodes, while pods come and go.

GPUSLICE_EARLIER_PACKAGE names the folder of the release to start from. Without it, today's stands in.
"""

import os
import re
from pathlib import Path

from harness.chart import DIST, RELEASE, packaged
from harness.cluster import tool
from harness.guide import blocks
from harness.kubeadm import WORKERS, booked_gibibytes, gpu_pod
from harness.objects import MEMORY, uuid
from harness.plugin import gpuslice, status
from harness.programs import BIN, VERSION
from harness.release import IN_OURS, our_pods
from harness.waiting import until, until_equal

EARLIER = Path(os.environ.get("GPUSLICE_EARLIER_PACKAGE", DIST))
FILL = "/opt/gpuslice/lib/simgpu/fill"
# Each takes 8 GiB of one card, which leaves the eight places that the churn fills.
STEADY = {"a": ("T4", 0), "b": ("T4", 1), "c": ("L4", 0)}
NODES_CARDS = {"T4": "T4:16Gi,T4:16Gi", "L4": "L4:24Gi"}


def install_earlier(cluster):
    """Returns its version."""
    (chart,) = EARLIER.glob("*.tgz")
    version = chart.stem.removeprefix("gpuslice-")
    cluster.push(EARLIER / f"gpuslice-{version}.oci.tar", version)
    tool("kubectl", "create", "namespace", "gpuslice")
    tool("kubectl", "label", "namespace", "gpuslice", "pod-security.kubernetes.io/enforce=privileged")
    tool("kubectl", "label", "node", *WORKERS, "gpuslice.io/enabled=true")
    values = f"--set=image.registry={cluster.registry},scheduler.replicas=2"
    tool("helm", "install", *RELEASE, chart, values, "--wait")
    cluster.wait_for_webhook()
    return version


def start_steady_pods(cluster, image, names):
    """Each holds 5 GiB of its share, under the limiter. Returns their containers."""
    for name in names:
        model, card = STEADY[name]
        choice = {"gpuslice.io/use-models": model, "gpuslice.io/use-cards": uuid(card)}
        manifest = gpu_pod(name, {MEMORY: "8Gi"}, choice)
        (main,) = manifest["spec"]["containers"]
        main |= {"image": image, "command": [FILL, "most=5Gi", "then=wait"]}
        # The runtime sets it for the container's first process, but not for one of kubectl exec.
        main["env"] = [{"name": "GPUSLICE_SIM_CARDS", "value": NODES_CARDS[model]}]
        cluster.create(manifest)
    return {name: cluster.container_of(name) for name in names}


def steady_use():
    """What the agents report of the steady pods, in whole GiB."""
    pods = [each for node in status()["nodes"] for card in node["cards"] for each in card["pods"]]
    return {each["name"]: (each.get("usedBytes") or 0) >> 30 for each in pods if each["name"] in STEADY}


def running_versions():
    """The tag and the program's own version, for each of our pods."""

    def of(live):
        command = ["exec", *IN_OURS, live["metadata"]["name"], "--", "gpuslice-agent", "--version"]
        return live["spec"]["containers"][0]["image"].split(":")[-1], tool(
            "kubectl", *command
        ).stdout.split()[1]

    return [of(each) for each in our_pods()]


def change_release(reader, page, heading, **placeholders):
    (commands,) = blocks(page, heading)
    helm, doctor = commands.strip().rsplit("\n", 1)
    reader.run(helm, **placeholders)
    until(lambda: reader.run(doctor), "doctor to pass")  # Both pages say to run it again.


def test_running_pods_keep_their_cards_and_limits_through_an_upgrade_and_a_rollback(
    cluster, reader, start_churn
):
    earlier = install_earlier(cluster)
    image = f"{cluster.registry}/gpuslice:{earlier}"
    containers = start_steady_pods(cluster, image, STEADY)
    churn = start_churn()

    def check(tag, version):
        until_equal(running_versions, [(tag, version)] * 6)
        churn.check(agent_was_down=True)
        assert {name: cluster.container_of(name) for name in STEADY} == containers
        until_equal(steady_use, dict.fromkeys(STEADY, 5))
        for name in STEADY:
            taken = tool("kubectl", "exec", name, "--", FILL).stdout
            assert 1024 < int(re.match(r"got (\d+) MiB", taken)[1]) <= 3 * 1024, "the rest of its share"

    check(earlier, earlier)
    reader.run(f"PATH={BIN}:$PATH")
    tag = f"{VERSION}-new"  # The earlier release may have the same version.
    cluster.push(tag=tag)
    change_release(reader, "upgrade.md", "Upgrade", CHART=packaged("*.tgz"), TAG=tag)
    check(tag, VERSION)

    # The earlier programs must then also count a pod that has today's records, files and limiter.
    churn.end()
    if earlier == "0.1.0":
        assert (
            "the limiter of an earlier release" in gpuslice("resize", "a", "--memory=9Gi", check=False).stderr
        )
    tool("kubectl", "delete", "pod", "c")
    containers |= start_steady_pods(cluster, image, ["c"])
    churn = start_churn()
    churn.check()
    change_release(reader, "roll-back.md", "Return to an earlier gpuslice release", REVISION=1)
    check(earlier, earlier)
    churn.end()
    until_equal(booked_gibibytes, {"worker1": [8, 8], "worker2": [8]})

    # Nor may they give away what a pod has gained by a resize.
    change_release(reader, "upgrade.md", "Upgrade", CHART=packaged("*.tgz"), TAG=tag)
    gpuslice("resize", "c", "--memory=20Gi")
    tool("helm", "rollback", *RELEASE, "1", "--wait")
    until_equal(running_versions, [(earlier, earlier)] * 6)
    cluster.wait_for_webhook()
    until(lambda: cluster.allocatable("gpuslice.io/gpus", "worker2") != "0")
    for name, model in {"large": "L4", "small": "T4"}.items():
        cluster.create(gpu_pod(name, {MEMORY: "8Gi"}, {"gpuslice.io/use-models": model}))
    cluster.container_of("small")
    until(lambda: cluster.pod("large")["status"].get("conditions"))
    assert "nodeName" not in cluster.pod("large")["spec"]
    assert int(re.match(r"got (\d+) MiB", tool("kubectl", "exec", "c", "--", FILL).stdout)[1]) > 13 * 1024
    change_release(reader, "upgrade.md", "Upgrade", CHART=packaged("*.tgz"), TAG=tag)
    until_equal(lambda: booked_gibibytes()["worker2"], [20])
