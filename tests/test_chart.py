"""What the chart renders, and what ./dev package writes."""

import json
import subprocess

import pytest

from harness.chart import DIST, packaged, pod_spec, render, template
from harness.cluster import ROOT, tool
from harness.programs import run


@pytest.mark.parametrize(
    ("version", "tag", "config"),
    [
        ("v1.23.6", "v1.23.6", "v1beta3"),
        ("v1.29.4+k3s1", "v1.29.4", "v1"),
        ("v1.34.3-eks-4f2", "v1.34.3", "v1"),
    ],
)
def test_kube_schedulers_image_and_configuration_follow_the_cluster(version, tag, config):
    objects = render(
        "webhook.enabled=false", "kubeScheduler.image.registry=mirror.example/k8s/", version=version
    )
    assert (
        pod_spec(objects["Deployment/gpuslice-scheduler"])["containers"][1]["image"]
        == f"mirror.example/k8s/kube-scheduler:{tag}"
    )
    assert (
        f"kubescheduler.config.k8s.io/{config}\n"
        in objects["ConfigMap/gpuslice-scheduler"]["data"]["config.yaml"]
    )
    assert ("ValidatingAdmissionPolicy/gpuslice-records" in objects) == (tag == "v1.34.3")


@pytest.mark.parametrize(
    ("values", "version", "message"),
    [
        (["mode=drop-in"], "1.22.17", "needs Kubernetes 1.23 or later"),
        ([], "1.27.3", "set mode=drop-in, or set webhook.enabled=false"),
        (["mode=dropin"], "1.34.3", "'own-scheduler', 'drop-in'"),
        (["spelings={hami}"], "1.34.3", "spelings"),
        (["memoryUnit=KB"], "1.34.3", "'GiB', 'MiB'"),
        (["memoryUnit=null"], "1.34.3", "missing property 'memoryUnit'"),
        (["agent.deviceListStrategy=device-nodes"], "1.34.3", "set driverRoot"),
        (["scheduler.policy=fgd"], "1.34.3", "'adaptive', 'pack', 'spread'"),
        (["scheduler.routeOtherPods=true", "mode=drop-in"], "1.34.3", "set mode=own-scheduler"),
        (["statusPage.port=32766"], "1.34.3", "change statusPage.port"),
        (["webhook.hostNetwork=true"], "1.34.3", "set webhook.port"),
    ],
)
def test_what_cannot_work_is_refused(values, version, message):
    result = template(*values, version=version, check=False)
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    ("values", "policy"),
    [
        (["scheduler.policy=spread"], "spread"),
        (
            [
                "scheduler.policy=null",
                "scheduler.routeOtherPods=null",
                "statusPage=null",
                "metrics=null",
                "dropIn.metricsPort=null",
            ],
            "adaptive",
        ),
    ],
    ids=["chosen", "values kept from a release that lacked the newer ones"],
)
def test_the_policy_reaches_the_extender(values, policy):
    assert (
        f"--policy={policy}"
        in pod_spec(render(*values)["Deployment/gpuslice-scheduler"])["containers"][0]["command"]
    )


@pytest.mark.parametrize(
    ("values", "mode"),
    [
        ([], "on"),
        (["mode=drop-in"], "report"),
        (["scheduler.preemption=false"], "off"),
        (["scheduler.preemption=null"], "on"),
    ],
)
def test_preemption_starts_with_reporting_for_drop_in(values, mode):
    assert f"--preemption={mode}\n" in template(*values).stdout


@pytest.mark.parametrize(
    ("values", "percent"),
    [
        ([], 25),
        (["mode=drop-in"], 0),
        (["scheduler.keepRoom.percent=0"], 0),
        (["mode=drop-in,scheduler.keepRoom.percent=10"], 10),
        (["scheduler.keepRoom=null"], 25),
    ],
)
def test_drop_in_starts_with_keeping_no_room(values, percent):
    assert f"--keep-room-percent={percent}\n" in template(*values).stdout


def test_drop_in_on_an_old_cluster_goes_without_the_webhook_and_counts_as_gpushare():
    objects = render("mode=drop-in", version="1.23.6")
    assert [
        name for name in objects if "webhook" in name or name.startswith(("Service/", "Deployment/"))
    ] == []
    command = pod_spec(objects["DaemonSet/gpuslice-agent"])["containers"][0]["command"]
    assert {"--card-size=total", "--memory-limit=observe"} < set(command)


