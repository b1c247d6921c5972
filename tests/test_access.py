"""What a pod's owner and an agent's credentials can and cannot do."""

import json

import pytest

from harness import web
from harness.cluster import NODES, PODS, tool
from harness.limited import STATE
from harness.objects import (
    ALIYUN,
    BY_HAND,
    CARDS,
    EVERY_SPELLING,
    MEM,
    ON_NODE,
    PLACEMENT,
    agent_node,
    hami,
    ours,
    pod,
    recorded_cards,
    uuid,
    vgpu,
)
from harness.plugin import Doctor
from harness.release import IN_OURS, install, needs_policies, our_pods
from harness.waiting import until, until_equal


def record(live, card, unit="GiB", version=1):
    fields = {"uid": live["metadata"]["uid"], "containers": {"main": [uuid(card)]}, "units": {MEM: unit}}
    return {PLACEMENT: json.dumps({"version": version} | fields)}


def annotate(cluster, name, annotations):
    cluster.patch_pod(name, {"metadata": {"annotations": annotations}})


# The first four run with no admission policy, as before Kubernetes 1.30.


def test_a_record_that_is_edited_before_admission_changes_neither_card_nor_share(
    cluster, start_agent, extender
):
    start_agent("T4:16Gi,T4:16Gi", "--memory-unit", "MiB")
    extender.wait_offered(pod("probe", 1))
    with cluster.paused("kubelet"):
        live = cluster.create(pod("p", 4, **BY_HAND))
        assert extender.bind(live, "node1") == ""
        annotate(
            cluster, "p", record(live, 1, "GiB") | {ALIYUN + "IDX": "1", "gpuslice.io/memory-limit": "off"}
        )
    assert [cluster.card("p")] == recorded_cards(cluster.pod("p"))["main"] == [uuid(0)]
    limits = (STATE / live["metadata"]["uid"] / "main/limits").read_text()
    assert "mode enforce" in limits
    assert f"{uuid(0)} {4 << 20}\n" in limits


def test_a_forged_record_does_not_take_a_card_that_is_booked_for_another(cluster, start_agent, extender):
    start_agent("T4:16Gi")
    extender.wait_offered(pod("probe", 1))
    thief = cluster.create(pod("thief", ours("10Gi"), **BY_HAND))
    annotate(cluster, "thief", record(thief, 0))
    with cluster.paused("kubelet"):
        assert extender.bind(cluster.create(pod("honest", ours("10Gi"), **BY_HAND)), "node1") == ""
        cluster.call(
            f"{PODS}/thief/binding", "POST", {"metadata": {"name": "thief"}, "target": {"name": "node1"}}
        )
    cluster.admission_failure("thief")
    assert cluster.card("honest") == uuid(0)


def test_an_edited_record_frees_nothing_even_while_no_agent_restores_it(cluster, extender):
    cluster.create(agent_node("n", 16, 16))
    extender.wait_for("n")
    live = cluster.create(pod("p", 10, **BY_HAND))
    assert extender.bind(live, "n") == ""
    for edit, used in ((record(live, 1), [10, 10]), (record(live, 0), [10, 0])):
        annotate(cluster, "p", edit)
        until_equal(lambda: extender.used("n"), used)
    annotate(cluster, "p", record(live, 0, "MiB"))
    assert extender.bind(cluster.create(pod("marker", 1, **BY_HAND)), "n") == ""
    cluster.delete_pod("marker")
    until_equal(lambda: sum(extender.used("n")), 10)
    assert not extender.fits(pod("probe", ours("7Gi", gpus=2)), "n")


HOSTILE = [
    "",
    "-1",
    "9" * 30,
    "{" * 5000,
    ",:;" * 5000,
    '{"version":1,"uid":7,"containers":[[]]}',
    "\x00\x1b[2J\u202e%n%s",
]
RECORDS = [
    PLACEMENT,
    ALIYUN + "IDX",
    ALIYUN + "DEV",
    "volcano.sh/gpu-index",
    "volcano.sh/vgpu-ids-new",
    "hami.io/vgpu-devices-allocated",
]


