"""`kubectl gpuslice doctor` on programs that were started by hand. test_install.py has it on the chart."""

import json

import pytest

from harness.cluster import PODS, tool
from harness.objects import (
    CARDS,
    GPUS,
    MEM,
    MEMORY,
    NVIDIA_GPU,
    agent_node,
    changed,
    container,
    gpushare_node,
    labelled,
    node,
    offering,
    pod,
    running,
)
from harness.plugin import Doctor, explain, gpuslice, grant
from harness.waiting import until, until_equal

SOUND = agent_node("n", 16, 16)
STARTING = {"key": "startup-taint.cluster-autoscaler.kubernetes.io/gpuslice", "effect": "NoSchedule"}
OVERRIDING = container("main", 1, env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}])
NVIDIAS_PLUGIN = container(
    "main",
    {},
    image="nvidia/k8s-device-plugin:1",
    volumeMounts=[{"name": "v", "mountPath": "/var/lib/kubelet/device-plugins"}],
)


def test_a_healthy_cluster_passes_and_its_canary_is_removed(cluster, start_agent, extender):
    start_agent("T4:16Gi")
    cluster.create(pod("p", 4))
    cluster.card("p")
    doctor = Doctor("--canary")
    assert (doctor.verdict, doctor.notes) == ((0, []), [])
    assert doctor.checks["canary"]["summary"] == "a pod was placed on card 0 of node1, ran and was removed"
    assert [each.startswith("could not check") for each in doctor.checks["canary"]["details"]] == [True] * 3
    until_equal(lambda: [each["metadata"]["name"] for each in cluster.call(PODS)["items"]], ["p"])
    assert "Nothing found breaks GPU pods" in gpuslice("doctor").stdout


def test_the_canary_finds_what_no_pod_has_met_yet(cluster):
    cluster.create(SOUND)
    assert Doctor().verdict == (0, [])
    doctor = Doctor("--canary")
    assert doctor.status == 1
    assert "/gpushare-scheduler/filter (connection refused)" in doctor.finding("canary")["problem"]
    assert cluster.call(PODS)["items"] == []


def test_full_cards_do_not_fail_the_canary(cluster, extender):
    cluster.create(agent_node("n", 16))
    cluster.create(running("all", 16, "n", 0))
    until_equal(lambda: extender.used("n"), [16])
    doctor = Doctor("--canary")
    assert (doctor.status, doctor.finding("canary")["severity"]) == (0, "warning")


