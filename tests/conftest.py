"""Most of these tests run inside the cluster of tools/cluster: `./dev test cluster` starts both."""

import contextlib
import json
import os
import subprocess

import pytest

from harness import gpushare
from harness.chart import kubernetes_minor, packaged, render
from harness.churn import Churn
from harness.claims import GATE, PREPARED, Claims
from harness.cluster import PODS, Cluster, tool, write_kubeconfig
from harness.limited import DRIVER, STATE, Container, import_cuda_images
from harness.objects import changed
from harness.other_plugin import OtherPlugin
from harness.priorities import priority_classes
from harness.programs import Agent, Extender
from harness.relay import Relay
from harness.release import IN_OURS, our_pods, uninstall
from harness.waiting import until, until_equal

# Those need another cluster, or an earlier release: see `./dev test kubeadm` and `./dev test upgrade`.
collect_ignore = ["kubeadm", "upgrade"]


def pytest_addoption(parser):
    parser.addoption("--half", type=int, choices=[0, 1], help="run only every other test, from this one")


def slowness(item):
    return [
        fixture in item.fixturenames for fixture in ("start_churn", "chart", "kubelet", "running_cluster")
    ]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if (half := config.getoption("half")) is not None:
        chosen = set(sorted(items, key=slowness)[half::2])  # So that both halves take about as long.
        items[:] = [item for item in items if item in chosen]
    for item in items:
        if "running_cluster" in item.fixturenames:
            item.add_marker("cluster")


@pytest.fixture(scope="session")
def running_cluster():
    return Cluster()


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    running_cluster.clear()


@pytest.fixture
def cleanup(cluster):
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def supervise(cleanup):
    """Stops a program when the test ends, and prints its log for pytest to show on a failure."""

    def add(program):
        cleanup.callback(lambda: print(program.log()))
        cleanup.callback(program.stop)
        return program

    return add


@pytest.fixture
def start_extender(supervise):
    """It keeps no room for waiting pods. That sets in at its own pace; test_kept_room.py covers it."""
    return lambda *flags, **variables: supervise(
        Extender(*flags, "--keep-room-percent=0", **variables)
    ).wait_ready()


@pytest.fixture
def extender(start_extender):
    return start_extender()


@pytest.fixture
def kubelet(cluster, cleanup):
    """For a test that runs plugins beside the real kubelet."""
    if cluster.why_no_kubelet:
        pytest.skip(cluster.why_no_kubelet)
    cleanup.callback(cluster.leave_node_bare)


@pytest.fixture
def launch_agent(cluster, kubelet, supervise):
    """Starts an agent beside the real kubelet, without waiting for it."""
    return lambda *arguments, **variables: supervise(Agent(cluster, *arguments, **variables))


@pytest.fixture
def start_other_plugin(cluster, kubelet, cleanup):
    def start(resource, socket, ids, variables):
        plugin = OtherPlugin(resource, socket, ids, variables)
        cleanup.callback(plugin.stop)
        until_equal(lambda: cluster.allocatable(resource), str(len(ids)))
        return plugin

    return start


@pytest.fixture
def start_agent(launch_agent):
    return lambda cards, *flags, **variables: launch_agent(
        "--simulate", cards, *flags, **variables
    ).wait_offering()


@pytest.fixture
def relay(cluster, cleanup, tmp_path):
    relay = Relay(cluster)
    relay.kubeconfig = write_kubeconfig(tmp_path / "relay.kubeconfig", {"server": relay.url}, {})
    cleanup.callback(relay.close)
    return relay


@pytest.fixture
def stock_scheduler(cluster, cleanup, tmp_path):
    """Starts a second kube-scheduler with gpushare's own entry, and returns the pod fields that choose it."""

    def start(node_cache_capable=True, with_extender=True):
        entry = gpushare.extender_entry(os.environ["PORT"]) | {"nodeCacheCapable": node_cache_capable}
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/" + ("v1" if kubernetes_minor() >= 25 else "v1beta3"),
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": os.environ["KUBECONFIG"]},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": "stock"}],
            "extenders": [entry] if with_extender else [],
        }
        path = tmp_path / "stock.json"
        path.write_text(json.dumps(config))
        cluster.control("run", "stock", "kube-scheduler", "--config", path, "--secure-port", "0")
        cleanup.callback(cluster.control, "stop", "stock")
        return {"schedulerName": "stock"}

    return start


@pytest.fixture
def chart_scheduler(cluster, cleanup, tmp_path):
    """The same with the chart's configuration."""

    def start(*values):
        version = f"1.{kubernetes_minor()}.0"
        values = [*values, f"webhook.enabled={str(kubernetes_minor() >= 28).lower()}"]
        config = render(*values, version=version)["ConfigMap/gpuslice-scheduler"]["data"]["config.yaml"]
        config = config.replace(":32766", f":{os.environ['PORT']}").replace(
            "leaderElect: true", "leaderElect: false"
        )
        path = tmp_path / "chart.yaml"
        path.write_text(f"{config}\nclientConnection: {{kubeconfig: {os.environ['KUBECONFIG']}}}\n")
        cluster.control("run", "chart", "kube-scheduler", "--config", path, "--secure-port", "0", *GATE)
        cleanup.callback(cluster.control, "stop", "chart")
        return {"schedulerName": "gpuslice"}

    return start


