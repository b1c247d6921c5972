"""The packaged chart, installed on the test cluster."""

import json

import pytest

from .chart import RELEASE, kubernetes_minor, packaged
from .cluster import tool
from .waiting import until

needs_the_webhook = pytest.mark.skipif(kubernetes_minor() < 28, reason="matchConditions need Kubernetes 1.28")
needs_policies = pytest.mark.skipif(kubernetes_minor() < 30, reason="admission policies need Kubernetes 1.30")
IN_OURS = ["--namespace", "gpuslice"]


def our_pods(component=""):
    label = "app.kubernetes.io/component" + (f"={component}" if component else "")
    return json.loads(tool("kubectl", "get", "pods", *IN_OURS, "-l", label, "-o", "json").stdout)["items"]


def install(*values, chart=None, flags=()):
    options = [f"--set={value}" for value in ("simulate=true", *values)]
    return tool(
        "helm",
        "upgrade",
        "--install",
        *RELEASE,
        chart or packaged("*.tgz"),
        *flags,
        "--wait",
        "--timeout=3m",
        *options,
    ).stdout


def uninstall():
    tool("helm", "uninstall", *RELEASE, "--ignore-not-found")
    until(lambda: not our_pods(), "our pods to end")
