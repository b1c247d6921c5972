"""One pod has one reason in every view, and a remedy that works."""

import json
import re
import subprocess

import pytest

from harness import web
from harness.cluster import NODES, tool
from harness.objects import (
    CARDS,
    MEM,
    agent_node,
    changed,
    container,
    labelled,
    ours,
    pod,
    running,
    uuid,
    workload,
)
from harness.plugin import explain, explanations, gpuslice, status
from harness.priorities import fill, of_class, protect
from harness.relay import GO_SILENT
from harness.waiting import until, until_equal


@pytest.fixture
def scheduler(start_extender):
    port = web.free_port()
    extender = start_extender("--status-port", port)
    extender.waiting = lambda: json.loads(web.call(f"http://127.0.0.1:{port}/status.json")[1])["waiting"]
    return extender


@pytest.fixture
def deploy(cleanup):
    """Applies a workload whose pods have these limits."""

    def apply(kind, name, limits, **spec):
        tool("kubectl", "apply", "-f-", given=workload(kind, name, limits, **spec))
        cleanup.callback(tool, "kubectl", "delete", kind, name, "--ignore-not-found")

    return apply


def by_name(pods, member):
    return {each["name"]: each[member] for each in pods}


def test_explain_status_the_page_and_the_metrics_agree(cluster, scheduler):
    taint = {"key": "team", "value": "ml", "effect": "NoSchedule"}
    cluster.create(labelled(agent_node("a", 16, 16), {"zone": "1"}))
    cluster.create(changed(agent_node("tainted", 80), "spec", taints=[taint]))
    for card in (0, 1):
        cluster.create(running(f"on-{card}", 10, "a", card))
    until_equal(lambda: scheduler.used("a"), [10, 10])
    reasons = {}
    for reason, manifest in [
        ("MemoryScattered", pod("scattered", 10)),
        ("MemoryTaken", pod("taken", 13)),
        ("CardsTooSmall", pod("large", 40, nodeSelector={"zone": "1"})),
        ("Taint", pod("taint", 40)),
        ("OtherResource", pod("cpu", {MEM: 4, "cpu": 100})),
        ("FlawedRequest", pod("flawed", {MEM: "4Gi"})),
        ("SchedulerAbsent", pod("untried", 4, schedulerName="nobody")),
    ]:
        reasons[cluster.create(manifest)["metadata"]["name"]] = reason
    until_equal(lambda: by_name(scheduler.waiting(), "reason"), reasons)
    until_equal(lambda: by_name(explanations(), "reason"), reasons)
    in_status = status()["waiting"]
    assert by_name(in_status, "reason") == reasons
    for name in ("scattered", "taken", "large", "cpu", "flawed"):
        assert by_name(scheduler.waiting(), "message")[name] == by_name(in_status, "message")[name]
    metrics = scheduler.get("/metrics")[1]
    assert set(re.findall(r'gpuslice_pending_pods{reason="(\w+)"} 1', metrics)) == set(reasons.values())
    assert 'gpuslice_waiting_pods{reason="MemoryTaken"} 2' in metrics


def test_a_rollout_that_waits_for_its_own_pods_goes_on_after_the_remedy(cluster, scheduler, deploy):
    cluster.create(agent_node("a", 16, 16))
    deploy("Deployment", "server", ours("10Gi"), replicas=2)
    until_equal(lambda: scheduler.used("a"), [10, 10])
    tool("kubectl", "rollout", "restart", "deploy/server")
    (waiting,) = until(lambda: [each for each in explanations() if "Deployment server" in each["cause"]])
    assert "maxSurge: 0" in waiting["remedy"]
    assert "wait" not in waiting["remedy"]
    cluster.event(waiting["name"], "maxSurge: 0")
    assert by_name(scheduler.waiting(), "message") == by_name(status()["waiting"], "message")
    strategy = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    tool("kubectl", "patch", "deploy/server", "-p", json.dumps({"spec": {"strategy": strategy}}))
    until(lambda: any("deletionTimestamp" in each["metadata"] for each in cluster.pods()))


def test_a_cordoned_card_is_named_by_both_its_numbers(cluster, scheduler):
    node = agent_node("a", 16, 16)
    record = json.loads(node["metadata"]["annotations"][CARDS])
    record["cards"][1]["minor"] = 3
    node["metadata"]["annotations"] = {CARDS: json.dumps(record), "gpuslice.io/cordoned-cards": uuid(1)}
    cluster.create(node)
    cluster.create(running("runs", 12, "a", 0))
    until_equal(lambda: sum(scheduler.used("a")), 12)
    cluster.create(pod("p", 8))
    explanation = explain(cluster, "p")
    assert "card 1 (GPU3) of a has room but is cordoned" in explanation["cause"]
    assert re.search(r"^a +1 \(GPU3\) +T4 +cordoned ", gpuslice("status").stdout, re.M)
    card = status()["nodes"][0]["cards"][1]
    assert (card["minor"], card["state"], card["health"]) == (3, "cordoned", "closed")
    tool(*re.search(r"kubectl [^,]*", explanation["remedy"])[0].split())
    assert cluster.bound_node("p") == "a"


