"""The values that most charts have, such as labels, affinity, update strategies and NetworkPolicies."""

import json
import re

import pytest

from harness.chart import RELEASE, pod_spec, render, template
from harness.cluster import ROOT, tool

WORKLOADS = {
    "agent": "DaemonSet/gpuslice-agent",
    "scheduler": "Deployment/gpuslice-scheduler",
    "webhook": "Deployment/gpuslice-webhook",
}
EVERY_OBJECT = [
    *(f"metrics.{part}=true" for part in ("serviceMonitor", "alerts", "dashboard")),
    "networkPolicy.enabled=true",
    "statusPage.listenOnAllAddresses=true",
    "scheduler.replicas=2",
    "openShift=true",
]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
DIGEST = "sha256:" + "ab" * 32


def requiring(*terms):
    """An affinity for the nodes that have all the labels of one of the terms."""
    listed = [
        {"matchExpressions": [{"key": key, "operator": "In", "values": [each]} for key, each in term.items()]}
        for term in terms
    ]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": listed}}}


def may_run_on(workload, architecture, labels=None):
    """By kube-scheduler's rules, for the two operators that these tests meet."""
    labels = {"kubernetes.io/os": "linux", "kubernetes.io/arch": architecture} | (labels or {})

    def holds(rule):
        return rule["key"] in labels and (
            rule["operator"] == "Exists" or labels[rule["key"]] in rule["values"]
        )

    spec = pod_spec(workload)
    terms = spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    return spec["nodeSelector"].items() <= labels.items() and any(
        all(map(holds, term["matchExpressions"])) for term in terms
    )


def selectors_of(objects):
    return {
        name: each["spec"][field]
        for name, each in objects.items()
        for field in ("selector", "podSelector")
        if field in each.get("spec", {})
    }


@pytest.mark.parametrize("values", [[], ["mode=drop-in", "webhook.certManager.enabled=true"]])
def test_labels_reach_every_object_and_pod_as_text_and_no_selector(values):
    common = {"team": "ml", "cost-center": 12345678, "audited": True, "tier": "all"}
    annotations = {"note": 'a: "b"\n{{ c }} # d', "prometheus.io/scrape": True}
    own = {name: {"podLabels": {"tier": name}, "podAnnotations": annotations} for name in WORKLOADS}
    objects = render(*EVERY_OBJECT, *values, given={"commonLabels": common} | own)
    texts = {"team": "ml", "cost-center": "12345678", "audited": "true", "tier": "all"}
    assert [
        name for name, each in objects.items() if texts.items() - each["metadata"]["labels"].items()
    ] == []
    pods = [each["spec"]["template"] for each in objects.values() if "template" in each.get("spec", {})]
    assert len(pods) == 3
    for metadata in (each["metadata"] for each in pods):
        labels = metadata["labels"]
        assert (texts | {"tier": labels["app.kubernetes.io/component"]}).items() < labels.items()
        assert (annotations | {"prometheus.io/scrape": "true"}).items() <= metadata["annotations"].items()
    assert selectors_of(objects) == selectors_of(render(*EVERY_OBJECT, *values))


@pytest.mark.parametrize("mode", ["own-scheduler", "drop-in"])
def test_the_released_charts_objects_keep_their_names_and_selectors(mode):
    (released,) = (ROOT / "tests/released").glob("*.tgz")
    before, after = render(f"mode={mode}", chart=released), render(f"mode={mode}")
    assert len(before) > 10
    assert before.keys() <= after.keys()
    assert selectors_of(before).items() <= selectors_of(after).items()


def test_values_kept_from_a_release_that_lacked_these_render_the_defaults():
    newer = ["fullnameOverride", "commonLabels", "seccompProfile", "openShift", "networkPolicy", "hami"]
    newer += ["image.digest", "image.architectures", "kubeScheduler.image.digest", "webhook.annotations"]
    newer += [f"{name}.podDisruptionBudget" for name in ("scheduler", "webhook")]
    for name in WORKLOADS:
        newer += [f"{name}.{each}" for each in ("affinity", "podLabels", "podAnnotations", "updateStrategy")]
    assert render(*(f"{name}=null" for name in newer)) == render()


@pytest.mark.parametrize("values", [[], ["mode=drop-in", "webhook.certManager.enabled=true"]])
def test_with_another_name_only_a_label_has_the_releases(values):
    options = [f"--set={value}" for value in (*EVERY_OBJECT, *values, "fullnameOverride=gpus")]
    text = tool("helm", "template", "the-release", "chart", "--kube-version=1.34.3", *options).stdout
    assert "name: gpus-agent\n" in text
    assert text.count("the-release") == text.count("app.kubernetes.io/instance") > 20


