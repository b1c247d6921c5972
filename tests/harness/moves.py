"""Deployments' pods on chosen cards of nodes that have no kubelet."""

import json

from .cluster import PODS, tool
from .objects import agent_node, labelled, pod, recorded_cards, workload
from .priorities import READY
from .waiting import until


def named_node(name, *sizes, **labels):
    return labelled(agent_node(name, *sizes), {"kubernetes.io/hostname": name} | labels)


def pods_of(cluster, app):
    """Those that are not ending."""
    pods = cluster.call(f"{PODS}?labelSelector=app={app}")["items"]
    return [each for each in pods if "deletionTimestamp" not in each["metadata"]]


def bound_pod_of(cluster, app):
    return until(
        lambda: [each for each in pods_of(cluster, app) if "nodeName" in each["spec"]], f"{app}'s pod"
    )[0]


def place_of(cluster, app):
    """The node and the index of the card."""
    bound = bound_pod_of(cluster, app)
    (card,) = recorded_cards(bound)["main"]
    return bound["spec"]["nodeName"], int(card[-12:])


def deploy(cluster, cleanup, app, size, node, annotations=None, **spec):
    """A Deployment whose one pod runs on `node`, as all others were cordoned. Returns the pod's name."""
    others = [each["metadata"]["name"] for each in cluster.call("/api/v1/nodes")["items"]]
    others.remove(node)
    for name in others:
        cluster.call(f"/api/v1/nodes/{name}", "PATCH", {"spec": {"unschedulable": True}})
    manifest = labelled(workload("Deployment", app, size, spec), {"app": app})
    manifest["spec"]["template"]["metadata"]["annotations"] = annotations or {}
    # kube-scheduler must have seen the cordons, which a refusal of a pod that fits nowhere shows.
    probe = cluster.create(pod("probe", nodeSelector={"no": "node"}))
    if others:
        cluster.event("probe", f"{len(others)} node(s) were unschedulable")
    cluster.delete_pod(probe["metadata"]["name"])
    cluster.call("/apis/apps/v1/namespaces/default/deployments", "POST", manifest)
    cleanup.callback(remove_deployment, app)
    name = bound_pod_of(cluster, app)["metadata"]["name"]
    if node != "node1":
        cluster.patch_pod(f"{name}/status", READY)
    for other in others:
        cluster.call(f"/api/v1/nodes/{other}", "PATCH", {"spec": {"unschedulable": None}})
    until(
        lambda: (
            "unschedulable"
            not in json.dumps([each["spec"] for each in cluster.call("/api/v1/nodes")["items"]])
        )
    )
    return name


def remove_deployment(app):
    tool("kubectl", "delete", "deployment,replicaset", f"--selector=app={app}", "--wait=false")