def test_a_resource_that_no_node_offers_gets_the_name_that_was_meant(cluster, extender):
    cluster.create(agent_node("a", 16))
    wanted = {
        "renamed": (ours("2Gi") | {"nvidia.com/cores": 30}, "write nvidia.com/gpucores"),
        "mig": ({"nvidia.com/mig-1g.10gb": 1}, "mig.resourceNames"),
        "misspelt": ({"gpuslice.io/mem": "4Gi"}, "write gpuslice.io/memory"),
        "foreign": (ours("2Gi") | {"example.com/dongle": 1}, "start the device plugin that offers it"),
    }
    for name, (limits, _) in wanted.items():
        cluster.create(pod(name, limits))
    for name, (_, remedy) in wanted.items():
        explanation = explain(cluster, name)
        assert remedy in explanation["remedy"]
        assert "no node offers this resource" in explanation["cause"] or name == "misspelt"
    assert by_name(explanations(), "name").keys() == wanted.keys()


def test_a_container_that_never_started_is_not_sent_to_its_logs(cluster, start_agent, extender):
    start_agent("T4:16Gi")
    no_program = container("main", 1, command=["no-such-program"])
    no_secret = container("main", 1, envFrom=[{"secretRef": {"name": "missing"}}])
    cases = {
        "once": (no_program, "Never", "executable file not found", "correct the container's command"),
        "always": (no_program, "Always", "executable file not found", "correct the container's command"),
        "secret": (no_secret, "Never", '"missing" not found', "create the Secret"),
        "exits": (
            container("main", 1, command=["sh", "-c", "exit 1"]),
            "Never",
            "exit code 1",
            "see kubectl logs",
        ),
    }
    for name, (main, restarts, _, _) in cases.items():
        cluster.create(pod(name, containers=[main], restartPolicy=restarts))
    for name, (_, _, cause, remedy) in cases.items():
        until(lambda name=name, cause=cause: cause in explain(cluster, name)["cause"])
        assert explain(cluster, name)["remedy"].startswith(remedy)


@pytest.mark.usefixtures("priorities")
def test_a_budget_that_is_gone_is_not_blamed(cluster, cleanup, extender):
    cluster.create(agent_node("n", 16))
    fill(cluster, extender, "n", ("a0", "low", 16, 0))
    protect(cluster, cleanup, "a", 1, healthy=1)
    cluster.create(of_class("high", pod("urgent", 16)))
    cluster.event("urgent", "forbids evicting them: default/a")
    (note,) = explain(cluster, "urgent")["notes"]
    assert note.endswith("default/a")
    tool("kubectl", "delete", "pdb", "a")
    assert note not in explain(cluster, "urgent")["notes"]
    cluster.event("urgent", "Evicted default/a0")
    assert explain(cluster, "urgent")["notes"] == ["Evicted default/a0 from n; the room is kept for this pod"]


def test_workloads_and_labels_name_pods_as_in_kubectl(cluster, extender, deploy):
    cluster.create(agent_node("a", 16))
    deploy("Deployment", "web", ours("1Gi"), replicas=2)
    deploy("Deployment", "web-2", ours("1Gi"), replicas=0)
    deploy("StatefulSet", "db", ours("1Gi"), serviceName="db")
    until_equal(lambda: extender.used("a"), [3])
    webs = sorted(each["metadata"]["name"] for each in cluster.pods() if each["metadata"]["name"] != "db-0")
    for typed, names in {
        "deploy/web": webs,
        "Deployments.apps/web -A": webs,
        "deployment web": webs,
        f"rs/{webs[0][:-6]}": webs,
        "-l app=web": webs,
        "sts/db": ["db-0"],
        "po db-0": ["db-0"],
    }.items():
        assert [each["name"] for each in explanations(*typed.split())] == names
    for typed, message in {
        "deploy/web-2": "has no pods, because it is scaled to 0",
        "job/web": 'namespace default has no job "web"',
        "-l app=none": "has the labels app=none",
        "elsewhere/web": 'namespace elsewhere has no pod "web"',
    }.items():
        result = gpuslice("explain", *typed.split(), check=False)
        assert (result.returncode, message in result.stderr) == (1, True), result.stderr


def test_status_selects_nodes_and_watches(cluster, cleanup):
    cluster.create(labelled(agent_node("a", 16), {"zone": "1"}))
    cluster.create(agent_node("b", 16))
    command = ["kubectl-gpuslice", "status", "-l", "zone=1", "-w"]
    watch = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    cleanup.callback(watch.kill)
    summaries = (line for line in watch.stdout if "booked" in line)
    assert next(summaries).startswith("1 card on 1 node: 0 of 16 GiB booked")
    cluster.create(running("p", 4, "a", 0))
    assert next(summaries).startswith("1 card on 1 node: 4 of 16 GiB booked")


def test_a_group_and_a_request_timeout_reach_the_api_server(cluster, relay):
    cluster.create(running("p", 4, "gone", 0))
    assert gpuslice("explain", "--as=nobody", "p", check=False).returncode == 1
    assert len(explanations("--as=nobody", "--as-group", "other", "--as-group", "system:masters", "p")) == 1
    assert "add --as" in gpuslice("status", "--as-group=a", check=False).stderr
    assert "such as 5s" in gpuslice("status", "--request-timeout=soon", check=False).stderr
    relay.rule = lambda seen: GO_SILENT if seen.path.startswith(NODES) else None
    result = gpuslice("status", "--kubeconfig", relay.kubeconfig, "--request-timeout=300ms", check=False)
    assert result.returncode == 1
    assert re.search(r"after \d{3} milliseconds", result.stderr), result.stderr
