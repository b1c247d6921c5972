"""The policy through a real kube-scheduler, on nodes that have no kubelet."""

import collections

import pytest

from harness import synthetic
from harness.chart import kubernetes_minor
from harness.cluster import PODS, tool
from harness.objects import CARDS, MEMORY, agent_node, node, ours, pod, recorded_cards, running, uuid
from harness.programs import run, simulate
from harness.waiting import until, until_equal

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def two_nodes(cluster, extender):
    """We would choose `used`, and kube-scheduler on its own `empty`."""
    for name in ("empty", "used"):
        made = agent_node(name, 16)
        made["metadata"]["labels"] |= {"zone": name, "kubernetes.io/hostname": name}
        cluster.create(made)
    cluster.create(pod("hog", {"cpu": 40, "memory": "160Gi"}, nodeName="used"))
    cluster.create(running("tenant", 4, "used", card=0))
    until_equal(lambda: extender.used("used"), [4])


@pytest.fixture(params=["chart", "appended entry"])
def scheduler(request, two_nodes, chart_scheduler):
    return chart_scheduler() if request.param == "chart" else {}


def test_our_best_node_wins_unless_the_pod_prefers_another(cluster, scheduler):
    cluster.create(pod("plain", 2, **scheduler))
    assert cluster.bound_node("plain") == "used"
    wish = {
        "weight": 1,
        "preference": {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["empty"]}]},
    }
    cluster.create(pod("choosy", 2, affinity={"nodeAffinity": {PREFERRED: [wish]}}, **scheduler))
    assert cluster.bound_node("choosy") == "empty"


@pytest.mark.parametrize(("asks", "nodes"), [(False, {"used": 6}), (True, {"used": 3, "empty": 3})])
def test_replicas_are_spread_only_if_they_ask(cluster, two_nodes, chart_scheduler, cleanup, asks, nodes):
    selector = {"matchLabels": {"app": "serve"}}
    spread = {
        "maxSkew": 1,
        "topologyKey": "zone",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": selector,
    }
    spec = pod("", 1, topologySpreadConstraints=[spread] * asks, **chart_scheduler())["spec"]
    template = {"metadata": {"labels": {"app": "serve"}}, "spec": spec}
    replicas = {"replicas": 6, "selector": selector, "template": template}
    tool(
        "kubectl",
        "create",
        "-f-",
        given={
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": {"name": "serve"},
            "spec": replicas,
        },
    )
    cleanup.callback(tool, "kubectl", "delete", "replicaset", "serve")

    def bound():
        return collections.Counter(
            each["spec"].get("nodeName") for each in cluster.call(f"{PODS}?labelSelector=app")["items"]
        )

    until_equal(bound, nodes)


@pytest.mark.parametrize(("policy", "cards"), [("pack", [0, 0, 1]), ("spread", [0, 1, 1])])
def test_a_cluster_can_pack_or_spread_and_a_pod_can_differ(cluster, start_extender, policy, cards):
    cluster.create(agent_node("n", 16, 16))
    start_extender("--policy", policy)
    other = {"gpuslice.io/card-policy": "spread" if policy == "pack" else "pack"}
    for index, (size, annotations) in enumerate([(2, {}), (4, {}), (1, other)]):
        cluster.create(pod(f"p{index}", size, annotations))
        cluster.bound_node(f"p{index}")
        assert recorded_cards(cluster.pod(f"p{index}")) == {"main": [uuid(cards[index])]}


def test_an_unknown_policy_is_refused():
    result = run("gpuslice-scheduler", "--policy", "fgd")
    assert result.returncode == 2
    assert 'takes adaptive, pack or spread, not "fgd"' in result.stderr


def test_after_a_start_it_learns_from_the_pods_that_exist_and_picks_the_card_with_no_prioritize(
    cluster, start_extender, stock_scheduler
):
    cluster.create(agent_node("n", 16, 16))
    cluster.create(running("six", 6, "n", card=0))
    cluster.create(running("eight", 8, "n", card=1))
    for i in range(60):
        cluster.create(running(f"common-{i}", 8, "elsewhere", card=0))
    start_extender()
    cluster.create(pod("small", 2, **stock_scheduler()))
    cluster.bound_node("small")
    assert recorded_cards(cluster.pod("small")) == {"main": [uuid(0)]}, (
        "card 1 is tighter, but would hold no 8"
    )


@pytest.mark.skipif(kubernetes_minor() < 28, reason="the chart routes other pods with its webhook")
def test_pods_with_no_gpu_are_counted_and_can_be_steered(cluster, start_extender, chart_scheduler):
    for name in ("free-cards", "no-free-cards"):
        cluster.create(agent_node(name, 16, 16))
    for card in (0, 1):
        cluster.create(running(f"tenant-{card}", 16, "no-free-cards", card=card))
    cluster.create(pod("hog", {"cpu": 8}, nodeName="no-free-cards"))
    start_extender()
    for_gpus = chart_scheduler("scheduler.routeOtherPods=true")
    others = {"schedulerName": "gpuslice-others", "nodeSelector": {"made-by-test": "true"}}
    cluster.create(pod("steered", {"cpu": 50}, **others))
    assert cluster.bound_node("steered") == "no-free-cards"

    cluster.create(agent_node("another", 16, 16))
    cluster.create(node("no-gpus"))
    cluster.create(pod("aside", {"cpu": 60}, nodeName="another"))
    cluster.create(pod("too-large", ours("17Gi"), **for_gpus))
    cluster.event("too-large", "3 needs 17 GiB on one card")
    cluster.create(pod("harmless", {"cpu": 1}, **others))
    assert cluster.bound_node("harmless") == "no-gpus"


def test_the_real_scheduler_places_a_workload_as_simulate_does(
    cluster, start_extender, chart_scheduler, tmp_path
):
    nodes = synthetic.nodes(1)
    pods = [row for row in synthetic.pods(160) if row[3] > 0]
    for name, millicores, mebibytes, cards, model in nodes:
        made = agent_node(name, *[125] * cards)
        made["metadata"]["annotations"][CARDS] = made["metadata"]["annotations"][CARDS].replace("T4", model)
        made["status"]["allocatable"] |= {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"}
        cluster.create(made)
    extender = start_extender()
    fields = chart_scheduler()
    allocated = 0
    for name, millicores, mebibytes, cards, share, models in pods:
        limits = ours(gpus=cards) | {
            MEMORY: f"{128 * share}Mi",
            "cpu": f"{millicores}m",
            "memory": f"{mebibytes}Mi",
        }
        cluster.create(pod(name, limits, {"gpuslice.io/use-models": models.replace("|", ",")}, **fields))
        judged = until(lambda name=name: cluster.pod(name)["status"].get("conditions"))
        allocated += cards * share if judged[0]["status"] == "True" else 0
    result = simulate(*synthetic.flags(tmp_path, nodes, pods))
    assert result["unplaced"]
    assert allocated / 10 / result["gpus"] == pytest.approx(result["allocatedPercent"], abs=3)
    assert "did not bind" not in extender.log()
