"""Compute shares, GPU time and idle timeouts in real pods."""

import contextlib
import re
import subprocess

import pytest

from harness.cluster import tool
from harness.gated import BOUNDED, OPEN, seconds_used, wait_for_split
from harness.limited import DRIVER, STATE, Container, on_shared_card
from harness.objects import EVERY_SPELLING, hami, ours, pod, uuid, vgpu
from harness.plugin import explain, gpuslice, status
from harness.priorities import ending
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("cuda_images")

ENFORCE = ["--compute-limit", "enforce"]
TIMEOUT = "gpuslice.io/idle-timeout"


@pytest.fixture
def observer(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Container(tmp_path, stack, cards="H200:16Gi", state=tmp_path / "count").observer


@pytest.fixture
def start(cluster, tmp_path):
    """Starts a pod on the node's one card, and waits until its script has."""

    def start(name, limits, script="(busy >/dev/null &)", **options):
        cluster.create(on_shared_card(tmp_path, name, limits, script, **options))
        cluster.output(name)

    return start


@pytest.fixture
def agent_with(start_agent, tmp_path):
    return lambda *flags: start_agent("H200:16Gi", *flags, GPUSLICE_SIM_STATE=tmp_path / "count")


@pytest.fixture
def set_on_namespace(cleanup):
    def set_key(verb, key, value):
        cleanup.callback(tool, "kubectl", verb, "namespace", "default", f"{key}-")
        tool("kubectl", verb, "namespace", "default", "--overwrite", f"{key}={value}")

    return set_key


def metric(agent, name, **labels):
    wanted = "".join(f'(?=[^}}]*\\b{key}="{value}")' for key, value in labels.items())
    found = re.search(rf"^gpuslice_{name}{{{wanted}.*}} (\S+)$", agent.get("/metrics")[1], re.MULTILINE)
    assert found, f"no {name} for {labels}"
    return float(found[1])


@pytest.mark.threads
def test_each_resource_name_gets_its_share_and_a_pod_that_names_none_the_rest(agent_with, start, observer):
    agent_with(*ENFORCE, *EVERY_SPELLING)
    start("ours", ours("2Gi", compute=40))
    start("hami", hami(gpu=1, gpumem=2048, gpucores=10))
    start("vgpu", vgpu(number=1, memory=2048, cores=15))
    start("aliyun", 2)
    wait_for_split(observer, ours=40, hami=10, vgpu=15, aliyun=35)


def test_by_default_shares_are_only_observed_and_a_label_or_a_resize_applies_to_running_pods(
    cluster, agent_with, extender, start, observer, set_on_namespace
):
    agent_with()
    start("large", ours("2Gi", compute=75))
    start("small", ours("2Gi", compute=25), annotations={"gpuslice.io/compute-limit": "off"})
    wait_for_split(observer, large=50, small=50)
    set_on_namespace("label", "gpuslice.io/compute-limit", "enforce")
    wait_for_split(observer, large=75, small=25)
    assert gpuslice("resize", "large", "--compute", "10").stdout.endswith("and 10% of the compute\n")
    gpuslice("resize", "small", "--compute", "90%")
    wait_for_split(observer, large=10, small=90)
    cluster.event("small", "held to its GPU compute, which the operator does not allow pods to choose")


@pytest.mark.parametrize(
    ("limits", "annotations"),
    [
        (ours("2Gi", compute=30), {"gpuslice.io/latency": "critical"}),
        (hami(gpu=1, gpumem=2048, gpucores=30, priority=0), {}),
    ],
)
def test_a_pod_goes_ahead_only_where_the_operator_allows_it(
    cluster, agent_with, start, set_on_namespace, limits, annotations
):
    agent_with(*ENFORCE, *EVERY_SPELLING)
    start("server", limits, "true", annotations=annotations)
    cluster.event("server", "with kubectl label namespace default gpuslice.io/allow-latency-critical=true")
    start("batch", ours("2Gi"))
    until_equal(lambda: gate_of(cluster, "batch"), OPEN)
    # Beside a critical pod, even an idle one, batch work may keep only a short queue.
    set_on_namespace("label", "gpuslice.io/allow-latency-critical", "true")
    until_equal(lambda: gate_of(cluster, "batch"), BOUNDED)


def gate_of(cluster, name):
    return (STATE / cluster.pod(name)["metadata"]["uid"] / "main/control").read_bytes()[8]


@pytest.mark.threads
def test_gpu_time_agrees_with_the_drivers_count_and_shows_everywhere(cluster, agent_with, start, observer):
    agent = agent_with(*ENFORCE, "--health-address", "0.0.0.0")
    start("large", ours("2Gi", compute=75))
    start("small", ours("2Gi", compute=25))
    start("asleep", ours("2Gi"), "fill most=256Mi")

    def counted(name):
        return metric(agent, "container_gpu_seconds_total", pod=name, container="main")

    def agrees():
        before = {name: (counted(name), seconds_used(observer, name)) for name in ("large", "small")}
        until(lambda: counted("large") >= before["large"][0] + 3)
        ours, drivers = ([now(name) - before[name][i] for name in before] for i, now in enumerate(counts))
        assert ours[0] / sum(ours) == pytest.approx(drivers[0] / sum(drivers), abs=0.05)
        return sum(ours) == pytest.approx(sum(drivers), rel=0.15)

    counts = (counted, lambda name: seconds_used(observer, name))
    until(agrees)
    assert counted("asleep") == 0
    assert metric(agent, "container_idle_seconds", pod="asleep") >= 2
    assert metric(agent, "container_compute_share_ratio", pod="large") == 0.75
    until(
        lambda: (
            metric(agent, "card_busy_ratio") > 0.9
            and metric(agent, "container_idle_seconds", pod="large") == 0
        )
    )

    pods = {each["name"]: each for each in status()["nodes"][0]["cards"][0]["pods"]}
    assert (
        pods["large"]["gpuSeconds"] >= 3 > pods["asleep"]["gpuSeconds"] == pods["asleep"]["busyPercent"] == 0
    )
    assert explain(cluster, "asleep")["holdings"][0]["idleSeconds"] >= pods["asleep"]["idleSeconds"] >= 2
    assert re.search(
        r"BUSY +GPU TIME +IDLE(?s:.*) 0% +0% +0s +\d+s +default/asleep", gpuslice("status", "node1").stdout
    )

    before = counted("large")
    agent.restart()
    until(lambda: counted("large") > 0)
    assert counted("large") >= before, "the count outlasts the agent"


def test_a_pod_that_avoids_the_limiter_is_not_taken_for_idle(agent_with, start, tmp_path, cleanup):
    agent = agent_with()
    start("static", ours("2Gi"), "true")
    until(lambda: metric(agent, "container_idle_seconds", pod="static") >= 2)
    unlimited = {"GPUSLICE_SIM_CARDS": "H200:16Gi", "GPUSLICE_SIM_STATE": tmp_path / "count"}
    cleanup.callback(cleanup.enter_context(subprocess.Popen([DRIVER / "busy"], env=unlimited)).kill)
    until(lambda: metric(agent, "container_gpu_seconds_total", pod="static") > 0)
    until_equal(lambda: metric(agent, "container_idle_seconds", pod="static"), 0)


@pytest.mark.parametrize("flags", [[], ["--memory-limit", "off", "--compute-limit", "off"]])
def test_a_whole_card_pod_has_gpu_time_too(agent_with, start, flags):
    agent = agent_with(*flags)
    start("whole", ours())
    until(lambda: metric(agent, "container_gpu_seconds_total", pod="whole") > 1)


def test_an_exclusive_pod_keeps_others_off_its_card_and_is_still_held_to_its_share(
    cluster, start_agent, extender
):
    start_agent("T4:16Gi,T4:16Gi")
    cluster.create(pod("first", ours("1Gi")))
    taken = cluster.card("first")
    exclusive = {"gpuslice.io/card-policy": "exclusive"}
    cluster.create(pod("alone", ours("1Gi"), exclusive))
    assert {taken, cluster.card("alone")} == {uuid(0), uuid(1)}
    assert cluster.environment("alone")["GPUSLICE_MEMORY_BYTES"] == str(1 << 30)
    cluster.create(pod("next", ours("15Gi")))
    assert cluster.card("next") == taken
    cluster.create(pod("last", ours("1Gi")))
    assert explain(cluster, "last")["reason"] == "MemoryTaken"


@pytest.mark.threads
def test_an_idle_pod_is_warned_and_evicted_only_when_a_waiting_pod_needs_its_room(
    cluster, agent_with, start_extender, start, set_on_namespace
):
    agent_with()
    start_extender("--preemption", "off")
    set_on_namespace("annotate", TIMEOUT, "3s")
    start("working", ours("6Gi"), "(busy pause=200 >/dev/null &)")
    start("idle", ours("6Gi"), "true", annotations={TIMEOUT: "1h"})
    cluster.event("idle", "because its namespace has the shorter one of 3s")
    warning = cluster.event(
        "idle", "Once that has lasted its idle timeout of 3s, it is evicted if a waiting pod"
    )
    assert (warning["type"], warning["reason"]) == ("Warning", "GPUIdle")
    uid = warning["involvedObject"]["uid"]
    until_equal(lambda: cluster.record().get("idlePods"), [uid])

    cluster.create(pod("too-large", ours("11Gi")))
    assert explain(cluster, "too-large")["reason"] == "MemoryTaken"
    cluster.create(pod("fits", ours("4Gi")))
    cluster.environment("fits")
    assert ending(cluster) == []
    assert "it is past its idle timeout" in " ".join(explain(cluster, "idle")["notes"])

    cluster.delete_pod("too-large")
    cluster.create(pod("needy", ours("6Gi")))
    cluster.environment("needy")
    assert {each["metadata"]["name"] for each in cluster.pods()} == {"working", "fits", "needy"}
    assert any(each["message"].endswith("for longer than its idle timeout") for each in cluster.events(uid))


def test_a_pod_that_uses_its_card_again_is_no_longer_idle(cluster, agent_with, start, tmp_path):
    agent_with()
    script = "(until [ -e /card/go ]; do sleep 0.1; done; busy pause=200 >/dev/null) & true"
    start("notebook", ours("6Gi"), script, annotations={TIMEOUT: "2 seconds"})
    until(lambda: "idlePods" in cluster.record())
    (tmp_path / "go").touch()
    until(lambda: "idlePods" not in cluster.record())
    cluster.patch_pod("notebook", {"metadata": {"annotations": {TIMEOUT: "2"}}})
    cluster.event("notebook", "a time with its unit, such as 90m or 2h")
