"""`kubectl gpuslice top`, and what a team sees with rights in its own namespace."""

import json

from harness.chart import render
from harness.cluster import tool
from harness.objects import GIB, agent_node, lending_quota, ours, pod, running
from harness.plugin import gpuslice
from harness.waiting import until, until_equal

MIB = 1 << 20


def top(*arguments):
    return json.loads(gpuslice("top", "-o", "json", *arguments).stdout)["items"]


def test_it_sorts_by_waste_and_suggests_a_share(cluster, start_agent, extender, take_memory, apply, tmp_path):
    agent = start_agent("T4:40Gi", "--health-address", "0.0.0.0", GPUSLICE_SIM_STATE=tmp_path / "cards")
    apply(lending_quota("16Gi", "16Gi"))
    for name, share, takes in (("fitting", 4, 3), ("wasteful", 16, 1)):
        cluster.create(pod(name, ours(f"{share}Gi")))
        take_memory(name, agent, f"most={takes}Gi")

    def figures():
        keys = ("name", "peakBytes", "wasteBytes", "suggestedShareBytes")
        return [[each[key] for key in keys] for each in top("--sort-by", "waste")]

    until(lambda: all(each["usedBytes"] for each in top()))
    context = top()[0]["usedBytes"] - 3 * GIB
    assert 0 < context < GIB / 2
    until(lambda: figures()[0][3])
    wasteful, fitting = figures()
    assert wasteful[0] == "wasteful"
    assert wasteful[1] + wasteful[2] == 16 * GIB
    assert 1.25 * wasteful[1] <= wasteful[3] < 1.25 * wasteful[1] + 256 * MIB
    assert (fitting[0], fitting[3]) == ("fitting", None)
    (namespace,) = top("namespaces")
    assert (namespace["bookedBytes"], namespace["usedBytes"]) == (20 * GIB, 4 * GIB + 2 * context)
    assert gpuslice("top", "ns").stdout.splitlines()[1].endswith("20 GiB of 16 GiB, 4 GiB of 16 GiB borrowed")


def test_the_shipped_role_shows_a_team_its_own_pods_and_quota(cluster, cleanup, extender, team, apply):
    cluster.create(agent_node("n", 16, 16))
    apply(team(lending_quota("10Gi")))
    cluster.create(running("secret", 16, "n", 1))
    cluster.create(team(pod("mine", ours("8Gi"))))
    until_equal(lambda: extender.used("n"), [8, 16])
    until(lambda: "ResourceQuota" in str(extender.filter(team(pod("probe", 4)), "n")))
    cluster.create(team(pod("waits", ours("4Gi"))))
    roles = render()
    as_member = ["--as=member", "-n", "team"]

    for kind, role, where in (
        ("rolebinding", "team", ["-n", "team"]),
        ("clusterrolebinding", "team-cards", []),
    ):
        apply(roles[f"ClusterRole/gpuslice:{role}"])
        tool("kubectl", "create", kind, role, f"--clusterrole=gpuslice:{role}", "--user=member", *where)
        cleanup.callback(tool, "kubectl", "delete", kind, role, *where)
        until(
            lambda where=where: tool(
                "kubectl", "auth", "can-i", "list", "pods" if where else "nodes", *as_member
            )
        )

        assert [(each["name"], each["bookedBytes"]) for each in top(*as_member)] == [("mine", 8 * GIB)]
        shown = gpuslice("status", *as_member).stdout
        assert ("team/mine" in shown, "secret" in shown) == (True, False)
        assert "Namespace team has 8 GiB of 10 GiB." in shown
        until(
            lambda: (
                "ResourceQuota gpus of 10 GiB leaves 2 GiB" in gpuslice("explain", "waits", *as_member).stdout
            )
        )
