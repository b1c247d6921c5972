"""Pods that wait: how often they are tried, who gets the room that appears, and a card kept for a volume."""

import pytest

from harness.cluster import PODS, tool
from harness.objects import BY_HAND, agent_node, labelled, pod
from harness.priorities import fill, of_class
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("priorities")

RETRY = "gpuslice.io/retry"


def test_kube_scheduler_gives_a_blocked_pod_one_message_that_never_changes(cluster, start_extender):
    """It requeues a pod whenever it changes that pod's message."""
    extender = start_extender("--preemption", "off")
    for name in ("a", "b", "c"):
        cluster.create(agent_node(name, 16))
        fill(cluster, extender, name, (f"on-{name}", "low", 16, 0))
    cluster.create(of_class("high", pod("blocked", 16)))
    message = cluster.event("blocked", "the most free on one card")["message"]
    assert "Preemption is not helpful for scheduling" in message
    assert "expected at least one victim" not in message


def test_room_goes_to_the_most_important_pods_that_may_use_it_and_to_no_more(cluster, start_extender):
    extender = start_extender("--preemption", "off")
    for name in ("n", "other"):
        cluster.create(agent_node(name, 16))
        fill(cluster, extender, name, (f"on-{name}", "high", 16, 0))
    waiting = {}
    for name, priority, size, offered in [
        ("low", "low", 4, "n"),
        ("middle", "middle", 6, "n"),
        ("later-middle", "middle", 6, "n"),
        ("high", "high", 8, "n"),
        ("too-large", "high", 10, "n"),
        ("elsewhere", "high", 1, "other"),
        ("tiny", "low", 2, "n"),
    ]:
        waiting[name] = cluster.create(of_class(priority, pod(name, size, **BY_HAND)))
        assert not extender.fits(waiting[name], offered)

    def requeued():
        return [
            each["metadata"]["name"]
            for each in cluster.pods()
            if RETRY in each["metadata"].get("annotations", {})
        ]

    cluster.delete_pod("on-n")
    until(lambda: "tiny" in requeued())
    until_equal(requeued, ["high", "middle", "tiny"])
    assert not extender.fits(waiting["low"], "n"), "the room is kept from less important pods"
    cluster.delete_pod("middle")
    until_equal(requeued, ["high", "later-middle", "tiny"])


@pytest.fixture
def new_claim(cleanup):
    """A claim whose volume is made, by the test, only once a pod that uses it has a node."""
    storage = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "slow"},
        "provisioner": "example.com/slow",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    size = {"storage": "1Gi"}
    common = {"storageClassName": "slow", "accessModes": ["ReadWriteOnce"]}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "home"}}
    cleanup.callback(
        tool, "kubectl", "delete", "storageclass/slow", "pvc/home", "pv/home", "--wait=false", check=False
    )
    tool("kubectl", "create", "-f-", given=storage)
    tool("kubectl", "create", "-f-", given=claim | {"spec": common | {"resources": {"requests": size}}})

    def provision():
        owner = {"namespace": "default", "name": "home"}
        spec = common | {"capacity": size, "hostPath": {"path": "/home"}, "claimRef": owner}
        tool("kubectl", "create", "-f-", given=claim | {"kind": "PersistentVolume", "spec": spec})

    return provision


def test_a_pod_keeps_its_card_while_its_volume_is_made_also_on_a_node_that_we_did_not_rank_first(
    cluster, extender, new_claim
):
    cluster.create(agent_node("tight", 10))
    cluster.create(labelled(agent_node("preferred", 16), {"near": "true"}))
    cluster.create(agent_node("clock", 1))
    extender.wait_for("tight", "preferred", "clock")
    near = {"weight": 100, "preference": {"matchExpressions": [{"key": "near", "operator": "Exists"}]}}
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [near]}}
    volumes = [{"name": "home", "persistentVolumeClaim": {"claimName": "home"}}]
    cluster.create(pod("notebook", 10, affinity=affinity, volumes=volumes))
    claim = PODS.replace("pods", "persistentvolumeclaims/home")
    until(lambda: "preferred" in cluster.call(claim)["metadata"].get("annotations", {}).values())

    # An ordinary hold that was made later has run out, so the notebook's would have too.
    held, waiter = (cluster.create(pod(name, 1, **BY_HAND)) for name in ("held", "waiter"))
    until(lambda: extender.fits(held, "clock") and not extender.fits(waiter, "clock"))
    until(lambda: RETRY in cluster.annotations("waiter"))

    later = cluster.create(of_class("high", pod("later", 10, **BY_HAND)))
    assert "does not fit" in extender.bind(later, "preferred")
    assert extender.fits(later, "tight")
    new_claim()
    assert cluster.bound_node("notebook") == "preferred"
