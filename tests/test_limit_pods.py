"""The memory limit in real pods, which the agent gives it with no flag."""

import json
import re

import pytest

from harness.cluster import tool
from harness.limited import CONTEXT, FILLED, KINDS, LIBRARY, ROUTES, STATE, gpu_pod, on_shared_card, reports
from harness.objects import (
    EVERY_SPELLING,
    MEM,
    ON_NODE,
    VOLCANO_MEMORY,
    container,
    hami,
    ours,
    pod,
    uuid,
    vgpu,
)
from harness.plugin import explain
from harness.programs import run
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("cuda_images")

MODE = "gpuslice.io/memory-limit"
UNLIMITED = "got 15616 MiB on a card of 16384 MiB, then CUDA_ERROR_OUT_OF_MEMORY\n"
RESTRICTED = {
    "runAsUser": 54321,
    "runAsNonRoot": True,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def outcome(cluster, manifest):
    name = cluster.create(manifest)["metadata"]["name"]
    result = reports(cluster, name)
    cluster.delete_pod(name)
    until(lambda: name not in cluster.kubelet_pods())
    return result


def test_a_share_of_4_gib_holds_by_each_route_under_any_user_and_an_empty_environment(cluster, start_agent):
    start_agent("H200:16Gi")
    script = "".join(f"fill kind={kind} route={route}; " for kind in KINDS for route in ROUTES)
    script += "env -i GPUSLICE_SIM_CARDS=H200:16Gi /bin/fill; "
    script += "(: >/usr/local/gpuslice/limits) || echo READ_ONLY=yes"
    cluster.create(gpu_pod("greedy", ours("4Gi"), script, securityContext=RESTRICTED))
    assert reports(cluster, "greedy") == FILLED * (len(KINDS) * len(ROUTES) + 1)
    assert cluster.environment("greedy")["READ_ONLY"] == "yes"
    event = cluster.event(
        "greedy",
        f"Container main was refused 256 MiB more of GPU memory, because its share of {uuid(0)} is 4 GiB",
    )
    assert (event["type"], event["reason"]) == ("Warning", "GPUMemoryRefused")
    assert [
        each["reason"]
        for each in cluster.events(event["involvedObject"]["uid"])
        if "GPUMemory" in each["reason"]
    ] == [event["reason"]]


def test_it_holds_in_a_set_user_id_program_such_as_sudo(cluster, start_agent):
    start_agent("H200:16Gi")
    script = "GPUSLICE_SIM_STATE=/only-root-can fill-as-root; [ -e /only-root-can ] && echo ROOT=yes"
    cluster.create(gpu_pod("sudo", ours("4Gi"), script, securityContext={"runAsUser": 1000}))
    assert (reports(cluster, "sudo"), cluster.environment("sudo")["ROOT"]) == (FILLED, "yes")


def test_two_processes_compete_for_one_share_and_the_agent_sees_their_use(cluster, start_agent):
    start_agent("H200:16Gi")
    script = (
        "for kind in plain virtual; do fill kind=$kind block=8Mi most=2Gi route=resolver then=wait & done"
    )
    uid = cluster.create(gpu_pod("two", ours("4Gi"), script))["metadata"]["uid"]
    got = until(
        lambda: len(sizes := re.findall(r"got (\d+)", reports(cluster, "two"))) == 2 and sum(map(int, sizes))
    )
    # One can be refused while the other's context is still charged 640 MiB.
    assert 4096 - CONTEXT - 640 - 8 <= got <= 4096 - 2 * CONTEXT
    line = f"pod {uid}, container main, {uuid(0)}: enforced share 4 GiB, used "
    listing = run("gpuslice-agent", "--list-usage").stdout
    assert any(line + size in listing for size in (f"{got + 2 * CONTEXT} MiB", "4 GiB")), listing


def test_only_the_offender_fails(cluster, start_agent, tmp_path):
    start_agent("RTX:11Gi", "--memory-unit", "MiB")

    def on_the_shared_card(name, amount, script):
        cluster.create(on_shared_card(tmp_path, name, amount, script, cards="RTX:11Gi"))
        return until(lambda: reports(cluster, name))

    empty = "env -i GPUSLICE_SIM_CARDS=RTX:11Gi GPUSLICE_SIM_STATE=/card/count"
    offender = on_the_shared_card("offender", 1024, f"({empty} /bin/fill most=8Gi then=wait &)")
    assert offender == "got 256 MiB on a card of 11264 MiB, then CUDA_ERROR_OUT_OF_MEMORY\n"
    assert (
        on_the_shared_card("neighbour", 5000, "fill most=4Gi")
        == "got 4096 MiB on a card of 11264 MiB, all that it wanted\n"
    )


def test_every_spelling_is_held_and_only_gpushares_and_volcanos_see_the_real_total(cluster, start_agent):
    start_agent("H200:16Gi", *EVERY_SPELLING)
    real_total = FILLED.replace("4096", "16384")
    assert (
        outcome(cluster, gpu_pod("aliyun", 4))
        == outcome(cluster, gpu_pod("volcano", {VOLCANO_MEMORY: 4096}))
        == real_total
    )
    assert (
        outcome(cluster, gpu_pod("opted-in", {MEM: 4}, annotations={"gpuslice.io/memory-total": "share"}))
        == FILLED
    )
    assert outcome(cluster, gpu_pod("vgpu", vgpu(number=1, memory=4096, cores=10))) == FILLED
    assert outcome(cluster, gpu_pod("hami", hami(gpu=1, gpumem_percentage=25))) == FILLED


def test_the_operator_chooses_the_mode_and_whether_pods_may(cluster, cleanup, start_agent):
    agent = start_agent("H200:16Gi", "--memory-limit", "observe")
    cluster.create(gpu_pod("observed", ours("4Gi")))
    assert reports(cluster, "observed") == UNLIMITED
    event = cluster.event("observed", "which is over its share of 4 GiB, because the limit is only observed")
    assert f"used {15616 + CONTEXT} MiB" in event["message"]

    agent.leave()
    cluster.patch_node(labels={MODE: "enforce"})
    agent = start_agent("H200:16Gi", "--memory-limit", "off")
    cluster.create(gpu_pod("unwilling", ours("4Gi"), annotations={MODE: "off"}))
    assert reports(cluster, "unwilling") == FILLED
    cluster.event("unwilling", "which the operator does not allow pods to choose")

    agent.leave()
    agent = start_agent("H200:16Gi", "--allow-opt-out")
    assert outcome(cluster, gpu_pod("opted-out", ours("4Gi"), annotations={MODE: "off"})) == UNLIMITED
    assert (
        outcome(cluster, gpu_pod("hamis-way", ours("4Gi"), env={"CUDA_DISABLE_CONTROL": "true"})) == UNLIMITED
    )

    cleanup.callback(tool, "kubectl", "label", "namespace", "default", f"{MODE}-")
    tool("kubectl", "label", "namespace", "default", f"{MODE}=off")
    agent.restart()
    assert outcome(cluster, gpu_pod("namespace-off", ours("4Gi"))) == UNLIMITED


def test_it_is_harmless_in_busybox_musl_and_bare_glibc(cluster, start_agent):
    start_agent("H200:16Gi")
    images = {"busybox": {}} | {
        name: {"image": f"{name}:test", "command": ["/bin/hello"]} for name in ("glibc", "musl")
    }
    containers = [
        container(name, ours("1Gi"), ends=True, securityContext=RESTRICTED) | fields
        for name, fields in images.items()
    ]
    cluster.create(pod("no-gpu-work", containers=containers, restartPolicy="Never", **ON_NODE))
    until(lambda: cluster.pod("no-gpu-work")["status"]["phase"] in ("Succeeded", "Failed"))
    status = cluster.pod("no-gpu-work")["status"]
    assert status["phase"] == "Succeeded", [each["state"] for each in status["containerStatuses"]]
    assert cluster.output("no-gpu-work", "glibc") == cluster.output("no-gpu-work", "musl") == "END\n"


def test_files_outlast_an_upgrade_and_a_restart_without_the_agent_and_go_with_the_pod(
    cluster, start_agent, tmp_path
):
    agent = start_agent("H200:16Gi")
    script = "fill; echo END; cd /signal; until [ -e restart ]; do sleep 1; done"
    script += "; [ -e restarted ] || { : >restarted; exit 1; }"
    manifest = gpu_pod(
        "long-lived", ours("4Gi"), script, volumeMounts=[{"name": "signal", "mountPath": "/signal"}]
    )
    manifest["spec"]["volumes"] = [{"name": "signal", "hostPath": {"path": str(tmp_path)}}]
    files = STATE / cluster.create(manifest)["metadata"]["uid"] / "main"
    assert reports(cluster, "long-lived") == FILLED
    before = (files / LIBRARY.name).stat()
    agent.restart()
    assert outcome(cluster, gpu_pod("other", ours("4Gi"))) == FILLED
    agent.leave()

    (tmp_path / "restart").touch()
    until(
        lambda: (
            (status := cluster.pod("long-lived")["status"]["containerStatuses"][0])["restartCount"]
            and status["ready"]
        )
    )
    assert reports(cluster, "long-lived") == FILLED
    after = (files / LIBRARY.name).stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)

    of_another_node = STATE / "0-is-looked-at-first"
    of_another_node.mkdir()
    (of_another_node / ".node").write_text("node2")
    cluster.delete_pod("long-lived")
    start_agent("H200:16Gi")
    until_equal(lambda: list(STATE.iterdir()), [of_another_node])