@pytest.fixture
def claims(cluster, cleanup, chart_scheduler):
    """Installs the DeviceClass, and starts the scheduler "gpuslice" as the chart has it with dra.enabled."""
    tool("kubectl", "apply", "-f", "config/device-class.yaml")
    cleanup.callback(tool, "kubectl", "delete", "-f", "config/device-class.yaml")
    cleanup.callback(Claims(cluster).clear)
    chart_scheduler("dra.enabled=true")
    return Claims(cluster)


@pytest.fixture
def start_dra_agent(cluster, claims, start_agent, cleanup):
    def start(cards, *flags):
        agent = start_agent(cards, "--dra", *flags)
        # The kubelet cannot end a pod with a claim once the agent has gone.
        cleanup.callback(cluster.clear)
        cleanup.callback(until, lambda: not list(PREPARED.glob("*")), "the claims to be unprepared")
        cleanup.callback(cluster.call, f"{PODS}?gracePeriodSeconds=0", "DELETE")
        until(lambda: cluster.record().get("dra"), "the node's record")
        return agent

    return start


@pytest.fixture
def shipped_roles(cleanup):
    """Applies them, and returns a function that binds one to the user of its name."""
    tool("kubectl", "apply", "-f", "config/roles.yaml")
    cleanup.callback(tool, "kubectl", "delete", "-f", "config/roles.yaml")

    def bind(name):
        tool("kubectl", "create", "clusterrolebinding", name, "--clusterrole", name, "--user", name)
        cleanup.callback(tool, "kubectl", "delete", "clusterrolebinding", name)

    return bind


@pytest.fixture
def team(cluster, cleanup):
    """A second namespace. It moves a pod's manifest there."""
    tool(
        "kubectl",
        "apply",
        "-f-",
        given={"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}},
    )
    until(lambda: cluster.call("/api/v1/namespaces/team/serviceaccounts/default"))
    cleanup.callback(cluster.call, "/api/v1/namespaces/team/pods?gracePeriodSeconds=0", "DELETE")
    return lambda manifest: changed(manifest, "metadata", namespace="team")


@pytest.fixture
def take_memory(cluster, cleanup):
    """Runs `fill` on the cards of `agent`, under the limiter of any pod named. It keeps its memory."""

    def take(name, agent, *arguments):
        variables = {
            "GPUSLICE_SIM_CARDS": agent.command[agent.command.index("--simulate") + 1],
            "GPUSLICE_SIM_STATE": agent.variables["GPUSLICE_SIM_STATE"],
        }
        if name:
            variables["NVIDIA_VISIBLE_DEVICES"] = cluster.card(name)
            variables["LD_PRELOAD"] = (
                STATE / cluster.pod(name)["metadata"]["uid"] / "main/libgpuslice-limit.so"
            )
        command = [DRIVER / "fill", *arguments, "then=wait"]
        process = cleanup.enter_context(
            subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)
        )
        cleanup.callback(process.kill)
        assert process.stdout.readline().startswith("got ")
        return process

    return take


@pytest.fixture
def box(tmp_path):
    """A container with 4 GiB of the first card. It needs no cluster."""
    with contextlib.ExitStack() as stack:
        yield Container(tmp_path, stack)


@pytest.fixture(scope="session")
def images(running_cluster):
    if not running_cluster.why_no_kubelet:
        running_cluster.control("load", packaged("*.oci.tar"))
        tool("kubectl", "create", "namespace", "gpuslice")


@pytest.fixture(scope="session")
def cuda_images(running_cluster, tmp_path_factory):
    import_cuda_images(running_cluster, tmp_path_factory)


@pytest.fixture
def faults(tmp_path):
    """The stand-in driver's file of faults. Calling it adds some."""

    def add(*lines):
        with add.path.open("a") as file:
            file.writelines(line + "\n" for line in lines)

    add.path = tmp_path / "faults"
    return add


@pytest.fixture
def no_earlier_events(cluster):
    """The node's would outlive a test, and pass for the next one's."""
    cluster.call("/api/v1/namespaces/default/events?fieldSelector=involvedObject.uid=node1", "DELETE")


@pytest.fixture
def chart(images, kubelet, cleanup):
    """For a test that installs the chart."""

    def print_logs():
        for each in our_pods():
            print(
                each["status"],
                tool(
                    "kubectl", "logs", *IN_OURS, each["metadata"]["name"], "--all-containers", check=False
                ).stdout,
            )

    cleanup.callback(uninstall)
    cleanup.callback(print_logs)


@pytest.fixture
def start_churn(cluster, cleanup):
    return lambda: cleanup.enter_context(Churn(cluster))


@pytest.fixture
def quota(cleanup):
    """Sets the hard limits of the default namespace's ResourceQuota "gpus"."""

    def set_to(hard, **spec):
        manifest = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "gpus"}}
        tool("kubectl", "apply", "-f-", given=manifest | {"spec": {"hard": hard, **spec}})

    cleanup.callback(tool, "kubectl", "delete", "resourcequota", "gpus")
    return set_to


@pytest.fixture
def apply(cleanup):
    """Applies a manifest for the length of the test."""

    def until_the_end(manifest):
        tool("kubectl", "apply", "-f-", given=manifest)
        cleanup.callback(tool, "kubectl", "delete", "--ignore-not-found", "-f-", given=manifest)

    return until_the_end


@pytest.fixture(scope="module")
def priorities(running_cluster):
    with priority_classes():
        yield
