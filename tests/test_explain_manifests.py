"""`kubectl gpuslice explain -f`, held against what the real API server does with the same manifests."""

import json

import pytest

from harness.cluster import tool
from harness.objects import (
    GPUS,
    MEMORY,
    agent_node,
    changed,
    container,
    custom_resource_definition,
    ours,
    pod,
    running,
    workload,
)
from harness.plugin import explanations, gpuslice, grant
from harness.waiting import until, until_equal


def joined(manifests):
    return "\n---\n".join(each if isinstance(each, str) else json.dumps(each) for each in manifests)


def forecast(*manifests, flags=()):
    return explanations("-f", "-", *flags, given=joined(manifests))


def verdict(explanation):
    return explanation["state"], explanation["reason"], explanation["podsFitting"]


def verdicts(*manifests):
    return [verdict(each) for each in forecast(*manifests)]


def is_taken(manifest):
    return tool("kubectl", "apply", "--dry-run=server", "-f-", given=manifest, check=False).returncode == 0


def core(kind, name, **members):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **members}


@pytest.fixture
def apply(cleanup):
    def run(manifest):
        tool("kubectl", "apply", "-f-", given=manifest)
        cleanup.callback(
            tool, "kubectl", "delete", "--ignore-not-found", "--wait=false", "-f-", given=manifest
        )

    return run


def test_manifests_are_tried_in_turn_and_nothing_is_created(cluster, relay):
    cluster.create(agent_node("a", 16, 16))
    job, web, uncounted = forecast(
        workload("Job", "job", ours("6Gi"), parallelism=2),
        core("Service", "passed-over"),
        workload("Deployment", "web", 5, replicas=4),
        workload("StatefulSet", "no-webhook", {MEMORY: "1Gi"}),
        flags=["--kubeconfig", relay.kubeconfig],
    )
    assert [(each["state"], each["podsFitting"], each["pods"]) for each in (job, web)] == [
        ("Fits", 2, 2),
        ("DoesNotFit", 3, 4),
    ]
    assert web["cause"].startswith(
        "only 3 of its 4 pods would start. For the next: "
        "needs 5 GiB on one card, but the most free on one card is 4 GiB"
    )
    assert f'add the line "{GPUS}: 1"' in uncounted["remedy"]
    assert {"dryRun=All" in seen.path for seen in relay.writes()} == {True}


def test_what_the_api_server_refuses_does_not_fit(cluster):
    cluster.create(agent_node("a", 16))

    def pod_with(**members):
        return pod("p", containers=[{"name": "main", "image": "busybox", **members}])

    def typed(env):
        return f"""apiVersion: v1
kind: Pod
metadata: {{name: typed}}
spec:
  hostPID: no
  containers:
    - {{name: main, image: busybox, env: [{{name: A, value: {env}}}], ports: [{{containerPort: 80}}]}}
"""

    refused = {
        "write resources": pod_with(resource={"limits": ours("1Gi")}),
        "but not in its limits": pod_with(resources={"requests": ours("1Gi"), "limits": ours()}),
        "but 2Gi in its limits": pod_with(resources={"requests": ours("1Gi"), "limits": ours("2Gi")}),
        "6GB, which is not a quantity; write 6Gi": pod("p", ours("6GB")),
        "6 Gi, which is not a quantity; write 6Gi": workload("Job", "p", ours("6 Gi")),
        "write replicas": workload("Deployment", "p", 1, Replicas=2),
        'unknown field "spec.containers[0].comand"': pod_with(comand=["true"]),
        "cannot unmarshal number": typed("1"),
        "does not match template": changed(
            workload("Deployment", "p", 1), "spec", selector={"matchLabels": {"app": "other"}}
        ),
        "does not serve the kind Deployment": workload("Deployment", "p", 1) | {"apiVersion": "apps/v1beta1"},
        "namespace nowhere does not exist": changed(pod("p", 1), "metadata", namespace="nowhere"),
        'serviceaccount "absent" not found': pod("p", 1, serviceAccountName="absent"),
    }
    for (words, manifest), found in zip(refused.items(), forecast(*refused.values()), strict=True):
        assert not is_taken(manifest)
        assert (found["state"], found["podsFitting"]) == ("DoesNotFit", 0), found
        assert words in f"{found['cause']}; {found['remedy']}"

    claimed = {"containers": [container("main", 1, volumeMounts=[{"name": "data", "mountPath": "/data"}])]}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    taken = [
        typed("'1'"),
        workload(
            "StatefulSet",
            "s",
            1,
            claimed,
            volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": claim}],
        ),
        workload("Deployment", "d", 1, {"serviceAccountName": "new"}),
        core("ServiceAccount", "new"),
    ]
    assert is_taken(joined(taken))
    assert verdicts(*taken) == [("Fits", "Fits", 1)] * 3


def test_the_rules_of_the_namespace_count_for_every_pod(cluster, cleanup, apply, quota):
    cluster.create(agent_node("a", 16))
    limits = {"type": "Container", "default": {"cpu": "2"}, "max": {"cpu": "8"}}
    apply(core("LimitRange", "cpu", spec={"limits": [limits]}))
    quota({"requests.cpu": "5"})
    label = "pod-security.kubernetes.io/enforce"
    tool("kubectl", "label", "namespace", "default", f"{label}=baseline")
    cleanup.callback(tool, "kubectl", "label", "namespace", "default", f"{label}-")
    until(lambda: cluster.call("/api/v1/namespaces/default/resourcequotas/gpus")["status"].get("used"))
    manifests = [
        workload("Deployment", "host", 1, {"hostPID": True}),
        workload("Deployment", "past-range", ours("1Gi") | {"cpu": 9}),
        workload("Deployment", "past-quota", ours("1Gi") | {"cpu": 6}),
        workload("Deployment", "defaulted", 1, replicas=3),
    ]
    until_equal(
        lambda: verdicts(*manifests),
        [
            ("DoesNotFit", *each)
            for each in (("Refused", 0), ("Refused", 0), ("OverQuota", 0), ("OverQuota", 2))
        ],
    )
    said = [
        "violates PodSecurity",
        "maximum cpu usage",
        "exceeded quota: gpus",
        "gpus limits requests.cpu to 5",
    ]
    for words, found in zip(said, forecast(*manifests), strict=True):
        assert words in found["cause"]