def test_a_ledger_that_its_container_has_spoilt_harms_no_other(cluster, start_agent):
    start_agent("H200:16Gi")
    ledger = "/usr/local/gpuslice/ledger"
    spoilers = {"emptied": f": >{ledger}", "junk": f"echo junk >{ledger}"}
    for name, script in spoilers.items():
        cluster.create(gpu_pod(name, ours("1Gi"), script))
        cluster.output(name)
    uid = cluster.create(gpu_pod("forged", ours("1Gi"), "true"))["metadata"]["uid"]
    cluster.output("forged")
    with (STATE / uid / "main/ledger").open("r+b") as forged:
        forged.write(b"\1" + b"\0" * 7 + b"\xff" * 100_000)
        forged.truncate(1 << 40)
    cluster.event("forged", "was refused")
    cluster.create(gpu_pod("honest", ours("4Gi")))
    cluster.event("honest", "was refused 256 MiB")


def test_a_whole_card_reports_its_use_and_is_held_only_to_the_operators_reserve(cluster, start_agent):
    agent = start_agent("H200:16Gi")
    uid = cluster.create(gpu_pod("whole", ours()))["metadata"]["uid"]
    assert reports(cluster, "whole") == UNLIMITED
    assert (
        f"observed share 16 GiB, used 0 GiB, peak {15616 + CONTEXT} MiB"
        in run("gpuslice-agent", "--list-usage").stdout
    )
    assert json.loads(agent.get("/usage")[1])["containers"][0]["podUID"] == uid
    cluster.delete_pod("whole")
    agent.leave()
    start_agent("H200:16Gi", "--reserve-memory", "12Gi")
    assert outcome(cluster, gpu_pod("reserved", ours())) == FILLED


