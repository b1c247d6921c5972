"""The agent's memory and CPU time, and what it asks of the API server while nothing changes.

With the path of another gpuslice-agent, such as an earlier release's, it also measures that one.
"""

import json
import os
import re
import sys
import time
from pathlib import Path

import objects
import rig
from rig import NODES, PODS, Api, Program

QUIET_SECONDS = 65
EVERY_SPELLING = ["--spellings", "aliyun,volcano,volcano-vgpu,hami"]
# The number of cards, and the flags. Volcano's spellings count in MiB, and three such cards make nearly the
# longest list of devices that a kubelet takes.
SETTINGS: dict[str, tuple[int, list[str]]] = {
    "8 cards of 80 GiB": (8, []),
    "8 cards, every spelling": (8, EVERY_SPELLING),
    "3 cards in MiB": (3, ["--memory-unit", "MiB"]),
    "3 cards in MiB, every spelling": (3, ["--memory-unit", "MiB", *EVERY_SPELLING]),
}


def run_pods(api: Api) -> None:
    def offers() -> object:
        return (
            json.loads(api.call(f"{NODES}/node1"))["status"]["allocatable"].get("gpuslice.io/gpus", "0")
            != "0"
        )

    rig.until(offers, "the kubelet's offer")
    for index in range(16):
        pod = objects.with_pod_bulk(objects.pod(f"pod-{index}", 1, 16, 1, 4096))
        pod["spec"] |= {"nodeName": "node1", "automountServiceAccountToken": False}
        pod["spec"]["containers"][0] |= {
            "image": "busybox:stable",
            "args": None,
            "livenessProbe": None,
            "readinessProbe": None,
        }
        api.call(PODS, "POST", pod)
    rig.until(lambda: api.call(PODS).count(b'"phase":"Running"') == 16, "the pods to run", pause=1)


def measure(api: Api, program: object, cards: int, flags: list[str]) -> list[str]:
    """The agent reaches the API server through kubectl's proxy, which logs each call."""
    port, health_port = rig.free_port(), rig.free_port()
    kubeconfig = rig.folder() / "proxy.kubeconfig"
    kubeconfig.write_text(
        json.dumps(
            {
                "current-context": "proxy",
                "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
                "clusters": [{"name": "proxy", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            }
        )
    )
    command = [
        program,
        "--simulate",
        ",".join(["H100:80Gi"] * cards),
        "--health-port",
        health_port,
        *flags,
    ]
    with (
        Program("kubectl", "proxy", "--port", port, "-v=6").wait_ready(port) as proxy,
        Program(*command, KUBECONFIG=str(kubeconfig)).wait_ready(health_port) as agent,
    ):
        run_pods(api)
        time.sleep(5)  # For its reports on the last pod.
        before, cpu_before = len(proxy.log()), agent.cpu_seconds()
        time.sleep(QUIET_SECONDS)
        cpu = agent.cpu_seconds() - cpu_before
        call = r"\b(GET|POST|PUT|PATCH|DELETE)\b.*?https://[^/]*(/[^\s\"]*)"
        writes = [verb for verb, _ in re.findall(call, proxy.log()[before:]) if verb != "GET"]
        # It also lists one name in a namespace, to learn the present resource version.
        lists = [path for _, path in re.findall(call, proxy.log()) if path.startswith("/api/v1/pods?")]
        own = sum("spec.nodeName%3Dnode1" in path for path in lists)
        row = [
            f"{agent.mebibytes('VmHWM'):.1f}",
            f"{agent.childrens_mebibytes():.1f}",
            f"{100 * cpu / QUIET_SECONDS:.2f}",
            str(len(writes)),
            f"{own} of {len(lists)}",
        ]
    api.call(f"{PODS}?gracePeriodSeconds=0", "DELETE")
    return row


def main() -> None:
    if why := os.environ["CLUSTER_NO_KUBELET"]:
        rig.say(f"The agent is not measured: {why}.")
        sys.exit()
    api = Api()
    runs = {title: (rig.ROOT / "build/bin/gpuslice-agent", *setting) for title, setting in SETTINGS.items()}
    first = next(iter(SETTINGS))
    runs = {f"{first}, the other agent": (Path(other), *SETTINGS[first]) for other in sys.argv[1:]} | runs
    rig.print_table(
        [
            "Agent",
            "Peak MiB",
            "Its NVML helper's own MiB",
            "% of a core",
            f"Writes in {QUIET_SECONDS} quiet seconds",
            "Pod lists and watches for its node alone",
        ],
        ([title, *measure(api, *run)] for title, run in runs.items()),
    )


if __name__ == "__main__":
    main()
