"""What `kubectl gpuslice simulate` reads and prints."""

import json
import os
from xml.etree import ElementTree

import pytest

from harness import synthetic
from harness.cluster import NODES, ROOT
from harness.objects import MEMORY, agent_node, changed, hami, lending_quota, node, pod, running
from harness.programs import run, simulate

NODE_TABLE = "sn,cpu_milli,memory_mib,gpu,model\nsmall,16000,65536,1,A10\nlarge,64000,262144,2,A100\n"
SIZED_NODE = "sn,cpu_milli,memory_mib,gpu,gpu_memory_mib\nn,64000,262144,2,16384\n"
POD_TABLE = """name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec
café,12000,3152,1,600,A10
plain,20000,1024,0,0,
pair,1000,1024,2,1000,T4|A100
late,1000,1024,1,500,
"""
PLACEMENTS = [
    {"pod": "café", "node": "small", "cards": [0]},
    {"pod": "plain", "node": "large", "cards": []},
    {"pod": "pair", "node": "large", "cards": [0, 1]},
]


@pytest.fixture
def files(tmp_path):
    def write(pods=POD_TABLE, nodes=NODE_TABLE):
        for name, content in (("pods", pods), ("nodes", nodes)):
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return ["--nodes", tmp_path / "nodes", "--pods", tmp_path / "pods"]

    return write


def where(result):
    return {each["pod"]: each["node"] for each in result["placements"]}


def test_the_json_and_the_table(files):
    result = simulate(*files())
    assert result["placements"] == PLACEMENTS
    assert (result["policy"], result["pods"], result["placed"], result["unplaced"]) == (
        "adaptive",
        4,
        3,
        ["late"],
    )
    assert (result["allocatedPercent"], result["demandPercent"]) == (86.667, 103.333)
    assert run("kubectl-gpuslice", "simulate", *files(), "--policy", "Pack,FGD").stdout.splitlines() == [
        "Nodes: 2. GPUs: 3. Pods: 4, which bring the demand to 103.3%.",
        "",
        "POLICY  PLACED  NOT PLACED  GPU ALLOCATED",
        "pack    3       1           86.67%",
        "fgd     3       1           86.67%",
        "",
        "The first pod that pack could not place is late. 2 nodes: needs 50% of the memory of one card,"
        " but the most free on one card is 6400 MiB; ask for less or wait for a pod to end.",
    ]


@pytest.mark.parametrize(
    "saved",
    [
        POD_TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        POD_TABLE.replace("\n", "\r").encode("cp1252"),
        POD_TABLE.replace(",", "\t").encode("utf-16"),
        "sep=;\nPods; all of them\n;;\n" + POD_TABLE.replace(",", ";").replace("\n", ";;\n\n"),
        POD_TABLE.replace("name,cpu_milli", ' "NAME" , CPU Milli').replace("12000", '"12,000"'),
        POD_TABLE.replace(",", ";")
        .replace("3152", "3.152")
        .replace("12000", "12.000")
        .replace("600", "600,00"),
        POD_TABLE + "Total,34000,6224,4,2100,\n",
        POD_TABLE.replace("\ncafé", "\nInsgesamt,34000,6224,4,,\ncafé"),
        POD_TABLE.replace("20000", "2.0E+04").replace("12000", "12\u00a0000"),
        "".join(f'"a ""note"",\nof two lines",{line}\n' for line in POD_TABLE.splitlines()),
    ],
    ids=[
        "bom",
        "old mac",
        "unicode text",
        "title",
        "typed",
        "german",
        "totals",
        "totals on top",
        "formatted",
        "another column",
    ],
)
def test_a_table_as_spreadsheets_save_it_reads_the_same(files, saved):
    result = simulate(*files(saved))
    assert (result["placements"], result["unplaced"]) == (PLACEMENTS, ["late"])


