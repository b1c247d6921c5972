"""The chart with dra.enabled and dra.convertPods."""

import json

import pytest

from harness.chart import render
from harness.claims import Claims, cards, claiming, needs_claims
from harness.cluster import PODS, tool
from harness.objects import GIB, container, hami, ours, pod
from harness.plugin import Doctor, explanations
from harness.release import install
from harness.waiting import until, until_equal


def admitted(manifest):
    """A dry run's pod, and its warnings."""
    result = tool("kubectl", "create", "--dry-run=server", "-o", "json", "-f-", given=manifest)
    return json.loads(result.stdout), result.stderr


@needs_claims
def test_unchanged_manifests_get_claims_that_go_with_their_pods(cluster, chart, cleanup):
    claims = Claims(cluster)
    install("dra.enabled=true", "dra.convertPods=true", "webhook.hideCards=true", "spellings={aliyun,hami}")
    cleanup.callback(claims.clear)
    cleanup.callback(until, lambda: not cluster.pods(), "the pods to end")
    cleanup.callback(cluster.call, PODS, "DELETE")
    until(
        lambda: "resourceClaims" in admitted(pod("probe", 1))[0]["spec"],
        "the webhook to know the node's unit",
    )
    assert claims.names() == []

    cluster.create(pod("ours", containers=[container("main", ours("2Gi", gpus=2)), container("side", {})]))
    cluster.create(pod("gpushare", 3))
    cluster.create(pod("hami", hami(gpu=1, gpumem=1024, gpucores=30)))
    assert cluster.environment("ours")["GPUSLICE_MEMORY_BYTES"] == f"{2 * GIB},{2 * GIB}"
    assert cluster.environment("ours", "side")["NVIDIA_VISIBLE_DEVICES"] == "void"
    assert cluster.environment("gpushare")["ALIYUN_COM_GPU_MEM_CONTAINER"] == "3"
    assert cluster.environment("hami")["CUDA_DEVICE_SM_LIMIT"] == "30"
    stored = cluster.pod("gpushare")
    assert stored["spec"]["containers"][0]["resources"] == {"claims": [{"name": "main"}]}
    assert len(claims.names()) == 3

    # A copy of a stored pod must not share its claim.
    copy = pod("copy", annotations=stored["metadata"]["annotations"], **(stored["spec"] | {"nodeName": ""}))
    assert cluster.create(copy)["spec"]["resourceClaims"] != stored["spec"]["resourceClaims"]
    assert cluster.environment("copy")["ALIYUN_COM_GPU_MEM_CONTAINER"] == "3"
    assert explanations("-f", "-", given=pod("large", 15))[0]["reason"] == "MemoryScattered"

    kept, warnings = admitted(pod("percent", hami(gpu=1, gpumem_percentage=50)))
    assert "resourceClaims" not in kept["spec"]
    assert "would not survive a reboot of its node, because container main asks for a percentage" in warnings

    claims.create("own", share=cards("1Gi"))
    claims.create("theirs", nic={"deviceClassName": "nic"})
    claims.create("all", share=cards(allocationMode="All"))
    own, theirs, everything = (
        claiming(name, schedulerName="default-scheduler") for name in ("own", "theirs", "all")
    )
    assert [admitted(each)[0]["spec"]["schedulerName"] for each in (own, theirs)] == [
        "gpuslice",
        "default-scheduler",
    ]
    assert "allocationMode: All" in tool("kubectl", "create", "-f-", given=everything, check=False).stderr
    cluster.create(own)
    assert cluster.environment("own")["GPUSLICE_MEMORY_BYTES"] == str(GIB)
    assert Doctor().verdict == (0, [])
    until_equal(lambda: explanations("own")[0]["holdings"][0]["usedBytes"], 0)

    cluster.call(PODS, "DELETE")
    until_equal(claims.names, ["all", "own", "theirs"])
    tool("kubectl", "delete", "deviceclass", "gpuslice.io")
    assert Doctor().finding("claims")["fix"] == "kubectl apply -f config/device-class.yaml"


@pytest.mark.parametrize(
    ("values", "version", "words"),
    [
        (["dra.enabled=true"], "1.33.0", "turn on the feature gate DRAConsumableCapacity"),
        (["dra.convertPods=true"], "1.34.0", "dra.convertPods needs dra.enabled and the webhook"),
    ],
)
def test_the_chart_says_what_claims_need(values, version, words):
    with pytest.raises(AssertionError, match=words):
        render(*values, version=version)


def test_the_charts_kube_scheduler_gets_the_gate_only_while_it_is_off_by_default():
    def command(version):
        scheduler = render("dra.enabled=true", version=version)["Deployment/gpuslice-scheduler"]
        return scheduler["spec"]["template"]["spec"]["containers"][1]["command"]

    assert ["--feature-gates=DRAConsumableCapacity=true" in command(it) for it in ("1.35.0", "1.36.0")] == [
        True,
        False,
    ]
