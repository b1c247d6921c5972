"""The values files in chart/platforms, as an upstream API server judges them."""

import re

import pytest

from harness.chart import kubernetes_minor, pod_spec, render, template
from harness.cluster import ROOT, tool

PLATFORMS = {path.stem: path.read_text() for path in sorted((ROOT / "chart/platforms").glob("*.yaml"))}


def test_the_page_names_exactly_these_files():
    named = re.findall(r"chart/platforms/([a-z0-9-]+)\.yaml", (ROOT / "docs/tasks/platforms.md").read_text())
    assert set(named) == PLATFORMS.keys() >= {"kubeadm", "gke", "openshift"}


@pytest.mark.usefixtures("running_cluster")
@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_api_server_accepts_each_platforms_objects(platform):
    minor = kubernetes_minor()
    values = ["networkPolicy.enabled=true", "scheduler.replicas=2", f"webhook.enabled={minor >= 28}".lower()]
    # A dry run needs a namespace that exists, and names that no earlier test has left.
    values.append("fullnameOverride=dry-run")
    text = template(*values, given=PLATFORMS[platform], version=f"1.{minor}.0", namespace="default").stdout
    created = tool("kubectl", "create", "--dry-run=server", "--validate=true", "-f-", given=text)
    assert len(created.stdout.splitlines()) == len(re.findall(r"^kind: ", text, re.MULTILINE)) > 20


@pytest.mark.parametrize(
    ("values", "constraints"),
    [
        ([], {"agent": ["privileged"]}),
        (
            ["mode=drop-in", "webhook.hostNetwork=true", "webhook.port=9443"],
            {"agent": ["privileged"], "scheduler": ["hostnetwork-v2"], "webhook": ["hostnetwork-v2"]},
        ),
    ],
)
def test_openshift_chooses_the_users_and_each_pod_gets_the_constraint_that_it_needs(values, constraints):
    objects = render(*values, given=PLATFORMS["openshift"])
    granted = {
        binding["subjects"][0]["name"].removeprefix("gpuslice-"): rule["resourceNames"]
        for binding in objects.values()
        if binding["kind"] == "RoleBinding"
        for rule in objects.get(f"Role/{binding['roleRef']['name']}", {}).get("rules", [])
        if (rule["resources"], rule["verbs"]) == (["securitycontextconstraints"], ["use"])
    }
    assert granted == constraints
    assert {
        container["name"]: container["securityContext"]["runAsUser"]
        for each in objects.values()
        if each["kind"] in ("Deployment", "DaemonSet")
        for container in pod_spec(each)["containers"]
        if "runAsUser" in container["securityContext"]
    } == {"agent": 0}


def test_aks_leaves_the_webhook_alone_and_gets_a_kube_scheduler_that_exists():
    objects = render("webhook.certManager.enabled=true", given=PLATFORMS["aks"], version="v1.30.101-akslts")
    assert objects["MutatingWebhookConfiguration/gpuslice-webhook"]["metadata"]["annotations"] == {
        "admissions.enforcer/disabled": "true",
        "cert-manager.io/inject-ca-from": "gpuslice/gpuslice-webhook",
    }
    assert pod_spec(objects["Deployment/gpuslice-scheduler"])["containers"][1]["image"].endswith(":v1.30.10")
