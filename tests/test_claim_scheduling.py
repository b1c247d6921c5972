"""How pods with ResourceClaims are placed, on nodes that have no kubelet."""

import json
import socket
from functools import partial

import pytest

from harness.claims import CLAIMS, THROUGH_US, cards, claiming, needs_claims, spec_of, user
from harness.cluster import tool
from harness.objects import MEMORY, changed, container, member, ours, pod, running, uuid
from harness.plugin import explain, explanations, status
from harness.priorities import ending, evicted_for_a_marker, fill, of_class
from harness.waiting import until, until_equal

pytestmark = [needs_claims, pytest.mark.usefixtures("priorities")]

MODEL = 'device.attributes["gpuslice.io"].model'


def waits_for(cluster, name, reason):
    until_equal(lambda: explain(cluster, name)["reason"], reason)
    return explain(cluster, name)["cause"]


@pytest.mark.threads
def test_a_claim_gets_the_policys_card_and_shares_the_books_with_other_pods(cluster, claims, start_extender):
    extender = start_extender("--policy", "pack")
    claims.add_node("n", 16, 16)
    fill(cluster, extender, "n", ("old", "low", 10, 1))
    claims.pod("a", "4Gi")
    assert claims.placed("a") == [("share", "n", 1, "4Gi")], "first fit would take the empty card"
    claims.pod("b", "8Gi", compute=30)
    assert claims.placed("b") == [("share", "n", 0, "8Gi")]
    assert extender.used("n") == [8, 14]
    assert [card["bookedBytes"] >> 30 for card in status()["nodes"][0]["cards"]] == [8, 14]
    cluster.create(of_class("low", pod("large", ours("9Gi"), **THROUGH_US)))
    assert "the most free on one card is 8 GiB" in waits_for(cluster, "large", "MemoryScattered")
    cluster.delete_pod("b")
    cluster.bound_node("large")

    extender.kill()
    extender.start()
    extender.wait_ready()
    assert extender.used("n") == [9, 14]


def test_a_claim_waits_for_room_that_other_pods_have_and_says_why(cluster, claims, extender):
    claims.add_node("n", 16)
    fill(cluster, extender, "n", ("old", "high", 14, 0))
    claims.pod("a", "4Gi")
    cluster.event("a", "the most free on one card is 2 GiB")
    assert claims.allocation("a") == []
    cluster.delete_pod("old")
    assert claims.placed("a") == [("share", "n", 0, "4Gi")]


def test_an_allocation_that_a_crashed_bind_has_left_is_cleared(cluster, claims, extender):
    claims.add_node("n", 16)
    fill(cluster, extender, "n", ("old", "high", 14, 0))
    claims.create("a", share=cards("4Gi"))
    result = {"request": "share", "driver": "gpuslice.io", "pool": "n", "device": uuid(0).lower()}
    result |= {"shareID": uuid(7).removeprefix("GPU-"), "consumedCapacity": {"memory": "4Gi"}}
    cluster.call(
        f"{CLAIMS}/a/status", "PATCH", {"status": {"allocation": {"devices": {"results": [result]}}}}
    )
    assert claims.allocation("a") != []
    cluster.create(of_class("low", claiming("a")))
    until_equal(lambda: claims.allocation("a"), [])


@pytest.mark.threads
def test_a_pod_preempts_claims_although_kube_scheduler_never_offers_their_node(cluster, claims, extender):
    claims.add_node("closed", 16, taints=[{"key": "team", "effect": "NoSchedule"}])
    claims.add_node("n", 16)
    for name, size, priority in (("low", "8Gi", "low"), ("middle", "8Gi", "middle")):
        claims.pod(name, size, partial(of_class, priority))
        assert cluster.bound_node(name) == "n"
    claims.create("behind-taint", share=cards())
    cluster.create(of_class("low", claiming("behind-taint", tolerations=[{"operator": "Exists"}])))
    assert cluster.bound_node("behind-taint") == "closed"

    claims.pod("patient", "8Gi", partial(of_class, "low"))
    cluster.event("patient", "the most free on one card is 0 GiB")
    assert "the most free on one card is 0 GiB" in waits_for(cluster, "patient", "MemoryTaken")
    claims.pod("urgent", "8Gi", partial(of_class, "high"))
    cluster.event("urgent", "Evicted default/low")
    assert ending(cluster) == ["low"]
    cluster.delete_pod("low")
    assert claims.placed("urgent") == [("share", "n", 0, "8Gi")]
    assert "nodeName" not in cluster.pod("patient")["spec"]


