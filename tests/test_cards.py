"""Cards that fail, that an operator closes or keeps back, and that other processes use."""

import pytest

from harness.objects import GIB, GPUS, MEM, NVIDIA_GPU, ON_NODE, agent_node, ours, pod, uuid
from harness.plugin import Doctor, explain, gpuslice, status
from harness.programs import inspect, run
from harness.waiting import until, until_equal

TWO = "T4:16Gi,T4:16Gi"
LONG = ["--recovery-seconds", 3600]


@pytest.fixture(autouse=True)
def no_earlier_events(cluster):
    """The node's would outlive a test, and pass for the next one's."""
    cluster.call("/api/v1/namespaces/default/events?fieldSelector=involvedObject.uid=node1", "DELETE")


@pytest.fixture
def faults(tmp_path):
    """The stand-in driver's file of faults. Calling it adds one."""

    def add(line):
        with add.path.open("a") as file:
            file.write(line + "\n")

    add.path = tmp_path / "faults"
    return add


def of_cards(cluster, member):
    return [card.get(member) for card in cluster.record()["cards"]]


def is_pinned_to(card):
    return {"gpuslice.io/use-cards": uuid(card)}


@pytest.mark.threads
def test_f8_a_hardware_xid_takes_one_card_out_and_an_application_xid_none(
    cluster, start_agent, extender, faults
):
    agent = start_agent(TWO, *LONG, "--ignore-xids", "94", GPUSLICE_SIM_FAULTS=faults.path)
    cluster.create(pod("resident", 2))
    assert cluster.card("resident") == uuid(0)
    for line in ("1 xid 13", "1 xid 31", "1 xid 94", "0 xid 79"):
        faults(line)
    until_equal(lambda: of_cards(cluster, "fault"), ["it reported Xid 79", None])
    cluster.node_event("GPUUnhealthy", "Card 0 (GPU-")
    assert cluster.event("resident", "because it reported Xid 79")["reason"] == "GPUUnhealthy"
    assert "GPU0 of node1: it is out of service, because it reported Xid 79" in inspect().stderr
    assert "node1 card 0: it is out of service, because it reported Xid 79" in gpuslice("status").stdout

    until(lambda: not extender.fits(pod("probe", 1, is_pinned_to(0)), "node1"))
    cluster.create(pod("scheduled", 4))
    cluster.create(pod("unscheduled", 4, **ON_NODE))
    assert (cluster.card("scheduled"), cluster.card("unscheduled")) == (uuid(1), uuid(1))
    assert (cluster.pod("resident")["status"]["phase"], cluster.allocatable(MEM)) == ("Running", "32")

    agent.restart()
    assert of_cards(cluster, "healthy") == [False, True], "a restart is no way back"


def test_f8_a_card_returns_by_itself_and_later_if_it_flaps(cluster, start_agent, extender, faults):
    start_agent("T4:16Gi", "--recovery-seconds", 1, GPUSLICE_SIM_FAULTS=faults.path)
    faults("0 lost")
    cluster.node_event("GPUUnhealthy", "it does not answer (GPU is lost). It returns after 1 s")
    until(lambda: not extender.fits(pod("probe", 1), "node1"))
    cluster.create(pod("waits", 4))
    assert explain(cluster, "waits")["reason"] == "CardsUnhealthy"
    faults("0 back")
    assert cluster.card("waits") == uuid(0)
    faults("0 xid 48")
    cluster.node_event("GPURecovered", "after 2 s without a fault")


def test_a_card_that_is_lost_across_a_restart_keeps_its_pods_to_itself(
    cluster, start_agent, extender, faults
):
    agent = start_agent(TWO, "--recovery-seconds", 1, GPUSLICE_SIM_FAULTS=faults.path)
    cluster.create(pod("resident", 10))
    assert cluster.card("resident") == uuid(0)
    faults("0 lost")
    agent.restart()
    until_equal(lambda: of_cards(cluster, "healthy"), [False, True])
    cluster.create(pod("whole", 16))
    assert cluster.card("whole") == uuid(1)
    faults("0 back")
    until_equal(lambda: of_cards(cluster, "healthy"), [True, True])


def test_cordon_closes_one_card_live_and_uncordon_wakes_who_waits(cluster, start_agent, extender):
    agent = start_agent(TWO)
    cluster.create(pod("resident", 2))
    assert cluster.card("resident") == uuid(0)
    assert gpuslice("cordon", "node1", "0").stdout == f"card 0 ({uuid(0)}) of node1 cordoned\n"
    until(lambda: not extender.fits(pod("probe", 1, is_pinned_to(0)), "node1"))
    until(lambda: "card 0 is cordoned" in agent.log())
    assert [card["health"] for card in status()["nodes"][0]["cards"]] == ["closed", "healthy"]
    assert Doctor().finding("cards")["fix"] == "kubectl gpuslice uncordon node1 0"
    cluster.create(pod("unscheduled", 12, **ON_NODE))
    assert cluster.card("unscheduled") == uuid(1)
    cluster.create(pod("waits", 8))
    cluster.event("waits", "the most free on one card is 4 GiB")
    gpuslice("uncordon", "node1", uuid(0).lower())
    assert cluster.card("waits") == uuid(0)
    assert "gpuslice.io/cordoned-cards" not in cluster.node_annotations()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a"], "give a node and a card's index"),
        (["a", "2"], 'a has no card "2"'),
        (["b", "0"], 'nodes "b" not found'),
    ],
)
def test_cordon_names_a_mistake_and_changes_nothing(cluster, arguments, message):
    cluster.create(agent_node("a", 16, 16))
    assert message in gpuslice("cordon", *arguments, check=False).stderr
    assert "gpuslice.io/cordoned-cards" not in cluster.node_annotations("a")