@pytest.mark.parametrize("mode", ["own-scheduler", "drop-in"])
def test_only_the_agent_is_root_and_no_role_is_broad(mode):
    objects = render(f"mode={mode}")
    workloads = {
        name: pod_spec(each) for name, each in objects.items() if each["kind"] in ("Deployment", "DaemonSet")
    }
    assert len(workloads) == 3
    for name, spec in workloads.items():
        assert spec["priorityClassName"] == ("system-node-critical" if "agent" in name else "gpuslice")
        for each in spec["containers"]:
            security = each["securityContext"]
            assert security.get("runAsNonRoot", False) == ("agent" not in name)
            assert (security["readOnlyRootFilesystem"], security["capabilities"]) == (True, {"drop": ["ALL"]})
            assert {"livenessProbe", "readinessProbe"} < each.keys()
            assert each["resources"]["requests"].keys() == {"cpu", "memory"}
    text = template(f"mode={mode}").stdout
    assert [word for word in ('"*"', "cluster-admin", "NodePort", '"delete"') if word in text] == []


def test_hosts_folders_and_the_registry_are_values():
    values = [
        "kubeletRoot=/var/lib/k0s/kubelet/",
        "driverRoot=/home/kubernetes/bin/nvidia",
        "image.registry=mine.example:5000",
        "agent.nodeSelector.gpu=true",
    ]
    spec = pod_spec(render(*values)["DaemonSet/gpuslice-agent"])
    assert [volume["hostPath"]["path"] for volume in spec["volumes"]] == [
        "/var/lib/kubelet/device-plugins",
        "/var/lib/k0s/kubelet/pod-resources",
        "/var/lib/k0s/kubelet/gpuslice",
        "/home/kubernetes/bin/nvidia",
        "/dev",
    ]
    assert spec["containers"][0]["image"].startswith("mine.example:5000/gpuslice:")
    assert spec["nodeSelector"] == {"gpu": "true", "kubernetes.io/os": "linux"}


def test_with_cert_manager_the_webhook_reads_its_secret_and_may_change_nothing():
    objects = render("webhook.certManager.enabled=true")
    (volume,) = pod_spec(objects["Deployment/gpuslice-webhook"])["volumes"]
    certificate = objects["Certificate/gpuslice-webhook"]["spec"]
    assert volume["secret"]["secretName"] == certificate["secretName"]
    assert certificate["dnsNames"] == ["gpuslice-webhook.gpuslice.svc"]
    assert f"Issuer/{certificate['issuerRef']['name']}" in objects
    assert [rule["verbs"] for rule in objects["ClusterRole/gpuslice:webhook"]["rules"]] == [["list", "watch"]]


def test_the_package_runs_wherever_it_is_unpacked(tmp_path):
    version = run("gpuslice-agent", "--version").stdout.split()[1]
    ends = "-drop-in.yaml -linux-amd64.cdx.json -linux-amd64.tar.gz -own-scheduler.yaml .oci.tar .tgz"
    names = [f"gpuslice-{version}{end}" for end in ends.split()]
    names += ["gpuslice.yaml", f"kubectl-gpuslice-{version}-linux-amd64.tar.gz"]
    checked = subprocess.run(
        ["sha256sum", "-c", "SHA256SUMS"], cwd=DIST, capture_output=True, text=True, check=True
    )
    assert sorted(checked.stdout.splitlines()) == [f"{name}: OK" for name in names]
    assert f'image: "gpuslice:{version}"' in template().stdout

    tool("tar", "-xf", packaged("gpuslice-*.tar.gz"), "-C", tmp_path)
    programs = tmp_path / f"gpuslice-{version}/bin"
    assert "T4" in run(programs / "gpuslice-agent", "--simulate", "T4:16Gi", "--list-cards").stdout
    for program in set(programs.iterdir()) - {programs / "gpuslice-check-gpu"}:
        loaded = run(program, LD_TRACE_LOADED_OBJECTS=1).stdout
        outside = [
            line.split()[0] for line in loaded.splitlines() if "=>" in line and str(tmp_path) not in line
        ]
        assert {name.split(".")[0] for name in outside} <= {
            "libc",
            "libm",
            "libdl",
            "librt",
            "libpthread",
            "libresolv",
        }


def test_the_image_is_small_and_skopeo_can_copy_it(tmp_path):
    image = packaged("*.oci.tar")
    assert image.stat().st_size <= 50_000_000
    tool(
        "skopeo",
        "--insecure-policy",
        "--tmpdir",
        tmp_path,
        "copy",
        f"oci-archive:{image}",
        f"dir:{tmp_path}/copy",
    )
    assert len(json.loads((tmp_path / "copy/manifest.json").read_text())["layers"]) == 1


@pytest.mark.usefixtures("running_cluster")
def test_every_example_is_a_valid_manifest():
    created = tool("kubectl", "create", "--dry-run=server", "-f", ROOT / "examples").stdout
    assert "deployment.apps/inference-server" in created