@pytest.mark.parametrize(
    ("pods", "nodes", "message"),
    [
        (POD_TABLE.replace("20000", "20 cores"), NODE_TABLE, 'pods, line 3, column cpu_milli has "20 cores"'),
        (
            POD_TABLE.replace("600", "0.6"),
            NODE_TABLE,
            'line 2, column gpu_milli has "0.6"; write a whole number',
        ),
        (POD_TABLE.replace("600", "1600"), NODE_TABLE, "from 0 to 1000"),
        (POD_TABLE.replace("600", "0"), NODE_TABLE, "gpu_milli is 0, but num_gpu is not"),
        (POD_TABLE.replace("12000", "12.000"), NODE_TABLE, "could be 12 or 12000"),
        (POD_TABLE.replace("12000", "12,000"), NODE_TABLE, "line 2, column 7: the header has only 6 columns"),
        (POD_TABLE + "cut,1000", NODE_TABLE, "line 6, column memory_mib is empty"),
        (POD_TABLE + '"open,1', NODE_TABLE, "line 6 opens a quote"),
        (POD_TABLE.replace("num_gpu", "gpus"), NODE_TABLE, "line 1: the header has no column num_gpu"),
        (POD_TABLE.splitlines()[0], NODE_TABLE, "has no pods"),
        ("", NODE_TABLE, "pods has no header row"),
        (b"PK\x03\x04", NODE_TABLE, "save it as CSV"),
        (
            POD_TABLE,
            NODE_TABLE.replace("large", "small"),
            'nodes, line 3, column sn has "small", as an earlier',
        ),
        (POD_TABLE, NODE_TABLE.replace(",2,", ",-2,"), "nodes, line 3, column gpu"),
        (json.dumps(pod("p", 4)), NODE_TABLE, "add the column gpu_memory_mib"),
        (
            json.dumps(pod("p", {MEMORY: 4})),
            NODE_TABLE,
            "Pod p: container main asks for gpuslice.io/memory: 4",
        ),
        (json.dumps(pod("p", {"cpu": "two"})), NODE_TABLE, "not a quantity"),
        (
            "kind: Job\nspec: {parallelism: 999999999, template: {spec: {containers: [{}]}}}",
            NODE_TABLE,
            "limit of",
        ),
        ("kind: Pod\nspec: [", NODE_TABLE, "mend the YAML"),
        (json.dumps(pod("p", {MEMORY: "6GB"})), NODE_TABLE, "6GB, which is not a quantity; write 6Gi"),
        ("kind: Pod\nspec: {}\nkind: Pod\nspec: {}", NODE_TABLE, "line 3: kind is given a second time"),
    ],
)
def test_bad_input_is_named(files, pods, nodes, message):
    result = run("kubectl-gpuslice", "simulate", *files(pods, nodes))
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("rows", "gpus", "note"),
    [
        ("All,80000,327680,3,", 3, '"All" adds up those above it, and is left out'),
        ("third,1000,1024,1,T4\nCluster,81000,328704,4,", 4, '"Cluster" adds up those above it'),
        ("Subtotal,80000,327680,3,\nthird,1000,1024,1,T4\nSubtotal,1000,1024,1,", 4, "line 6: the row"),
        ("third,1000,1024,1,T4\nhuge,81000,328704,4,H100", 8, '"huge" is taken for a node; remove it if'),
    ],
)
def test_a_row_that_adds_up_the_others_is_judged_by_its_content(files, rows, gpus, note):
    result = run("kubectl-gpuslice", "simulate", "-o", "json", *files(nodes=NODE_TABLE + rows))
    assert (json.loads(result.stdout)["gpus"], note in result.stderr) == (gpus, True), result.stderr


def test_a_column_that_is_not_read_is_named(files):
    pods = POD_TABLE.replace("gpu_spec", "gpu_specs,Replicas,owner")
    notes = run("kubectl-gpuslice", "simulate", *files(pods)).stderr
    assert "the column gpu_specs is not read; if it means gpu_spec, give it that name" in notes
    assert (
        "the column replicas is not read, and each row is one pod; if it says how many, name it count"
        in notes
    )
    assert "these columns are not read: owner" in notes
    assert run("kubectl-gpuslice", "simulate", *files()).stderr == ""


def test_names_stay_text(files):
    name = '\x1b[2J"<x>\u202e\x9b'
    flags = files(POD_TABLE.replace("late", '"' + name.replace('"', '""') + '"'))
    assert simulate(*flags)["unplaced"] == [name]
    for form in ("table", "json"):
        assert not set("\x1b\u202e\x9b") & set(run("kubectl-gpuslice", "simulate", *flags, "-o", form).stdout)


def test_a_pod_leaves_before_the_first_arrival_that_reaches_its_time(files):
    header = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time,deletion_time\n"
    times = {"first": "0,10", "early": "9,9", "on-time": "10,", "last": "99,100"}
    flags = files(header + "".join(f"{name},1,1,2,1000,{pair}\n" for name, pair in times.items()))
    assert list(where(simulate(*flags))) == ["first"]
    assert list(where(simulate(*flags, "--departures"))) == ["first", "on-time"]
    assert (
        "lacks the column creation_time"
        in run("kubectl-gpuslice", "simulate", *files(), "--departures").stderr
    )


