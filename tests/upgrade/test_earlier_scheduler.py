"""The earlier release's scheduler on the node records of today's agent, as in the middle of an upgrade.

GPUSLICE_EARLIER_PACKAGE names the folder of that release.
"""

import os
import tarfile
from pathlib import Path

import pytest

from harness import programs
from harness.objects import ours, pod, uuid


@pytest.fixture
def start_earlier_extender(tmp_path, monkeypatch, supervise):
    (archive,) = Path(os.environ["GPUSLICE_EARLIER_PACKAGE"]).glob("gpuslice-*-linux-amd64.tar.gz")
    with tarfile.open(archive) as package:
        package.extractall(tmp_path, filter="tar")

    def start():
        monkeypatch.setattr(programs, "DAEMONS", next(tmp_path.glob("*/bin")))
        return supervise(programs.Extender()).wait_ready()

    return start


def test_it_places_pods_on_linked_cards(cluster, start_agent, start_earlier_extender):
    start_agent(",".join(["V100:32Gi"] * 8), "--simulate-links", "dgx1")
    assert len(cluster.record()["links"]) == 7
    extender = start_earlier_extender()
    cluster.create(pod("pair", ours("20Gi", gpus=2)))
    assert cluster.card("pair") == f"{uuid(0)},{uuid(1)}"
    assert extender.used("node1") == [20, 20, 0, 0, 0, 0, 0, 0]


def test_it_takes_mig_devices_for_cards_and_skips_an_on_demand_card(
    cluster, start_agent, start_earlier_extender
):
    start_agent("A100:80Gi:mig=3g.40gb+2g.20gb,A100:80Gi:mig,T4:16Gi", "--mig-on-demand", "1")
    large, small, whole = cluster.of_cards("uuid")
    assert len(cluster.record()["onDemandCards"]) == 1
    extender = start_earlier_extender()
    for name, memory, card in (("a", "30Gi", large), ("b", "18Gi", small), ("c", "12Gi", whole)):
        cluster.create(pod(name, ours(memory)))
        assert cluster.card(name) == card
    assert not extender.fits(pod("d", ours("12Gi")), "node1")
