"""MIG devices that the operator has created, each of which is a card of its own."""

import pytest

from harness.claims import cards, claiming, needs_claims
from harness.limited import on_shared_card, reports
from harness.objects import GIB, MEM, ours, pod, uuid
from harness.plugin import explain, gpuslice, status
from harness.programs import inspect
from harness.waiting import until_equal

pytestmark = pytest.mark.usefixtures("no_earlier_events")

DIVIDED = "A100:80Gi:mig=3g.40gb+2g.20gb+2g.20gb"
ISOLATED = {"gpuslice.io/isolation": "mig"}


@pytest.mark.usefixtures("cuda_images")
def test_pods_share_a_device_and_are_held_to_their_shares(cluster, start_agent, extender, tmp_path):
    agent = start_agent(DIVIDED, "--health-address", "0.0.0.0", GPUSLICE_SIM_STATE=tmp_path / "count")
    large, *small = cluster.of_cards("uuid")
    assert cluster.of_cards("model") == ["A100 MIG 3g.40gb", "A100 MIG 2g.20gb", "A100 MIG 2g.20gb"]
    assert cluster.allocatable(MEM) == "77"
    cluster.create(pod("first", ours("30Gi")))
    assert cluster.card("first") == large
    cluster.create(on_shared_card(tmp_path, "held", ours("4Gi"), "fill", cards=DIVIDED))
    assert cluster.card("held") == large
    # Without NVML's reading of the device, its context would be charged the estimate, and it would get less.
    assert reports(cluster, "held") == "got 3584 MiB on a card of 4096 MiB, then CUDA_ERROR_OUT_OF_MEMORY\n"
    cluster.event("held", f"its share of {large} is 4 GiB")
    labels = f'node="node1",UUID="{large}",gpu="0",model="A100 MIG 3g.40gb"'
    assert f"gpuslice_card_booked_bytes{{{labels}}} {34 * GIB}" in agent.get("/metrics")[1]

    cluster.create(pod("alone", ours("1Gi"), ISOLATED))
    assert cluster.card("alone") == small[0]
    (holding,) = explain(cluster, "alone")["holdings"]
    assert (holding["shareBytes"], holding["mig"]["profile"]) == (20352 << 20, "2g.20gb")
    cluster.create(pod("two", ours("1Gi", gpus=2)))
    assert explain(cluster, "two")["reason"] == "OnlyMig"
    assert [len(card["pods"]) for card in status()["nodes"][0]["cards"]] == [2, 1, 0]
    assert "0:2" in gpuslice("status").stdout
    assert "53/77" in inspect().stdout


def test_an_xid_takes_out_the_device_that_it_names_or_all(cluster, start_agent, faults):
    start_agent(DIVIDED + ",T4:16Gi", "--recovery-seconds", 3600, GPUSLICE_SIM_FAULTS=faults.path)
    faults(f"0 xid 61 gi={cluster.of_cards('mig')[1]['gpuInstance']}")
    until_equal(lambda: cluster.of_cards("healthy"), [True, False, True, True])
    cluster.node_event("GPUUnhealthy", "Card 0:1 (MIG-")
    faults("0 xid 79")
    until_equal(lambda: cluster.of_cards("healthy"), [False, False, False, True])


def test_a_cordon_closes_one_device_or_all_of_a_cards(cluster, start_agent):
    start_agent(DIVIDED)

    def states():
        return [card["state"] for card in status()["nodes"][0]["cards"]]

    gpuslice("cordon", "node1", "0:1")
    assert states() == ["healthy", "cordoned", "healthy"]
    gpuslice("uncordon", "node1", "0")
    assert states() == ["healthy"] * 3
    gpuslice("cordon", "node1", "0")
    assert cluster.node_annotations()["gpuslice.io/cordoned-cards"] == uuid(0), (
        "it must outlast these devices"
    )
    gpuslice("cordon", "node1", "0:1")
    assert cluster.node_annotations()["gpuslice.io/cordoned-cards"] == uuid(0), "the card stays closed"
    gpuslice("uncordon", "node1", "0:2")
    assert states() == ["cordoned", "cordoned", "healthy"]


def test_devices_that_come_and_go_are_followed(cluster, start_agent, extender, tmp_path):
    start_agent(DIVIDED, "--recovery-seconds", 1, GPUSLICE_SIM_STATE=tmp_path / "count")
    cluster.create(pod("resident", ours("30Gi")))
    large = cluster.card("resident")
    (tmp_path / "new").write_text("1g.10gb@0 empty\n1g.10gb@1\n")
    (tmp_path / "new").rename(tmp_path / "count.mig0")
    until_equal(
        lambda: [(each["profile"], each["device"]) for each in cluster.of_cards("mig")],
        [("3g.40gb", 0), ("1g.10gb", 1)],
    )
    assert (cluster.of_cards("uuid")[0], cluster.of_cards("healthy")) == (large, [False, True])
    cluster.delete_pod("resident")
    until_equal(lambda: cluster.of_cards("model"), ["A100 MIG 1g.10gb"])
    assert "leftOut" not in cluster.record()


@needs_claims
def test_a_claim_gets_a_share_of_a_device_but_no_isolation(cluster, claims, extender, start_dra_agent):
    start_dra_agent(DIVIDED)
    claims.pod("share", "30Gi")
    assert cluster.environment("share")["GPUSLICE_CARDS"] == cluster.of_cards("uuid")[0]
    claims.create("isolated", share=cards("1Gi"))
    cluster.create(claiming("isolated", annotations=ISOLATED))
    cluster.event("isolated", "which a ResourceClaim cannot give")