@pytest.mark.parametrize(
    ("objects", "finding", "words"),
    [
        ([], ("agents", "error", "the cluster"), "no node has an agent"),
        (
            [SOUND, labelled(node("m"), {"gpushare": "true"})],
            ("agents", "error", "node m"),
            "NODE_NAME=m gpuslice-agent",
        ),
        (
            [SOUND, changed(labelled(node("m"), {"gpushare": "true"}), "spec", unschedulable=True)],
            ("agents", "warning", "node m"),
            "gpushare=true",
        ),
        (
            [SOUND, changed(labelled(node("m"), {"gpushare": "true"}), "spec", taints=[STARTING])],
            ("agents", "warning", "node m"),
            "gpushare=true",
        ),
        ([offering(SOUND, {MEM: 0, GPUS: 0})], ("agents", "error", "node n"), "no agent serves it now"),
        (
            [SOUND, node("m", {}, {CARDS: json.dumps({"version": 2})})],
            ("driver", "error", "node m"),
            "written by a newer gpuslice",
        ),
        (
            [offering(SOUND, {MEM: 16})],
            ("capacity", "warning", "node n"),
            f"it offers 16 of {MEM}, but its cards make 32",
        ),
        ([offering(SOUND, {MEMORY: 0})], ("capacity", "error", "node n"), "restart gpuslice-agent"),
        (
            [SOUND, gpushare_node("m", 1, 15109)],
            ("units", "warning", f"resource {MEM}"),
            "in GiB on n, and in MiB on m",
        ),
        (
            [offering(SOUND, {NVIDIA_GPU: 2})],
            ("other-plugins", "warning", "node n"),
            "kubectl label --overwrite node n nvidia.com/gpu.deploy.device-plugin=false",
        ),
        (
            [SOUND, pod("nv", containers=[NVIDIAS_PLUGIN], volumes=[{"name": "v"}], nodeName="n")],
            ("other-plugins", "warning", "pod default/nv"),
            "another GPU plugin on n",
        ),
        (
            [agent_node("n", 16, agent={"version": "0.0.9"})],
            ("versions", "warning", "the agent of n"),
            "version 0.0.9 differs",
        ),
        (
            [SOUND, running("a", 12, "n", 1), running("b", 8, "n", 1)],
            ("cards", "warning", "card 1 of node n"),
            "20 GiB of its 16 GiB; kubectl delete pod b -n default",
        ),
        (
            [agent_node("n", 16, 16, unhealthy=[1])],
            ("cards", "warning", "card 1 of node n"),
            "takes no new pods",
        ),
        (
            [SOUND, changed(running("a", 1, "n", 0), "spec", containers=[OVERRIDING])],
            ("visible-devices", "warning", "pod default/a"),
            "sets NVIDIA_VISIBLE_DEVICES",
        ),
    ],
    ids=lambda value: "-".join(value[:2]) if isinstance(value, tuple) else "",
)
def test_each_fault_is_found_alone(cluster, objects, finding, words):
    for each in objects:
        cluster.create(each)
    doctor = Doctor()
    assert doctor.verdict == (int(finding[1] == "error"), [finding])
    found = doctor.finding(finding[0])
    assert words in f"{found['problem']}; {found['fix']}"
    assert (
        f"{finding[2]}: {found['problem']}\n           fix: {found['fix']}\n"
        in gpuslice("doctor", check=False).stdout
    )


def test_started_pods_past_a_cards_size_break_pods_now(cluster):
    cluster.create(SOUND)
    for name in ("a", "b"):
        cluster.create(running(name, 12, "n", 0))
        cluster.set_phase(name, "Running")
    assert Doctor().verdict == (1, [("cards", "error", "card 0 of node n")])


def test_a_scheduler_that_samples_nodes(cluster, extender, stock_scheduler):
    for i in range(150):
        cluster.create(agent_node(f"n{i}", 16, 16))
    assert Doctor().verdict == (0, [("sampling", "warning", "kube-scheduler")])
    cluster.create(pod("all-tried", 20))
    cluster.create(pod("sampled", 20, **stock_scheduler()))
    for name in ("all-tried", "sampled"):
        explain(cluster, name)
    assert Doctor().verdict == (0, [("sampling", "warning", "scheduler stock")])


def test_a_role_that_lacks_a_right(cluster, shipped_roles):
    cluster.create(SOUND)
    shipped_roles("gpuslice-agent")
    until_equal(lambda: Doctor().checks["roles"]["outcome"], "ok")
    tool(
        "kubectl",
        "patch",
        "clusterrole",
        "gpuslice-agent",
        "--type=json",
        '-p=[{"op": "remove", "path": "/rules/1"}]',
    )
    assert until(lambda: Doctor().findings)[0]["problem"] == "the agent may not patch nodes/status"


def test_with_too_few_rights_no_check_passes_unseen(cluster, cleanup):
    cluster.create(SOUND)
    grant(cleanup, "viewer", "nodes")
    doctor = Doctor("--as=viewer")
    passed = [name for name, check in doctor.checks.items() if check["outcome"] != "skipped"]
    assert (doctor.verdict, passed) == (
        (1, []),
        ["agents", "driver", "capacity", "units", "autoscaler", "sampling"],
    )
    assert "events are not checked, because you lack the right to list events cluster-wide" in doctor.notes
    assert "It is not known whether GPU pods work" in gpuslice("doctor", "--as=viewer", check=False).stdout
    grant(cleanup, "reader", "nodes,pods,resourcequotas")
    assert "not everything could be checked" in gpuslice("doctor", "--as=reader").stdout
