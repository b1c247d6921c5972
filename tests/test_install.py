"""The packaged chart and image on the real kubelet: our programs run as pods, under the shipped roles."""

import json
import socket

import pytest

from harness import web
from harness.chart import kubernetes_minor, packaged
from harness.cluster import ROOT, tool
from harness.objects import (
    GPUS,
    MEM,
    MEMORY,
    PLACEMENT,
    VOLCANO_MEMORY,
    container,
    hami,
    ours,
    pod,
    uuid,
    vgpu,
)
from harness.plugin import Doctor, explanations, status
from harness.programs import dashboard, make_driver_folder
from harness.release import IN_OURS, install, needs_the_webhook, our_pods, uninstall
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("chart")


def scheduled_by(cluster, name):
    event = cluster.event(name, "Successfully assigned")
    return event["reportingComponent"] or event["source"]["component"]


@needs_the_webhook
def test_own_scheduler_through_install_upgrade_and_uninstall(cluster):
    """Nothing answers the default scheduler's extender entry here, so it can place no GPU pod."""
    assert "pod-security.kubernetes.io/enforce=privileged" in install()
    cluster.create(pod("first", {MEMORY: "10Gi"}))
    cluster.create(pod("plain"))
    assert cluster.card("first") == uuid(0)
    assert (scheduled_by(cluster, "first"), scheduled_by(cluster, "plain")) == (
        "gpuslice",
        "default-scheduler",
    )
    tool("kubectl", "apply", "-f-", given=(ROOT / "examples/greedy.yaml").read_text().split("---")[0])
    cluster.event("greedy", "because its share of")
    tool("kubectl", "delete", "pod", "greedy")
    (scheduler,) = our_pods("scheduler")
    lease = cluster.call("/apis/coordination.k8s.io/v1/namespaces/gpuslice/leases/gpuslice-scheduler")
    assert lease["spec"]["holderIdentity"].startswith(scheduler["metadata"]["name"])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((scheduler["status"]["podIP"], 32766))
    for each in our_pods():
        assert (
            "forbidden"
            not in tool("kubectl", "logs", *IN_OURS, each["metadata"]["name"], "--all-containers").stdout
        )
    if kubernetes_minor() >= 30:
        forged = tool("kubectl", "annotate", "--overwrite", "pod", "first", f"{PLACEMENT}={{}}", check=False)
        assert f"only gpuslice may change the annotation {PLACEMENT}" in forged.stderr
    tool("kubectl", "annotate", "pod", "first", "note=mine")

    before = {each["metadata"]["name"] for each in our_pods()}
    install(
        "spellings={aliyun,volcano,volcano-vgpu,hami}",
        "scheduler.replicas=2",
        "scheduler.routeOtherPods=true",
    )
    until(lambda: not before & {each["metadata"]["name"] for each in our_pods()}, "the old pods to end")
    assert len(our_pods("scheduler")) == 2
    cluster.create(pod("hami", hami(gpumem=7000), schedulerName="hami-scheduler"))
    assert cluster.card("hami") == uuid(1), "the new scheduler counts the first pod"
    for name, limits in {"aliyun": 1, "volcano": {VOLCANO_MEMORY: 1000}, "vgpu": vgpu(memory=1000)}.items():
        cluster.create(pod(name, limits))
        assert cluster.card(name) == uuid(0)
    cluster.create(pod("steered"))
    assert scheduled_by(cluster, "steered") == "gpuslice-others"

    read_only = {
        "rules": [{"apiGroups": [""], "resources": ["pods", "nodes"], "verbs": ["get", "list", "watch"]}]
    }
    cluster.call("/apis/rbac.authorization.k8s.io/v1/clusterroles/gpuslice:agent", "PATCH", read_only)
    as_agent = "--as=system:serviceaccount:gpuslice:gpuslice-agent"
    until(
        lambda: tool("kubectl", "auth", "can-i", "patch", "pods", as_agent, check=False).stdout.startswith(
            "no"
        )
    )
    cluster.create(pod("unrecorded", 1, nodeName="node1"))
    assert 'cannot patch resource "pods"' in cluster.admission_failure("unrecorded")

    uninstall()
    left = "clusterroles,clusterrolebindings,roles,rolebindings,mutatingwebhookconfigurations,secrets,pc"
    assert (
        tool("kubectl", "get", left, "-A", "-l", "app.kubernetes.io/name=gpuslice", "-o", "name").stdout == ""
    )
    afterwards = until(lambda: cluster.create(pod("afterwards", ours("1Gi"))))
    assert afterwards["spec"]["schedulerName"] == "default-scheduler"
    until(lambda: cluster.patch_pod("hami", {"metadata": {"annotations": {PLACEMENT: None}}}))
    status = cluster.pod("first")["status"]
    assert (status["phase"], status["containerStatuses"][0]["restartCount"]) == ("Running", 0)


