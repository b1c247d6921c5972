"""`kubectl gpuslice simulate` with moves, priorities, counts and dates, and its search for a fleet."""

import json
import os

import pytest

from harness import synthetic
from harness.objects import agent_node, ours, pod, running, workload
from harness.programs import run, simulate

NODES = "sn,cpu_milli,memory_mib,gpu"
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli"
TYPES = f"{NODES},price\none,8000,32768,1,1.00\nfour,48000,196608,4,3.50\neight,96000,393216,8,9\n"


@pytest.fixture
def files(tmp_path):
    """Writes each text, and gives it to the flag of its name."""

    def write(**texts):
        for name, text in texts.items():
            (tmp_path / name).write_text(text)
        return [each for name in texts for each in ("--" + name.replace("_", "-"), tmp_path / name)]

    return write


def fleet_of(result):
    return {each["type"]: each["nodes"] for each in result["fleet"]["types"]}


def test_a_move_is_listed_and_the_placements_keep_the_first_place(files):
    flags = files(
        nodes=f"{NODES}\na,0,0,1\nb,0,0,1\n", pods=f"{PODS}\np,0,0,1,300\nq,0,0,1,400\nlarge,0,0,1,900\n"
    )
    flags += ["--policy", "spread"]
    assert simulate(*flags)["unplaced"] == ["large"]
    result = simulate(*flags, "--defragment")
    assert result["moves"] == [{"for": "large", "pod": "p", "node": "b", "cards": [0]}]
    assert [(each["pod"], each["node"]) for each in result["placements"]] == [
        ("p", "a"),
        ("q", "b"),
        ("large", "a"),
    ]


def test_moves_gain_allocation_within_their_budget_and_move_no_pod_twice(tmp_path):
    flags = [*synthetic.flags(tmp_path, synthetic.nodes(5), synthetic.pods(1000)), "--arrivals", "churn"]
    without, result = simulate(*flags), simulate(*flags, "--defragment")
    assert result["meanAllocatedPercent"] > without["meanAllocatedPercent"] + 0.5
    moved = [each["pod"] for each in result["moves"]]
    assert len(set(moved)) == len(moved) <= 0.05 * result["placed"]


def test_no_move_overbooks_a_card_even_for_a_moment(tmp_path):
    rows = synthetic.pods(800)
    result = simulate(
        *synthetic.flags(tmp_path, synthetic.nodes(5), rows), "--policy", "spread", "--defragment"
    )
    shares, places, booked = {row[0]: row[4] for row in rows}, {}, {}

    def put(entry):
        for card in entry["cards"]:
            booked[entry["node"], card] = booked.get((entry["node"], card), 0) + shares[entry["pod"]]
            assert booked[entry["node"], card] <= 1000, entry
        old = places.get(entry["pod"], {"cards": []})
        for card in old["cards"]:
            booked[old["node"], card] -= shares[entry["pod"]]
        places[entry["pod"]] = entry

    for placement in result["placements"]:
        for move in result["moves"]:
            if move["for"] == placement["pod"]:
                put(move)
        put(placement)
    assert len(result["moves"]) > 10


def test_a_cluster_that_is_sampled_still_fills_its_last_card(files):
    result = simulate(
        *files(nodes=f"{NODES},count\nn,0,0,1,2000\n", pods=f"{PODS},count\np,0,0,1,500,4001\n")
    )
    assert (result["nodes"], result["unplaced"], result["allocatedPercent"]) == (2000, ["p-4000"], 100)


def test_the_most_important_pods_go_first_or_evict(files):
    header = f"{PODS},Priority,creation_time,deletion_time"
    flags = files(nodes=f"{NODES}\na,0,0,1\n", pods=f"{header}\nlow,0,0,1,600,-5,0,\nhigh,0,0,1,600,10,1,\n")
    assert simulate(*flags)["unplaced"] == ["low"]
    assert simulate(*flags, "--departures")["evictedPods"] == ["low"]


def test_a_manifest_has_the_priority_of_its_class(files):
    manifests = [
        workload("Deployment", "plain", ours()),
        workload("Deployment", "urgent", ours(), {"priorityClassName": "urgent"}),
        {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": "urgent"},
            "value": 9,
        },
    ]
    flags = files(nodes=f"{NODES}\na,0,0,1\n", pods="\n---\n".join(map(json.dumps, manifests)))
    assert simulate(*flags)["unplaced"] == ["plain-0"]


