"""Resizing real pods, whose programs run on."""

import json

import pytest

from harness.cluster import tool
from harness.limited import CONTEXT, REFUSED, STATE, Container
from harness.objects import GIB, container, ours, pod, uuid
from harness.plugin import explain, gpuslice, status
from harness.waiting import until, until_equal

RESIZE = "gpuslice.io/resize"


@pytest.fixture
def agent(start_agent, tmp_path):
    return start_agent("H200:16Gi", GPUSLICE_SIM_STATE=tmp_path / "cards")


@pytest.fixture
def start(cluster, cleanup, agent, extender, tmp_path):
    """Starts a pod, and returns a GPU program that runs under its limiter."""
    box = Container(tmp_path, cleanup, cards="H200:16Gi")

    def start(name, limits, annotations=None):
        uid = cluster.create(pod(name, limits, annotations))["metadata"]["uid"]
        cluster.environment(name)
        return box.started(LD_PRELOAD=str(STATE / uid / "main/libgpuslice-limit.so"))

    return start


def wish(cluster, name, text):
    cluster.patch_pod(name, {"metadata": {"annotations": {RESIZE: text}}})


def outcome(cluster, name, state):
    """Waits for the agent's answer to the pod's annotation, and returns its message."""

    def answer():
        annotations = cluster.annotations(name)
        shown = json.loads(annotations.get("gpuslice.io/resize-status", "{}"))
        assert (shown.get("request"), shown.get("state")) == (annotations[RESIZE], state), shown
        return shown["message"]

    return until(answer)


def refusal(*arguments):
    result = gpuslice("resize", *arguments, check=False)
    assert result.returncode != 0, result.stdout
    return result.stderr


def booked():
    return status()["nodes"][0]["cards"][0]["bookedBytes"] / GIB


@pytest.mark.threads
def test_a_running_program_gets_more_and_the_growth_is_booked_through_any_restart(
    cluster, start, agent, extender
):
    program = start("notebook", ours("4Gi"))
    assert program("alloc(8192)") == REFUSED
    said = gpuslice("resize", "notebook", "--memory", "12Gi").stdout
    assert said == "default/notebook resized: container main has 12 GiB\n"
    assert program("alloc(8192) > 0, info()") == (True, (4096 - CONTEXT, 12288 - CONTEXT))
    assert cluster.event("notebook", "Resized: container main has 12 GiB")["reason"] == "GPUResized"
    assert explain(cluster, "notebook")["holdings"][0]["shareBytes"] == 12 * GIB

    extender.kill()
    agent.restart()
    extender.start()
    extender.wait_ready()
    assert (booked(), extender.used("node1"), program("share()")) == (12, [12], 12288)
    cluster.create(pod("too-large", ours("5Gi")))
    assert explain(cluster, "too-large")["reason"] == "MemoryTaken"
    cluster.create(pod("unasked", ours("5Gi"), nodeName="node1"))
    assert "4 GiB" in cluster.admission_failure("unasked")
    assert cluster.pod("notebook")["status"]["containerStatuses"][0]["restartCount"] == 0

    cluster.delete_pod("notebook")
    cluster.environment("too-large")
    until(
        lambda: (
            "resizes" not in cluster.record()
            and "gpuslice.io/cordoned-cards" not in cluster.node_annotations()
        )
    )


def test_growth_beyond_the_card_or_the_quota_is_refused_and_leaves_nothing_behind(cluster, start, quota):
    program = start("notebook", ours("4Gi", compute=20))
    start("neighbour", 8)
    assert "it needs 6 GiB more of card 0, which has 4 GiB unbooked; ask for less" in refusal(
        "notebook", "--memory=10Gi"
    )
    assert "more than the whole card" in refusal("notebook", "--memory=17Gi", "--compute=30")
    assert RESIZE not in cluster.annotations("notebook")
    quota({"requests.gpuslice.io/memory": "14Gi"})
    until(lambda: tool("kubectl", "get", "quota", "gpus", "-o", "jsonpath={.status.used}").stdout)
    assert "quota" in refusal("notebook", "--memory=7Gi")
    assert (booked(), program("share()")) == (12, 4096)
    gpuslice("resize", "notebook", "--memory=6Gi")
    assert program("share()") == 6144


def test_an_annotation_that_is_refused_is_carried_out_once_it_fits_and_undone_when_it_goes(cluster, start):
    program = start("notebook", 4)
    cluster.create(pod("neighbour", ours("10Gi")))
    cluster.environment("neighbour")
    wish(cluster, "notebook", "Memory: 8 GiB")
    assert "which has 2 GiB unbooked" in outcome(cluster, "notebook", "Refused")
    assert cluster.event("notebook", "Not resized")["reason"] == "GPUResizeRefused"
    assert "its resize is not done" in " ".join(explain(cluster, "notebook")["notes"])
    cluster.delete_pod("neighbour")
    outcome(cluster, "notebook", "Done")
    assert program("block = alloc(6000); block > 0, free(block)") == (True, 0)
    wish(cluster, "notebook", "memory=lots")
    assert "is not a size" in outcome(cluster, "notebook", "Refused")
    assert booked() == 8, "a typing mistake changes nothing"
    wish(cluster, "notebook", None)
    until_equal(booked, 4)
    assert program("alloc(6000)") == REFUSED


