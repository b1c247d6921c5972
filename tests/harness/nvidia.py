"""A node with NVIDIA's container toolkit, as the GPU Operator or a plain install leaves it."""

import json
import os
import shutil
import sys
from pathlib import Path

from .cluster import ROOT, tool
from .programs import SIMULATED_NVML, make_driver_folder
from .waiting import until

CARDS = "T4:16Gi,T4:16Gi"
# The cluster has its own /run.
DRIVER = Path("/run/nvidia/driver")
OPERATORS_SPEC = Path("/var/run/cdi/management.nvidia.com-gpu.yaml")


def create_runtime_class(cleanup, name):
    manifest = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}}
    tool("kubectl", "create", "-f-", given=manifest | {"handler": name})
    cleanup.callback(tool, "kubectl", "delete", "runtimeclass", name)


class Toolkit:
    def __init__(self, cluster, cleanup):
        self.cluster = cluster
        DRIVER.mkdir(parents=True)
        cleanup.callback(shutil.rmtree, DRIVER)
        cleanup.callback(OPERATORS_SPEC.unlink, missing_ok=True)
        make_driver_folder(DRIVER, "nvidia0", "nvidia1", "nvidia-uvm")
        for name in ("nvidia", "nvidia-legacy"):
            create_runtime_class(cleanup, name)
        self._write_handler("nvidia-legacy", "legacy", "none")

    def _write_handler(self, name, mode, fault):
        program = ROOT / "tests/programs/nvidia_runtime.py"
        stand_in = f"{sys.executable} -IS {program} {mode} {fault} {CARDS} {SIMULATED_NVML.parent}"
        draft = self.cluster.folder / "handler"
        draft.write_text(
            f'#!/bin/sh\ncase " $* " in *" create "*) exec {stand_in} "$@";; esac\nexec runc "$@"\n'
        )
        draft.chmod(0o755)
        os.replace(draft, self.cluster.folder / name)

    def set_mode(self, mode, with_operators_spec, fault="none"):
        """Of the handler nvidia."""
        self._write_handler("nvidia", mode, fault)
        OPERATORS_SPEC.parent.mkdir(exist_ok=True)
        OPERATORS_SPEC.unlink(missing_ok=True)
        if with_operators_spec:
            OPERATORS_SPEC.write_text("kind: management.nvidia.com/gpu\ndevices: [{name: all}]\n")

    def devices_in_spec(self, name):
        """The nodes that the container engine knows of, and so keeps open when it updates the cgroup."""
        self.cluster.output(name)
        until(lambda: self.cluster.pod(name)["status"]["phase"] == "Running", f"the status of {name}")
        status = self.cluster.pod(name)["status"]["containerStatuses"][0]
        info = tool("ctr", "-n", "k8s.io", "containers", "info", status["containerID"].split("//")[1]).stdout
        devices = json.loads(info)["Spec"]["linux"].get("devices", [])
        return sorted(each["path"].removeprefix("/dev/") for each in devices)
