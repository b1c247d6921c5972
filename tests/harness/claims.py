"""ResourceClaims, and the pods and nodes that go with them."""

import json
from pathlib import Path

import pytest

from .chart import kubernetes_minor
from .objects import CARDS, agent_node, container, pod
from .waiting import until

needs_claims = pytest.mark.skipif(kubernetes_minor() < 34, reason="ResourceClaims need Kubernetes 1.34")

GROUP = "/apis/resource.k8s.io/v1"
CLAIMS = f"{GROUP}/namespaces/default/resourceclaims"
TEMPLATES = f"{GROUP}/namespaces/default/resourceclaimtemplates"
SLICES = f"{GROUP}/resourceslices"
GATE = ["--feature-gates=DRAConsumableCapacity=true"] if kubernetes_minor() in (34, 35) else []
THROUGH_US = {"schedulerName": "gpuslice"}
PREPARED = Path("/var/lib/kubelet/gpuslice/claims")
CDI = Path("/var/run/cdi")


def cards(memory=None, compute=None, selector=None, **fields):
    """What one request, or one entry of a prioritized list, asks for."""
    amounts = {name: str(amount) for name, amount in (("memory", memory), ("compute", compute)) if amount}
    selectors = [{"cel": {"expression": selector}}] if selector else []
    return {
        "deviceClassName": "gpuslice.io",
        "capacity": {"requests": amounts},
        "selectors": selectors,
    } | fields


def spec_of(requests):
    """Each request is given by its name. A dict of them is a prioritized list."""
    listed = [
        {"name": name, "exactly": asked}
        if "deviceClassName" in asked
        else {"name": name, "firstAvailable": [{"name": key} | entry for key, entry in asked.items()]}
        for name, asked in requests.items()
    ]
    return {"devices": {"requests": listed}}


def user(name, request=None, entry="gpu", **fields):
    """A container that has the pod's claim, or one request of it."""
    made = container(name, {}, **fields)
    made["resources"]["claims"] = [{"name": entry} | ({"request": request} if request else {})]
    return made


def claiming(name, claim=None, template=None, **spec):
    source = {"resourceClaimTemplateName": template} if template else {"resourceClaimName": claim or name}
    return pod(
        name,
        **({"containers": [user("main")], "resourceClaims": [{"name": "gpu"} | source]} | THROUGH_US | spec),
    )


class Claims:
    def __init__(self, cluster):
        self.cluster = cluster

    def create(self, name, **requests):
        return self.cluster.call(CLAIMS, "POST", {"metadata": {"name": name}, "spec": spec_of(requests)})

    def template(self, name, **requests):
        self.cluster.call(
            TEMPLATES, "POST", {"metadata": {"name": name}, "spec": {"spec": spec_of(requests)}}
        )

    def pod(self, name, memory=None, edit=lambda manifest: manifest, **asked):
        """Creates a pod with a claim of its own, under the same name."""
        self.create(name, share=cards(memory, **asked))
        return self.cluster.create(edit(claiming(name)))

    def names(self):
        return [each["metadata"]["name"] for each in self.cluster.call(CLAIMS)["items"]]

    def allocation(self, name):
        """Each result as its request, node, the index of its card, and memory."""
        status = self.cluster.call(f"{CLAIMS}/{name}")["status"]
        return [
            (each["request"], each["pool"], int(each["device"][-12:]), each["consumedCapacity"]["memory"])
            for each in status.get("allocation", {}).get("devices", {}).get("results", [])
        ]

    def placed(self, name, claim=None):
        self.cluster.bound_node(name)
        return self.allocation(claim or name)

    def published(self):
        """The indexes of the cards in the slices."""
        devices = [
            device
            for each in self.cluster.call(SLICES)["items"]
            for device in each["spec"].get("devices", [])
        ]
        return [int(device["name"][-12:]) for device in devices if "attributes" in device]

    def add_node(self, name, *sizes, models=None, **metadata):
        """A node with no kubelet, as an agent with --dra leaves it."""
        node = agent_node(name, *sizes, dra=True)
        record = json.loads(node["metadata"]["annotations"][CARDS])
        for card, model in zip(record["cards"], models or [], strict=False):
            card["model"] = model
        node["metadata"]["annotations"][CARDS] = json.dumps(record)
        node["metadata"]["labels"] |= metadata.get("labels", {})
        node["spec"] = {"taints": metadata.get("taints", [])}
        self.cluster.create(node)
        plenty = {"memory": {"value": "1Pi"}, "compute": {"value": "1Pi"}}
        devices = [{"name": f"placeholder-{number}", "capacity": plenty} for number in range(len(sizes) + 1)]
        devices += [
            {
                "name": card["uuid"].lower(),
                "allowMultipleAllocations": True,
                "attributes": {"model": {"string": card["model"]}, "uuid": {"string": card["uuid"]}},
                "capacity": {
                    "memory": {"value": str(card["bytes"])},
                    "compute": {
                        "value": "100",
                        "requestPolicy": {"default": "0", "validRange": {"min": "0"}},
                    },
                },
            }
            for card in record["cards"]
        ]
        pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": "gpuslice.io", "nodeName": name, "pool": pool, "devices": devices}
        self.cluster.call(SLICES, "POST", {"metadata": {"name": name}, "spec": spec})

    def clear(self):
        self.cluster.clear()
        for collection in (CLAIMS, TEMPLATES, SLICES):
            self.cluster.call(collection, "DELETE")
        until(lambda: not self.names(), "the claims to go")
