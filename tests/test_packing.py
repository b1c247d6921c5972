"""The default policy's lead, on a seeded workload of our own. Nothing here needs the cluster."""

import collections
import random

import pytest

from harness import synthetic
from harness.programs import simulate


def allocated(flags, figure, *policies):
    return [result[figure] for result in simulate(*flags, "--policy", *policies)["results"]]


@pytest.fixture
def flags(tmp_path):
    return synthetic.flags(tmp_path, synthetic.nodes(20), synthetic.pods(2500))


def test_it_leads_under_the_papers_protocol(flags):
    flags += ["--arrivals", "shuffled", "--runs", 4]
    ours, fgd, bestfit = allocated(flags, "allocatedPercentAtFullDemand", "adaptive", "fgd", "bestfit")
    assert ours > max(fgd, bestfit) + 0.5
    assert (fgd, bestfit) == pytest.approx((95.26, 95.24), abs=0.2), "a broken baseline would be easy to beat"


def test_it_leads_when_pods_come_and_go(flags):
    ours, fgd = allocated(
        [*flags, "--arrivals", "churn", "--runs", 3], "meanAllocatedPercent", "adaptive", "fgd"
    )
    assert ours > fgd


def test_it_keeps_up_when_the_large_pods_come_last(tmp_path):
    pods = sorted(synthetic.pods(1800), key=lambda row: (row[3], row[4] == 1000))
    flags = synthetic.flags(tmp_path, synthetic.nodes(20), pods)
    ours, *rivals = allocated(flags, "allocatedPercent", "adaptive", "fgd", "bestfit")
    assert ours > max(rivals) - 0.5


def test_it_leads_in_bytes_on_cards_of_several_sizes(tmp_path):
    draw = random.Random(1)
    nodes = [
        (f"n{i}", 64000, 262144, 4, "", 1024 * size - 500) for i, size in enumerate([16, 24, 40, 80] * 25)
    ]
    sizes = [3, 3, 5, 7, 7, 10, 10, 14, 18, 22, 30, 36, 60]
    pods = [
        (f"p{i}", 1000 * draw.randint(1, 6), 8192, 1, "", "", 1024 * draw.choice(sizes)) for i in range(1000)
    ]
    flags = [
        *("--nodes", synthetic.write(tmp_path / "n.csv", synthetic.NODE_HEADER + ",gpu_memory_mib", nodes)),
        *("--pods", synthetic.write(tmp_path / "p.csv", synthetic.POD_HEADER + ",gpu_memory_mib", pods)),
        *("--arrivals", "shuffled", "--runs", 4),
    ]
    ours, *rivals = allocated(flags, "allocatedPercentAtFullDemand", "adaptive", "fgd", "bestfit", "pack")
    assert ours > max(rivals) + 0.5


@pytest.mark.parametrize("policy", ["adaptive", "pack", "spread", "fgd", "bestfit", "gpushare"])
def test_no_policy_overfills_a_node_or_refuses_a_pod_that_fits(tmp_path, policy):
    nodes, pods = synthetic.nodes(3), synthetic.pods(450)
    result = simulate(*synthetic.flags(tmp_path, nodes, pods), "--policy", policy)
    placements = {each["pod"]: each for each in result["placements"]}
    taken = collections.Counter()

    def cards_with_room(node, pod):
        name, node_cpu, node_memory, node_cards, model = node
        _, cpu, memory, cards, share, models = pod
        roomy = {card for card in range(node_cards) if taken[name, card] + share <= 1000}
        has_host = taken[name, "cpu"] + cpu <= node_cpu and taken[name, "memory"] + memory <= node_memory
        return (
            roomy if has_host and len(roomy) >= cards and (not models or model in models.split("|")) else None
        )

    for pod in pods:
        options = {node[0]: cards_with_room(node, pod) for node in nodes}
        if pod[0] not in placements:
            assert set(map(repr, options.values())) == {"None"}, pod
            continue
        node, cards = placements[pod[0]]["node"], placements[pod[0]]["cards"]
        assert len(options[node] & set(cards)) == len(cards) == pod[3], pod
        taken.update(
            {(node, "cpu"): pod[1], (node, "memory"): pod[2]} | {(node, card): pod[4] for card in cards}
        )
    on_cards = sum(amount for (_, what), amount in taken.items() if isinstance(what, int))
    assert result["allocatedPercent"] == pytest.approx(on_cards / 10 / result["gpus"], abs=0.001)
    assert 20 < len(result["unplaced"]) == len(pods) - len(placements)
