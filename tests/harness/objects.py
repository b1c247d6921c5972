"""The objects that tests create, and the names that they expect."""

import json

MEM = "aliyun.com/gpu-mem"
COUNT = "aliyun.com/gpu-count"
GPUS = "gpuslice.io/gpus"
MEMORY = "gpuslice.io/memory"
COMPUTE = "gpuslice.io/compute"
CARDS = "gpuslice.io/cards"
PLACEMENT = "gpuslice.io/placement"
ALIYUN = "ALIYUN_COM_GPU_MEM_"
VOLCANO_MEMORY = "volcano.sh/gpu-memory"
VOLCANO_NUMBER = "volcano.sh/gpu-number"
VGPU_NUMBER = "volcano.sh/vgpu-number"
VGPU_MEMORY = "volcano.sh/vgpu-memory"
VGPU_CORES = "volcano.sh/vgpu-cores"
NVIDIA_GPU = "nvidia.com/gpu"
GIB = 1 << 30

# What the kubelet offers for each of the agent's --spellings.
OFFERS = {
    "aliyun": [MEM],
    "volcano": [VOLCANO_MEMORY, VOLCANO_NUMBER],
    "volcano-vgpu": [VGPU_NUMBER, VGPU_MEMORY, VGPU_CORES],
    "hami": [NVIDIA_GPU],
}
EVERY_SPELLING = ["--spellings", ",".join(OFFERS)]

# A pod with this scheduler waits until the test binds it.
BY_HAND = {"schedulerName": "by-hand"}
ON_NODE = {"nodeName": "node1"}


def uuid(index):
    return f"GPU-00000000-0000-0000-0000-{index:012}"


def ours(memory=None, gpus=1, compute=None):
    limits = {MEMORY: memory, GPUS: gpus, COMPUTE: compute}
    return {name: amount for name, amount in limits.items() if amount is not None}


def custom_resource_definition(group, kind, plural, version="v1", scope="Namespaced", **metadata):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", **metadata},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def hami(**amounts):
    return {"nvidia.com/" + name.replace("_", "-"): amount for name, amount in amounts.items()}


def vgpu(**amounts):
    return {"volcano.sh/vgpu-" + name.replace("_", "-"): amount for name, amount in amounts.items()}


def container(name, limits, ends=False, first="true", **fields):
    """It runs `first` and prints its environment. A number for `limits` is in gpushare's spelling."""
    limits = {MEM: limits} if isinstance(limits, int) else limits
    script = f"{first}; env; echo END" + ("" if ends else "; trap exit TERM; sleep 99999 & wait")
    return {
        "name": name,
        "image": "busybox:stable",
        "command": ["sh", "-c", script],
        "resources": {"limits": {key: str(amount) for key, amount in limits.items()}},
        **fields,
    }


def pod(name, limits=None, annotations=None, **spec):
    spec.setdefault("containers", [container("main", limits or {})])
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "annotations": annotations or {}},
        "spec": {"automountServiceAccountToken": False, "terminationGracePeriodSeconds": 1, **spec},
    }


def workload(kind, name, limits, template=None, **spec):
    """A Job, or a Deployment or the like, of such pods. `template` has more of their spec."""
    pods = {"metadata": {"labels": {"app": name}}, "spec": pod(name, limits, **(template or {}))["spec"]}
    if kind == "Job":
        pods["spec"]["restartPolicy"] = "Never"
    else:
        spec["selector"] = {"matchLabels": {"app": name}}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"template": pods, **spec},
    }


def node(name, resources=None, annotations=None):
    """A node with no kubelet."""
    amounts = {"cpu": "64", "memory": "256Gi", "pods": "500"}
    amounts |= {key: str(amount) for key, amount in (resources or {}).items()}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"made-by-test": "true"}, "annotations": annotations or {}},
        "status": {
            "capacity": amounts,
            "allocatable": amounts,
            "addresses": [{"type": "InternalIP", "address": "192.0.2.7"}],
        },
    }


def gpushare_node(name, cards, size):
    """As gpushare's own plugin leaves it."""
    return node(name, {MEM: cards * size, COUNT: cards})


def agent_node(name, *sizes, model="T4", unhealthy=(), **more):
    """As our agent leaves it, with cards of these sizes in GiB, and `more` in its record."""
    cards = [
        {
            "uuid": uuid(i),
            "index": i,
            "minor": i,
            "model": model,
            "bytes": size * GIB,
            "healthy": i not in unhealthy,
        }
        for i, size in enumerate(sizes)
    ]
    record = {"version": 1, "cards": cards, "units": {MEM: "GiB"}} | more
    amounts = {MEM: sum(sizes), COUNT: len(sizes), GPUS: 256 * len(sizes)}
    amounts |= {MEMORY: f"{sum(sizes)}Gi", COMPUTE: 100 * len(sizes)}
    return node(name, amounts, {CARDS: json.dumps(record)})


def changed(manifest, part, **members):
    return manifest | {part: manifest.get(part, {}) | members}


def labelled(manifest, labels):
    return changed(manifest, "metadata", labels=manifest["metadata"].get("labels", {}) | labels)


def offering(manifest, amounts):
    """The node with these amounts in place of its own."""
    amounts = manifest["status"]["capacity"] | {name: str(amount) for name, amount in amounts.items()}
    return changed(manifest, "status", capacity=amounts, allocatable=amounts)


def running(name, amount, on, card):
    """As gpushare's extender and plugin leave a pod."""
    return pod(name, amount, {ALIYUN + "IDX": str(card), ALIYUN + "ASSIGNED": "true"}, nodeName=on)


def recorded_cards(live_pod):
    return json.loads(live_pod["metadata"]["annotations"][PLACEMENT])["containers"]


def lending_quota(figure, borrow_limit=None, name="gpus", **spec):
    annotations = {"gpuslice.io/borrow-limit": borrow_limit} if borrow_limit else {}
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": name, "namespace": "default", "annotations": annotations},
        "spec": {"hard": {f"limits.{MEMORY}": figure}, **spec},
    }


def member(group, size, manifest):
    annotations = manifest["metadata"].get("annotations", {}) | {"gpuslice.io/group-size": str(size)}
    return labelled(changed(manifest, "metadata", annotations=annotations), {"gpuslice.io/group": group})
