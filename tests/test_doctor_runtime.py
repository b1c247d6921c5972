"""What `doctor` and `explain` make of the errors of NVIDIA's runtime, and of the GPU Operator's settings."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.chart import render
from harness.cluster import tool
from harness.nvidia import create_runtime_class
from harness.objects import (
    NVIDIA_GPU,
    agent_node,
    changed,
    container,
    custom_resource_definition,
    labelled,
    offering,
    pod,
    running,
    uuid,
)
from harness.plugin import Doctor, explanations, grant
from harness.waiting import until

NODE = agent_node("n", 16)
CREATE_FAILED = "failed to create containerd task: failed to create shim task: OCI runtime create failed: "
HOOK_FAILED = CREATE_FAILED + "error running prestart hook #0: exit status 1, stderr: nvidia-container-cli: "
UNRESOLVABLE = CREATE_FAILED + "failed to inject CDI devices: unresolvable CDI devices "
BARE_UUID = UNRESOLVABLE + f"management.nvidia.com/gpu={uuid(0)}"
CONTAINER = {"name": "main", "image": "x", "imageID": "", "ready": False, "restartCount": 0}
POLICIES = "/apis/nvidia.com/v1/clusterpolicies"


def crash_looping(cluster, message, reason="StartError", manifest=None):
    """As the kubelet shows a container between two tries."""
    cluster.create(manifest or running("a", 1, "n", 0))
    status = CONTAINER | {"state": {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 20s"}}}
    status["lastState"] = {"terminated": {"exitCode": 128, "reason": reason, "message": message}}
    cluster.patch_pod("a/status", {"status": {"phase": "Running", "containerStatuses": [status]}})


@pytest.mark.parametrize(
    ("message", "severity", "remedy"),
    [
        (BARE_UUID, "error", "agent.nvidiaRuntimeMode=cdi"),
        (UNRESOLVABLE + f"nvidia.com/gpu={uuid(0)}", "error", "agent.nvidiaRuntimeMode=cdi"),
        (UNRESOLVABLE + f"runtime.nvidia.com/gpu={uuid(0)}", "error", "upgrade the toolkit"),
        (
            f"CDI device injection failed: unresolvable CDI devices nvidia.com/gpu={uuid(0)}",
            "error",
            "nvidia-ctk cdi generate --device-name-strategy=uuid",
        ),
        (
            HOOK_FAILED + f"device error: runtime.nvidia.com/gpu={uuid(0)}: unknown device",
            "error",
            "agent.nvidiaRuntimeMode=legacy",
        ),
        (HOOK_FAILED + "initialization error: nvml error: driver not loaded", "error", "make nvidia-smi"),
        ("failed to generate spec: lstat /dev/nvidia0: no such file or directory", "error", "driverRoot"),
        (HOOK_FAILED + "requirement error: unsatisfied condition: cuda>=13.0", "warning", "an older CUDA"),
    ],
    ids=["operator", "no-spec", "old-toolkit", "engine", "hook", "driver", "device-node", "image"],
)
def test_each_error_of_the_runtime_gets_its_remedy(cluster, message, severity, remedy):
    cluster.create(NODE)
    crash_looping(cluster, message)
    doctor = Doctor()
    finding = doctor.finding("container-starts")
    assert (doctor.status, finding["severity"]) == (int(severity == "error"), severity)
    assert remedy in finding["fix"]
    assert explanations("a")[0]["remedy"] == finding["fix"]


@pytest.mark.parametrize(
    ("message", "reason", "amount"),
    [
        (CREATE_FAILED + 'exec: "nvidia-ctk": executable file not found in $PATH', "StartError", 1),
        (BARE_UUID, "Error", 1),
        (BARE_UUID, "StartError", {}),
    ],
    ids=["command", "termination-message", "no-gpu-pod"],
)
def test_a_containers_own_failure_says_nothing_of_the_node(cluster, message, reason, amount):
    cluster.create(NODE)
    crash_looping(cluster, message, reason, running("a", amount, "n", 0))
    assert Doctor().verdict == (0, [])
    assert explanations("a")[0]["reason"] == "NotStarted"


def test_the_remedy_follows_the_nodes_agent(cluster, cleanup):
    def start_agent(name, **spec):
        labels = {"name": "gpuslice", "component": "agent", "instance": "mine"}
        agent = pod(name, nodeName="n", **spec)
        cluster.create(labelled(agent, {f"app.kubernetes.io/{key}": each for key, each in labels.items()}))
        status = CONTAINER | {"state": {"running": {"startedAt": "2026-01-02T00:00:00Z"}}}
        cluster.patch_pod(f"{name}/status", {"status": {"phase": "Running", "containerStatuses": [status]}})

    def fix_for(**status):
        cluster.patch_pod("a/status", {"status": status})
        return [each["fix"] for each in Doctor().checks["container-starts"]["findings"]]

    cluster.create(NODE)
    crash_looping(cluster, BARE_UUID)
    start_agent("first")
    upgrade = "helm upgrade mine CHART -n default --reuse-values --set agent.nvidiaRuntimeMode=cdi"
    upgrade += " (with no Helm release, render the chart again with that option)"
    assert fix_for(startTime="2026-01-03T00:00:00Z") == [upgrade + "; then create the pod again"]
    assert fix_for(startTime="2026-01-01T00:00:00Z")[0].startswith("create the pod again, because")

    cluster.delete_pod("first")
    create_runtime_class(cleanup, "nvidia-legacy")
    start_agent("second", runtimeClassName="nvidia-legacy")
    assert fix_for() == ["set the pod's runtimeClassName to nvidia-legacy"]
    assert fix_for(phase="Failed") == []


def test_a_pod_that_names_cards_itself_is_told_so(cluster):
    cluster.create(NODE)
    main = container("main", 1, env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": uuid(0)}])
    crash_looping(cluster, BARE_UUID, manifest=changed(running("a", 1, "n", 0), "spec", containers=[main]))
    doctor = Doctor()
    assert (doctor.status, doctor.finding("container-starts")["fix"]) == (
        0,
        "remove that variable from its env",
    )


@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [
        ({"exitCode": 2}, 0, "its image has no gpuslice-agent that can check"),
        ({"limit": "allowed"}, 1, "got more GPU memory than its share"),
        (
            {"limit": "cuda-failed", "limitError": "CUDA error 802"},
            0,
            "does not work in it on n: CUDA error 802",
        ),
        ({"limit": "refused", "uuids": [uuid(0), uuid(1)]}, 1, f"was not given: {uuid(1)}"),
    ],
    ids=["older-agent", "allowed", "cuda-failed", "other-card"],
)
def test_canary_endings_that_the_stand_in_driver_does_not_give(cluster, extender, ending, status, words):
    cluster.create(NODE)
    extender.wait_for("n")
    report = json.dumps({"uuids": [uuid(0)], "minors": [0]} | ending)
    ended = ending if "exitCode" in ending else {"exitCode": 0, "message": report}
    state = CONTAINER | {"name": "canary"}
    with ThreadPoolExecutor() as pool:
        doctor = pool.submit(Doctor, "--canary", "--canary-image=registry.example:5000/gpuslice:0.1.0")
        (canary,) = until(lambda: [each for each in cluster.pods() if "nodeName" in each["spec"]])
        cluster.patch_pod(
            canary["metadata"]["name"] + "/status",
            {
                "status": {
                    "phase": "Failed" if ended["exitCode"] else "Succeeded",
                    "containerStatuses": [state | {"state": {"terminated": ended}}],
                }
            },
        )
    assert canary["spec"]["containers"][0]["command"][0] == "gpuslice-agent"
    assert doctor.result().status == status
    assert words in str(doctor.result().checks["canary"])


@pytest.fixture
def set_policy(cluster, cleanup):
    """Installs the operator's ClusterPolicy, and returns a function that patches it."""
    definition = custom_resource_definition("nvidia.com", "ClusterPolicy", "clusterpolicies", scope="Cluster")
    tool("kubectl", "create", "-f-", given=definition)
    cleanup.callback(tool, "kubectl", "delete", "-f-", given=definition)
    defaults = {"cdi": {"enabled": True}, "driver": {"upgradePolicy": {"autoUpgrade": True}}}
    policy = {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "cluster-policy"}}
    until(lambda: cluster.call(POLICIES, "POST", policy | {"spec": defaults}))
    return lambda **patch: cluster.call(f"{POLICIES}/cluster-policy", "PATCH", patch)