def test_a_workload_that_exists_takes_the_place_of_its_own_pods(cluster, extender, apply, quota):
    cluster.create(agent_node("a", 16, 16))
    server = workload("Deployment", "server", 10, replicas=2)
    (new,) = forecast(server)
    assert (new["state"], "next rolling update would never finish" in new["notes"][0]) == ("Fits", True)
    job, alone = workload("Job", "job", 6), pod("alone", 6)
    apply(server)
    until_equal(lambda: extender.used("a"), [10, 10])
    apply(job)
    apply(alone)
    until_equal(lambda: extender.used("a"), [16, 16])
    until(lambda: all("nodeName" in each["spec"] for each in cluster.pods()))
    until_equal(lambda: verdicts(server, job, alone), [("Fits", "Fits", count) for count in (2, 1, 1)])

    def resized(gib, **strategy):
        return workload("Deployment", "server", gib, replicas=2, strategy=strategy)

    (blocked,) = forecast(resized(9))
    assert (verdict(blocked), "Recreate" in blocked["remedy"]) == (("DoesNotFit", "RolloutBlocked", 0), True)
    for manifest, expected in (
        (resized(9, rollingUpdate={"maxSurge": 0, "maxUnavailable": 1}), ("Fits", "Fits", 2)),
        (resized(11, type="Recreate"), ("DoesNotFit", "MemoryScattered", 0)),
        (changed(server, "spec", replicas=3), ("DoesNotFit", "MemoryTaken", 2)),
        (pod("alone", 5), ("DoesNotFit", "Refused", 0)),
    ):
        assert verdicts(manifest) == [expected]

    quota({"pods": "4"})
    until(lambda: not is_taken(pod("fifth")))
    until(lambda: cluster.call("/api/v1/namespaces/default/resourcequotas/gpus")["status"].get("used"))
    assert verdicts(resized(9, type="Recreate"), alone) == [("Fits", "Fits", 2), ("Fits", "Fits", 1)]


def test_another_controllers_pods_are_tried_and_a_bad_object_hides_nothing(cluster, apply):
    cluster.create(agent_node("a", 16))

    def job(replicas):
        tasks = [
            {"name": "ps", "replicas": 1, "template": {"spec": pod("")["spec"]}},
            {"name": "worker", "replicas": replicas, "template": {"spec": pod("", 5)["spec"]}},
        ]
        return core("Job", "train", spec={"tasks": tasks}) | {"apiVersion": "batch.example.com/v1"}

    given = joined(["kind: Pod\nspec: [", job(2), workload("DaemonSet", "each", 1), pod("bystander", 1)])
    result = gpuslice("explain", "-f-", "-ojson", given=given, check=False)
    broken, unserved, bystander = json.loads(result.stdout)["items"]
    assert (result.returncode, broken["state"], bystander["state"]) == (1, "Unreadable", "Fits")
    assert verdict(unserved) == ("Unknown", "CannotKnow", 3)
    assert unserved["cause"].startswith("the cluster does not serve the kind Job in batch.example.com/v1")
    assert "DaemonSet each asks for a GPU at spec.template" in json.loads(result.stdout)["notes"][0]

    apply(custom_resource_definition("batch.example.com", "Job", "jobs"))
    until_equal(lambda: verdicts(job(2)), [("Fits", "Fits", 3)])
    cluster.call("/apis/batch.example.com/v1/namespaces/default/jobs", "POST", job(2))
    (larger,) = forecast(job(4))
    assert larger["cause"].startswith(
        "only 4 of its 5 pods would start. For the next, of worker: needs 5 GiB"
    )


def test_what_cannot_be_known_is_said_first(cluster, cleanup, team):
    cluster.create(agent_node("a", 80))
    cluster.create(team(running("hidden", 15, "a", 0)))
    grant(cleanup, "viewer", "pods,nodes,resourcequotas")
    grant(cleanup, "tenant", "nodes")
    tool("kubectl", "create", "rolebinding", "tenant", "--clusterrole=edit", "--user=tenant")
    cleanup.callback(tool, "kubectl", "delete", "rolebinding", "tenant")
    until(lambda: tool("kubectl", "auth", "can-i", "create", "pods", "--as=tenant"))

    first_line = gpuslice("explain", "-f-", "--as=tenant", given=pod("p", 75)).stdout.splitlines()[0]
    assert first_line.startswith("Pod default/p cannot be judged: you lack the right to list the pods of all")
    assert verdict(*forecast(pod("p", 81), flags=["--as=tenant"])) == ("DoesNotFit", "CardsTooSmall", 0)

    small, large, flawed = forecast(pod("p", 1), pod("p", 75), pod("p", ours("6GB")), flags=["--as=viewer"])
    assert verdict(small) == ("Unknown", "CannotKnow", 1)
    assert "you lack the right to create pods in namespace default" in small["cause"]
    assert (verdict(large), flawed["remedy"]) == (("DoesNotFit", "MemoryTaken", 0), "write 6Gi")

    moved = changed(pod("p", 1), "metadata", namespace="new")
    (early,) = forecast(core("Namespace", "new"), moved)
    assert (early["state"], "namespace new does not exist yet" in early["cause"]) == ("Unknown", True)
