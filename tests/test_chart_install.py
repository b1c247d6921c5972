"""The chart on the real kubelet, with the values that change its names and its pods."""

import json

import pytest

from harness import web
from harness.chart import kubernetes_minor
from harness.cluster import tool
from harness.objects import PLACEMENT, hami, ours, pod, uuid, workload
from harness.plugin import Doctor, gpuslice
from harness.programs import dashboard
from harness.release import IN_OURS, install, needs_the_webhook, our_pods
from harness.waiting import until


@needs_the_webhook
@pytest.mark.usefixtures("chart")
def test_everything_works_under_another_name_and_with_the_users_labels(cluster, cleanup):
    values = [
        "fullnameOverride=gpus,commonLabels.team=ml,agent.podLabels.tier=1,networkPolicy.enabled=true",
        "webhook.replicas=1,spellings={hami},hami.defaultMemory=4096",
    ]
    install(*values)
    assert {each["metadata"]["name"].split("-")[0] for each in our_pods()} == {"gpus"}
    cluster.create(pod("p", hami(gpu=1)))
    environment = cluster.environment("p")
    assert (cluster.card("p"), environment["CUDA_DEVICE_MEMORY_LIMIT_0"]) == (uuid(0), "4096m")

    doctor = Doctor("--canary")
    assert (doctor.verdict, doctor.notes) == ((0, []), [])
    assert "skipped" not in [check["outcome"] for check in doctor.checks.values()]
    assert "it prepares a trial pod, and its certificate lasts" in doctor.checks["webhook"]["summary"]
    with dashboard() as (line, url):
        assert "gpus-scheduler-" in line
        (card, _) = json.loads(web.call(url + "status.json")[1])["nodes"][0]["cards"]
        assert card["pods"][0]["usedBytes"] == 0
    (webhook,) = our_pods("webhook")
    (port,) = (each for each in webhook["spec"]["containers"][0]["ports"] if each["name"] == "metrics")
    metrics = web.call(f"http://{webhook['status']['podIP']}:{port['containerPort']}/metrics")[1]
    assert 'gpuslice_ready{component="webhook"} 1' in metrics

    if kubernetes_minor() >= 30:
        forged = tool("kubectl", "annotate", "--overwrite", "pod", "p", f"{PLACEMENT}={{}}", check=False)
        assert "only gpuslice may change the annotation" in forged.stderr
        as_agent = "--as=system:serviceaccount:gpuslice:gpus-agent"
        assert "names no node" in tool("kubectl", "label", "pod", "p", "a=b", as_agent, check=False).stderr

    tool("kubectl", "annotate", "namespace", "default", "gpuslice.io/default-memory=2 GiB")
    cleanup.callback(tool, "kubectl", "annotate", "namespace", "default", "gpuslice.io/default-memory-")
    whole = pod("probe", ours())
    until(
        lambda: (
            "default, gpuslice.io/memory: 2Gi"
            in tool("kubectl", "create", "--dry-run=server", "-f-", given=whole).stderr
        )
    )
    deployment = workload("Deployment", "probe", ours())
    warned = tool("kubectl", "create", "--dry-run=server", "-f-", given=deployment).stderr
    assert "default, gpuslice.io/memory: 2Gi" in warned
    tiny = gpuslice("explain", "-f-", given=pod("probe", ours("100Mi"))).stdout
    assert "too little GPU memory to start CUDA" in tiny
    for kind, role, where in (
        ("rolebinding", "--clusterrole=gpus:team", []),
        ("clusterrolebinding", "--clusterrole=gpus:team-cards", []),
        ("rolebinding", "--role=gpus:team-usage", IN_OURS),
    ):
        tool("kubectl", "create", kind, "member", role, "--user=member", *where)
        cleanup.callback(tool, "kubectl", "delete", kind, "member", *where)
    until(
        lambda: json.loads(gpuslice("top", "--as=member", "-o", "json").stdout)["items"][0]["usedBytes"] == 0
    )

    install(*values, "scheduler.updateStrategy.type=Recreate")
    scheduler = json.loads(tool("kubectl", "get", *IN_OURS, "deployment/gpus-scheduler", "-o", "json").stdout)
    assert scheduler["spec"]["strategy"] == {"type": "Recreate"}