def test_random_arrivals_follow_the_seed_and_the_plot_has_a_line_for_each_policy(tmp_path):
    flags = [*synthetic.flags(tmp_path, synthetic.nodes(1), synthetic.pods(50)), "--arrivals", "shuffled"]
    both = simulate(*flags, "--policy", "adaptive", "fgd", "--runs", 2, "--plot", tmp_path / "plot.svg")[
        "results"
    ]
    assert [each["demandPercent"] for each in both[0]["runs"]] == [
        each["demandPercent"] for each in both[1]["runs"]
    ]
    assert 120 < both[0]["demandPercent"] <= 130
    assert simulate(*flags, "--seed", 2)["runs"] == both[0]["runs"][1:] != both[0]["runs"][:1]
    plot = ElementTree.parse(tmp_path / "plot.svg")
    assert len({line.get("points") for line in plot.findall("{*}polyline")}) == 2
    assert {"adaptive", "fgd"} < {text.text for text in plot.findall("{*}text")}


def test_manifests_are_taken_as_the_webhook_would_leave_them(files):
    def workload(kind, name, limits, **spec):
        return {"kind": kind, "metadata": {"name": name}, "spec": {"template": pod("", limits), **spec}}

    objects = [
        workload("Deployment", "serve", {MEMORY: "6Gi"}, replicas=3),
        {"kind": "Service", "metadata": {"name": "serve"}},
        workload("Job", "tune", hami(gpumem=4096), parallelism=5, completions=2),
        workload("DaemonSet", "monitor", {}),
        pod("large", 7),
    ]
    flags = files("\n---\n".join(map(json.dumps, objects)), SIZED_NODE)
    result = simulate(*flags)
    assert list(where(result)) == ["serve-0", "serve-1", "serve-2", "tune-0", "tune-1"]
    assert (result["unplaced"], result["allocatedPercent"]) == (["large"], 81.25)
    assert (
        "monitor: the pods of a DaemonSet are not simulated"
        in run("kubectl-gpuslice", "simulate", *flags).stderr
    )
    examples = sorted((ROOT / "examples").glob("[0-9]*.yaml"))
    assert simulate(*flags[:2], "--pods", *examples)["unplaced"] == ["too-large"]


MIXED_MANIFESTS = """---
{apiVersion: v1, kind: Pod, metadata: {name: flow}, spec: {containers: [{name: c}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: misspelt}
spec: {Replicas: 3, template: {spec: {containers: [{name: c}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train}
spec:
  tasks:
    - {name: ps, replicas: 1, template: {spec: {containers: [{name: c}]}}}
    - name: worker
      replicas: 2
      template: {spec: {containers: [{name: c, resources: {limits: {gpuslice.io/memory: 8Gi}}}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: mig}
spec: {containers: [{name: c, resources: {limits: {nvidia.com/mig-1g.10gb: 1}}}]}
---
apiVersion: example.com/v1
kind: Model
metadata: {name: own}
spec: {gpus: 2}
"""


def test_each_object_is_simulated_or_named(files):
    result = run("kubectl-gpuslice", "simulate", "-o", "json", *files(MIXED_MANIFESTS, SIZED_NODE))
    found = json.loads(result.stdout)
    assert list(where(found)) == ["flow", "train-ps-0", "train-worker-0", "train-worker-1", "mig"]
    assert (found["allocatedPercent"], result.returncode) == (50, 1)
    for said in (
        "Deployment misspelt: its spec has Replicas, which Kubernetes does not know; write replicas",
        "mig: it asks for nvidia.com/mig-1g.10gb, which is not simulated",
        "own: the pods of a Model are not simulated, although it asks for a GPU at spec.gpus",
        "the figures leave out 1 object with a mistake",
    ):
        assert said in result.stderr


def test_only_aliases_count_against_their_limit(files):
    """A value counts as 64 bytes, so these few MiB would pass it."""
    record = json.dumps(agent_node("n", 16)["metadata"]["annotations"])
    item = f"""- kind: Node
  metadata: {{name: NAME, annotations: {record}}}
  status:
    allocatable: {{cpu: 64, memory: 256Gi, gpuslice.io/gpus: 256}}
    images: [{"a," * 2200}]
"""
    nodes = "kind: List\nitems:\n" + "".join(item.replace("NAME", f"n{i}") for i in range(500))
    assert simulate(*files(json.dumps(pod("p", {MEMORY: "1Gi"})), nodes))["nodes"] == 500
    bomb = "kind: Node\nl0: &l0 [a, a]\n" + "".join(
        f"l{i + 1}: &l{i + 1} [*l{i}, *l{i}]\n" for i in range(60)
    )
    result = run("kubectl-gpuslice", "simulate", *files(nodes=bomb))
    assert (result.returncode, "aliases expand to more than 64 MiB" in result.stderr) == (1, True)


