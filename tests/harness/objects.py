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
GIB = 1 << 30

# A pod with this scheduler waits until the test binds it.
BY_HAND = {"schedulerName": "by-hand"}


def uuid(index):
    return f"GPU-00000000-0000-0000-0000-{index:012}"


def ours(memory=None, gpus=1, compute=None):
    limits = {MEMORY: memory, GPUS: gpus, COMPUTE: compute}
    return {name: amount for name, amount in limits.items() if amount is not None}


def container(name, limits, ends=False, **fields):
    """It prints its environment. A number for `limits` is an amount in gpushare's spelling."""
    limits = {MEM: limits} if isinstance(limits, int) else limits
    script = "env; echo END" + ("" if ends else "; trap exit TERM; sleep 99999 & wait")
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


def agent_node(name, *sizes):
    """As our agent leaves it, with cards of these sizes in GiB."""
    cards = [
        {"uuid": uuid(i), "index": i, "minor": i, "model": "T4", "bytes": size * GIB, "healthy": True}
        for i, size in enumerate(sizes)
    ]
    record = {"version": 1, "cards": cards, "units": {MEM: "GiB"}}
    return node(
        name, {MEM: sum(sizes), COUNT: len(sizes), GPUS: 256 * len(sizes)}, {CARDS: json.dumps(record)}
    )


def recorded_cards(live_pod):
    return json.loads(live_pod["metadata"]["annotations"][PLACEMENT])["containers"]