@pytest.mark.threads
def test_a_shared_claim_counts_once_until_its_last_pod_ends_and_is_evicted_whole(cluster, claims, extender):
    claims.add_node("n", 16, 16)
    fill(cluster, extender, "n", ("old", "high", 16, 0))
    claims.create("shared", share=cards("12Gi"))
    for name in "abcd":
        cluster.create(of_class("low", claiming(name, "shared")))
    assert [claims.placed(name, "shared") for name in "abcd"] == 4 * [[("share", "n", 1, "12Gi")]]
    until_equal(lambda: extender.used("n"), [16, 12])
    for name in "ab":
        cluster.delete_pod(name)
    cluster.create(pod("marker", ours("1Gi"), **THROUGH_US))
    cluster.bound_node("marker")
    assert extender.used("n") == [16, 13]

    cluster.create(of_class("middle", pod("urgent", ours("8Gi"), **THROUGH_US)))
    until_equal(lambda: ending(cluster), ["c", "d"])
    for name in "cd":
        cluster.delete_pod(name)
    cluster.bound_node("urgent")
    until_equal(lambda: extender.used("n"), [16, 9])


def test_claims_count_in_quotas_and_start_as_groups(cluster, claims, extender, quota):
    claims.add_node("n", 16, 16)
    claims.template("whole", share=cards())
    claims.pod("first", "4Gi")
    cluster.bound_node("first")
    for name in ("g0", "g1"):
        cluster.create(member("g", 2, claiming(name, template="whole")))
    assert "only 1 of the 2" in waits_for(cluster, "g0", "GroupDoesNotFit")
    assert sum(extender.used("n")) == 4
    cluster.delete_pod("first")
    assert [cluster.bound_node(name) for name in ("g0", "g1")] == ["n", "n"]

    claims.add_node("m", 16)
    quota({f"limits.{MEMORY}": "36Gi"})
    until(
        lambda: (
            not extender.fits(pod("probe", ours("5Gi")), "m")
            and extender.fits(pod("probe", ours("4Gi")), "m")
        )
    )
    claims.pod("over", "5Gi")
    assert "ResourceQuota gpus" in waits_for(cluster, "over", "OverQuota")
    claims.pod("within", "4Gi")
    assert cluster.bound_node("within") == "m"


def test_requests_get_distinct_cards_their_models_and_the_first_entry_that_fits(cluster, claims, extender):
    claims.add_node("n", 16, 24, 24, models=["T4", "L4", "L4"])
    fill(cluster, extender, "n", ("old", "high", 20, 1))
    claims.create(
        "a",
        two=cards("2Gi", count=2, selector=f'{MODEL} == "L4"'),
        one=cards("1Gi", selector=f'{MODEL} != "L4"'),
    )
    cluster.create(claiming("a"))
    assert sorted(claims.placed("a")) == [
        ("one", "n", 0, "1Gi"),
        ("two", "n", 1, "2Gi"),
        ("two", "n", 2, "2Gi"),
    ]
    # By the claims alone, the first entry would fit.
    claims.create(
        "b", share={"large": cards("10Gi", count=3), "medium": cards("10Gi", count=2), "small": cards("1Gi")}
    )
    cluster.create(claiming("b"))
    assert claims.placed("b") == [("share/medium", "n", 0, "10Gi"), ("share/medium", "n", 2, "10Gi")]
    until_equal(lambda: extender.used("n"), [11, 22, 12])


def test_a_selector_that_only_kube_scheduler_reads_still_holds(cluster, claims, start_extender):
    extender = start_extender("--policy", "pack")
    claims.add_node("n", 16, 16, 16, models=["L4", "T4", "L4"])
    fill(cluster, extender, "n", ("a", "high", 16, 0), ("b", "high", 10, 1))
    claims.pod("l4", "4Gi", selector=f'{MODEL}.startsWith("L")')
    assert claims.placed("l4") == [("share", "n", 2, "4Gi")]

    claims.pod("t4", "8Gi", selector=f'{MODEL}.startsWith("T")')
    cluster.event("t4", "its claim's selectors and constraints")
    cluster.delete_pod("b")
    assert claims.placed("t4") == [("share", "n", 1, "8Gi")]


