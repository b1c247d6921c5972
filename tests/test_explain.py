"""Each cause that `kubectl gpuslice explain` tells apart, staged on the real control plane."""

import json
import os
import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness.chart import kubernetes_minor
from harness.cluster import tool
from harness.objects import (
    COUNT,
    GPUS,
    MEM,
    ON_NODE,
    VGPU_NUMBER,
    agent_node,
    changed,
    container,
    labelled,
    node,
    offering,
    ours,
    pod,
    running,
    uuid,
    vgpu,
)
from harness.plugin import Doctor, explain, explanations, gpuslice, grant, groups
from harness.waiting import until, until_equal


def said(explanation):
    return explanation["reason"], explanation["cause"]


@pytest.fixture
def two_cards_with_6_free(cluster, extender):
    cluster.create(agent_node("a", 16, 16))
    for card in (0, 1):
        cluster.create(running(f"on-{card}", 10, "a", card))
    until_equal(lambda: extender.used("a"), [10, 10])


@pytest.fixture
def faulty_extender(cleanup):
    """At gpushare's address. All nodes pass, but it answers `verb` with `status` or, for None, hangs up."""

    def start(verb, status):
        class Handler(BaseHTTPRequestHandler):
            def log_message(self, *_):
                pass

            def do_POST(self):
                question = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if code := status if self.path.endswith(verb) else 200:
                    self.send_response(code)
                    self.end_headers()
                    self.wfile.write(json.dumps({"NodeNames": question.get("NodeNames")}).encode())

        server = cleanup.enter_context(HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        cleanup.callback(server.shutdown)

    return start


def test_each_node_gets_its_reason(cluster, two_cards_with_6_free):
    cluster.create(node("b"))
    cluster.create(pod("ten", 10))
    cluster.create(pod("twenty", 20))
    ten, twenty = explain(cluster, "ten"), explain(cluster, "twenty")
    assert said(ten) == (
        "MemoryScattered",
        "needs 10 GiB on one card, but the most free on one card is 6 GiB "
        "(12 GiB are free in all, but cards are never pooled)",
    )
    assert said(twenty) == ("CardsTooSmall", "needs 20 GiB on one card, but the largest card has 16 GiB")
    for explanation in (ten, twenty):
        assert list(groups(explanation)) == [explanation["reason"], "NoAgent"]
        assert groups(explanation)[explanation["reason"]] == ["a"]
        assert "b" in groups(explanation)["NoAgent"]
    cause, remedy, _, first, second = gpuslice("explain", "pod/ten").stdout.splitlines()
    assert cause == f"Pod default/ten is Pending: it {ten['cause']}."
    assert remedy == "Remedy: ask for less or wait for a pod to end"
    assert first == f"  1 node (a): {ten['cause']}"
    assert second.endswith("no shared GPUs on this node; if it has cards, run gpuslice-agent on it")
    assert [each["name"] for each in explanations()] == ["ten", "twenty"]


def test_the_event_has_the_cause_where_the_extender_is_not_asked(
    cluster, two_cards_with_6_free, stock_scheduler
):
    cluster.create(pod("twenty", 20, **stock_scheduler()))
    cluster.event("twenty", f"Insufficient {MEM}")
    event = cluster.event("twenty", "needs 20 GiB on one card, but the largest card has 16 GiB")
    assert (event["reason"], event["type"]) == ("GPUUnavailable", "Warning")
    assert explain(cluster, "twenty")["reason"] == "CardsTooSmall"


def test_full_cards_are_not_called_scattered(cluster, two_cards_with_6_free):
    cluster.create(pod("p", 13))
    assert said(explain(cluster, "p")) == (
        "MemoryTaken",
        "needs 13 GiB on one card, but the most free on one card is 6 GiB",
    )


def test_no_agent_on_any_node(cluster, extender):
    cluster.create(node("bare"))
    cluster.create(pod("p", ours("4Gi")))
    assert said(explain(cluster, "p")) == (
        "NoAgent",
        "no node has shared GPUs, because gpuslice-agent runs on none",
    )
    cluster.event("p", "gpuslice-agent runs on none")


def test_insufficient_because_of_no_driver(cluster, launch_agent, extender, stock_scheduler, tmp_path):
    launch_agent("--nvml-library", tmp_path / "libnvidia-ml.so.1")
    until(lambda: "fault" in (cluster.record() or {}))
    cluster.create(pod("p", 4, **stock_scheduler()))
    explanation = explain(cluster, "p")
    assert explanation["reason"] == "NodeFault"
    assert explanation["cause"].startswith("on node1, the node's cards cannot be used: cannot load NVML")
    assert explanation["remedy"].startswith("install the NVIDIA driver")
    cluster.event("p", "on node1, the node's cards cannot be used: cannot load NVML")
    assert Doctor().verdict == (1, [("driver", "error", "node node1")])


def test_a_dead_agent_is_the_cause_only_if_its_cards_would_do(cluster, extender):
    cluster.create(offering(agent_node("a", 16), {MEM: 0, GPUS: 0}))
    cluster.create(pod("small", ours("4Gi")))
    cluster.create(pod("large", ours("40Gi")))
    assert said(explain(cluster, "small")) == ("AgentDown", f"on a, the node offers no {GPUS}")
    assert explain(cluster, "large")["reason"] == "CardsTooSmall"


def test_connection_refused(cluster, stock_scheduler, start_extender):
    cluster.create(agent_node("a", 16))
    cluster.create(pod("p", 4, **stock_scheduler()))
    address = f"http://127.0.0.1:{os.environ['PORT']}/gpushare-scheduler/filter"
    cause = f"kube-scheduler cannot reach the extender at {address} (connection refused)"
    cluster.event("p", "connection refused")
    until_equal(lambda: said(explain(cluster, "p")), ("ExtenderUnreachable", cause))
    assert groups(explain(cluster, "p"))["Fits"] == ["a"]
    doctor = Doctor()
    assert doctor.verdict == (1, [("extender-calls", "error", "pod default/p")])
    assert doctor.finding("extender-calls")["problem"] == cause

    cluster.delete_pod("p")
    doctor = Doctor()
    assert doctor.verdict == (0, [])
    assert any(cause in each["problem"] for each in doctor.checks["extender-calls"]["findings"])


@pytest.mark.parametrize(
    ("verb", "status", "reason", "remedy"),
    [
        ("filter", None, "ExtenderHungUp", "nodeCacheCapable: false"),
        ("bind", 500, "ExtenderFailed", "subPathExpr"),
        ("filter", 404, "ExtenderMisconfigured", "urlPrefix"),
    ],
    ids=["filter EOF", "bind code 500", "wrong prefix"],
)
def test_an_extender_that_fails(cluster, faulty_extender, verb, status, reason, remedy):
    faulty_extender(verb, status)
    cluster.create(agent_node("a", 16))
    cluster.create(pod("p", 4))
    until_equal(lambda: explain(cluster, "p")["reason"], reason)
    explanation = explain(cluster, "p")
    assert f"/gpushare-scheduler/{verb}" in explanation["cause"]
    assert remedy in explanation["remedy"]
    assert Doctor().verdict == (1, [("extender-calls", "error", "pod default/p")])


def test_an_extender_that_was_never_configured(cluster, extender, stock_scheduler):
    """Without our entry kube-scheduler counts an amount that no node lists."""
    spellings = ["gpuslice", "volcano-vgpu"]
    amounts = {VGPU_NUMBER: 10, "volcano.sh/vgpu-memory": 16384, "volcano.sh/vgpu-cores": 100}
    cluster.create(offering(agent_node("a", 16, spellings=spellings), amounts))
    cluster.create(pod("p", vgpu(number=1, memory_percentage=50), **stock_scheduler(with_extender=False)))
    explanation = explain(cluster, "p")
    assert explanation["reason"] == "SchedulerSkipsUs"
    assert explanation["cause"].startswith(
        "a has room for it now, but its scheduler, stock, does not call gpuslice"
    )
    assert "append config/kube-scheduler-extender.yaml" in explanation["remedy"]


def test_a_default_scheduler_with_no_entry(cluster, cleanup, start_agent):
    start_agent("T4:16Gi,T4:16Gi")
    configuration = cluster.folder / "scheduler.yaml"
    original = configuration.read_text()

    def configure(text):
        with cluster.stopped("scheduler"):
            configuration.write_text(text)

    cleanup.callback(configure, original)
    configure(original.split("extenders:")[0])
    canary = Doctor("--canary")
    assert [each[:2] for each in canary.verdict[1]] == [("canary", "error")]
    assert "default-scheduler, does not call gpuslice-scheduler" in canary.finding("canary")["problem"]
    for name in ("first", "second"):
        cluster.create(pod(name, 10))
        cluster.event(name, "skipped gpuslice-scheduler")
    cluster.create(pod("third", 10))
    cluster.admission_failure("third")
    explanation = explain(cluster, "third")
    assert explanation["reason"] == "ExtenderNotConfigured"
    assert "the most free on one card is 6 GiB" in explanation["cause"]
    assert "does not call gpuslice-scheduler" in explain(cluster, "first")["notes"][0]
    assert Doctor().verdict == (
        0,
        [
            ("admissions", "warning", "pod default/third"),
            ("admissions", "warning", "pods default/first, default/second"),
        ],
    )


def test_a_scheduler_that_is_absent(cluster, extender):
    cluster.create(agent_node("a", 16))
    cluster.create(pod("p", 4, schedulerName="volcano"))
    (explanation,) = explanations("p")
    assert explanation["reason"] == "SchedulerAbsent"
    assert explanation["cause"].startswith("no scheduler named volcano has tried the pod")
    assert Doctor().verdict == (0, [("scheduler", "warning", "pod default/p")])


def test_mib_on_a_gib_node_and_a_suffix(cluster, extender):
    cluster.create(agent_node("a", 16))
    cluster.create(pod("mib", 3000))
    cluster.create(pod("suffix", {MEM: "4Gi"}))
    explanation = explain(cluster, "mib")
    assert said(explanation) == ("WrongUnit", "needs 3000 GiB on one card, but the largest card has 16 GiB")
    assert explanation["remedy"].endswith(
        "a plain count of GiB here, with no suffix); if you meant 3000 MiB, write 3"
    )
    assert explain(cluster, "suffix")["reason"] == "FlawedRequest"


def test_a_selector_that_matches_nothing(cluster, extender):
    cluster.create(agent_node("a", 16))
    cluster.create(pod("p", 4, {"gpuslice.io/use-models": "A100"}))
    assert said(explain(cluster, "p")) == (
        "NoCardSelected",
        "no card passes gpuslice.io/use-models (the pod names A100, and the cards are T4)",
    )


def test_gpu_count_takes_whole_cards(cluster, extender):
    cluster.create(agent_node("a", 16))
    cluster.create(pod("first", {MEM: 2, COUNT: 1}))
    cluster.bound_node("first")
    cluster.create(pod("second", {MEM: 2, COUNT: 1}))
    assert said(explain(cluster, "second")) == (
        "WholeCardCount",
        f"asks for 1 of {COUNT}, which kube-scheduler counts as whole cards, "
        "and the most left on one node is 0",
    )


def test_unhealthy_and_closed_cards(cluster, cleanup):
    cluster.create(agent_node("a", 16, 16, 4, unhealthy=[0]))
    manifest = pod("p", 8)
    assert explanations("-f", "-", given=manifest)[0]["reason"] == "Fits"
    closing = ["configmap", "unhealthy-gpu-a", "-n", "kube-system"]
    tool("kubectl", "create", *closing, "--from-literal=gpus=1")
    cleanup.callback(tool, "kubectl", "delete", *closing)
    assert explanations("-f", "-", given=manifest)[0]["reason"] == "CardsUnhealthy"


def test_an_unhealthy_card_keeps_a_pod_waiting(cluster, extender):
    cluster.create(agent_node("a", 16, 4, unhealthy=[0]))
    cluster.create(pod("p", 8))
    assert explain(cluster, "p")["reason"] == "CardsUnhealthy"


def test_causes_that_are_not_ours(cluster, extender):
    taint = {"key": "team", "value": "ml", "effect": "NoSchedule"}
    cluster.create(changed(agent_node("tainted", 80), "spec", taints=[taint]))
    cluster.create(labelled(agent_node("open", 16), {"zone": "1"}))
    extender.wait_for("tainted", "open")
    cluster.create(labelled(pod("neighbour", 1), {"app": "x"}))
    cluster.bound_node("neighbour")
    apart = {"labelSelector": {"matchLabels": {"app": "x"}}, "topologyKey": "zone"}
    pods = {
        "taint": pod("taint", 40),
        "cpu": pod("cpu", {MEM: 4, "cpu": 100}),
        "selector": pod("selector", 4, nodeSelector={"zone": "2"}),
        "apart": pod(
            "apart",
            4,
            affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
        ),
    }
    for manifest in pods.values():
        cluster.create(manifest)
    assert said(explain(cluster, "taint")) == (
        "Taint",
        "on tainted, the pod does not tolerate the taint team=ml:NoSchedule",
    )
    assert said(explain(cluster, "cpu")) == (
        "OtherResource",
        "needs 100 of its node's own cpu, but the most free on one node is 64",
    )
    assert explain(cluster, "selector")["reason"] == "NodeSelector"
    reason, cause = said(explain(cluster, "apart"))
    assert (reason, "anti-affinity" in cause) == ("OtherRule", True)


@pytest.mark.skipif(kubernetes_minor() < 27, reason="scheduling gates need Kubernetes 1.27")
def test_a_gated_pod(cluster):
    cluster.create(pod("p", 4, schedulingGates=[{"name": "queue"}]))
    assert explain(cluster, "p")["reason"] == "Gated"


def test_a_running_pod_and_one_that_cannot_start(cluster, start_agent, extender):
    start_agent("T4:16Gi,L4:24Gi")
    cluster.create(pod("runs", ours("20Gi", compute=30)))
    cluster.card("runs")
    until_equal(
        lambda: said(explain(cluster, "runs")),
        ("Running", "it runs on node1 and holds 20 GiB of card 1 (L4)"),
    )
    (holding,) = explain(cluster, "runs")["holdings"]
    assert (holding["uuid"], holding["shareBytes"], holding["computePercent"]) == (uuid(1), 20 << 30, 30)
    cluster.create(
        pod("no-image", containers=[container("main", 1, image="missing:1", imagePullPolicy="Never")])
    )
    until(lambda: "ErrImageNeverPull" in explain(cluster, "no-image")["cause"])
    assert explain(cluster, "no-image")["reason"] == "NotStarted"


def test_a_pod_that_named_its_node_and_failed_admission(cluster, start_agent):
    start_agent("T4:16Gi,T4:16Gi")
    cluster.create(pod("p", 20, **ON_NODE))
    cluster.admission_failure("p")
    assert said(explain(cluster, "p")) == (
        "SchedulerSkipped",
        "it failed admission on node1 (pod default/p does not fit node1: needs 20 GiB on one card, "
        "but the largest card has 16 GiB), "
        "because it sets nodeName, so no scheduler chose a card for it",
    )


def test_allocate_eof(cluster, start_agent, stock_scheduler):
    """The plugin dies in Allocate, for a pod that another scheduler placed."""
    agent = start_agent("T4:16Gi")
    stock = stock_scheduler(with_extender=False)
    agent.process.send_signal(signal.SIGSTOP)
    cluster.create(pod("p", 4, **stock))
    until(lambda: "p" in cluster.kubelet_pods())
    agent.kill()
    cluster.admission_failure("p")
    reason, cause = said(explain(cluster, "p"))
    assert (reason, "It came with no card chosen" in cause) == ("PluginDown", True)


@pytest.mark.parametrize(
    ("arguments", "given", "status", "message"),
    [
        (["nobody"], None, 1, 'namespace default has no pod "nobody"; give its namespace with -n'),
        (["nobody", "-A"], None, 1, 'no namespace has a pod "nobody"'),
        (["p", "-f", "-"], "", 2, "give one"),
        (["-f", "-"], "kind: Service", 1, "has no Pod, Deployment"),
        (["-f", "-"], "kind: Pod\nspec: [", 1, "mend the YAML"),
        (["-f", "-"], "kind: Pod\nspec: {}", 1, "it has no containers"),
        (["-o", "xml"], None, 2, "takes table or wide or json or yaml"),
    ],
)
def test_mistakes_name_the_remedy(cluster, arguments, given, status, message):
    result = gpuslice("explain", *arguments, given=given, check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


def test_the_namespace_comes_from_the_flag_the_name_or_the_context(cluster, team, tmp_path):
    cluster.create(team(running("p", 4, "gone", 0)))
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(tool("kubectl", "config", "view", "--raw").stdout)
    tool(
        "kubectl",
        "--kubeconfig",
        kubeconfig,
        "config",
        "set-context",
        "other",
        "--cluster=throwaway",
        "--user=admin",
        "--namespace=team",
    )
    for arguments in (
        ["p", "-n", "team"],
        ["-n=team", "p"],
        ["team/p"],
        ["p", "-A"],
        ["p", "--kubeconfig", kubeconfig, "--context", "other"],
    ):
        assert [each["namespace"] for each in explanations(*arguments)] == ["team"]


def test_a_user_who_sees_one_namespace_still_gets_the_cause(
    cluster, cleanup, two_cards_with_6_free, stock_scheduler
):
    grant(cleanup, "tenant", "pods,events", "default")
    cluster.create(pod("asked", 10))
    cluster.create(pod("not-asked", 20, **stock_scheduler()))
    cluster.event("not-asked", "No card takes this pod")
    assert "the most free on one card is 6 GiB" in explain(cluster, "asked", "--as=tenant")["cause"]
    result = gpuslice("explain", "not-asked", "--as=tenant")
    assert "the largest card has 16 GiB" in result.stdout
    assert "you lack the right to list nodes cluster-wide" in result.stderr
