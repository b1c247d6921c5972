"""A stand-in for Cluster Autoscaler's scale-up. The real kube-scheduler applies the filters in its place."""

import copy

from .waiting import until

PLACEHOLDERS = "/api/v1/pods?labelSelector=gpuslice.io/placeholder"
GUARDS = ["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"]


def is_unschedulable(pod):
    """As UnschedulablePods in Cluster Autoscaler's listers.go. It does not read schedulerName."""
    conditions = {each["type"]: each for each in pod["status"].get("conditions", [])}
    scheduled = conditions.get("PodScheduled", {})
    return "nodeName" not in pod["spec"] and (scheduled.get("status"), scheduled.get("reason")) == (
        "False",
        "Unschedulable",
    )


def placeholders(cluster):
    return [each for each in cluster.call(PLACEHOLDERS)["items"] if is_unschedulable(each)]


def guarded(cluster):
    nodes = [each["metadata"] for each in cluster.call("/api/v1/nodes")["items"]]
    return sorted(each["name"] for each in nodes if all(key in each.get("annotations", {}) for key in GUARDS))


class Autoscaler:
    """`templates` gives, by the name of each node group, a function from a node's name to the bare node."""

    def __init__(self, cluster, templates):
        self.cluster, self.templates, self.added = cluster, templates, []

    def scale_up(self):
        """One loop. Each placeholder goes on a node that exists if it fits one, and else gets a new node."""
        before, trials = len(self.added), []
        for placeholder in placeholders(self.cluster):
            trials.append(self._try(placeholder, len(trials)))
            if "nodeName" in self._outcome(trials[-1]):
                continue
            for group, template in self.templates.items():
                node = template(f"{group}-{len(self.added)}")
                if placeholder["spec"]["nodeSelector"].items() <= node["metadata"]["labels"].items():
                    self.added.append(self.cluster.create(node)["metadata"]["name"])
                    assert self.cluster.bound_node(trials[-1]) == self.added[-1]
                    break
        for name in trials:
            self.cluster.delete_pod(name)
        return self.added[before:]

    def _try(self, placeholder, serial):
        """A copy for the stock kube-scheduler. It asks for no GPU, so no extender is called."""
        labels = {"gpuslice.io/occupies": placeholder["metadata"]["labels"]["gpuslice.io/occupies"]}
        metadata = {"name": f"trial-{serial}", "namespace": "default", "labels": labels}
        spec = copy.deepcopy(placeholder["spec"]) | {"schedulerName": "default-scheduler"}
        self.cluster.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        return metadata["name"]

    def _outcome(self, name):
        until(lambda: self.cluster.pod(name)["status"].get("conditions"), f"{name} to be tried")
        return self.cluster.pod(name)["spec"]