def test_hostile_annotations_crash_nothing_and_stop_no_other_pod(cluster, start_agent, extender):
    agent = start_agent("T4:16Gi,T4:16Gi", *EVERY_SPELLING)
    spellings = [1, ours("1Gi"), hami(gpu=1, gpumem=1024), vgpu(number=1, memory=1024)]
    for i, text in enumerate(HOSTILE):
        cluster.create(pod(f"p{i}", spellings[i % 4], dict.fromkeys(RECORDS, text), **ON_NODE))
    cluster.create(pod("no-room-for-a-record", 1, {"x": "x" * (256 * 1024 - 1)}, **ON_NODE))
    assert "gave up" not in cluster.admission_failure("no-room-for-a-record")
    cluster.create(pod("honest", ours("8Gi")))
    assert [cluster.card("honest")] == recorded_cards(cluster.pod("honest"))["main"]
    for live in cluster.pods():
        name = live["metadata"]["name"]
        if until(lambda name=name: {cluster.pod(name)["status"]["phase"]} - {"Pending"}) == {"Running"}:
            assert [cluster.card(name)] == recorded_cards(cluster.pod(name))["main"]
    assert "\x1b" not in agent.log() + extender.log()


def test_a_newer_versions_record_is_booked_on_every_card_and_reported(cluster, extender):
    cluster.create(agent_node("n", 16, 16))
    live = cluster.create(pod("p", 4, nodeName="n"))
    annotate(cluster, "p", record(live, 0, version=2))
    cluster.set_phase("p", "Running")
    until(lambda: "because its record was written by a newer gpuslice; upgrade" in extender.log())
    assert [extender.fits(pod("probe", amount), "n") for amount in (12, 13)] == [True, False]
    assert "newer gpuslice" in Doctor().finding("cards")["problem"]


@needs_policies
@pytest.mark.usefixtures("chart")
def test_under_the_charts_policies_each_account_changes_only_its_own(cluster, cleanup):
    install("webhook.replicas=1")
    cluster.create(pod("here", ours("4Gi")))
    cluster.card("here")
    cluster.create(agent_node("other", 16))
    cluster.create(pod("there", 4, nodeName="other"))
    cluster.create(pod("unbound", **BY_HAND))

    def as_account(*token_options):
        token = tool("kubectl", "create", "token", *token_options).stdout.strip()
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"}

        def refusal(target, annotation="note", value="x"):
            kind, name = target.split("/")
            path = f"{NODES}/{name}/status" if kind == "node" else f"{PODS}/{name}"
            patch = {"metadata": {"annotations": {annotation: value}}}
            status, text = web.call(cluster.server + path, "PATCH", patch, headers, cluster.tls)
            return "" if status == 200 else text

        return refusal

    (agent_pod,) = our_pods("agent")
    bound = ["--bound-object-kind=Pod", "--bound-object-name", agent_pod["metadata"]["name"]]
    agent = as_account("gpuslice-agent", *IN_OURS, *bound)
    assert (agent("pod/here"), agent("node/node1")) == ("", "")
    until(lambda: agent("pod/there"), "the policy to take effect")
    for target in ("pod/there", "pod/unbound", "node/other"):
        assert "of node1 may change only that node and its pods" in agent(target)
    assert "names no node" in as_account("gpuslice-agent", *IN_OURS)("pod/here")

    tool("kubectl", "create", "role", "owner", "--verb=create,get,patch,update", "--resource=pods")
    tool("kubectl", "create", "rolebinding", "owner", "--role=owner", "--serviceaccount=default:default")
    cleanup.callback(tool, "kubectl", "delete", "role,rolebinding", "owner")
    owner = as_account("default")
    until_equal(lambda: owner("pod/here", value="mine"), "")
    for name, value in (("here", "{}"), ("here", None), ("unbound", "{}")):
        assert "only gpuslice may change" in owner(f"pod/{name}", PLACEMENT, value)
    assert "Forbidden" in owner("node/node1", CARDS)