@pytest.mark.parametrize(
    ("start", "end", "later"),
    [
        ("2026-01-31T09:00:00Z", "2026-01-31T12:00:00+02:00", "2026-01-31T10:00:00.5Z"),
        ("2026-01-31", "2026-01-31 10:00", "2026/01/31 10:00:00"),
        ("31.01.2026", "01.02.2026 08:00", "1.2.2026 8:00"),
        ("31/1/2026", "2/3/2026", "3/3/2026"),
        ("1/31/2026 9:00 AM", "3/2/2026 11:00 AM", "3/2/2026 1:00 PM"),
        ("31 Jan 2026", "1 Feb 2026", "2-Feb-2026"),
    ],
)
def test_dates_are_read_as_people_write_them(files, start, end, later):
    def unplaced(deleted, created):
        pods = (
            f"{PODS},creation_time,deletion_time\np,0,0,1,1000,{start},{deleted}\nq,0,0,1,1000,{created},\n"
        )
        return simulate(*files(nodes=f"{NODES}\na,0,0,1\n", pods=pods), "--departures")["unplaced"]

    assert (unplaced(end, later), unplaced(later, start)) == ([], ["q"])


def test_a_date_that_could_be_either_is_refused(files):
    pods = f"{PODS},creation_time,deletion_time\np,0,0,1,1000,2/3/2026,\n"
    result = run(
        "kubectl-gpuslice", "simulate", *files(nodes=f"{NODES}\na,0,0,1\n", pods=pods), "--departures"
    )
    assert "line 2, column creation_time" in result.stderr
    assert "whether the day or the month comes first" in result.stderr


def test_the_cheapest_fleet_mixes_types_and_the_smallest_does_not(files):
    flags = files(node_types=TYPES, pods=f"{PODS},count\np,4000,8192,1,600,5\n")
    cheapest = simulate(*flags)
    assert (fleet_of(cheapest), cheapest["fleet"]["price"], cheapest["fleet"]["proven"]) == (
        {"one": 1, "four": 1},
        4.5,
        True,
    )
    assert cheapest["unplaced"] == []
    assert fleet_of(simulate(*flags, "--minimize", "nodes")) == {"eight": 1}


def test_a_fleet_counts_the_nodes_there_are_what_can_be_had_and_departures(files):
    pods = f"{PODS},count,creation_time,deletion_time\np,0,0,1,1000,5,0,5\nq,0,0,1,1000,5,5,\n"
    types = f"{NODES},price,count\none,0,0,1,$1,2\nfour,0,0,4,$5,\n"
    flags = files(nodes=f"{NODES}\nold,0,0,1\n", node_types=types, pods=pods)
    assert fleet_of(simulate(*flags)) == {"one": 1, "four": 2}
    assert fleet_of(simulate(*flags, "--departures")) == {"four": 1}


def test_a_spreadsheets_error_is_not_read_as_a_price(files):
    flags = files(node_types=f"{NODES},price\none,0,0,1,#DIV/0!\n", pods=f"{PODS}\np,0,0,1,500\n")
    assert 'column price has "#DIV/0!"' in run("kubectl-gpuslice", "simulate", *flags).stderr


def test_a_pod_that_no_type_holds_is_named_and_the_others_get_their_fleet(files):
    flags = files(node_types=TYPES, pods=f"{PODS}\nwide,0,0,16,1000\np,0,0,1,500\n")
    result = run("kubectl-gpuslice", "simulate", *flags)
    assert (result.returncode, "no type of node holds: wide" in result.stderr) == (1, True)
    assert "Total  1      1     1.00" in result.stdout


def test_the_live_clusters_pods_get_a_fleet(cluster, files):
    cluster.create(agent_node("n", 16))
    cluster.create(running("runs", 10, "n", 0))
    cluster.create(pod("waits", 10, schedulerName="none"))
    flags = [
        *files(node_types=f"{NODES},gpu_memory_mib\nt4,0,0,1,16384\n"),
        "--live-pods",
        "--kubeconfig",
        os.environ["KUBECONFIG"],
    ]
    assert fleet_of(simulate(*flags)) == {"t4": 2}
    added = simulate(*flags, "--live")
    assert (fleet_of(added), added["placements"][0]["pod"]) == ({"t4": 1}, "default/waits")
