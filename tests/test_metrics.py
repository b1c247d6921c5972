"""The metrics, and the chart's alerts and dashboard, against promtool and a real Prometheus."""

import itertools
import json
import re
import subprocess
import urllib.parse

import pytest

from harness import web
from harness.chart import pod_spec, render
from harness.cluster import NODES, ROOT, tool
from harness.objects import GIB, agent_node, ours, pod, running, uuid
from harness.relay import GO_SILENT
from harness.waiting import until, until_equal

MONITORING = [f"metrics.{part}=true" for part in ("serviceMonitor", "alerts", "dashboard")]


def samples(program):
    return {
        name: float(value)
        for name, value in re.findall(r"^([^#].*) (\S+)$", program.get("/metrics")[1], re.M)
    }


@pytest.fixture
def busy(cluster, start_agent, extender, take_memory, tmp_path):
    """One pod has run into its limit on the second card, and another waits."""
    agent = start_agent("T4:2Gi,L4:24Gi", GPUSLICE_SIM_STATE=tmp_path / "cards")
    cluster.create(pod("greedy", ours("4Gi", compute=25)))
    take_memory("greedy", agent)
    cluster.create(pod("late", ours("22Gi")))
    until(lambda: 'gpuslice_waiting_pods{reason="MemoryTaken"}' in samples(extender))
    return agent, extender


@pytest.fixture
def prometheus(busy, cleanup, tmp_path):
    """Scrapes both programs, and returns a function that runs a query."""
    targets = [f"127.0.0.1:{program.port}" for program in busy]
    configuration = {
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [
            {"job_name": "gpuslice", "honor_labels": True, "static_configs": [{"targets": targets}]}
        ],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(configuration))
    address = f"127.0.0.1:{web.free_port()}"
    command = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
        "--log.level=warn",
    ]
    cleanup.callback(cleanup.enter_context(subprocess.Popen(command, cwd=tmp_path)).kill)

    def query(expression):
        status, text = web.call(f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}")
        assert status == 200, text
        return [float(each["value"][1]) for each in json.loads(text)["data"]["result"]]

    until_equal(lambda: query("count_over_time(gpuslice_ready[1m]) > bool 1"), [1, 1])
    return query


def test_the_figures_are_right_and_promtool_accepts_them(cluster, busy):
    agent, extender = busy
    card = f'node="node1",UUID="{uuid(1)}",gpu="1",model="L4"'
    uid = cluster.pod("greedy")["metadata"]["uid"]
    container = f'{card},namespace="default",pod="greedy",uid="{uid}",container="main"'
    used = (3840 + 182) << 20
    of_agent = {
        'gpuslice_ready{component="agent"}': 1,
        f"gpuslice_card_size_bytes{{{card}}}": 24 * GIB,
        f"gpuslice_card_booked_bytes{{{card}}}": 4 * GIB,
        f"gpuslice_card_booked_compute_ratio{{{card}}}": 0.25,
        f"gpuslice_card_used_bytes{{{card}}}": used,
        f"gpuslice_card_healthy{{{card}}}": 1,
        f"gpuslice_card_foreign_bytes{{{card}}}": 0,
        f"gpuslice_container_share_bytes{{{container}}}": 4 * GIB,
        f"gpuslice_container_used_bytes{{{container}}}": used,
        f"gpuslice_container_peak_bytes{{{container}}}": used,
        f"gpuslice_container_refusals_total{{{container}}}": 1,
    }
    of_scheduler = {
        'gpuslice_waiting_pods{reason="MemoryTaken"}': 1,
        'gpuslice_cluster_free_bytes{model="L4"}': 20 * GIB,
        'gpuslice_cluster_scattered_bytes{model="L4"}': 20 * GIB,
        'gpuslice_cluster_scattered_bytes{model="T4"}': 0,
        'gpuslice_cluster_largest_fit_bytes{model="T4"}': 2 * GIB,
        'gpuslice_scheduler_binds_total{result="bound"}': 1,
        'gpuslice_scheduler_request_duration_seconds_count{verb="bind"}': 1,
    }
    for program, wanted in ((agent, of_agent), (extender, of_scheduler)):
        until_equal(
            lambda program=program, wanted=wanted: {name: samples(program).get(name) for name in wanted},
            wanted,
        )
        tool("promtool", "check", "metrics", given=program.get("/metrics")[1])

    cluster.delete_pod("late")
    cluster.delete_pod("greedy")
    until(
        lambda: (
            not any("greedy" in name or "MemoryTaken" in name for name in samples(agent) | samples(extender))
        )
    )


