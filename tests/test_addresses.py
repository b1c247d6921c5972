"""Where the chart has the extender listen on all addresses, that holds for IPv4 and IPv6 alike."""

import pytest

from harness import web
from harness.chart import pod_spec, render
from harness.cluster import ROOT, tool
from harness.limited import COMPILER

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
