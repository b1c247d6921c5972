"""MIG instances that the agent creates for pods, and destroys afterwards."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.cluster import CTR, tool
from harness.limited import DRIVER, STATE
from harness.objects import BY_HAND, MEMORY, ON_NODE, PLACEMENT, hami, ours, pod, uuid
from harness.plugin import explain, gpuslice, status
from harness.release import install, needs_the_webhook
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("no_earlier_events")

CARD = "A100:80Gi:mig"
RECORDS = STATE.parent / "mig"
RECORD = RECORDS / "node1.json"


def isolated(name, memory, **spec):
    return pod(name, ours(memory), {"gpuslice.io/isolation": "mig"}, **spec)


class MigCard:
    """The stand-in's first card, as the operator sees and changes it."""

    def __init__(self, folder):
        self.state = folder / "count"
        self.file = folder / "count.mig0"

    def instances(self):
        return sorted(self.file.read_text().splitlines()) if self.file.exists() else []


@pytest.fixture
def card(tmp_path, kubelet, cleanup):
    cleanup.callback(shutil.rmtree, RECORDS, ignore_errors=True)
    return MigCard(tmp_path)


@pytest.fixture
def start(start_agent, card, faults):
    def on_demand(cards=CARD):
        variables = {"GPUSLICE_SIM_STATE": card.state, "GPUSLICE_SIM_FAULTS": faults.path}
        return start_agent(cards, "--mig-on-demand", "all", "--recovery-seconds", 1, **variables)

    return on_demand


def foreign_slices(cluster):
    return cluster.record()["onDemandCards"][0]["mig"].get("foreignSlices", 0)


def recorded():
    return json.loads(RECORD.read_text())["instances"]


def bind_by_hand(cluster, manifest, card):
    metadata = cluster.create(manifest)["metadata"]
    record = {"version": 1, "uid": metadata["uid"], "containers": {"main": [card]}, "exclusive": True}
    binding = {
        "metadata": {"name": metadata["name"], "annotations": {PLACEMENT: json.dumps(record)}},
        "target": {"name": "node1"},
    }
    cluster.call(f"/api/v1/namespaces/default/pods/{metadata['name']}/binding", "POST", binding)


def reboot(agent, card, *afterwards):
    """As far as the card and the agent can tell."""
    agent.kill()
    agent.wait_withdrawn()
    card.file.write_text("".join(line + "\n" for line in afterwards))
    earlier = {key: entry | {"bootID": "earlier"} for key, entry in recorded().items()}
    RECORD.write_text(json.dumps({"version": 1, "instances": earlier}))


@pytest.mark.threads
def test_each_pod_gets_the_smallest_instance_for_as_long_as_it_runs(cluster, start, extender, card):
    agent = start()
    tool("kubectl", "apply", "-f", "examples/isolated.yaml")
    variables = cluster.environment("isolated")
    assert variables["GPUSLICE_CARDS"].startswith("MIG-")
    assert variables["GPUSLICE_MEMORY_BYTES"] == str(40832 << 20)
    assert json.loads(cluster.annotations("isolated")[PLACEMENT])["containers"] == {
        "main": [f"{uuid(0)}/3g.40gb@4"]
    }
    cluster.create(isolated("small", "5Gi"))
    assert (
        cluster.environment("small")["NVIDIA_VISIBLE_DEVICES"]
        == cluster.card("small")
        != variables["GPUSLICE_CARDS"]
    )
    assert card.instances() == ["1g.10gb@0", "3g.40gb@4"]
    assert "default/isolated (3g.40gb@4)" in gpuslice("status").stdout
    assert status()["summary"]["largestFitBytes"] == 20352 << 20

    cluster.create(isolated("blocked", "30Gi"))
    waiting = explain(cluster, "blocked")
    assert waiting["reason"] == "MigTaken"
    assert "profile 3g.40gb" in waiting["cause"]
    assert "has 1g.10gb at slice 0, 3g.40gb at slice 4, which leaves room for 2g.20gb" in waiting["cause"]
    cluster.create(pod("ordinary", ours("1Gi")))
    assert explain(cluster, "ordinary")["reason"] == "OnlyMig"
    refused = gpuslice("resize", "small", "--memory", "2Gi", check=False)
    assert "it has a MIG instance, whose size cannot change" in refused.stderr

    agent.restart()
    cluster.delete_pod("isolated")
    assert cluster.environment("blocked")["GPUSLICE_MIG_INSTANCES"] == f"{uuid(0)}/3g.40gb@4"
    assert agent.log().count("destroyed the MIG instance 3g.40gb at slice 4") == 1, "it is not passed on"
    for name in ("small", "blocked"):
        cluster.delete_pod(name)
    until_equal(lambda: (card.instances(), recorded()), ([], {}))