def test_drop_in_with_no_kube_proxy_and_only_the_control_plane_label(cluster, stock_scheduler):
    role = "node-role.kubernetes.io/control-plane"
    stock = stock_scheduler()
    cluster.patch_node(labels={role: ""})
    install("mode=drop-in")
    cluster.create(pod("first", 10, **stock))
    assert cluster.card("first") == uuid(0)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((cluster.pod("first")["status"]["hostIP"], 32766))

    cluster.patch_node(labels={role: None})
    until(lambda: not our_pods("scheduler"), "the extender to stop")
    cluster.create(pod("waiting", 6, **stock))
    cluster.event("waiting", "connection refused")
    failing = [
        ("scheduler", "error", "daemonset gpuslice/gpuslice-scheduler"),
        ("extender-calls", "error", "pod default/waiting"),
    ]
    until_equal(lambda: Doctor().verdict, (1, failing))
    cluster.create(pod("plain", **stock))
    assert cluster.card("plain") == "all"
    cluster.patch_node(labels={role: ""})
    assert cluster.card("waiting") == uuid(0)


@needs_the_webhook
def test_an_unchanged_pod_of_256_mib_runs_on_eight_large_cards(cluster):
    cluster.restart_kubelet(forgetting_devices=True)
    install("memoryUnit=MiB", "simulate={" + ",".join(["H200:140Gi"] * 8) + "}", "webhook.replicas=1")
    until_equal(lambda: cluster.allocatable(MEM), "1146880")
    assert cluster.create(pod("small", 256))["spec"]["containers"][0]["resources"]["limits"] == {
        MEM: "256",
        GPUS: "1",
    }
    assert cluster.environment("small")["ALIYUN_COM_GPU_MEM_CONTAINER"] == "256"


@needs_the_webhook
def test_with_gkes_values_the_agent_loads_the_hosts_driver_and_hands_out_its_device_nodes(cluster, tmp_path):
    make_driver_folder(tmp_path, "nvidia0", "nvidia-uvm")
    cluster.patch_node(labels={"gpuslice.io/enabled": "true"})
    cards = "extraEnv[0].name=GPUSLICE_SIM_CARDS,extraEnv[0].value=L4:24Gi"
    install(
        "simulate=false",
        "agent.deviceListStrategy=device-nodes",
        f"driverRoot={tmp_path}",
        cards,
        "webhook.replicas=1",
    )
    cluster.create(pod("a", containers=[container("main", 20, first="echo NODES=$(cd /dev; ls nvidia*)")]))
    assert cluster.environment("a")["NODES"] == "nvidia-uvm nvidia0 nvidiactl"


@needs_the_webhook
def test_the_plain_manifests_apply_and_without_a_driver_the_agent_says_so(cluster, cleanup):
    manifests = packaged("*-own-scheduler.yaml").read_text()
    tool("kubectl", "apply", "-f-", given=manifests)
    but_the_namespace = manifests.split("\n---\n", 1)[1]
    cleanup.callback(tool, "kubectl", "delete", "-f-", given=but_the_namespace)
    tool("kubectl", "wait", *IN_OURS, "--for=condition=Available", "--timeout=3m", "deployment", "--all")
    assert our_pods("agent") == []
    cluster.patch_node(labels={"gpuslice.io/enabled": "true"})
    cluster.create(pod("waiting", 4))
    until(lambda: "cannot load NVML" in (cluster.record() or {}).get("fault", ""))
    assert cluster.pod("waiting")["spec"]["schedulerName"] == "gpuslice"
    assert "--set runtimeClassName=nvidia" in Doctor().finding("driver")["fix"]