def test_the_live_cluster_gives_its_nodes_with_what_runs_on_them(cluster, files):
    for name in ("busy", "cordoned", "no-cpu", "tainted"):
        cluster.create(agent_node(name, 16))
    cluster.create(node("plain"))
    cluster.create(running("tenant", 10, "busy", card=0))
    cluster.create(pod("hog", {"cpu": 64}, nodeName="no-cpu"))
    cluster.call(f"{NODES}/cordoned", "PATCH", {"spec": {"unschedulable": True}})
    cluster.call(f"{NODES}/tainted", "PATCH", {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}})
    limits = {MEMORY: "8Gi", "cpu": 1}
    items = [
        pod("six", limits | {MEMORY: "6Gi"}),
        pod("eight", limits),
        pod("tolerant", limits, tolerations=[{"key": "gpu"}]),
    ]
    flags = files(
        json.dumps({"kind": "List", "items": items}),
        "sn,cpu_milli,memory_mib,gpu,gpu_memory_mib\nnew,64000,262144,1,8192",
    )
    live = {"KUBECONFIG": os.environ["KUBECONFIG"]}

    result = simulate(*flags[2:], **live)
    assert where(result) == {"six": "busy", "tolerant": "tainted"}
    assert "1 node: the node is cordoned" in result["firstRefusal"]
    assert "1 node: the pod does not tolerate the taint" in result["firstRefusal"]
    assert "of its node's own cpu" in result["firstRefusal"]
    assert where(simulate(*flags, "--live", **live)) == {"six": "busy", "eight": "new", "tolerant": "tainted"}


TEAM_COLUMNS = "name,Namespace,group,cpu_milli,memory_mib,num_gpu,gpu_milli\n"


def team_pods(*rows):
    return TEAM_COLUMNS + "".join(
        f"{name},{team},{group},100,100,1,{share}\n" for name, team, group, share in rows
    )


def test_a_group_is_placed_whole_when_its_last_pod_comes_or_not_at_all(files):
    rows = [("g1", "a", "g", 600), ("h1", "a", "h", 600), ("h2", "A", "H", 600), ("g2", "a", "g", 400)]
    result = simulate(*files(team_pods(*rows, ("alone", "a", "", 400)), SIZED_NODE))
    assert (list(where(result)), result["unplaced"]) == (["h1", "h2", "alone"], ["g1", "g2"])
    assert result["firstRefusal"].startswith("Only 0 of its group's 2 pods fit.")
    for seed in range(5):
        result = simulate(*files(team_pods(*rows), SIZED_NODE), "--arrivals", "churn", "--seed", seed)
        placed = set(where(result))
        assert placed
        assert placed == {
            name.replace("1", "2", 1) if name[1] == "1" else name.replace("2", "1", 1) for name in placed
        }


def test_teams_borrow_and_take_their_quota_back(files, tmp_path):
    quotas = [changed(lending_quota("16Gi", "16Gi"), "metadata", namespace=team) for team in "ab"]
    (tmp_path / "quotas").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": quotas}))
    rows = [(f"a{i}", "a", "", 500) for i in range(4)] + [("b0", "b", "", 500)]
    given = [*files(team_pods(*rows), SIZED_NODE), "--quotas", tmp_path / "quotas"]
    lent, capped = simulate(*given), simulate(*given, "--borrowing", "off")
    assert (lent["unplaced"], lent["evictedPods"], lent["allocatedPercent"]) == ([], ["a3"], 100)
    assert (capped["unplaced"], capped["evicted"], capped["allocatedPercent"]) == (["a2", "a3"], 0, 75)
    assert "ResourceQuota gpus of 16 GiB leaves 0 GiB" in capped["firstRefusal"]
    notes = run("kubectl-gpuslice", "simulate", *files(team_pods(("p", "a.", "g", 500))), *given[-2:]).stderr
    assert ("have no quota: a.\n" in notes, "only one GPU pod: a./g\n" in notes) == (True, True)
    wrong = run("kubectl-gpuslice", "simulate", *files(), "--quotas", tmp_path / "pods")
    assert "has no ResourceQuota that limits GPUs" in wrong.stderr