@pytest.mark.parametrize(
    ("values", "end"), [([], f"@{DIGEST}"), (["image.tag=v9", "kubeScheduler.image.tag=v9"], f":v9@{DIGEST}")]
)
def test_a_digest_goes_with_no_tag_but_the_users(values, end):
    objects = render(f"image.digest={DIGEST}", f"kubeScheduler.image.digest={DIGEST}", *values)
    images = [each["image"] for name in WORKLOADS.values() for each in pod_spec(objects[name])["containers"]]
    assert [image.split("/")[-1] for image in images] == [
        name + end for name in ("gpuslice", "gpuslice", "kube-scheduler", "gpuslice")
    ]


def test_no_pod_goes_to_an_architecture_that_the_image_lacks():
    affinity = requiring({"pool": "a"}, {"pool": "b"})
    given = {name: {"affinity": affinity, "nodeSelector": {"rack": 1}} for name in WORKLOADS}
    plain, chosen = render("simulate=true"), render(given=given)
    both = render("simulate=true", "image.architectures={amd64,arm64}")
    for name in WORKLOADS.values():
        assert (may_run_on(plain[name], "amd64"), may_run_on(plain[name], "arm64")) == (True, False)
        assert (may_run_on(both[name], "arm64"), may_run_on(both[name], "s390x")) == (True, False)
        assert [
            (architecture, pool, rack)
            for architecture in ("amd64", "arm64")
            for pool in "abc"
            for rack in "12"
            if may_run_on(chosen[name], architecture, {"pool": pool, "rack": rack})
        ] == [("amd64", "a", "1"), ("amd64", "b", "1")]


def test_an_affinity_narrows_drop_ins_control_plane_nodes():
    given = {"scheduler": {"affinity": requiring({"pool": "a"})}}
    extender = render("mode=drop-in", given=given)["DaemonSet/gpuslice-scheduler"]
    assert [
        (architecture, pool, role)
        for architecture in ("amd64", "arm64")
        for pool in "ab"
        for role in ("control-plane", "master", "worker")
        if may_run_on(extender, architecture, {"pool": pool, f"node-role.kubernetes.io/{role}": ""})
    ] == [("amd64", "a", "control-plane"), ("amd64", "a", "master")]


def test_replicas_keep_apart_unless_the_user_says_how():
    own = {"podAntiAffinity": {REQUIRED: [{"topologyKey": "zone", "labelSelector": {}}]}}
    objects = render(
        given={"scheduler": {"affinity": requiring({"pool": "a"})}, "webhook": {"affinity": own}}
    )
    scheduler, webhook = (objects[WORKLOADS[name]] for name in ("scheduler", "webhook"))
    ((apart,),) = pod_spec(scheduler)["affinity"]["podAntiAffinity"].values()
    assert apart["podAffinityTerm"]["labelSelector"] == scheduler["spec"]["selector"]
    assert own.items() < pod_spec(webhook)["affinity"].items()


def test_each_workload_takes_its_update_strategy():
    objects = render(
        "agent.updateStrategy.rollingUpdate.maxUnavailable=10%",
        "scheduler.updateStrategy.type=Recreate",
        "webhook.updateStrategy.rollingUpdate.maxUnavailable=2,webhook.hostNetwork=true,webhook.port=9443",
    )
    agent, scheduler, webhook = (objects[name]["spec"] for name in WORKLOADS.values())
    assert agent["updateStrategy"] == {"rollingUpdate": {"maxUnavailable": "10%"}}
    assert scheduler["strategy"] == {"type": "Recreate"}
    assert webhook["strategy"] == {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 2}}
    extender = render("mode=drop-in", "scheduler.updateStrategy.type=OnDelete")[
        "DaemonSet/gpuslice-scheduler"
    ]
    assert extender["spec"]["updateStrategy"] == {"type": "OnDelete"}


@pytest.mark.parametrize(
    ("values", "bounds"),
    [
        ([], {"webhook": {"maxUnavailable": 1}}),
        (["webhook.podDisruptionBudget.enabled=false"], {}),
        (
            ["scheduler.podDisruptionBudget.minAvailable=1", "webhook.podDisruptionBudget.maxUnavailable=0"],
            {"scheduler": {"minAvailable": 1}, "webhook": {"maxUnavailable": 0}},
        ),
    ],
)
def test_disruption_budgets(values, bounds):
    assert {
        name.split("-")[-1]: {key: bound for key, bound in each["spec"].items() if key.endswith("vailable")}
        for name, each in render(*values).items()
        if each["kind"] == "PodDisruptionBudget"
    } == bounds


@pytest.mark.parametrize("profile", [{}, {"type": "Localhost", "localhostProfile": "mine.json"}])
def test_every_container_has_the_seccomp_profile(profile):
    objects = render(given={"seccompProfile": profile})
    assert [
        each["securityContext"]["seccompProfile"]
        for name in WORKLOADS.values()
        for each in pod_spec(objects[name])["containers"]
    ] == [profile or {"type": "RuntimeDefault"}] * 4


