"""Nodes with no kubelet, and pods."""

import json

from rig import Json

TIME = "2026-01-01T00:00:00Z"


def node_name(index: int) -> str:
    return f"gpu-node-{index:05}"


def card_uuid(node_name: str, index: int) -> str:
    return f"GPU-{node_name[-8:]:0>8}-0000-0000-0000-{index:012}"


def node(name: str, millicores: int, mebibytes: int, cards: int, model: str, card_mebibytes: int) -> Json:
    """As our agent leaves it."""
    record = [
        {
            "uuid": card_uuid(name, i),
            "index": i,
            "minor": i,
            "model": model,
            "bytes": card_mebibytes << 20,
            "healthy": True,
        }
        for i in range(cards)
    ]
    amounts = {
        "cpu": f"{millicores}m",
        "memory": f"{mebibytes}Mi",
        "pods": "250",
        "gpuslice.io/gpus": str(256 * cards),
        "gpuslice.io/memory": f"{card_mebibytes * cards}Mi",
        "gpuslice.io/compute": str(100 * cards),
        "aliyun.com/gpu-mem": str(card_mebibytes // 1024 * cards),
    }
    cards_record = json.dumps({"version": 1, "cards": record, "units": {"aliyun.com/gpu-mem": "GiB"}})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {"bench": "true", "kubernetes.io/hostname": name},
            "annotations": {"gpuslice.io/cards": cards_record},
        },
        "status": {"capacity": amounts, "allocatable": amounts},
    }


def pod(name: str, millicores: int, mebibytes: int, cards: int, card_mebibytes: int) -> Json:
    """As the webhook leaves it."""
    limits = {"gpuslice.io/gpus": str(cards), "gpuslice.io/memory": f"{card_mebibytes}Mi"} if cards else {}
    resources = {"limits": limits, "requests": {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {}, "annotations": {}},
        "spec": {
            "schedulerName": "gpuslice",
            "containers": [{"name": "main", "image": "models/server:1.0", "resources": resources}],
        },
    }


def linked_as_dgx1(bare: Json) -> Json:
    """For a node of eight cards."""
    record = json.loads(bare["metadata"]["annotations"]["gpuslice.io/cards"])
    record["links"] = [
        "NV1/PIX NV1/PHB NV2/PHB NV2/SYS SYS SYS SYS",
        "NV2/PHB NV1/PHB SYS NV2/SYS SYS SYS",
        "NV2/PIX SYS SYS NV1/SYS SYS",
        "SYS SYS SYS NV1/SYS",
        "NV1/PIX NV1/PHB NV2/PHB",
        "NV2/PHB NV1/PHB",
        "NV2/PIX",
    ]
    bare["metadata"]["annotations"]["gpuslice.io/cards"] = json.dumps(record)
    return bare


def with_node_bulk(bare: Json) -> Json:
    """Adds what a real node carries that placement has no use for."""
    bare["metadata"]["labels"] |= {f"feature.example.com/property-{i}": "true" for i in range(40)}
    bare["status"]["images"] = [
        {"names": [f"models/image-{i}@sha256:{i:064}", f"models/image-{i}:1.0"], "sizeBytes": 1 << 30}
        for i in range(25)
    ]
    bare["status"]["conditions"] = [
        {"type": kind, "status": str(kind == "Ready"), "lastHeartbeatTime": TIME, "lastTransitionTime": TIME}
        for kind in ("MemoryPressure", "DiskPressure", "PIDPressure", "Ready")
    ]
    return bare


def with_pod_bulk(bare: Json) -> Json:
    """The same for a pod."""
    bare["metadata"]["labels"] |= {f"app.example.com/label-{i}": "inference-service" for i in range(8)}
    bare["metadata"]["annotations"] |= {f"example.com/note-{i}": "n" * 100 for i in range(5)}
    probe = {"httpGet": {"path": "/healthz", "port": 8080}}
    bare["spec"]["containers"][0] |= {
        "args": [f"--option-{i}=value" for i in range(10)],
        "env": [{"name": f"SETTING_{i}", "value": "v" * 40} for i in range(20)],
        "volumeMounts": [{"name": f"volume-{i}", "mountPath": f"/mnt/volume-{i}"} for i in range(4)],
        "livenessProbe": probe,
        "readinessProbe": probe,
    }
    bare["spec"]["volumes"] = [{"name": f"volume-{i}", "emptyDir": {}} for i in range(4)]
    return bare


def running_on(created: Json, node_name: str, card: int) -> Json:
    """The patch of a bound pod's status that shows it running on this card."""
    record = {
        "version": 1,
        "uid": created["metadata"]["uid"],
        "containers": {"main": [card_uuid(node_name, card)]},
        "units": {"aliyun.com/gpu-mem": "GiB"},
    }
    container = {
        "name": "main",
        "ready": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": TIME}},
        "image": "models/server:1.0",
        "imageID": "models/server@sha256:" + "0" * 64,
        "containerID": "containerd://" + "0" * 64,
    }
    conditions = [
        {"type": kind, "status": "True", "lastTransitionTime": TIME}
        for kind in ("Initialized", "Ready", "ContainersReady", "PodScheduled")
    ]
    return {
        "metadata": {"annotations": {"gpuslice.io/placement": json.dumps(record)}},
        "status": {
            "phase": "Running",
            "startTime": TIME,
            "conditions": conditions,
            "containerStatuses": [container],
        },
    }
