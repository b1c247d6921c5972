"""Cards that fail, hang, or cannot be shared."""

import fcntl
import json

import pytest

from harness.cluster import NODES
from harness.objects import CARDS, MEM, ON_NODE, pod, uuid
from harness.plugin import Doctor, explain, gpuslice, status
from harness.programs import inspect
from harness.relay import LOSE_REQUEST
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("no_earlier_events")

TWO = "T4:16Gi,T4:16Gi"
LONG = ["--recovery-seconds", 3600]
SHORT = ["--recovery-seconds", 1]


def can_be_reset(faults, card):
    """As nvidia-smi --gpu-reset needs: no process has the card open."""
    with open(f"{faults.path}.card{card}") as device:
        try:
            fcntl.flock(device, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def outlast_a_probation(cluster, faults):
    """The second card fails and returns, and so the first would have too."""
    faults("1 xid 61")
    until(lambda: not cluster.of_cards("healthy")[1])
    until(lambda: cluster.of_cards("healthy")[1])


@pytest.mark.threads
def test_a_hardware_xid_takes_one_card_out_and_a_programs_xid_none(cluster, start_agent, extender, faults):
    agent = start_agent(TWO, *LONG, "--ignore-xids", "61", GPUSLICE_SIM_FAULTS=faults.path)
    cluster.create(pod("resident", 2))
    assert cluster.card("resident") == uuid(0)
    faults("1 xid 61", "1 xid 109", "1 xid 63", "1 xid 94", "1 xid 69", "0 xid 79")
    cluster.node_event("GPUXid", "Card 1 (" + uuid(1) + ") reported Xid 69, which ends the program")
    until_equal(lambda: cluster.of_cards("fault"), ["it reported Xid 79", None])
    cluster.node_event("GPUUnhealthy", "Card 0 (GPU-")
    assert cluster.event("resident", "because it reported Xid 79")["reason"] == "GPUUnhealthy"
    assert "GPU0 of node1: it is out of service, because it reported Xid 79" in inspect().stderr
    assert (
        "card 0: it is out of service, because it reported Xid 79; drain the node"
        in gpuslice("status").stdout
    )
    assert Doctor().finding("cards")["fix"] == "drain the node and reboot it"
    assert (
        f'gpuslice_card_faults_total{{node="node1",UUID="{uuid(0)}",gpu="0",model="T4"}} 1'
        in agent.get("/metrics")[1]
    )

    until(lambda: not extender.fits(pod("probe", 1, {"gpuslice.io/use-cards": uuid(0)}), "node1"))
    cluster.create(pod("scheduled", 4))
    cluster.create(pod("unscheduled", 4, **ON_NODE))
    assert (cluster.card("scheduled"), cluster.card("unscheduled")) == (uuid(1), uuid(1))
    assert (cluster.pod("resident")["status"]["phase"], cluster.allocatable(MEM)) == ("Running", "32")


def test_a_card_returns_by_itself_and_later_if_it_flaps(cluster, start_agent, extender, faults):
    start_agent("T4:16Gi", *SHORT, GPUSLICE_SIM_FAULTS=faults.path)
    faults("0 lost")
    cluster.node_event("GPUUnhealthy", "it does not answer (GPU is lost). It returns after 1 s")
    until(lambda: not extender.fits(pod("probe", 1), "node1"))
    cluster.create(pod("waits", 4))
    assert explain(cluster, "waits")["reason"] == "CardsUnhealthy"
    faults("0 back")
    assert cluster.card("waits") == uuid(0)
    faults("0 xid 61")
    cluster.node_event("GPURecovered", "after 2 s without a fault")


@pytest.mark.threads
def test_a_card_that_needs_a_reset_is_let_go_once_empty_and_returns_on_the_drivers_word(
    cluster, start_agent, faults
):
    agent = start_agent(TWO, *SHORT, GPUSLICE_SIM_FAULTS=faults.path)
    cluster.create(pod("resident", 2, **ON_NODE))
    assert cluster.card("resident") == uuid(0)
    faults("0 xid 95")
    cluster.node_event("GPUUnhealthy", "nvidia-smi --gpu-reset -i 0")
    until_equal(lambda: cluster.of_cards("healthy"), [False, True])
    agent.restart()
    outlast_a_probation(cluster, faults)
    assert (cluster.of_cards("fault")[0], can_be_reset(faults, 0)) == ("it reported Xid 95", False)
    gpuslice("drain", "node1", "0")
    until(lambda: can_be_reset(faults, 0))
    assert not can_be_reset(faults, 1), "its Xids are still heard"
    faults("0 reset")
    until_equal(lambda: cluster.of_cards("healthy"), [True, True])


def test_under_an_older_driver_only_a_reboot_or_uncordon_brings_it_back(cluster, start_agent, faults):
    agent = start_agent(TWO, *SHORT, GPUSLICE_SIM_FAULTS=faults.path, GPUSLICE_SIM_DRIVER=550)
    faults("0 xid 48")
    until_equal(lambda: cluster.of_cards("healthy"), [False, True])
    assert "it returns now on your word" in gpuslice("uncordon", "node1", "0").stderr
    until_equal(lambda: cluster.of_cards("healthy"), [True, True])
    until(lambda: faults("0 xid 48") or not cluster.of_cards("healthy")[0])

    faults("0 no-access")  # The agent starts with no card at all, and must not forget.
    agent.kill()
    agent.wait_withdrawn()
    agent.start()
    until(lambda: "NVML cannot start" in cluster.record().get("fault", ""))
    faults.path.write_text("")
    agent.wait_offering()
    outlast_a_probation(cluster, faults)
    assert cluster.of_cards("fault")[0] == "it reported Xid 48"

    agent.leave()
    record = cluster.record()
    record["cards"][0]["resetID"] = "an-earlier-boot/0/1"
    cluster.call(f"{NODES}/node1", "PATCH", {"metadata": {"annotations": {CARDS: json.dumps(record)}}})
    agent.start()
    agent.wait_offering()
    assert cluster.of_cards("healthy") == [True, True]


def test_what_the_driver_holds_against_a_card_counts_though_no_xid_was_heard(cluster, start_agent, faults):
    faults("0 xid 119", "1 remap-failure")
    start_agent("A100:40Gi,A100:40Gi,A100:40Gi", GPUSLICE_SIM_FAULTS=faults.path)
    wanted = ["the driver asks for a reset", "it has failed to remap a faulty row of its memory", None]
    until_equal(lambda: cluster.of_cards("fault"), wanted)


def test_a_lost_card_affects_no_other_also_across_a_restart(cluster, start_agent, extender, faults):
    agent = start_agent(TWO, *SHORT, GPUSLICE_SIM_FAULTS=faults.path, GPUSLICE_SIM_USED_HAS_RESERVE=1)
    cluster.create(pod("resident", 10))
    assert cluster.card("resident") == uuid(0)
    faults("0 lost")
    agent.restart()
    until_equal(lambda: cluster.of_cards("healthy"), [False, True])
    outlast_a_probation(cluster, faults)
    assert json.loads(agent.get("/usage")[1])["cards"] == [{"uuid": uuid(1), "usedBytes": 0}]
    cluster.create(pod("whole", 16))
    assert cluster.card("whole") == uuid(1)
    faults("0 back")
    until_equal(lambda: cluster.of_cards("healthy"), [True, True])


def test_a_card_that_hangs_nvml_affects_no_other_also_across_a_restart(cluster, start_agent, faults):
    agent = start_agent(TWO, *SHORT, GPUSLICE_SIM_FAULTS=faults.path)
    faults("0 hung")
    until_equal(lambda: cluster.of_cards("fault"), ["it does not answer (NVML hangs)", None])
    agent.restart()
    assert cluster.of_cards("healthy") == [False, True]
    assert "Card 1" not in agent.log()
    outlast_a_probation(cluster, faults)
    faults("0 back")
    until_equal(lambda: cluster.of_cards("healthy"), [True, True])


def test_xids_are_heard_once_registering_for_them_works(cluster, start_agent, faults):
    faults("0 no-events")
    agent = start_agent("T4:16Gi", GPUSLICE_SIM_FAULTS=faults.path)
    assert "cannot listen for the Xids of card 0" in agent.log()
    faults("0 back")
    until(lambda: faults("0 xid 61") or cluster.of_cards("healthy") == [False])


def test_in_a_pod_the_agent_exits_when_nvml_no_longer_starts(cluster, start_agent, faults):
    agent = start_agent(
        "T4:16Gi", *SHORT, GPUSLICE_SIM_FAULTS=faults.path, KUBERNETES_SERVICE_HOST="127.0.0.1"
    )
    faults("0 no-access", "0 lost")
    until_equal(agent.process.poll, 1)
    agent.process = None
    assert "so that the kubelet starts it again" in agent.log()


def test_cards_that_cuda_cannot_share_are_not_offered_until_it_can(cluster, start_agent, faults):
    start_agent(
        "T4:16Gi,H100:80Gi:mig,T4:16Gi:exclusive,H100:80Gi:no-fabric", *SHORT, GPUSLICE_SIM_FAULTS=faults.path
    )
    assert (cluster.allocatable(MEM), [each["index"] for each in status()["nodes"][0]["leftOut"]]) == (
        "16",
        [1, 2, 3],
    )
    shown = gpuslice("status").stdout
    fixes = [each["fix"] for each in Doctor().findings if each["check"] == "cards"]
    for remedy, fix in zip(["-i 1 -mig 0", "-i 2 -c DEFAULT", "nvidia-fabricmanager"], fixes, strict=True):
        assert remedy in fix
        assert fix in shown
    assert "node1 card 1: it is not offered, because it is in MIG mode" in shown

    faults("3 back")
    until_equal(lambda: cluster.allocatable(MEM), "96")
    faults("0 prohibited")
    cluster.node_event("GPUUnhealthy", "its compute mode is prohibited")


def test_an_agent_that_starts_without_the_api_server_publishes_no_broken_or_excluded_card(
    cluster, start_agent, relay, faults
):
    cluster.patch_node(annotations={"gpuslice.io/exclude-cards": "2"})
    variables = {
        "GPUSLICE_SIM_FAULTS": faults.path,
        "GPUSLICE_SIM_DRIVER": 550,
        "KUBECONFIG": relay.kubeconfig,
    }
    agent = start_agent(TWO + ",T4:16Gi", **variables)
    faults("0 xid 48")
    until_equal(lambda: cluster.of_cards("healthy"), [False, True])
    agent.leave()
    relay.rule = lambda _: LOSE_REQUEST
    agent.start()
    until(lambda: agent.log().count(f"of {MEM} with the kubelet") == 2)
    relay.seen.clear()
    relay.rule = lambda _: None
    until(lambda: "afresh" in agent.log())
    agent.wait_offering()
    until_equal(lambda: cluster.allocatable(MEM), "32")
    patches = [json.loads(seen.body) for seen in relay.writes() if seen.path.endswith("/status")]
    records = [json.loads(patch["metadata"]["annotations"][CARDS]) for patch in patches]
    assert {tuple(card["healthy"] for card in record["cards"]) for record in records} == {(False, True)}
