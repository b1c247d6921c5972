"""`kubectl gpuslice status`, and kubectl's habits."""

import json
import os
import pty
import subprocess

import pytest

from harness.chart import kubernetes_minor
from harness.cluster import tool
from harness.objects import GIB, GPUS, MEM, agent_node, node, offering, ours, pod, running, uuid
from harness.plugin import explain, gpuslice, grant, status
from harness.waiting import until_equal

HOSTILE = "T4\x1b[2J\u009b<b>"


def test_it_shows_cards_pods_what_fits_and_who_waits_with_our_programs_down(cluster, extender, team):
    cluster.create(agent_node("a", 16, 16))
    cluster.create(agent_node("b", 24, model="L4", unhealthy=[0]))
    cluster.create(offering(agent_node("c", 16), {MEM: 0, GPUS: 0}))
    cluster.create(node("no-cards"))
    cluster.create(running("web", 10, "a", 0))
    cluster.create(team(running("train", 12, "a", 1)))
    until_equal(lambda: extender.used("a"), [10, 12])
    cluster.create(pod("late", 8))
    explain(cluster, "late")
    with cluster.paused("scheduler"):
        extender.stop()
        assert gpuslice("status").stdout.splitlines() == [
            "NODE  CARD  MODEL  HEALTH     BOOKED                        USED  BUSY  PODS",
            "a     0     T4     healthy    [##########......] 10/16 GiB  -     -     default/web",
            "a     1     T4     healthy    [############....] 12/16 GiB  -     -     team/train",
            "b     0     L4     unhealthy  [................] 0/24 GiB   -     -",
            "c     0     T4     offline    [................] 0/16 GiB   -     -",
            "",
            "c: its kubelet offers none of its cards; check that gpuslice-agent is running and ready on it",
            "4 cards on 3 nodes: 22 of 72 GiB booked, 10 GiB free.",
            "The largest request that would fit is 6 GiB, on a.",
            "10 GiB are too scattered to use: in pieces under 8 GiB, "
            "the smallest request that waits for room.",
            "",
            "WAITING       REASON           WHY",
            "default/late  MemoryScattered  needs 8 GiB on one card, but the most free on one card is 6 GiB "
            "(10 GiB are free in all, but cards are never pooled)",
        ]
    mine = status("a", "-n", "team")
    cards = [
        (card["bookedBytes"], [each["name"] for each in card["pods"]]) for card in mine["nodes"][0]["cards"]
    ]
    assert (len(mine["nodes"]), cards, mine["waiting"]) == (1, [(10 * GIB, []), (12 * GIB, ["train"])], [])
    assert uuid(1) in gpuslice("status", "-o", "wide").stdout
    assert 'nodes "z" not found' in gpuslice("status", "z", check=False).stderr


def test_a_large_cluster_fits_a_screen(cluster):
    for i in range(120):
        cluster.create(agent_node(f"n{i}", *[16] * 8, model=["T4", "L4"][i % 2], unhealthy=[3] * (i == 7)))
    for i in range(30):
        cluster.create(pod(f"p{i:02}", 1, schedulerName="by-hand"))
    lines = gpuslice("status").stdout.splitlines()
    assert len(lines) <= 24
    assert lines[1].split()[:3] == ["L4", "480", "1"]
    assert "n7 card 3: unhealthy" in lines
    assert sum(int(line.split()[1]) for line in lines if line.startswith("and ")) == 20
    assert len(status()["nodes"]) == 120


def test_memory_in_use_comes_through_the_api_server(cluster, start_agent, extender, take_memory, tmp_path):
    agent = start_agent(
        "T4:16Gi,T4:16Gi", "--health-address", "0.0.0.0", GPUSLICE_SIM_STATE=tmp_path / "cards"
    )
    cluster.create(pod("p", ours("4Gi")))
    take_memory("p", agent, "most=1Gi")
    used = (1024 + 90) << 20

    def figures():
        first, second = status()["nodes"][0]["cards"]
        return first["usedBytes"], first["pods"][0]["usedBytes"], second["usedBytes"]

    until_equal(figures, (used, used, 0))
    assert explain(cluster, "p")["holdings"][0]["usedBytes"] == used


def test_with_too_few_rights_it_shows_what_it_can_and_names_the_rest(cluster, cleanup, team):
    cluster.create(agent_node("a", 16, 16))
    cluster.create(running("mine", 4, "a", 0))
    cluster.create(team(running("theirs", 8, "a", 1)))
    nothing = gpuslice("status", "--as=tenant", check=False)
    assert (nothing.returncode, "the right to list nodes" in nothing.stderr) == (1, True)
    grant(cleanup, "tenant", "nodes")
    grant(cleanup, "tenant", "pods", "default")
    result = gpuslice("status", "--as=tenant")
    assert result.stdout.splitlines()[1:5] == [
        "a     0     T4     healthy  [####????????????] >=4/16 GiB  -     -     default/mine",
        "a     1     T4     healthy  [????????????????] ?/16 GiB    -     -",
        "",
        "2 cards on 1 node, with 32 GiB in all. What is booked, and what would fit, is not known: "
        "you may not list all pods.",
    ]
    summary = status("--as=tenant")["summary"]
    assert [summary[f"{each}Bytes"] for each in ("free", "largestFit", "visibleBooked")] == [
        None,
        None,
        4 * GIB,
    ]
    assert (
        "cards may be fuller than shown, because you lack the right to list pods cluster-wide"
        in result.stderr
    )


def test_yaml_says_what_json_does_and_names_stay_text(cluster):
    cluster.create(agent_node("123", 16, model=HOSTILE))
    outputs = {form: gpuslice("status", f"-o={form}").stdout for form in ("table", "wide", "json", "yaml")}
    assert [form for form, text in outputs.items() if "\x1b" in text or "\u009b" in text] == []
    wrapped = "apiVersion: v1\nkind: Wrapper\nmetadata: {name: a}\n" + outputs["yaml"]
    read_back = json.loads(
        tool("kubectl", "label", "--local", "-f-", "a=b", "-o", "json", given=wrapped).stdout
    )
    document = json.loads(outputs["json"])
    assert {key: read_back[key] for key in document} == document
    assert document["nodes"][0]["cards"][0]["model"] == HOSTILE


@pytest.mark.parametrize(
    ("variables", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)]
)
def test_a_terminal_gets_colour_unless_it_says_no(cluster, variables, is_coloured):
    cluster.create(agent_node("a", 16))
    screen, terminal = pty.openpty()
    plain = {name: os.environ[name] for name in ("PATH", "KUBECONFIG")}
    subprocess.run(["kubectl", "gpuslice", "status"], stdout=terminal, env=plain | variables, check=True)
    assert os.read(screen, 4096).startswith(b"\x1b[1mNODE" if is_coloured else b"NODE")
    os.close(screen)
    os.close(terminal)


@pytest.mark.skipif(kubernetes_minor() < 26, reason="kubectl completes plugins from 1.26")
def test_kubectl_completes_commands_flags_and_names(cluster, team):
    cluster.create(agent_node("gpu-a", 16))
    cluster.create(team(running("train", 1, "gpu-a", 0)))
    for typed, words in {
        "d": ["doctor", "dashboard", "drain", "defragment"],
        "status gpu": ["gpu-a"],
        "explain -n team ": ["train"],
        "-n team explain -o j": ["json"],
        "explain --namespace=te": ["team"],
        "status --context ": ["throwaway"],
        "doctor --co": ["--context"],
    }.items():
        assert tool("kubectl", "__complete", "gpuslice", *typed.split(" ")).stdout.split() == [*words, ":4"]
