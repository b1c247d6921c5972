"""The memory limit's files, beside a pod's own mounts and on a disk that fails."""

import os

import pytest

from harness.cluster import tool
from harness.limited import FILLED, STATE, gpu_pod, reports
from harness.objects import ON_NODE, ours, pod, uuid
from harness.plugin import Doctor, explain, status
from harness.waiting import until, until_equal

pytestmark = pytest.mark.usefixtures("cuda_images")

CARD = "H200:16Gi"
LEDGER_SIZE = 591_424
TRACER = "/lib/libnvidia-ml.so.1"  # Any library that `fill` would not load by itself.
SHOW_TRACER = "echo TRACED=$(LD_TRACE_LOADED_OBJECTS=1 fill | grep -c nvidia-ml)"


def with_mounts(manifest, tmp_path, *paths):
    """Each is read-only. A file names the tracer."""
    (tmp_path / "preload").write_text(TRACER + "\n")
    (tmp_path / "empty").mkdir(exist_ok=True)
    manifest["spec"]["volumes"] = [
        {"name": name, "hostPath": {"path": str(tmp_path / name)}} for name in ("preload", "empty")
    ]
    manifest["spec"]["containers"][0]["volumeMounts"] = [
        {
            "name": "preload" if path.endswith(("preload", "limits")) else "empty",
            "mountPath": path,
            "readOnly": True,
        }
        for path in paths
    ]
    return manifest


def test_a_pods_own_mounts_neither_lift_the_limit_nor_stop_it_and_other_preloads_work(
    cluster, start_agent, tmp_path
):
    start_agent("H200:32Gi")
    ours_too = {"LD_PRELOAD": "/usr/local/gpuslice/libgpuslice-limit.so"}
    pods = {
        "injected": (["/etc/ld.so.preload"], {}),
        "spelt-otherwise": (["/etc/../etc//ld.so.preload", "/usr/local"], {}),
        "names-ours": (["/etc/ld.so.preload"], {"env": ours_too}),
        "over-our-folder": (["/usr/"], {"annotations": {"gpuslice.io/preload": TRACER}}),
        "in-our-folder": (["/usr/local/gpuslice/limits"], {"env": {"LD_PRELOAD": TRACER}}),
    }
    for name, (paths, fields) in pods.items():
        cluster.create(
            with_mounts(gpu_pod(name, ours("4Gi"), f"fill; {SHOW_TRACER}", **fields), tmp_path, *paths)
        )
    for name in pods:
        assert (reports(cluster, name), cluster.environment(name)["TRACED"]) == (FILLED, "1"), name

    torn = gpu_pod("torn", ours("4Gi"), env={"LD_PRELOAD": TRACER})
    cluster.create(with_mounts(torn, tmp_path, "/etc/ld.so.preload"))
    assert f"add {ours_too['LD_PRELOAD']} to its LD_PRELOAD" in cluster.admission_failure("torn")


def test_a_container_that_uses_its_card_without_the_limiter_gets_an_event_and_an_idle_one_none(
    cluster, start_agent, tmp_path
):
    start_agent(CARD, GPUSLICE_SIM_STATE=tmp_path / "count")

    def create(name, script, *paths):
        manifest = with_mounts(
            gpu_pod(name, ours("4Gi"), script, env={"GPUSLICE_SIM_STATE": "/card/count"}), tmp_path, *paths
        )
        manifest["spec"]["volumes"].append({"name": "card", "hostPath": {"path": str(tmp_path)}})
        manifest["spec"]["containers"][0]["volumeMounts"].append({"name": "card", "mountPath": "/card"})
        uid = cluster.create(manifest)["metadata"]["uid"]
        cluster.output(name)
        return uid

    idle = create("idle", "fill most=256Mi")
    create("unloaded", "(LD_PRELOAD= fill most=1Gi then=wait &)", "/etc/ld.so.preload")
    assert cluster.event("unloaded", "keep LD_PRELOAD")["reason"] == "GPUMemoryLimitNotLoaded"
    assert [each for each in cluster.events(idle) if each["reason"].startswith("GPUMemory")] == []