def test_a_pod_that_asks_for_isolation_never_runs_without(cluster, start_agent, extender):
    start_agent("A100:80Gi")
    cluster.create(isolated("waits", "5Gi"))
    assert explain(cluster, "waits")["reason"] == "NoMig"
    cluster.create(isolated("unscheduled", "5Gi", **ON_NODE))
    assert "needs a MIG instance" in cluster.admission_failure("unscheduled")
    bind_by_hand(cluster, isolated("forged", "5Gi", **BY_HAND), uuid(0))
    assert "needs a MIG instance" in cluster.admission_failure("forged")


def test_a_quota_counts_the_instance_and_not_the_request(cluster, start, extender, quota):
    start()
    quota({MEMORY: "30Gi"})
    until(lambda: not extender.fits(isolated("probe", "21Gi"), "node1"))
    cluster.create(isolated("over", "21Gi"))
    assert "needs 40832 MiB of GPU memory" in explain(cluster, "over")["cause"]
    cluster.create(isolated("within", "19Gi"))
    assert cluster.card("within").startswith("MIG-")


def test_an_instance_that_is_not_ours_or_is_in_use_is_left_alone(cluster, start, extender, card, cleanup):
    agent = start("A100:80Gi:mig=3g.40gb")
    assert foreign_slices(cluster) == 0xF0
    cluster.create(isolated("whole", "70Gi"))
    assert "ask an operator to destroy them" in explain(cluster, "whole")["remedy"]
    cluster.delete_pod("whole")
    cluster.create(isolated("tenant", "30Gi"))
    variables = {
        "GPUSLICE_SIM_CARDS": CARD,
        "GPUSLICE_SIM_STATE": card.state,
        "GPUSLICE_CARDS": cluster.card("tenant"),
    }
    lingers = cleanup.enter_context(
        subprocess.Popen([DRIVER / "fill", "most=1Gi", "then=wait"], env=variables, stdout=subprocess.PIPE)
    )
    cleanup.callback(lingers.kill)
    assert lingers.stdout.readline().startswith(b"got 1024 MiB on a card of 40832 MiB")
    cluster.delete_pod("tenant")
    until_equal(lambda: foreign_slices(cluster), 0xFF)
    assert card.instances() == ["3g.40gb@0", "3g.40gb@4"]
    # A pod that was booked there meanwhile waits for the process to end.
    bind_by_hand(cluster, isolated("next", "30Gi", **BY_HAND), f"{uuid(0)}/3g.40gb@0")
    until(lambda: "waiting for room that an ending pod may free: pod default/next" in agent.log())
    lingers.kill()
    assert cluster.environment("next")["GPUSLICE_MIG_INSTANCES"] == f"{uuid(0)}/3g.40gb@0"
    cluster.delete_pod("next")
    until_equal(lambda: (card.instances(), foreign_slices(cluster)), (["3g.40gb@4"], 0xF0))

    # A card that is taken back shows its devices as any other does.
    cluster.patch_node(annotations={"gpuslice.io/mig-on-demand": ""})
    until_equal(lambda: cluster.of_cards("model"), ["A100 MIG 3g.40gb"])


