"""Flags, mistakes in them, and the kubectl plugin's tables."""

import os
import shutil
import socket

import pytest

from harness.objects import ALIYUN, agent_node, gpushare_node, ours, pod
from harness.programs import BIN, SIMULATED_NVML, VERSION, inspect, run

PROGRAMS = ["gpuslice-scheduler", "gpuslice-agent", "kubectl-gpuslice", "kubectl-inspect-gpushare"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_help_and_version(program):
    assert run(program, "--version").stdout == f"{program} {VERSION}\n"
    helped = run(program, "--help")
    assert (helped.returncode, "--kubeconfig" in helped.stdout) == (0, True)
    wrong = run(program, "--no-such-flag")
    assert (wrong.returncode, "--no-such-flag; see --help" in wrong.stderr) == (2, True)


def test_the_plugin_has_help_and_version_as_commands():
    assert run("kubectl-gpuslice", "version").stdout == run("kubectl-gpuslice", "--version").stdout
    for command in ([], ["explain"]):
        assert (
            run("kubectl-gpuslice", "help", *command).stdout == run("kubectl-gpuslice", *command, "-h").stdout
        )
    assert run("kubectl-gpuslice", "stats").stderr.count("kubectl-gpuslice") == 1


@pytest.mark.parametrize(
    ("command", "variables", "message"),
    [
        ("gpuslice-scheduler", {}, "KUBECONFIG is not set, and this is not a pod"),
        (
            "gpuslice-scheduler",
            {"PORT": "http"},
            '--port (or PORT) takes a whole number from 1 to 65535, not "http"',
        ),
        ("gpuslice-scheduler", {"LOG_LEVEL": "loud"}, "debug, info, warn or error"),
        ("gpuslice-scheduler --kubeconfig /missing", {}, "cannot read /missing"),
        ("gpuslice-agent", {}, "set NODE_NAME"),
        ("gpuslice-agent --memory-unit KB", {}, 'GiB or MiB, not "KB"'),
        ("gpuslice-agent --spellings aliyun,nvidia", {}, 'volcano-vgpu and hami, not "nvidia"'),
        ("gpuslice-agent --device-list-strategy cdi", {}, "cdi-cri, cdi-annotations or device-nodes"),
        ("gpuslice-agent --device-list-strategy device-nodes", {}, "set --driver-root"),
        ("gpuslice-agent --nvidia-runtime-mode csv", {}, "detect, cdi, auto or legacy"),
        ("gpuslice-agent --host-root host", {}, "a path that starts with /"),
        ("gpuslice-agent --cdi-kind gpu", {}, "such as nvidia.com/gpu"),
        ("gpuslice-scheduler --webhook-cert tls.crt", {}, "go together"),
        ("gpuslice-scheduler --webhook-secret name", {}, "NAMESPACE/NAME"),
        ("gpuslice-scheduler --webhook-only", {}, "needs a certificate"),
        ("gpuslice-agent --reserve-memory 512", {}, "a size with its unit"),
        ("gpuslice-agent --simulate T4:16", {}, '"T4:16" is not a card'),
        ("gpuslice-agent --simulate T4:\x1b[2J", {}, '"T4: [2J" is not a card'),
    ],
)
def test_a_mistake_in_the_settings_is_named(command, variables, message):
    result = run(*command.split(), **variables)
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.usefixtures("running_cluster")
def test_the_schedulers_own_port_being_taken_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("gpuslice-scheduler", KUBECONFIG=os.environ["KUBECONFIG"], PORT=taken.getsockname()[1])
    assert result.returncode == 1
    assert "Address already in use" in result.stderr


def test_bin_and_lib_run_from_another_folder(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib").symlink_to(BIN.parent / "lib")
    moved = shutil.copy(BIN / "gpuslice-agent", tmp_path / "bin")
    libraries = run(moved, LD_TRACE_LOADED_OBJECTS=1).stdout
    assert f"{tmp_path}/bin/../lib/libgrpc++" in libraries
    assert "toolchain" not in libraries
    assert run(moved, "--list-cards", "--simulate", "T4:1Gi").stdout.startswith("card 0: GPU-")


def test_nvml_is_found_where_the_loader_looks():
    result = run(
        "gpuslice-agent", "--list-cards", LD_LIBRARY_PATH=SIMULATED_NVML.parent, GPUSLICE_SIM_CARDS="L4:24Gi"
    )
    assert (
        result.stdout
        == "card 0: GPU-00000000-0000-0000-0000-000000000000, 25769803776 bytes (24 GiB), /dev/nvidia0, L4\n"
    )


def test_inspect_prints_gpushares_tables(cluster):
    cluster.create(gpushare_node("n1", cards=2, size=15))
    cluster.create(pod("web-0", 6, {ALIYUN + "IDX": "0"}, nodeName="n1"))
    cluster.create(pod("done", 6, {ALIYUN + "IDX": "1"}, nodeName="n1"))
    cluster.set_phase("done", "Succeeded")
    assert inspect().stdout.splitlines() == [
        "NAME  IPADDRESS  GPU0(Allocated/Total)  GPU1(Allocated/Total)  GPU Memory(GiB)",
        "n1    192.0.2.7  6/15                   0/15                   6/30",
        "-" * 48,
        "Allocated/Total GPU Memory In Cluster:",
        "6/30 (20%)  ",
    ]
    assert "web-0        default    6                0                \n" in inspect("-d").stdout
    own_name = run("kubectl-gpuslice", "inspect", "-d", "--kubeconfig", os.environ["KUBECONFIG"])
    assert own_name.stdout == inspect("-d").stdout


def test_inspect_names_the_true_unit_and_takes_a_node(cluster):
    cluster.create(agent_node("h200", 140))
    cluster.create(gpushare_node("in-mib", cards=1, size=16276))
    cluster.create(pod("skipped", ours("1500Mi"), nodeName="h200"))
    header, *rows = (line.split() for line in inspect().stdout.splitlines()[:3])
    assert header[3:] == ["PENDING(Allocated)", "GPU", "Memory(MiB)"]
    assert rows == [
        ["h200", "192.0.2.7", "0/143360", "1500", "1500/143360"],
        ["in-mib", "192.0.2.7", "0/16276", "0/16276"],
    ]
    assert "GPU Memory(GiB)" in inspect("h200").stdout
    assert inspect("h200", "-d").stdout.endswith("In Cluster:  2/140 (1%)  \n")

    missing = run("kubectl-inspect-gpushare", "a,b", KUBECONFIG=os.environ["KUBECONFIG"])
    assert (missing.returncode, missing.stdout) == (
        1,
        'Failed due to nodes "a,b" not found; kubectl get nodes lists them',
    )