@pytest.mark.threads
def test_a_shrink_frees_the_booking_only_once_the_use_has_fallen(cluster, start, agent):
    program = start("notebook", ours("12Gi"))
    program("block = alloc(8192); None")
    cluster.create(pod("waiting", ours("12Gi")))
    said = gpuslice("resize", "notebook", "--memory", "4Gi").stdout
    assert (
        "is shrinking: container main is held to 4 GiB now, and 12 GiB stay booked because it still uses"
        in said
    )
    agent.restart()
    assert (program("alloc(2)"), booked()) == (REFUSED, 12)
    assert "nodeName" not in cluster.pod("waiting")["spec"]
    program("free(block)")
    assert cluster.card("waiting") == uuid(0), "although the two specs add up to more than the node has"
    assert booked() == 16


def test_a_forged_ledger_frees_nothing_that_the_card_still_holds(cluster, start):
    start("forger", ours("12Gi"))("alloc(8192)")
    files = STATE / cluster.pod("forger")["metadata"]["uid"] / "main"
    with (files / "ledger").open("r+b") as ledger:
        ledger.seek(1600)
        ledger.write(bytes(8192))
    wish(cluster, "forger", "memory=4Gi")
    until(lambda: "that no container accounts for" in outcome(cluster, "forger", "Shrinking"))
    assert booked() >= 12


@pytest.mark.threads
def test_a_pod_grows_by_itself_up_to_its_ceiling_while_the_card_has_room(cluster, start):
    program = start("notebook", ours("2Gi"), {"gpuslice.io/memory-ceiling": "10Gi"})
    assert program("alloc(4096) > 0, share()") == (True, 5120)
    assert (cluster.annotations("notebook")[RESIZE], booked()) == ("memory=5Gi", 5)
    assert program("alloc(6000), share()") == (REFUSED, 5120), "past the ceiling"
    cluster.create(pod("neighbour", ours("9728Mi")))
    cluster.environment("neighbour")
    assert program("alloc(3000), share()") == (REFUSED, 5120)
    cluster.event("notebook", "The pod cannot grow by itself: it needs")
    assert program("alloc(2000) > 0, share()") == (True, 4096 + 2000 + CONTEXT), "less than a whole step"


def test_each_container_is_resized_by_its_name_and_editing_the_pod_is_right_enough(
    cluster, cleanup, agent, extender
):
    cluster.create(pod("two", containers=[container(name, ours("2Gi")) for name in ("a", "b")]))
    cluster.environment("two", "b")
    tool("kubectl", "create", "role", "editor", "--verb=get,patch", "--resource=pods")
    tool("kubectl", "create", "rolebinding", "editor", "--role=editor", "--user=editor")
    cleanup.callback(tool, "kubectl", "delete", "role,rolebinding", "editor")
    until(lambda: tool("kubectl", "auth", "can-i", "patch", "pods", "--as=editor"))
    assert "several containers of the pod have a GPU; name one of" in refusal("two", "--memory=3Gi")
    gpuslice("resize", "two", "-c", "a", "--memory=3Gi", "--as=editor")
    gpuslice("resize", "pod/two", "-c", "b", "--memory=1Gi", "--compute=20", "--as=editor")
    assert cluster.annotations("two")[RESIZE] == "a.memory=3Gi,b.memory=1Gi,b.compute=20"
    until_equal(booked, 4)


def test_what_cannot_be_resized_is_refused_with_the_reason(cluster, start_agent, extender):
    start_agent("T4:16Gi,T4:16Gi", "--allow-opt-out")
    cluster.create(pod("whole", ours()))
    cluster.create(pod("unlimited", ours("1Gi"), {"gpuslice.io/memory-limit": "off"}))
    older = cluster.create(pod("older", ours("1Gi")))["metadata"]["uid"]
    cluster.create(pod("waiting", ours("20Gi")))
    for name in ("whole", "unlimited", "older"):
        cluster.environment(name)
    (STATE / older / "main/control").unlink()
    for name, cause in {
        "whole": "has a whole card",
        "unlimited": "runs without gpuslice's limiter",
        "older": "has the limiter of an earlier release",
        "waiting": "is not running",
        "missing": "missing",
    }.items():
        assert cause in refusal(name, "--memory=2Gi")
    assert "write one with its unit" in refusal("older", "--memory=12")
    assert "--memory 12Gi or --compute 50" in refusal("older")


def test_growth_waits_for_the_scheduler_but_a_shrink_does_not(cluster, start, extender):
    program = start("notebook", ours("4Gi"))
    extender.stop()
    gpuslice("resize", "notebook", "--memory=2Gi")
    gpuslice("resize", "notebook", "--memory=8Gi", "--timeout=0")
    outcome(cluster, "notebook", "Booking")
    assert program("share()") == 2048
    extender.start()
    until_equal(lambda: program("share()"), 8192)