@pytest.mark.parametrize(
    ("step", "by_then"),
    [
        ("before-gpu-instance", []),
        ("before-compute-instance", ["3g.40gb@4 empty"]),
        ("after-compute-instance", ["3g.40gb@4"]),
    ],
)
def test_a_crash_while_creating_leaks_nothing(cluster, start, card, faults, step, by_then):
    agent = start()
    faults(f"0 stall-{step}")
    cluster.create(isolated("unlucky", "30Gi", **ON_NODE))
    until_equal(lambda: (card.instances(), len(recorded())), (by_then, 1))
    agent.kill()
    cluster.admission_failure("unlucky")
    agent.wait_withdrawn()
    faults("0 back")
    agent.start()
    until_equal(lambda: (card.instances(), recorded()), ([], {}))


def test_a_crash_while_destroying_leaks_nothing(cluster, start, card, faults):
    agent = start()
    cluster.create(isolated("brief", "30Gi", **ON_NODE))
    cluster.card("brief")
    faults("0 stall-before-destroy")
    cluster.delete_pod("brief")
    until_equal(card.instances, ["3g.40gb@4 empty"])
    agent.kill()
    agent.wait_withdrawn()
    faults("0 back")
    agent.start()
    until_equal(lambda: (card.instances(), recorded()), ([], {}))


def test_after_a_reboot_instances_return_for_their_pods_and_no_others_are_touched(cluster, start, card):
    agent = start()
    for name, memory in (("stays", "30Gi"), ("goes", "5Gi")):
        cluster.create(isolated(name, memory, **ON_NODE))
        cluster.card(name)
    reboot(agent, card, "1g.10gb@0")  # The operator's own, where ours was.
    cluster.delete_pod("goes")
    agent.start()
    agent.wait_offering()
    assert card.instances() == ["1g.10gb@0", "3g.40gb@4"]
    assert [entry["uuid"] for entry in recorded().values()] == [cluster.card("stays")]

    reboot(agent, card)
    agent.variables["GPUSLICE_SIM_MIG_GENERATION"] = "2"
    agent.start()
    cluster.node_event("GPUInstanceChanged", f"in place of {cluster.card('stays')}")
    cluster.delete_pod("stays")
    until_equal(card.instances, [])


def test_a_crash_while_restoring_does_not_hide_a_changed_uuid(cluster, start, card, faults):
    agent = start()
    cluster.create(isolated("stays", "30Gi", **ON_NODE))
    given = cluster.card("stays")
    reboot(agent, card)
    agent.variables["GPUSLICE_SIM_MIG_GENERATION"] = "2"
    faults("0 stall-after-compute-instance")
    agent.start()
    until_equal(card.instances, ["3g.40gb@4"])
    agent.kill()
    faults("0 back")
    agent.start()
    cluster.node_event("GPUInstanceChanged", f"in place of {given}")


def test_instances_return_when_mig_mode_does_after_a_reboot(cluster, start, card, faults):
    agent = start()
    for name, memory in (("stays", "30Gi"), ("goes", "5Gi")):
        cluster.create(isolated(name, memory, **ON_NODE))
        cluster.card(name)
    reboot(agent, card)
    faults("0 mig-off")
    agent.start()
    agent.wait_offering()
    cluster.delete_pod("goes")
    until_equal(lambda: [entry["givenUUID"] for entry in recorded().values()], [cluster.card("stays")])
    faults("0 back")
    until_equal(card.instances, ["3g.40gb@4"])


def test_a_lost_card_that_is_taken_back_does_not_keep_the_others_from_being_offered(cluster, start, faults):
    agent = start(CARD + ",T4:16Gi")
    faults("0 lost")
    cluster.node_event("GPUUnhealthy", "it does not answer")
    cluster.patch_node(annotations={"gpuslice.io/mig-on-demand": ""})
    until_equal(lambda: cluster.of_cards("healthy"), [False, True])
    agent.wait_offering()
    cluster.create(pod("ordinary", ours("1Gi"), **ON_NODE))
    assert (cluster.card("ordinary"), agent.log().count("offering the cards afresh")) == (uuid(1), 1)


