"""`kubectl gpuslice report` on a real Prometheus, which is given a day of samples."""

import csv
import json
import subprocess

import pytest

from harness import web
from harness.cluster import ROOT, tool
from harness.objects import GIB
from harness.waiting import until_equal

START = 1_767_225_600  # 2026-01-01
DAY = ["--since", "2026-01-01", "--until", "2026-01-02"]
HOSTILE = "=HYPERLINK(1),x"


def series():
    """Each as (name, labels, first hour, last hour, value at a time). Hours 20 to 22 are not scraped."""
    for node, model, size, last in (("a", "Tesla T4", 16, 24), ("b", "NVIDIA A100", 80, 18)):
        card = {"node": node, "UUID": f"GPU-{node}", "model": model}
        yield "gpuslice_card_size_bytes", card, 0, last, lambda _, size=size: size * GIB
        yield "gpuslice_agent_expected", {"node": node}, 0, 24, lambda _: 1
    for namespace, name, node, model, share, first, last, project in (
        ("vision", "train", "a", "Tesla T4", 8, 0, 24, "cats"),
        ("vision", "large", "b", "NVIDIA A100", 40, 2, 12, HOSTILE),
        ("speech", "serve", "a", "Tesla T4", 4, 6, 12, None),
    ):
        its = {"namespace": namespace, "pod": name}
        labels = its | {"uid": name, "container": "main", "node": node, "UUID": f"GPU-{node}", "model": model}
        yield "gpuslice_container_share_bytes", labels, first, last, lambda _, share=share: share * GIB
        yield "gpuslice_container_used_bytes", labels, first, last, lambda _, share=share: share * GIB / 2
        yield "gpuslice_container_gpu_seconds_total", labels, first, last, lambda time: time / 4
        if project:
            yield "kube_pod_labels", its | {"label_example_com_project": project}, first, last, lambda _: 1


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    lines = []
    for name, labels, first, last, value in sorted(series(), key=lambda each: each[0]):
        text = ",".join(f"{key}={json.dumps(it)}" for key, it in labels.items())
        times = [
            time
            for time in range(first * 3600 + 30, last * 3600 + 1, 30)
            if not 20 * 3600 < time <= 22 * 3600
        ]
        lines += [f"{name}{{{text}}} {value(time)} {START + time}" for time in times]
    (folder / "samples").write_text("\n".join([*lines, "# EOF\n"]))
    (folder / "empty.yml").touch()
    create = ["promtool", "tsdb", "create-blocks-from"]
    tool(*create, "openmetrics", "--max-block-duration=48h", folder / "samples", folder / "data")
    url = f"http://127.0.0.1:{web.free_port()}"
    # Written samples have no marks of staleness, so a series would otherwise outlive its pod by five minutes.
    command = ["prometheus", "--config.file=empty.yml", "--query.lookback-delta=45s", "--log.level=error"]
    command += [
        "--storage.tsdb.path=data",
        "--storage.tsdb.retention.time=99y",
        f"--web.listen-address={url[7:]}",
    ]

    def serve():
        process = subprocess.Popen(command, cwd=folder)
        until_equal(lambda: web.call(url + "/-/ready")[0], 200)
        return process

    with serve() as first_run:
        period = [f"--start={START}", f"--end={START + 86400}", "--eval-interval=15s"]
        rules = ROOT / "chart/files/recording-rules.yaml"
        tool(*create, "rules", *period, f"--url={url}", f"--output-dir={folder}/rules", rules)
        first_run.kill()
    for block in (folder / "rules").iterdir():
        block.rename(folder / "data" / block.name)
    with serve() as process:
        yield url
        process.kill()


def report(url, *arguments, check=True):
    return tool("kubectl-gpuslice", "report", "--prometheus", url, *arguments, check=check)


@pytest.mark.parametrize("source", [[], ["--use-rules"]], ids=["metrics", "rules"])
def test_it_gives_hours_costs_and_gaps(prometheus, source):
    prices = ["--price", "t4=0.5", "--price", "A10=9"]
    answer = json.loads(report(prometheus, *DAY, "--step=1m", "-o", "json", *prices, *source).stdout)
    keys = ("bookedGiBHours", "usedGiBHours", "bookedCardHours", "busyCardHours", "cost")
    assert {(each["namespace"], each["model"]): [each[key] for key in keys] for each in answer["items"]} == {
        ("speech", "Tesla T4"): pytest.approx([24, 12, 1.5, 1.5, 0.75], rel=0.01),
        ("vision", "NVIDIA A100"): pytest.approx([400, 200, 5, 2.5, None], rel=0.01),
        ("vision", "Tesla T4"): pytest.approx([176, 88, 11, 5.5, 5.5], rel=0.01),
    }
    (gap,) = answer["gaps"]
    assert gap["from"] in ("2026-01-01T20:00:00Z", "2026-01-01T20:01:00Z"), "a rule may run a step late"
    assert gap["to"] == "2026-01-01T22:00:00Z"
    _, silent, unpriced = answer["notes"]
    assert ("its agent was not scraped: b for " in silent, unpriced) == (
        True,
        "no --price is for NVIDIA A100",
    )


def test_it_groups_by_a_label_whose_values_stay_text_in_a_spreadsheet(prometheus):
    result = report(prometheus, *DAY, "--step=1m", "--by-label", "example.com/project", "-o", "csv")
    assert [row[:3] for row in csv.reader(result.stdout.splitlines())] == [
        ["LABEL", "MODEL", "BOOKED GiB-HOURS"],
        ["", "Tesla T4", "24.0000"],
        ["'" + HOSTILE, "NVIDIA A100", "400.0000"],
        ["cats", "Tesla T4", "176.0000"],
    ]
    assert "no data of gpuslice for 2h" in result.stderr


def test_dates_may_be_typed_in_several_ways(prometheus):
    tables = {
        report(prometheus + "/", "--since", since, "--until", until, "-n", "speech", "--step=5m").stdout
        for since, until in (
            ("2026-01-01", "2026-01-02"),
            ("1D", "2026/1/2"),
            ("24 h", "2026-01-02T01:00:00+01:00"),
        )
    }
    (table,) = tables
    assert table.splitlines()[2].split()[:4] == ["speech", "Tesla", "T4", "24.00"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--since", "01/02/2026"], "with its year first"),
        (["--since", "30"], "such as 30d"),
        (["--price", "T4=0,35"], "with a decimal point"),
        (["--since", "30d", "--step", "1s"], "from 1 to 200000 times"),
    ],
)
def test_what_is_ambiguous_or_too_large_is_refused(prometheus, arguments, complaint):
    result = report(prometheus, *arguments, check=False)
    assert (result.returncode, complaint in result.stderr) == (2, True), result.stderr


def test_a_server_that_is_not_prometheus_is_named(prometheus):
    assert "check --prometheus" in report(prometheus + "/wrong", check=False).stderr
