"""ResourceClaims on the real kubelet, whose containers get their cards through CDI."""

import pytest

from harness.bursts import check_burst, check_crash_in_burst, check_reboot
from harness.claims import CDI, PREPARED, SLICES, THROUGH_US, cards, claiming, needs_claims, user
from harness.limited import FILLED, STATE, reports
from harness.nvidia import CARDS, Toolkit
from harness.objects import GIB, ON_NODE, container, ours, pod, uuid
from harness.plugin import Doctor, explain, gpuslice
from harness.waiting import until, until_equal

pytestmark = [needs_claims, pytest.mark.usefixtures("cuda_images")]

H200 = "H200:16Gi"


def filling(name, request=None, first="fill"):
    variables = [{"name": "GPUSLICE_SIM_CARDS", "value": H200}]
    return user(name, request, first=first, image="cuda:test", env=variables)


def shares(cluster, name, container="main"):
    variables = cluster.environment(name, container)
    return variables["GPUSLICE_CARDS"], variables["GPUSLICE_MEMORY_BYTES"]


@pytest.mark.threads
def test_a_claim_and_a_gpushare_pod_fill_one_card_to_the_byte(cluster, claims, extender, start_dra_agent):
    agent = start_dra_agent(H200)
    claims.template("four", share=cards("4Gi", compute=25))
    cluster.create(claiming("claim", template="four", containers=[filling("main")]))
    assert reports(cluster, "claim") == FILLED
    assert shares(cluster, "claim") == (uuid(0), str(4 * GIB))
    assert cluster.environment("claim")["GPUSLICE_COMPUTE_PERCENT"] == "25"
    cluster.event("claim", "Claim gpu was refused")
    (holding,) = explain(cluster, "claim")["holdings"]
    assert (holding["container"], holding["shareBytes"]) == ("gpu/share", 4 * GIB)
    assert f'container="gpu"}} {4 * GIB}' in agent.get("/metrics")[1]

    cluster.create(pod("gpushare", 11, **THROUGH_US))
    assert cluster.card("gpushare") == uuid(0)
    claims.pod("too-much", GIB + 1)
    cluster.event("too-much", "the most free on one card is 1024 MiB")
    claims.pod("rest", GIB)
    assert shares(cluster, "rest") == (uuid(0), str(GIB))
    assert Doctor().checks["claims"]["findings"] == []

    # The kubelet does not prepare the claims again for a new agent, which must still count them.
    agent.restart()
    cluster.create(pod("intruder", 1, **ON_NODE))
    assert "does not fit" in cluster.admission_failure("intruder")
    for name in ("claim", "too-much", "rest"):
        cluster.delete_pod(name, grace=1)
    until_equal(lambda: [*PREPARED.glob("*"), *CDI.glob("gpuslice*")], [])
    until_equal(lambda: len(list(STATE.glob("*"))), 1)


def test_a_claim_is_limited_once_for_all_its_containers_and_pods(cluster, claims, extender, start_dra_agent):
    start_dra_agent(H200)
    claims.create("shared", share=cards("4Gi"))
    holding = "fill then=wait > /dev/shm/out & until grep got /dev/shm/out; do sleep 0.1; done"
    cluster.create(claiming("a", "shared", containers=[filling("main", first=holding), user("other")]))
    assert reports(cluster, "a") == FILLED
    assert shares(cluster, "a", "other") == (uuid(0), str(4 * GIB))
    cluster.create(claiming("b", "shared", containers=[filling("main")]))
    assert reports(cluster, "b").startswith("cannot start")
    assert extender.used("node1") == [4]


