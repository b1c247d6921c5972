"""The addresses that the programs listen on and call, with IPv4 and IPv6 alike."""

import json

import pytest

from harness import web
from harness.chart import pod_spec, render
from harness.cluster import ROOT, tool
from harness.limited import COMPILER
from harness.objects import ours, pod
from harness.waiting import until_equal

# With a kubelet the cluster has a network of its own, so "all addresses" reaches nothing outside it.
pytestmark = pytest.mark.usefixtures("kubelet")


@pytest.fixture(scope="module")
def flags():
    values = ["mode=drop-in", "dropIn.listenOnAllAddresses=true", "statusPage.listenOnAllAddresses=true"]
    command = pod_spec(render(*values)["DaemonSet/gpuslice-scheduler"])["containers"][0]["command"]
    return [flag for flag in command if flag.startswith(("--address=", "--status-address="))]


def statuses(extender, host):
    return [web.call(f"http://{host}:{path}")[0] for path in (f"{extender.port}/readyz", "32764/")]


def test_both_families_are_answered(start_extender, flags):
    extender = start_extender(*flags)
    assert statuses(extender, "[::1]") == statuses(extender, "127.0.0.2") == [200, 200]


def test_a_kernel_without_ipv6_still_serves_ipv4(start_extender, flags, tmp_path):
    library = tmp_path / "no_ipv6.so"
    tool(COMPILER, "-shared", "-fPIC", ROOT / "tests/programs/no_ipv6.c", "-o", library)
    assert statuses(start_extender(*flags, LD_PRELOAD=library), "127.0.0.2") == [200, 200]


def test_the_page_gets_the_memory_in_use_from_an_agent_at_an_ipv6_address(cluster, launch_agent, extender):
    launch_agent("--simulate", "T4:16Gi", "--health-address", "::1")
    until_equal(lambda: (cluster.record() or {}).get("agent", {}).get("address"), "[::1]:32765")
    cluster.create(pod("p", ours("4Gi")))
    cluster.card("p")

    def used():
        status = json.loads(web.call("http://127.0.0.1:32764/status.json")[1])
        return [each.get("usedBytes") for each in status["nodes"][0]["cards"][0]["pods"]]

    until_equal(used, [0])
