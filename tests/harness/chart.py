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


def template(*values, version="1.34.3", check=True):
    options = [f"--set={value}" for value in values]
    return tool("helm", "template", *RELEASE, "chart", "--kube-version", version, *options, check=check)


def render(*values, version="1.34.3"):
    """The chart's objects, by "Kind/name"."""
    text = tool(
        "kubectl",
        "label",
        "--local",
        "-f-",
        "rendered=true",
        "-o",
        "json",
        given=template(*values, version=version).stdout,
    ).stdout
    objects = json.loads("[" + text.replace("\n}\n{", "},{") + "]")
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}


def pod_spec(workload):
    return workload["spec"]["template"]["spec"]