def test_a_privileged_container_is_told_which_card_is_its_own(cluster, start_agent):
    start_agent("T4:1Gi,T4:16Gi")
    cluster.create(gpu_pod("privileged", ours("4Gi"), "true", securityContext={"privileged": True}))
    assert cluster.environment("privileged")["CUDA_VISIBLE_DEVICES"] == uuid(1)


def test_the_agents_choices_for_contexts_and_managed_memory_reach_the_limiter(cluster, start_agent):
    start_agent("H200:16Gi", "--context-memory", "1Gi", "--ignore-managed-memory")
    cluster.create(
        gpu_pod("a", ours("4Gi"), "fill kind=managed; (fill then=wait &)", env={"GPUSLICE_SIM_DRIVER": "530"})
    )
    until(lambda: re.findall(r"got (\d+)", reports(cluster, "a")) == ["15616", "3072"])
    assert "contexts are estimated" in run("gpuslice-agent", "--list-usage").stdout


def test_explain_says_that_a_pod_crashed_on_its_limit(cluster, start_agent):
    start_agent("H200:16Gi")
    crashing = gpu_pod("crashed", ours("2Gi"), "fill; exit 1")
    crashing["spec"]["restartPolicy"] = "Never"
    cluster.create(crashing)
    cluster.event("crashed", "was refused")
    until_equal(lambda: cluster.pod("crashed")["status"]["phase"], "Failed")
    explanation = explain(cluster, "crashed")
    assert explanation["reason"] == "HitLimit"
    assert explanation["cause"].endswith(f"because its share of {uuid(0)} is 2 GiB")
    assert "exit code 1" in explanation["notes"][0]
