"""A stand-in for nvidia-container-runtime 1.18 or later: it edits a container's OCI spec and runs runc.

Usage: nvidia_runtime.py MODE FAULT CARDS LIBRARIES RUNC_ARGUMENTS...

It follows NVIDIA/nvidia-container-toolkit (internal/config/image, internal/info/auto.go and
internal/modifier/cdi.go), and nvidia-container-cli for the legacy hook. CARDS is the stand-in driver's list,
and LIBRARIES its folder. In cdi mode the default kind is the GPU Operator's.

FAULT is none, or a node that is set up wrongly: ignores-variable (as with
accept-nvidia-visible-devices-envvar-when-unprivileged = false), adds-all-cards or hides-preload.
"""

import json
import os
import sys
from pathlib import Path

DRIVER_DEVICES = Path("/run/nvidia/driver/dev")
MOUNTED = "/var/run/nvidia-container-devices/"
AUTOMATIC = "runtime.nvidia.com/gpu="
MANAGEMENT = "management.nvidia.com/gpu="
mode, fault, cards, libraries, *arguments = sys.argv[1:]
UUIDS = [f"GPU-00000000-0000-0000-0000-{index:012}" for index in range(len(cards.split(",")))]


def fail(message):
    """containerd reports the last error in the runtime's log."""
    with open(arguments[arguments.index("--log") + 1], "a") as log:
        print(json.dumps({"level": "error", "msg": message}), file=log)
    sys.exit(1)


def requested(spec, variables):
    paths = [each["destination"] for each in spec["mounts"] if each["source"] == "/dev/null"]
    mounted = [path.removeprefix(MOUNTED) for path in paths if path.startswith(MOUNTED)]
    names = ["=".join(each[4:].rsplit("/", 1)) if each.startswith("cdi/") else each for each in mounted]
    return names or [each for each in variables.get("NVIDIA_VISIBLE_DEVICES", "").split(",") if each]


def indexes_of(name):
    return [index for index, uuid in enumerate(UUIDS) if name in ("all", uuid, str(index))]


def by_hook(names):
    for name in names:
        if not indexes_of(name):
            fail(
                f"error running prestart hook #0: nvidia-container-cli: device error: {name}: unknown device"
            )
    return [index for name in names for index in indexes_of(name)]


def by_cdi(names):
    names = [name if "=" in name else (MANAGEMENT if mode == "cdi" else AUTOMATIC) + name for name in names]
    unknown = [name for name in names if not name.startswith(AUTOMATIC) and name != MANAGEMENT + "all"]
    if unknown:
        fail("failed to inject CDI devices: unresolvable CDI devices " + ", ".join(unknown))
    return [index for name in names for index in indexes_of(name.split("=")[1])]


def edit(spec):
    variables = dict(each.split("=", 1) for each in spec["process"]["env"])
    names = requested(spec, variables)
    if not names or "void" in names or fault == "ignores-variable":
        return
    if fault == "adds-all-cards":
        names = ["all"]
    if fault == "hides-preload":
        spec["mounts"] = [each for each in spec["mounts"] if each["destination"] != "/etc/ld.so.preload"]

    def mount(source, destination):
        spec["mounts"].append({"source": str(source), "destination": destination, "options": ["bind", "ro"]})

    indexes = by_hook(names) if mode == "legacy" else by_cdi(names)
    for node in ["nvidiactl", *(f"nvidia{index}" for index in indexes)]:
        if mode == "legacy":
            # The hook mounts the nodes, and leaves the spec's list of devices alone.
            mount(DRIVER_DEVICES / node, f"/dev/{node}")
        else:
            number = (DRIVER_DEVICES / node).stat().st_rdev
            device = {
                "path": f"/dev/{node}",
                "type": "c",
                "major": os.major(number),
                "minor": os.minor(number),
            }
            spec["linux"].setdefault("devices", []).append(device)
    if mode != "legacy":
        variables["NVIDIA_VISIBLE_DEVICES"] = "void"
    for library in Path(libraries).glob("*.so.1"):
        mount(library, f"/usr/lib64/{library.name}")
    variables["GPUSLICE_SIM_CARDS"] = cards
    spec["process"]["env"] = [f"{name}={value}" for name, value in variables.items()]


config = Path(arguments[arguments.index("--bundle") + 1]) / "config.json"
spec = json.loads(config.read_text())
edit(spec)
config.write_text(json.dumps(spec))
os.execvp("runc", ["runc", *arguments])
