"""Pods with priorities on nodes that have no kubelet. An evicted pod ends when a test removes it."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from .cluster import PODS, tool
from .objects import agent_node, changed, labelled, pod, running
from .waiting import until, until_equal

PRIORITIES = {"low": -10, "middle": 10, "high": 100}
READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


@contextlib.contextmanager
def priority_classes():
    for name, value in PRIORITIES.items():
        tool("kubectl", "create", "priorityclass", name, f"--value={value}")
    tool("kubectl", "create", "priorityclass", "patient", "--value=100", "--preemption-policy=Never")
    until(
        lambda: tool("kubectl", "create", "--dry-run=server", "-f-", given=of_class("patient", pod("probe")))
    )
    yield
    tool("kubectl", "delete", "priorityclass", "patient", *PRIORITIES)


def of_class(name, manifest):
    return changed(manifest, "spec", priorityClassName=name)


def with_cpu(cores, manifest):
    manifest["spec"]["containers"][0]["resources"]["requests"] = {"cpu": str(cores)}
    return manifest


def start(cluster, manifest):
    """Its label `app` is the first letter of its name."""
    name = manifest["metadata"]["name"]
    created = cluster.create(labelled(manifest, {"app": name[0]}))
    cluster.patch_pod(f"{name}/status", READY)
    return created


def fill(cluster, extender, node, *pods):
    """Starts pods, given as (name, class, GiB, card), and waits until the extender counts them."""
    manifests = [of_class(priority, running(name, size, node, card)) for name, priority, size, card in pods]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda manifest: start(cluster, manifest), manifests))
    until_equal(lambda: sum(extender.used(node)), sum(each[2] for each in pods))


def ending(cluster):
    return sorted(
        each["metadata"]["name"]
        for each in cluster.call(PODS)["items"]
        if "deletionTimestamp" in each["metadata"]
    )


def evicted_for_a_marker(cluster, extender):
    """Has the preemptor act on a later, less important claim, so that it has surely seen the earlier ones."""
    cluster.create(labelled(agent_node("marker", 1), {"marker": "true"}))
    fill(cluster, extender, "marker", ("marker-victim", "low", 1, 0))
    cluster.create(of_class("middle", pod("marker", 1, nodeSelector={"marker": "true"})))
    cluster.event("marker", "Evicted default/marker-victim")
    return [name for name in ending(cluster) if name != "marker-victim"]


def protect(cluster, cleanup, app, least, healthy):
    """Makes a PodDisruptionBudget named `app`, and waits until it has counted its pods."""
    tool("kubectl", "create", "pdb", app, f"--selector=app={app}", f"--min-available={least}")
    cleanup.callback(tool, "kubectl", "delete", "pdb", app, "--ignore-not-found")
    wait_for_budget(cluster, app, healthy)


def wait_for_budget(cluster, app, healthy):
    path = f"/apis/policy/v1/namespaces/default/poddisruptionbudgets/{app}"
    until_equal(lambda: cluster.call(path)["status"]["currentHealthy"], healthy)
