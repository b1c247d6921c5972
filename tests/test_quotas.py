"""ResourceQuotas, on nodes that have no kubelet."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.objects import BY_HAND, agent_node, hami, offering, ours, pod, workload
from harness.plugin import Doctor, explain, explanations
from harness.waiting import until, until_equal

MEMORY_KEY = "limits.gpuslice.io/memory"


def test_a_quota_counts_every_spelling_and_card(cluster, extender, quota, team):
    node = agent_node("n", 16, 16, 16, spellings=["gpuslice", "aliyun", "hami"])
    cluster.create(offering(node, {"nvidia.com/gpu": 30}))
    cluster.create(agent_node("other", 2))
    quota({MEMORY_KEY: "20Gi"})
    until(lambda: not extender.fits(pod("probe", ours(gpus=2)), "n") and extender.fits(pod("probe", 1), "n"))
    for name, limits in {
        "two-cards": ours("3Gi", gpus=2),
        "aliyun": 4,
        "half": hami(gpu=1, gpumem_percentage=50),
    }.items():
        cluster.create(pod(name, limits))
        cluster.bound_node(name)
    cluster.create(pod("over", 3))
    cause = "needs 3 GiB of GPU memory, but ResourceQuota gpus of 20 GiB leaves 2 GiB"
    cluster.event("over", cause)
    explanation = explain(cluster, "over")
    assert (explanation["reason"], explanation["cause"]) == ("OverQuota", cause)
    replicas = workload("Job", "job", 1, parallelism=3)
    assert explanations("-f", "-", given=json.dumps(replicas))[0]["podsFitting"] == 2
    assert extender.fits(team(pod("elsewhere", 8)), "n")

    quota({MEMORY_KEY: "21Gi"})  # kube-scheduler does not watch quotas.
    assert cluster.bound_node("over") == "n"


@pytest.mark.threads
def test_a_quota_holds_under_racing_pods(cluster, extender, quota):
    names = [f"n{i}" for i in range(8)]
    for name in names:
        cluster.create(agent_node(name, 16))
    quota({MEMORY_KEY: "10Gi"})
    extender.wait_for(*names)
    until(lambda: not extender.fits(pod("probe", 11), "n0"))
    pods = [cluster.create(pod(f"p{i}", 3, **BY_HAND)) for i in range(24)]
    with ThreadPoolExecutor(24) as pool:
        errors = list(pool.map(extender.bind, pods, itertools.cycle(names)))
    assert errors.count("") == 3
    assert all("ResourceQuota gpus" in error for error in errors if error)


def test_each_key_that_people_write_limits_the_pods_of_every_spelling(cluster, extender, quota):
    node = agent_node("n", 16, 16, 16, spellings=["gpuslice", "aliyun", "hami"])
    cluster.create(offering(node, {"nvidia.com/gpu": 30}))
    cluster.create(pod("running", ours("2Gi", compute=30)))
    cluster.bound_node("running")
    memory = "needs 16 GiB of GPU memory, but ResourceQuota gpus of 10 GiB leaves 8 GiB"
    compute = "needs 100% of a card's compute, but ResourceQuota gpus of 50% leaves 20%"
    cards = "needs 1 card, but ResourceQuota gpus of 1 card leaves 0 cards"
    units = "needs {} of GPU memory in {} unit, but ResourceQuota gpus of {} leaves {}"
    for key, amount, cause in [
        ("requests.gpuslice.io/memory", "10Gi", memory),
        ("limits.gpuslice.io/compute", 50, compute),
        ("limits.gpuslice.io/gpus", 1, cards),
        ("limits.nvidia.com/gpumem", 10240, memory),
        ("limits.nvidia.com/gpucores", 50, compute),
        ("limits.nvidia.com/gpu", 1, cards),
        ("gpuslice.io/memory", "10Gi", memory),
        ("limits.aliyun.com/gpu-mem", 10, units.format(16, "gpushare's", 10, 8)),
        ("requests.volcano.sh/vgpu-memory", 4096, units.format(16384, "Volcano's", 4096, 2048)),
    ]:
        quota({key: amount})
        for whole_card in (ours(), hami(gpu=1), 16):

            def refusal(limits=whole_card):
                return extender.filter(pod("probe", limits), "n")["FailedNodes"].get("n", "").split(";")[0]

            until_equal(refusal, cause)
    quota({"limits.nvidia.com/gpumem": 10240, "limits.gpuslice.io/compute": 50, "limits.gpuslice.io/gpus": 2})
    extender.wait_offered(pod("probe", hami(gpu=1, gpumem=8192, gpucores=20)), "n")


def test_doctor_names_a_key_that_does_nothing(cluster, quota):
    quota({"limits.gpuslice.io/mem": "10Gi", "requests.gpuslice.io/gpus": 2, "limits.cpu": 4})
    finding = Doctor().finding("quotas")
    assert (finding["severity"], finding["object"]) == ("warning", "resourcequota default/gpus")
    assert finding["problem"].startswith("the key limits.gpuslice.io/mem does nothing")
    assert "limits.gpuslice.io/memory" in finding["fix"]
