"""The trace's folder, other mixes made from it, and `simulate`."""

import argparse
import csv
import json
import random
import subprocess
from pathlib import Path

from rig import ROOT, Json

Row = dict[str, str]

NODE_LIST = "openb_node_list_gpu_node.csv"
POD_COLUMNS = ["name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec"]


def trace_folder(typed: str) -> Path:
    folder = Path(typed)
    if not (folder / NODE_LIST).exists() or not pod_lists(folder):
        raise argparse.ArgumentTypeError(
            f"{typed} lacks {NODE_LIST} or the pod lists; "
            "docs/contributing/benchmarks.md says where to get them"
        )
    return folder


def pod_lists(folder: Path) -> dict[str, Path]:
    return {
        path.stem.removeprefix("openb_pod_list_"): path
        for path in sorted(folder.glob("openb_pod_list_*.csv"))
    }


def read(path: Path) -> list[Row]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write(path: Path, rows: list[Row], columns: list[str]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def gpus_of(pods: list[Row]) -> float:
    return sum(int(pod["num_gpu"]) * int(pod["gpu_milli"]) for pod in pods) / 1000


def mixes(default: list[Row], constrained: list[Row]) -> dict[str, list[Row]]:
    """Harder lists, drawn from two of the trace's. Some are grouped by kind, so their mix shifts."""
    draw = random.Random(1)
    plain = [pod for pod in default if pod["num_gpu"] == "0"]
    shares = [pod for pod in default if pod["num_gpu"] == "1" and pod["gpu_milli"] != "1000"]
    wholes = [pod for pod in default if pod["gpu_milli"] == "1000"]
    multis = [pod for pod in default if int(pod["num_gpu"]) > 1]
    more_multis: list[Row] = []
    while gpus_of(multis + more_multis) < gpus_of(default + more_multis) / 2:
        more_multis += draw.choices(multis, k=10)
    specs = [pod["gpu_spec"] for pod in constrained if pod["gpu_spec"]]

    def constrain(pod: Row) -> Row:
        is_chosen = pod["num_gpu"] == "1" and not pod["gpu_spec"] and draw.random() < 0.2
        return pod | {"gpu_spec": draw.choice(specs)} if is_chosen else pod

    def fatten(pod: Row) -> Row:
        more = {column: str(int(pod[column]) * 6 // 5) for column in ("cpu_milli", "memory_mib")}
        return pod | more if pod["num_gpu"] == "1" else pod

    return {
        "half the demand multi-GPU": default + more_multis,
        "nine pods in ten share": plain + draw.choices(shares, k=6400) + draw.choices(wholes, k=664),
        "all pods share": plain + draw.choices(shares, k=7064),
        "a quarter ask for no GPU": default + draw.choices(plain, k=1270),
        "a fifth more CPU and memory": [fatten(pod) for pod in default],
        "a third name models": [constrain(pod) for pod in constrained],
    }


def simulate(nodes: Path, pods: Path, *flags: object) -> Json:
    command = [
        ROOT / "build/bin/kubectl-gpuslice",
        "simulate",
        "--nodes",
        nodes,
        "--pods",
        pods,
        "-o",
        "json",
        *flags,
    ]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    result: Json = json.loads(done.stdout)
    return result
