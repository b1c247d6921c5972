"""Allocation under our policy and the baselines, on each of the trace's pod lists."""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rig
import trace_lists
from trace_lists import NODE_LIST, simulate

POLICIES = ["adaptive", "fgd", "bestfit", "gpushare"]
# Each table's flags, its figure, and the policies of which the best is the one to beat.
TABLES = {
    "The paper's protocol": (["--arrivals", "shuffled"], "allocatedPercentAtFullDemand", ["fgd"]),
    "With departures": (["--arrivals", "churn"], "meanAllocatedPercent", ["fgd"]),
    "In file order": ([], "allocatedPercent", ["fgd", "bestfit"]),
}


def row_of(table: str, nodes: Path, pods: Path, runs: int) -> list[str]:
    flags, figure, rivals = TABLES[table]
    flags = [*flags, "--runs", str(runs)]
    results = {
        each["policy"]: each for each in simulate(nodes, pods, *flags, "--policy", *POLICIES)["results"]
    }
    stock = simulate(nodes, pods, *flags, "--other-pods", "stock", "--policy", "adaptive", "fgd")["results"]
    rival = max((results[policy] for policy in rivals), key=lambda result: result[figure])
    leads = [
        ours[figure] - theirs[figure]
        for ours, theirs in zip(results["adaptive"]["runs"], rival["runs"], strict=True)
    ]
    return [
        *(f"{results[policy][figure]:.2f}" for policy in POLICIES),
        f"{sum(leads) / runs:+.2f} ({min(leads):+.2f})",
        " / ".join(f"{result[figure]:.2f}" for result in stock),
    ]


def moves_row_of(nodes: Path, pods: Path, runs: int) -> list[str]:
    row = []
    for others in ("steered", "stock"):
        flags = ["--arrivals", "churn", "--runs", str(runs), "--other-pods", others]
        alone, moving = simulate(nodes, pods, *flags), simulate(nodes, pods, *flags, "--defragment")
        before, after = (each["meanAllocatedPercent"] for each in (alone, moving))
        row += [
            f"{before:.2f}",
            f"{after:.2f} ({after - before:+.2f})",
            f"{100 * moving['moved'] / moving['placed']:.1f}",
        ]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench packing", description=__doc__)
    parser.add_argument("trace", type=trace_lists.trace_folder, help="the trace's folder")
    parser.add_argument("--runs", type=int, default=10, help="seeds for each figure")
    parser.add_argument(
        "--mixes", action="store_true", help="use harder mixes of our own in place of its lists"
    )
    parser.add_argument("--defragment", action="store_true", help="measure what moves add, with departures")
    options = parser.parse_args()
    nodes = options.trace / NODE_LIST
    lists = trace_lists.pod_lists(options.trace)

    first = next(iter(lists.values()))
    started = time.monotonic()
    arrivals = simulate(nodes, first, "--arrivals", "churn")["pods"]
    print(f"{arrivals:,} arrivals take {time.monotonic() - started:.1f} s.")

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        if options.mixes:
            if not {"default", "gpuspec20"} <= lists.keys():
                parser.error("--mixes needs the lists default and gpuspec20")
            mixes = trace_lists.mixes(
                trace_lists.read(lists["default"]), trace_lists.read(lists["gpuspec20"])
            )
            lists = {
                name: trace_lists.write(Path(scratch, name), pods, trace_lists.POD_COLUMNS)
                for name, pods in mixes.items()
            }
        if options.defragment:
            rows = {
                name: pool.submit(moves_row_of, nodes, pods, options.runs) for name, pods in lists.items()
            }
            columns = ["With moves", "Moves for 100 pods"]
            rig.print_table(
                ["With departures", "Steered", *columns, "Unsteered", *columns],
                ([name, *row.result()] for name, row in rows.items()),
            )
            return
        for table in TABLES:
            rows = {
                name: pool.submit(row_of, table, nodes, pods, options.runs) for name, pods in lists.items()
            }
            rig.print_table(
                [table, *POLICIES, "Lead (worst run)", "Unsteered: adaptive / fgd"],
                ([name, *row.result()] for name, row in rows.items()),
            )


if __name__ == "__main__":
    main()
