"""Pods with several cards on nodes whose cards are linked."""

import os
import re
import shutil
import subprocess

from harness.cluster import ROOT
from harness.limited import DRIVER, LIBRARY
from harness.objects import CARDS, agent_node, hami, ours, pod, recorded_cards, uuid
from harness.plugin import explain, gpuslice, status
from harness.programs import BIN, run
from harness.waiting import until_equal

DGX1 = ",".join(["V100:32Gi"] * 8)
FOUR = ",".join(["A100:80Gi"] * 4)
BY_TWO_LINKS = [{0, 3}, {0, 4}, {1, 2}, {1, 5}, {2, 3}, {4, 7}, {5, 6}, {6, 7}]


def indexes(cluster, name):
    return {int(card[-12:]) for card in cluster.card(name).split(",")}


def test_four_pods_on_a_dgx1_all_get_pairs_with_two_links(cluster, start_agent, extender):
    start_agent(DGX1, "--simulate-links", "dgx1")
    assert len(cluster.node_annotations()[CARDS]) < 2000
    names = [f"pair-{number}" for number in range(4)]
    for name in names:
        cluster.create(pod(name, ours(gpus=2)))
    pairs = [indexes(cluster, name) for name in names]
    assert all(pair in BY_TWO_LINKS for pair in pairs), pairs
    assert set().union(*pairs) == set(range(8))

    first, second = sorted(pairs[0])
    assert f"container main are {first}-{second} NV2/" in " ".join(explain(cluster, names[0])["notes"])
    assert re.search(
        r"\n0 +0 +- +NV1/PIX +NV1/PHB +NV2/PHB +NV2/SYS +SYS", gpuslice("status", "-o", "wide").stdout
    )
    last = status()["nodes"][0]["cards"][7]
    assert (last["numaNode"], last["links"][4]) == (1, {"index": 4, "nvlinks": 2, "pcie": "PHB"})


def test_required_links_and_numa_binding_are_waited_for(cluster, start_agent, extender):
    start_agent(FOUR, "--simulate-links", "pairs", "--spellings", "hami")
    for index in (0, 3):
        cluster.create(pod(f"on-{index}", ours(), {"gpuslice.io/use-cards": uuid(index)}))
        cluster.card(f"on-{index}")
    cluster.create(pod("linked", ours(gpus=2), {"gpuslice.io/links": "required"}))
    cluster.create(pod("three", ours(gpus=3), {"gpuslice.io/links": "required"}))
    cluster.create(
        pod(
            "bound",
            hami(gpu=2, gpumem=1000),
            {"nvidia.com/numa-bind": "true", "hami.io/gpu-scheduler-policy": "topology-aware"},
        )
    )
    assert [explain(cluster, name)["reason"] for name in ("linked", "three", "bound")] == [
        "LinkedCardsTaken",
        "NoLinkedCards",
        "LinkedCardsTaken",
    ]
    cluster.delete_pod("bound")
    cluster.delete_pod("on-3")
    assert indexes(cluster, "linked") == {2, 3}


def test_a_node_with_a_linked_pair_is_chosen(cluster, extender):
    cluster.create(agent_node("a-plain", 16, 16))
    cluster.create(agent_node("b-linked", 16, 16, links=["NV4/PHB"]))
    extender.wait_for("a-plain", "b-linked")
    cluster.create(pod("pair", ours("1Gi", gpus=2)))
    assert cluster.bound_node("pair") == "b-linked"
    assert recorded_cards(cluster.pod("pair")) == {"main": [uuid(0), uuid(1)]}


def test_a_card_that_is_lost_or_excluded_takes_only_its_own_links(cluster, start_agent):
    start_agent("A100:80Gi:lost," + ",".join(["A100:80Gi"] * 3), "--simulate-links", "nvswitch")
    assert cluster.record()["links"] == ["NV12/SYS NV12/SYS", "NV12/PIX"]
    cluster.patch_node(annotations={"gpuslice.io/exclude-cards": "1"})
    until_equal(lambda: cluster.record().get("links"), ["NV12/PIX"])


def test_mistakes_in_the_simulated_layout_are_named():
    for flags, said in (
        (["--simulate", FOUR, "--simulate-links", "dgx1"], "a DGX-1 has 8 cards, not 4"),
        (["--simulate", FOUR, "--simulate-links", "ring"], "write dgx1, nvswitch or pairs"),
        (["--simulate", "A100:80Gi:mig=4g.40gb+4g.40gb"], "no room for 4g.40gb"),
        (["--simulate", "A100:40Gi:mig=3g.40gb"], "write one of 1g.5gb"),
    ):
        assert said in run("gpuslice-agent", "--list-cards", *flags).stderr


def test_the_check_of_a_real_machine_compares_devices_and_links_with_nvidia_smi(tmp_path):
    """The texts are laid out as nvidia-smi's manual and NVIDIA's MIG guide show them."""
    shutil.copytree(ROOT / "tools/check_gpu", tmp_path / "lib/check_gpu")
    shutil.copy(LIBRARY, tmp_path / "lib")
    (tmp_path / "bin").mkdir()
    shutil.copy(ROOT / "tools/gpuslice-check-gpu", tmp_path / "bin")
    (tmp_path / "bin/gpuslice-agent").symlink_to(BIN / "gpuslice-agent")
    smi = tmp_path / "bin/nvidia-smi"
    smi.write_text(f'#!/bin/sh\necho "$1" >>{tmp_path}/calls; cat "{tmp_path}/answer$1" 2>/dev/null\n')
    smi.chmod(0o755)
    variables = {
        "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": str(DRIVER),
        "GPUSLICE_SIM_CARDS": "A100:80Gi,A100:80Gi,A100:80Gi:mig=3g.40gb",
        "GPUSLICE_SIM_LINKS": "pairs",
        "GPUSLICE_SIM_STATE": str(tmp_path / "count"),
    }

    def verdicts(profile, link):
        (tmp_path / "answer-L").write_text(
            f"GPU 2: A100 (UUID: {uuid(2)})\n"
            f"  MIG {profile}     Device  0: (UUID: MIG-00000000-0000-0000-0000-000000102094)\n"
        )
        (tmp_path / "answertopo").write_text(
            "\t\x1b[4mGPU0\tGPU1\tGPU2\tNIC0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\x1b[0m\n"
            f"GPU0\t X \t{link}\tNODE\tPXB\t0-31\t0\t\tN/A\nGPU1\t{link}\t X \tNODE\tPXB\t0-31\t0\t\tN/A\n"
            "GPU2\tNODE\tNODE\t X \tPXB\t0-31\t0\t\tN/A\nNIC0\tPXB\tPXB\tPXB\t X \n\nLegend:\n"
        )
        command = [tmp_path / "bin/gpuslice-check-gpu", "--part", "layout"]
        output = subprocess.run(command, env=variables, capture_output=True, text=True).stdout
        return re.findall(r"^(\S+) +(?:MIG devices|links) +([af].*)$", output, re.MULTILINE)

    assert verdicts("3g.40gb", "NV12") == [("ok", "all 1 agree"), ("ok", "all 4 links and NUMA nodes agree")]
    wrong = verdicts("4g.40gb", "NV4")
    assert [verdict for verdict, _ in wrong] == ["FAIL", "FAIL"]
    assert wrong[1][1] == "for cards 0 and 1 the agent has NV12, and nvidia-smi NV4"
    assert {call.partition("=")[0] for call in (tmp_path / "calls").read_text().split()} == {
        "-L",
        "topo",
        "--query-gpu",
    }