def test_every_query_of_the_dashboard_and_the_alerts_runs_on_prometheus(prometheus, busy):
    dashboard = json.loads(render(*MONITORING)["ConfigMap/gpuslice-dashboard"]["data"]["gpuslice.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(queries) >= len(dashboard["panels"]) > 10
    for query in queries:
        assert prometheus(re.sub(r"\$\w+", ".*", query.replace("$__rate_interval", "1m"))), query
    for variable in dashboard["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert prometheus(f'{metric}{{{label}!=""}}'), variable
    for metric in set(re.findall(r"gpuslice_\w+", (ROOT / "chart/files/alerts.yaml").read_text())):
        assert prometheus(metric), metric

    (group,) = render(*MONITORING)["PrometheusRule/gpuslice-alerts"]["spec"]["groups"]
    (agent_down,) = (rule["expr"] for rule in group["rules"] if rule["alert"] == "GpusliceAgentDown")
    assert prometheus(agent_down) == []
    busy[0].kill()
    until_equal(lambda: prometheus(agent_down), [1])


def test_each_alert_has_rule_tests_that_pass():
    tool("promtool", "test", "rules", ROOT / "tests/alerts.yaml")
    (group,) = render(*MONITORING)["PrometheusRule/gpuslice-alerts"]["spec"]["groups"]
    tested = re.findall(r"- alertname: (\w+)", (ROOT / "tests/alerts.yaml").read_text())
    assert sorted(rule["alert"] for rule in group["rules"]) == sorted(tested)
    (without,) = render(*MONITORING, "webhook.enabled=false")["PrometheusRule/gpuslice-alerts"]["spec"][
        "groups"
    ]
    assert [rule["alert"] for rule in group["rules"] if rule not in without["rules"]] == [
        "GpusliceWebhookDown"
    ]


@pytest.mark.parametrize("mode", ["own-scheduler", "drop-in"])
def test_the_service_monitor_leads_to_every_program(mode):
    objects = render(*MONITORING, f"mode={mode}", "metrics.labels.release=mine")
    monitor, service = objects["ServiceMonitor/gpuslice-metrics"], objects["Service/gpuslice-metrics"]
    assert monitor["metadata"]["labels"]["release"] == "mine"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    (port,) = service["spec"]["ports"]
    assert port["name"] == monitor["spec"]["endpoints"][0]["port"]
    scraped = [
        container["name"]
        for each in objects.values()
        if "template" in each.get("spec", {})
        and service["spec"]["selector"].items() <= each["spec"]["template"]["metadata"]["labels"].items()
        for container in pod_spec(each)["containers"]
        if port["targetPort"] in [named["name"] for named in container.get("ports", [])]
    ]
    assert sorted(scraped) == ["agent", "extender", "webhook"]


def test_a_watch_that_has_gone_silent_grows_old(cluster, start_extender, relay):
    relay.rule = lambda seen: GO_SILENT if seen.is_watch and "/pods" in seen.path else None
    extender = start_extender(KUBECONFIG=relay.kubeconfig)

    def pods_are_staler():
        cluster.call(f"{NODES}/n", "PATCH", {"metadata": {"annotations": {"tick": str(next(ticks))}}})
        ages = samples(extender)
        age = 'gpuslice_scheduler_watch_age_seconds{{resource="{}"}}'.format
        return ages[age("pods")] > ages[age("nodes")] + 1

    ticks = itertools.count()
    cluster.create(agent_node("n", 16))
    until(pods_are_staler)


def test_a_model_name_stays_one_label_and_the_probe_port_has_no_bind(cluster, start_extender):
    port = web.free_port()
    extender = start_extender("--health-port", port)
    cluster.create(agent_node("n", 16, model='a"} 1\nb\\'))
    cluster.create(running("p", 20, "n", 0))
    until_equal(lambda: extender.used("n"), [20])
    text = web.call(f"http://127.0.0.1:{port}/metrics")[1]
    tool("promtool", "check", "metrics", given=text)
    assert r'gpuslice_cluster_overbooked_cards{model="a\"} 1\nb\\"} 1' in text
    assert web.call(f"http://127.0.0.1:{port}/gpushare-scheduler/bind", "POST", b"")[0] == 404