def test_containers_get_a_whole_claim_or_one_request_of_it(cluster, claims, extender, start_dra_agent):
    start_dra_agent("T4:16Gi,L4:24Gi")
    requests = {
        "small": cards("1Gi", selector='device.attributes["gpuslice.io"].model == "T4"'),
        "large": cards("20Gi"),
    }
    claims.create("whole", both=cards("1Gi", count=2), **requests)
    cluster.create(claiming("whole"))
    assert shares(cluster, "whole") == (f"{uuid(0)},{uuid(1)}", f"{2 * GIB},{21 * GIB}")
    cluster.delete_pod("whole", grace=1)
    claims.create("divided", **requests)
    cluster.create(
        claiming("divided", containers=[user("a", "small"), user("b", "large"), container("c", {})])
    )
    assert [shares(cluster, "divided", name) for name in "ab"] == [
        (uuid(0), str(GIB)),
        (uuid(1), str(20 * GIB)),
    ]
    assert "GPUSLICE_CARDS" not in cluster.environment("divided", "c")


def test_a_claim_that_skips_our_scheduler_waits_for_its_room(cluster, claims, extender, start_dra_agent):
    start_dra_agent(H200)
    cluster.create(pod("first", ours("14Gi")))
    cluster.card("first")
    claims.create("skips", share=cards("4Gi"))
    cluster.create(claiming("skips", schedulerName="default-scheduler"))
    assert cluster.event("skips", "which has 2 GiB and 100% left beside 1 other pod")["type"] == "Warning"
    until(lambda: "the claim skips does not fit node1" in explain(cluster, "skips")["cause"])
    assert "was bound without gpuslice-scheduler" in Doctor().finding("claims")["problem"]
    cluster.delete_pod("first")
    until_equal(lambda: extender.used("node1"), [4])
    cluster.patch_pod("skips", {"metadata": {"labels": {"so-that": "the-kubelet-tries-at-once"}}})
    assert cluster.card("skips") == uuid(0)


def test_the_slice_follows_the_cards_and_keeps_kube_scheduler_from_crashing(
    cluster, claims, extender, start_dra_agent
):
    start_dra_agent("T4:16Gi,T4:16Gi")
    until_equal(claims.published, [0, 1])
    claims.pod("a", "6Gi")
    claims.pod("b", "12Gi")
    assert {cluster.card("a"), cluster.card("b")} == {uuid(0), uuid(1)}
    on_first = "a" if cluster.card("a") == uuid(0) else "b"
    assert f"pod default/{on_first} evicted" in gpuslice("drain", "node1", "0").stdout
    until_equal(claims.published, [1])
    claims.pod("many", "1Mi", count=32)
    cluster.event("many", "needs 32 distinct cards")
    cluster.call(SLICES, "DELETE")
    until_equal(claims.published, [1])
    claims.pod("last", "1Gi")
    assert cluster.card("last") == uuid(1)


@pytest.mark.parametrize("strategy", ["envvar", "volume-mounts"])
def test_a_claim_gets_its_card_under_each_mode_of_nvidias_runtime(
    cluster, claims, extender, start_dra_agent, cleanup, strategy
):
    toolkit = Toolkit(cluster, cleanup)
    start_dra_agent(CARDS, "--device-list-strategy", strategy)
    claims.template(
        "second", share=cards("1Gi", selector=f'device.attributes["gpuslice.io"].uuid == "{uuid(1)}"')
    )
    for mode in ("legacy", "auto", "cdi"):
        toolkit.set_mode(mode, with_operators_spec=mode == "cdi")
        look = user("main", first="echo NODES=$(cd /dev; ls nvidia[0-9]*)")
        cluster.create(claiming(mode, template="second", containers=[look], runtimeClassName="nvidia"))
        variables = cluster.environment(mode)
        assert (variables["NODES"], variables["GPUSLICE_CARDS"]) == ("nvidia1", uuid(1))


def test_a_burst_of_claims_and_other_pods_overbooks_no_card(cluster, claims, extender, start_dra_agent):
    check_burst(cluster, claims, start_dra_agent(",".join(4 * ["T4:16Gi"])), pods=16, seed=1)


def test_claims_survive_an_agent_that_is_killed_and_a_reboot(cluster, claims, extender, start_dra_agent):
    agent = start_dra_agent(f"{H200},{H200}")
    check_crash_in_burst(cluster, claims, agent, pods=6, hurries=True)
    check_reboot(cluster, claims, agent, hurries=True)