def test_what_is_not_supported_is_refused_with_the_reason(cluster, claims, extender):
    claims.add_node("n", 16)
    claims.pod("all", "1Gi", allocationMode="All")
    claims.pod("no-unit", "4096")
    claims.create("misspelt", share=cards(capacity={"requests": {"mem": "4Gi"}}))
    cluster.create(claiming("misspelt"))
    claims.create("both", share=cards("1Gi"))
    both = container("main", ours("1Gi"))
    both["resources"]["claims"] = user("main")["resources"]["claims"]
    cluster.create(claiming("both", containers=[both]))
    cluster.create(claiming("absent"))
    for name, words in (
        ("all", "has allocationMode: All, which gpuslice does not support; give a count"),
        ("no-unit", "asks for 4096 bytes of memory; give an amount with its unit"),
        ("misspelt", "asks for the capacity mem, which cards do not have; write memory or compute"),
        ("both", "both in its resources.limits and by the claim gpu; keep one"),
    ):
        cluster.event(name, words)
    assert explanations("absent")[0]["cause"] == "one of its resourceClaims does not exist"
    assert extender.used("n") == [0]


def test_another_drivers_claim_is_left_alone(cluster, claims, extender, apply):
    claims.add_node("n", 16, 16)
    fill(cluster, extender, "n", ("old", "high", 8, 1))
    api = {"apiVersion": "resource.k8s.io/v1"}
    selector = {"cel": {"expression": 'device.driver == "nic.example"'}}
    apply(api | {"kind": "DeviceClass", "metadata": {"name": "nic"}, "spec": {"selectors": [selector]}})
    pool = {"name": "n", "generation": 1, "resourceSliceCount": 1}
    spec = {
        "driver": "nic.example",
        "nodeName": "n",
        "pool": pool,
        "devices": [{"name": "eth0"}, {"name": "eth1"}],
    }
    apply(api | {"kind": "ResourceSlice", "metadata": {"name": "nics"}, "spec": spec})
    claims.create("theirs", nic={"deviceClassName": "nic"})
    cluster.create(claiming("theirs"))
    cluster.bound_node("theirs")
    assert (cluster.annotations("theirs"), extender.used("n")) == ({}, [0, 8])

    claims.create("mixed", nic={"deviceClassName": "nic"}, share=cards("4Gi"))
    cluster.create(claiming("mixed"))
    cluster.bound_node("mixed")
    results = cluster.call(f"{CLAIMS}/mixed")["status"]["allocation"]["devices"]["results"]
    assert [each["device"] for each in results] == ["eth1", uuid(0).lower()], (
        "it keeps kube-scheduler's choice"
    )
    assert extender.used("n") == [4, 8]


def test_a_manifest_with_a_template_is_foreseen_and_simulated(cluster, claims, tmp_path):
    claims.add_node("n", 16)
    cluster.create(running("old", 10, "n", 0))
    template = {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaimTemplate",
        "metadata": {"name": "t"},
    }

    def files(size):
        made = changed(template, "spec", spec=spec_of({"share": cards(size)}))
        return {"apiVersion": "v1", "kind": "List", "items": [claiming("a", template="t"), made]}

    assert [explanations("-f", "-", given=files(size))[0]["reason"] for size in ("6Gi", "7Gi")] == [
        "Fits",
        "MemoryTaken",
    ]
    for size, placed in (("6Gi", 1), ("7Gi", 0)):
        report = tool(
            "kubectl", "gpuslice", "simulate", "-o", "json", "--pods", "-", given=files(size)
        ).stdout
        assert json.loads(report)["placed"] == placed


def test_only_the_instance_beside_the_leading_kube_scheduler_evicts_for_a_claim(
    cluster, claims, start_extender, apply
):
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "leader"}}
    apply(changed(lease, "spec", holderIdentity="another-host_1"))
    extender = start_extender("--scheduler-lease", "default/leader")
    claims.add_node("n", 16)
    claims.pod("low", "16Gi", partial(of_class, "low"))
    cluster.bound_node("low")
    claims.pod("urgent", "16Gi", partial(of_class, "high"))
    cluster.event("urgent", "the most free on one card is 0 GiB")
    assert evicted_for_a_marker(cluster, extender) == []
    tool("kubectl", "apply", "-f-", given=changed(lease, "spec", holderIdentity=f"{socket.gethostname()}_2"))
    cluster.event("urgent", "Evicted default/low")
