"""What `doctor` makes of the ways in which platforms differ. The chart's workloads here have no pods."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.chart import pod_spec, render
from harness.cluster import PODS, tool
from harness.objects import NVIDIA_GPU, agent_node, changed, labelled, node, offering
from harness.plugin import Doctor
from harness.waiting import until

SOUND = agent_node("n", 16)
ARM = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "arm64"}
BY_HELM = {"meta.helm.sh/release-name": "gpuslice"}
NO_RELEASE = "render and apply the chart again (there is no Helm release), with your values and {}"


@pytest.fixture
def apply_workload(cleanup):
    """Applies one of the chart's workloads without its account, so that it gets no pod."""
    cleanup.callback(tool, "kubectl", "delete", "daemonsets,deployments", "-l", "rendered=true")

    def apply(name, *values, annotations=None, **options):
        workload = render(*values, namespace="default", **options)[name]
        tool("kubectl", "apply", "-f-", given=changed(workload, "metadata", annotations=annotations or {}))
        return workload

    return apply


def test_the_remedy_for_another_kube_scheduler_fits_how_the_chart_was_installed(cluster, apply_workload):
    cluster.create(SOUND)
    scheduler, server = "Deployment/gpuslice-scheduler", cluster.call("/version")["gitVersion"]
    apply_workload(scheduler, version="1.99.0")
    options = f"--kube-version {server} --set kubeScheduler.image.tag="
    assert Doctor().finding("versions")["fix"].replace("'", "") == NO_RELEASE.format(options)

    pinned = "kubeScheduler.image.tag=v1.99.0,kubeScheduler.image.digest=sha256:" + "0" * 64
    apply_workload(scheduler, pinned, annotations=BY_HELM)
    assert Doctor().finding("versions")["fix"] == (
        "helm upgrade gpuslice CHART -n default --reuse-values "
        "--set kubeScheduler.image.tag=,kubeScheduler.image.digest="
    )


def test_a_node_that_cannot_run_the_image_is_named(cluster, apply_workload):
    cluster.create(SOUND)
    roles = {"gpuslice.io/enabled": "true", "node-role.kubernetes.io/control-plane": ""}
    cluster.create(labelled(node("grace"), ARM | roles))
    for name in ("agent", "scheduler"):
        apply_workload(f"DaemonSet/gpuslice-{name}", "mode=drop-in")
    doctor = Doctor()
    for check in ("agents", "scheduler"):
        assert doctor.finding(check)["problem"].endswith(": the image is for amd64, and grace is arm64")
        assert NO_RELEASE.format("--set 'image.architectures={amd64,arm64}'") in doctor.finding(check)["fix"]

    rule = {"key": "pool", "operator": "Exists"}
    required = {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [rule]}]
        }
    }
    given = {"image": {"architectures": ["arm64"]}, "agent": {"affinity": {"nodeAffinity": required}}}
    apply_workload("DaemonSet/gpuslice-agent", given=given)
    assert "agent.affinity leaves the node out" in Doctor().finding("agents")["problem"]


def test_the_canary_keeps_to_the_images_architectures_and_to_openshifts_users(
    cluster, cleanup, apply_workload
):
    cluster.create(SOUND)
    agents = apply_workload("DaemonSet/gpuslice-agent", "image.architectures={amd64,arm64}")
    tool("kubectl", "annotate", "namespace", "default", "openshift.io/sa.scc.uid-range=1000680000/10000")
    cleanup.callback(tool, "kubectl", "annotate", "namespace", "default", "openshift.io/sa.scc.uid-range-")
    with cluster.paused("scheduler"), ThreadPoolExecutor() as pool:
        doctor = pool.submit(Doctor, "--canary")
        (canary,) = until(lambda: cluster.call(PODS)["items"])
        cluster.delete_pod(canary["metadata"]["name"])
        assert "could not be followed" in doctor.result().finding("canary")["problem"]
    assert canary["spec"]["affinity"] == pod_spec(agents)["affinity"]
    assert canary["spec"]["containers"][0]["securityContext"]["runAsUser"] == 1000680000


def test_nodes_that_cluster_autoscaler_would_count_as_unready(cluster, apply_workload):
    gke, aks = {"cloud.google.com/gke-accelerator": "nvidia-l4"}, {"kubernetes.azure.com/accelerator": ""}
    cluster.create(SOUND)
    cluster.create(labelled(node("not-ours"), gke))
    cluster.create(labelled(offering(agent_node("offers-it", 16), {NVIDIA_GPU: 10}), gke))
    for name, label in {"a": aks, "g1": gke, "g2": gke}.items():
        cluster.create(labelled(agent_node(name, 16), label))
    findings = Doctor().checks["autoscaler"]["findings"]
    assert [(each["severity"], each["object"]) for each in findings] == [
        ("warning", "nodes g1, g2"),
        ("warning", "node a"),
    ]
    assert findings[0]["fix"] == "add hami to the agents' --spellings"

    apply_workload("DaemonSet/gpuslice-agent", "spellings={volcano}", annotations=BY_HELM)
    fix = Doctor().checks["autoscaler"]["findings"][0]["fix"]
    assert fix.endswith("--reuse-values --set 'spellings={volcano,hami}'")