def test_a_container_cannot_keep_its_ledger_large_and_an_old_sparse_one_is_filled(cluster, start_agent):
    agent = start_agent(CARD)
    script = "head -c 50000000 /dev/zero >>/usr/local/gpuslice/ledger; fill"
    ledger = STATE / cluster.create(gpu_pod("hog", ours("4Gi"), script))["metadata"]["uid"] / "main/ledger"
    assert reports(cluster, "hog") == FILLED
    until_equal(lambda: ledger.stat().st_size, LEDGER_SIZE)
    tool("fallocate", "--keep-size", "--length", "50M", ledger)
    until(lambda: ledger.stat().st_blocks * 512 < 2 * LEDGER_SIZE)

    agent.leave()
    os.truncate(ledger, 0)
    os.truncate(ledger, LEDGER_SIZE)
    agent.start()
    until(lambda: ledger.stat().st_blocks * 512 >= LEDGER_SIZE)


@pytest.fixture
def small_disk(kubelet, cleanup, tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    tool("mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder)
    cleanup.callback(tool, "umount", "--lazy", folder)
    return folder


def fill_up(folder):
    tool("dd", "if=/dev/zero", f"of={folder}/ballast", "bs=4k", check=False)


@pytest.mark.threads
def test_a_full_or_read_only_state_folder_pauses_the_node_and_kills_no_program(
    cluster, small_disk, start_agent, extender, cleanup, tmp_path
):
    agent = start_agent(CARD, "--state-dir", small_disk)
    signal = {"volumeMounts": [{"name": "signal", "mountPath": "/signal"}]}
    manifest = gpu_pod(
        "running", ours("4Gi"), "echo END; until [ -e /signal/go ]; do sleep 1; done; fill", **signal
    )
    manifest["spec"]["volumes"] = [{"name": "signal", "hostPath": {"path": str(tmp_path)}}]
    cluster.create(manifest)
    cluster.output("running")
    until(lambda: fill_up(small_disk) or "No space left on device" in cluster.record().get("fault", ""))
    fill_up(small_disk)
    (tmp_path / "go").touch()
    until_equal(lambda: reports(cluster, "running"), FILLED)

    agent.wait_unready("the memory limit's files cannot be written")
    until(lambda: not extender.fits(pod("probe", 1), "node1"))
    cluster.create(pod("waits", 4))
    assert "No space left on device" in explain(cluster, "waits")["cause"]
    assert "No space left on device" in status()["nodes"][0]["problem"]
    doctor = Doctor()
    assert (doctor.status, any("--state-dir" in each["fix"] for each in doctor.findings)) == (1, True)
    (small_disk / "ballast").unlink()
    assert cluster.card("waits") == uuid(0)

    # A remount would be refused, since the agent has files open for writing.
    tool("mount", "-o", "bind,ro", small_disk, small_disk)
    cleanup.callback(tool, "umount", "--lazy", small_disk)
    until(lambda: "Read-only file system" in cluster.record().get("fault", ""))
    cluster.create(gpu_pod("unscheduled", ours("4Gi")))
    assert "check the agent's --state-dir" in cluster.admission_failure("unscheduled")
    cluster.patch_node(labels={"gpuslice.io/memory-limit": "off"})
    agent.wait_ready()


def test_the_files_have_selinuxs_label_for_containers(cluster, start_agent):
    start_agent(CARD)
    files = STATE / cluster.create(pod("a", 4, **ON_NODE))["metadata"]["uid"] / "main"
    cluster.output("a")
    labels = {os.getxattr(file, "security.selinux") for file in files.iterdir()}
    assert labels == {b"system_u:object_r:container_file_t:s0\0"}