def test_a_mistake_in_another_annotation_leaves_the_card_open(cluster, start, extender):
    agent = start()
    cluster.patch_node(annotations={"gpuslice.io/reserve-memory": "lots"})
    until(lambda: "going on as before" in agent.log())
    gpuslice("cordon", "node1", "0")  # The agent shows that it has read the annotations since.
    until(lambda: "card 0 is cordoned" in agent.log())
    gpuslice("uncordon", "node1", "0")
    until(lambda: "card 0 is open again" in agent.log())
    cluster.create(isolated("tenant", "5Gi"))
    assert cluster.card("tenant").startswith("MIG-")


def test_a_running_pod_keeps_its_instance_when_a_repeated_allocate_fails(cluster, start):
    agent = start()
    cluster.create(isolated("tenant", "30Gi", **ON_NODE, restartPolicy="Always"))
    given = cluster.card("tenant")
    registrations = agent.log().count("with the kubelet")
    cluster.restart_kubelet(forgetting_devices=True)
    until(lambda: agent.log().count("with the kubelet") > registrations)
    agent.wait_offering()
    obstacle = RECORD.with_suffix(".json.new")  # The record cannot be written while this is there.
    obstacle.mkdir()
    task = cluster.pod("tenant")["status"]["containerStatuses"][0]["containerID"].split("/")[-1]
    tool(*CTR, "tasks", "kill", "--signal", "KILL", task)
    until(lambda: "refused an Allocate: cannot write" in agent.log())
    obstacle.rmdir()
    until(lambda: cluster.pod("tenant")["status"]["containerStatuses"][0]["restartCount"] == 1)
    assert (cluster.card("tenant"), agent.log().count("destroyed the MIG instance")) == (given, 0)


def test_a_card_with_pods_stays_closed_while_the_agent_lacks_the_privilege(cluster, start):
    agent = start(CARD + ",T4:16Gi")
    cluster.create(isolated("tenant", "5Gi", **ON_NODE))
    cluster.card("tenant")
    agent.variables["GPUSLICE_SIM_UNPRIVILEGED"] = "1"
    agent.restart()
    cluster.node_event("GPUUnhealthy", "NVML lists no profile")
    assert "GPURecovered" not in [event["reason"] for event in cluster.events("node1")]


def test_an_agent_without_privilege_says_what_it_lacks(launch_agent, card):
    agent = launch_agent(
        "--simulate", CARD, "--mig-on-demand", "0", GPUSLICE_SIM_STATE=card.state, GPUSLICE_SIM_UNPRIVILEGED=1
    )
    agent.wait_unready("set the chart's mig.enabled")


@needs_the_webhook
@pytest.mark.usefixtures("chart")
def test_pods_that_were_written_for_hami_and_for_nvidias_plugin(cluster, card, cleanup):
    cleanup.callback(Path("/run/gpuslice-example/count.mig0").unlink, missing_ok=True)
    install(
        "simulate=A100:40Gi:mig",
        "spellings={hami}",
        "mig.enabled=true,mig.onDemand=0,mig.resourceNames=true",
        "webhook.replicas=1",
    )
    by_mode = {"nvidia.com/vgpu-mode": "mig", "hami.io/gpu-scheduler-policy": "binpack"}
    cluster.create(pod("by-name", {"nvidia.com/mig-3g.20gb": 1}))
    assert cluster.environment("by-name")["GPUSLICE_MIG_INSTANCES"] == f"{uuid(0)}/3g.20gb@4"
    cluster.create(pod("by-mode", hami(gpu=2, gpumem=8000), by_mode))
    variables = cluster.environment("by-mode")
    assert sorted(variables["GPUSLICE_MIG_INSTANCES"].split(",")) == [
        f"{uuid(0)}/1g.10gb@{start}" for start in (0, 2)
    ]
    assert len(set(variables["NVIDIA_VISIBLE_DEVICES"].split(","))) == 2
    mixed = pod("mixed", {"nvidia.com/mig-3g.20gb": 1, "nvidia.com/mig-1g.5gb": 1})
    assert "beside another GPU resource" in tool("kubectl", "create", "-f-", given=mixed, check=False).stderr