def test_f20_excluded_cards_are_left_to_another_plugin(cluster, start_agent, start_other_plugin, extender):
    start_other_plugin(NVIDIA_GPU, "nvidia-gpu.sock", [uuid(2), uuid(3)], lambda *_: {})
    agent = start_agent(",".join(["T4:16Gi"] * 4), "--exclude-cards", f"2, {uuid(3)}")
    until_equal(lambda: (cluster.allocatable(MEM), cluster.allocatable(GPUS)), ("32", "512"))
    for name in ("a", "b"):
        cluster.create(pod(name, 16))
    assert {cluster.card("a"), cluster.card("b")} == {uuid(0), uuid(1)}
    cluster.create(pod("c", 1))
    cluster.event("c", "the most free on one card is 0 GiB")
    assert (cluster.allocatable(NVIDIA_GPU), Doctor().checks["other-plugins"]["outcome"]) == ("2", "ok")

    cluster.delete_pod("c")
    cluster.patch_node(annotations={"gpuslice.io/exclude-cards": "3"})
    until_equal(lambda: cluster.allocatable(MEM), "48")
    agent.wait_ready()
    assert "of the same cards" in Doctor().finding("other-plugins")["problem"]


def test_a_card_that_is_excluded_under_a_pod_leaves_when_the_pod_has(cluster, start_agent, extender):
    start_agent(TWO)
    cluster.create(pod("resident", 2))
    assert cluster.card("resident") == uuid(0)
    cluster.patch_node(annotations={"gpuslice.io/exclude-cards": "0"})
    until_equal(lambda: of_cards(cluster, "maxPods"), [0, None])
    until(lambda: not extender.fits(pod("probe", 1, is_pinned_to(0)), "node1"))
    assert extender.used("node1") == [2, 0]
    cluster.delete_pod("resident")
    until_equal(lambda: (of_cards(cluster, "uuid"), cluster.allocatable(MEM)), ([uuid(1)], "16"))


def test_a_nodes_annotations_set_its_reserve_and_cap(cluster, start_agent, extender):
    cluster.patch_node(
        annotations={"gpuslice.io/reserve-memory": " 2 GiB", "gpuslice.io/max-pods-per-card": "2"}
    )
    agent = start_agent("T4:16Gi", "--reserve-memory", "1Gi", "--max-pods-per-card", 5)
    assert (of_cards(cluster, "bytes"), of_cards(cluster, "maxPods")) == ([14 * GIB], [2])
    for name in ("a", "b"):
        cluster.create(pod(name, 1))
        cluster.card(name)
    cluster.create(pod("third", 1))
    assert explain(cluster, "third")["reason"] == "PodsCapped"
    cluster.create(pod("unscheduled", 1, **ON_NODE))
    assert "already have 2 pods each" in cluster.admission_failure("unscheduled")
    cluster.delete_pod("a")
    assert cluster.card("third") == uuid(0)

    cluster.patch_node(annotations={"gpuslice.io/reserve-memory": "2"})
    agent.wait_unready("gpuslice.io/reserve-memory takes a size with its unit")
    assert (of_cards(cluster, "bytes"), cluster.allocatable(MEM)) == ([14 * GIB], "14")


@pytest.mark.parametrize("flag", ["--exclude-cards=first", "--ignore-xids=x", "--max-pods-per-card=-1"])
def test_a_wrong_flag_is_named(flag):
    result = run("gpuslice-agent", "--node-name=n", flag)
    assert (result.returncode, flag.split("=")[0] in result.stderr) == (2, True)


@pytest.mark.parametrize("is_subtracted", [False, True])
def test_foreign_memory_is_reported_and_our_pods_is_not_counted_twice(
    cluster, start_agent, extender, take_memory, tmp_path, is_subtracted
):
    agent = start_agent(
        "H200:16Gi", f"--subtract-foreign-memory={is_subtracted}", GPUSLICE_SIM_STATE=tmp_path / "cards"
    )
    cluster.create(pod("ours", ours("6Gi")))
    take_memory("ours", agent, "most=3Gi")
    stranger = take_memory(None, agent, "most=4Gi")
    foreign = 4864 << 20  # With its context of 520 MiB, rounded up to 256.
    until_equal(lambda: of_cards(cluster, "foreignBytes"), [foreign])
    cluster.node_event("GPUForeignMemory", "in use by processes that are not gpuslice's pods")
    assert "processes outside gpuslice hold 4864 MiB" in Doctor().finding("cards")["problem"]
    assert status()["summary"]["freeBytes"] == 10 * GIB - foreign * is_subtracted

    until_equal(lambda: extender.fits(pod("probe", 8), "node1"), not is_subtracted)
    cluster.create(pod("next", 8))
    stranger.kill()
    assert cluster.card("next") == uuid(0)
    until_equal(lambda: of_cards(cluster, "foreignBytes"), [None])