def rules_of(objects, component, direction):
    """The peers of each port that the component's NetworkPolicy allows. None stands for anyone."""
    policy = objects[f"NetworkPolicy/gpuslice-{component}"]["spec"]
    assert policy["podSelector"] == objects[WORKLOADS[component]]["spec"]["selector"]
    peers = {}
    for rule in policy[direction]:
        for number in {port["port"] for port in rule["ports"]}:
            peers.setdefault(number, []).extend(rule.get("from") or rule.get("to") or [None])
    return peers


def test_network_policies_open_each_served_port_to_its_callers():
    prometheus, control_plane, office = ({"ipBlock": {"cidr": f"192.0.2.{n}/32"}} for n in (1, 2, 3))
    callers = {"metricsFrom": [prometheus], "webhookFrom": [control_plane], "statusPageFrom": [office]}
    objects = render(
        *EVERY_OBJECT, "webhook.port=9443,statusPage.port=8080", given={"networkPolicy": callers}
    )
    agents, schedulers = (
        {"podSelector": objects[WORKLOADS[name]]["spec"]["selector"]} for name in ("agent", "scheduler")
    )
    ingress = {name: rules_of(objects, name, "ingress") for name in WORKLOADS}
    assert ingress == {
        "agent": {32765: [prometheus, schedulers]},
        "scheduler": {32765: [prometheus], 8080: [office]},
        "webhook": {9443: [control_plane], 9444: [prometheus]},
    }
    for component, name in WORKLOADS.items():
        served = {port["containerPort"] for port in pod_spec(objects[name])["containers"][0]["ports"]}
        assert served <= ingress[component].keys()
    everyones = {443: [None], 6443: [None], 53: [None]}
    assert {name: rules_of(objects, name, "egress") for name in WORKLOADS} == {
        "agent": everyones | {10250: [None]},
        "scheduler": everyones | {32765: [agents]},
        "webhook": everyones,
    }


def test_network_policies_are_off_by_default_and_then_need_no_addresses():
    assert [name for name in render() if name.startswith("NetworkPolicy/")] == []
    proxy = {"extraEgress": [{"ports": [{"port": 3128}]}]}
    objects = render("networkPolicy.enabled=true", given={"networkPolicy": proxy})
    assert rules_of(objects, "scheduler", "ingress") == {32765: [None]}
    assert rules_of(objects, "webhook", "ingress") == {10250: [None], 10251: [None]}
    assert rules_of(objects, "agent", "egress")[3128] == [None]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"commonLabels": {"app.kubernetes.io/name": "x"}},
            "commonLabels has the label app.kubernetes.io/name",
        ),
        ({"agent": {"podLabels": {"app.kubernetes.io/component": "x"}}}, "agent.podLabels has the label"),
        ({"metrics": {"labels": {"app.kubernetes.io/instance": "x"}}}, "metrics.labels has the label"),
        ({"scheduler": {"podAnnotations": {"checksum/config": "x"}}}, "use another annotation"),
        ({"image": {"digest": "latest"}}, "/image/digest"),
        ({"fullnameOverride": "1st"}, "/fullnameOverride"),
        ({"webhook": {"nodeSelector": {"kubernetes.io/arch": "arm64"}}}, "list those in image.architectures"),
        ({"agent": {"affinity": requiring({"kubernetes.io/arch": "arm64"})}}, "agent.affinity leave no node"),
        ({"webhook": {"podDisruptionBudget": {"minAvailable": 1, "maxUnavailable": 1}}}, "keep one"),
        ({"mode": "drop-in", "scheduler": {"podDisruptionBudget": {"minAvailable": 1}}}, "no drain evicts"),
        ({"mode": "drop-in", "scheduler": {"updateStrategy": {"type": "Recreate"}}}, "the type OnDelete"),
        ({"scheduler": {"updateStrategy": {"type": "OnDelete"}}}, "RollingUpdate or Recreate"),
        ({"agent": {"updateStrategy": {"rollingUpdate": {"maxSurge": 1}}}}, "without maxSurge"),
        ({"hami": {"defaultMemory": 4096}}, "add hami to spellings"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_break_or_be_ignored_is_refused(given, message):
    result = template(given=given, check=False)
    assert result.returncode == 1
    assert message in result.stderr


def test_manifests_rendered_without_a_cluster_name_the_version_that_they_are_for():
    lines = tool("helm", "template", *RELEASE, "chart").stdout.splitlines()
    (at,) = (i for i, line in enumerate(lines) if "give helm --kube-version" in line)
    tag = json.loads(lines[at + 1].partition("image:")[2]).partition(":")[2]
    assert f"for Kubernetes {tag}." in lines[at]


@pytest.mark.parametrize("values", [[], ["mode=drop-in", "dropIn.listenOnAllAddresses=true"]])
def test_the_only_ipv4_address_is_the_loopback_which_an_ipv6_only_pod_has_too(values):
    assert set(re.findall(r"\b\d+(?:\.\d+){3}\b", template(*EVERY_OBJECT, *values).stdout)) == {"127.0.0.1"}
