"""The chart and the files that ./dev packages before these tests."""

import functools
import json

from .cluster import ROOT, tool

DIST = ROOT / "build/dist"
RELEASE = ["gpuslice", "--namespace", "gpuslice"]


def packaged(pattern):
    (found,) = DIST.glob(pattern)
    return found


@functools.cache
def kubernetes_minor():
    return int(tool("kube-apiserver", "--version").stdout.split(".")[1])


def template(*values, given=None, chart="chart", version="1.34.3", namespace="gpuslice", check=True):
    """`values` are for --set. `given` is a values file, as text or as an object."""
    options = [f"--set={value}" for value in values] + (["--values=-"] if given else [])
    command = ["helm", "template", "gpuslice", chart, "--namespace", namespace, "--kube-version", version]
    return tool(*command, *options, given=given, check=check)


def render(*values, **options):
    """The chart's objects, by "Kind/name"."""
    manifests = template(*values, **options).stdout
    text = tool("kubectl", "label", "--local", "-f-", "rendered=true", "-o", "json", given=manifests).stdout
    objects = json.loads("[" + text.replace("\n}\n{", "},{") + "]")
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


def pod_spec(workload):
    return workload["spec"]["template"]["spec"]