def test_the_operators_settings_that_do_not_suit(cluster, cleanup, set_policy):
    def found(check="gpu-operator"):
        findings = Doctor().checks[check]["findings"]
        return [(each["severity"], each["fix"].split("--set ")[1].split()[0]) for each in findings]

    operands = ("present", "deploy.driver", "deploy.operator-validator")
    labels = {f"nvidia.com/gpu.{name}": "true" for name in operands}
    cluster.create(labelled(NODE, labels))
    cluster.create(labelled(offering(agent_node("with-hami", 16), {NVIDIA_GPU: 10}), labels))
    waiting = "driver.upgradePolicy.waitForCompletion.podSelector=gpuslice.io/gpu-pod=true"
    assert found() == [("warning", "devicePlugin.enabled=false"), ("warning", waiting)]
    assert "waits for nvidia.com/gpu on n, so" in str(Doctor().findings)
    upgrades = {"upgradePolicy": {"waitForCompletion": {"podSelector": "gpuslice.io/gpu-pod=true"}}}
    set_policy(spec={"devicePlugin": {"enabled": False}, "driver": upgrades})
    assert Doctor().checks["gpu-operator"]["outcome"] == "ok"

    cleanup.callback(tool, "kubectl", "delete", "daemonset", "gpuslice-agent")
    for value, findings in {
        "logLevel=info": [],
        "driverRoot=/run/nvidia/driver": [("error", "agent.nvidiaRuntimeMode=cdi")],
        "agent.nvidiaRuntimeMode=cdi": [],
        "agent.nvidiaRuntimeMode=legacy": [("error", "agent.nvidiaRuntimeMode=cdi")],
    }.items():
        agents = render("runtimeClassName=nvidia", value)["DaemonSet/gpuslice-agent"]
        tool("kubectl", "apply", "-f-", given=changed(agents, "metadata", namespace="default"))
        assert found() == findings, value
    set_policy(metadata={"labels": {"app.kubernetes.io/version": "v25.3.4"}})
    assert found() == []

    set_policy(spec={"cdi": {"nriPluginEnabled": True}})
    assert found() == found("runtime-class") == [("error", "cdi.nriPluginEnabled=false")]

    grant(cleanup, "viewer", "nodes,daemonsets.apps,deployments.apps")
    doctor = Doctor("--as=viewer")
    assert doctor.checks["gpu-operator"]["outcome"] == "skipped"
    assert "clusterpolicies" in str(doctor.notes)