@needs_the_webhook
def test_the_plugin_on_a_healthy_chart(cluster):
    install("webhook.replicas=1")
    cluster.create(pod("p", {MEMORY: "4Gi"}))
    cluster.card("p")
    doctor = Doctor("--canary")
    assert (doctor.verdict, doctor.notes) == ((0, []), [])
    assert doctor.checks["canary"]["details"][1:] == [
        "could not check that it sees its card and no other: the cards are simulated",
        "checked that the limiter refused an allocation past its share: 1 MiB, on the simulated driver",
    ]
    assert "skipped" not in [check["outcome"] for check in doctor.checks.values()]
    assert status()["nodes"][0]["cards"][0]["pods"][0]["usedBytes"] == 0, "through the agent's pod"
    assert explanations("-f", "-", given=pod("next", {MEMORY: "4Gi"}))[0]["reason"] == "Fits"

    (scheduler,) = our_pods("scheduler")
    with dashboard() as (line, url):
        assert scheduler["metadata"]["name"] in line
        assert (
            json.loads(web.call(url + "status.json")[1])["nodes"][0]["cards"][0]["pods"][0]["usedBytes"] == 0
        )
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((scheduler["status"]["podIP"], 32764))
    for each in (scheduler, *our_pods("agent")):
        assert "gpuslice_ready" in web.call(f"http://{each['status']['podIP']}:32765/metrics")[1]

    install("webhook.replicas=1", "statusPage.listenOnAllAddresses=true")
    endpoints = "/api/v1/namespaces/gpuslice/services/gpuslice-status:http/proxy/"
    until(lambda: "<title>gpuslice</title>" in cluster.text(endpoints))


@needs_the_webhook
def test_doctor_finds_each_break_in_a_chart(cluster):
    def broken_by(*command):
        tool("kubectl", *IN_OURS, *command)
        return until(lambda: (doctor := Doctor()).findings and doctor, "a finding")

    def mended_by(command):
        tool("sh", "-c", command)
        until_equal(lambda: Doctor().verdict, (0, []))

    cluster.patch_node(labels={"gpu": "yes"})
    install("webhook.replicas=1", "agent.nodeSelector.gpu=yes")
    until_equal(lambda: Doctor().verdict, (0, []))

    doctor = broken_by("scale", "deployment", "gpuslice-scheduler", "--replicas=0")
    assert doctor.verdict == (1, [("scheduler", "error", "deployment gpuslice/gpuslice-scheduler")])
    until(lambda: not our_pods("scheduler"))
    cluster.create(pod("p", {MEMORY: "4Gi"}))
    assert explanations("p")[0]["cause"] == "its scheduler, gpuslice, has no ready pod"
    mended_by(doctor.finding("scheduler")["fix"])
    cluster.card("p")

    doctor = broken_by("label", "node", "node1", "gpu-", "gpushare=true")
    assert doctor.verdict == (1, [("agents", "error", "node node1")])
    mended_by(doctor.finding("agents")["fix"])

    tool(
        "kubectl",
        "label",
        "--overwrite",
        "namespace",
        "gpuslice",
        "pod-security.kubernetes.io/enforce=baseline",
    )
    tool("kubectl", *IN_OURS, "delete", "pods", "-l", "app.kubernetes.io/component=agent")
    refused = until(
        lambda: [
            each for each in Doctor().findings if each["problem"].endswith("Pod Security refuses its pod")
        ]
    )
    mended_by(refused[0]["fix"])

    no_pods = '-p=[{"op": "remove", "path": "/rules/2"}]'
    rules = cluster.call("/apis/rbac.authorization.k8s.io/v1/clusterroles/gpuslice:agent")["rules"]
    doctor = broken_by("patch", "clusterrole", "gpuslice:agent", "--type=json", no_pods)
    assert (doctor.status, doctor.finding("roles")["problem"]) == (
        1,
        "the agent may not get pods, list pods, watch pods, patch pods",
    )
    cluster.call("/apis/rbac.authorization.k8s.io/v1/clusterroles/gpuslice:agent", "PATCH", {"rules": rules})
    mended_by("true")

    runtime = '-p={"spec": {"template": {"spec": {"runtimeClassName": "nvidia"}}}}'
    tool("kubectl", *IN_OURS, "patch", "daemonset", "gpuslice-agent", runtime)
    doctor = until(lambda: (it := Doctor()).checks["agents"]["findings"] and it, "the agent to go")
    assert doctor.verdict == (
        1,
        [("agents", "error", "node node1"), ("runtime-class", "error", "runtimeclass nvidia")],
    )
    assert (
        '"kind":"RuntimeClass"'
        in tool(
            "sh", "-c", doctor.finding("runtime-class")["fix"] + " --dry-run=server -o json | tr -d ' '"
        ).stdout
    )

    tool("kubectl", *IN_OURS, "scale", "deployment", "gpuslice-webhook", "--replicas=0")
    until_equal(
        lambda: [each["problem"][:26] for each in Doctor().checks["webhook"]["findings"]],
        ["it is scaled to 0", "GPU pods cannot be created"],
    )
