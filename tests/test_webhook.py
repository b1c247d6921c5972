"""The webhook, run by hand and called by the real API server under the chart's configuration."""

import base64
import json
import ssl

import pytest

from harness import web
from harness.chart import kubernetes_minor, render
from harness.cluster import tool
from harness.objects import (
    BY_HAND,
    CARDS,
    GPUS,
    MEM,
    MEMORY,
    NVIDIA_GPU,
    VGPU_NUMBER,
    VOLCANO_MEMORY,
    agent_node,
    changed,
    container,
    hami,
    labelled,
    ours,
    pod,
    uuid,
    vgpu,
)
from harness.plugin import Doctor, explain, explanations
from harness.programs import Program
from harness.waiting import until, until_equal

pytestmark = pytest.mark.skipif(kubernetes_minor() < 28, reason="matchConditions need Kubernetes 1.28")

HOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/gpuslice-webhook"
SECRET = "/api/v1/namespaces/default/secrets/gpuslice-webhook"
OWN_CERTIFICATE = ["--webhook-secret", "default/gpuslice-webhook"]
ALL_DEVICES = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}


def try_pod(manifest):
    return tool("kubectl", "create", "--dry-run=server", "-o", "json", "-f-", given=manifest, check=False)


def admitted(manifest):
    result = try_pod(manifest)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def limits_of(manifest):
    return admitted(manifest)["spec"]["containers"][0]["resources"]["limits"]


def is_routed(manifest):
    return admitted(manifest)["spec"]["schedulerName"] == "gpuslice"


def make_certificate(folder, name):
    files = folder / f"{name}.crt", folder / f"{name}.key"
    tool(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        f"/CN={name}",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-out",
        files[0],
        "-keyout",
        files[1],
    )
    return files


@pytest.fixture
def port():
    return web.free_port()


@pytest.fixture
def configure(cleanup, port):
    def apply(*values, trusting=None):
        hooks = render(*values)["MutatingWebhookConfiguration/gpuslice-webhook"]
        for hook in hooks["webhooks"]:
            hook["clientConfig"] = {
                "url": f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
            }
            if trusting:
                hook["clientConfig"]["caBundle"] = base64.b64encode(trusting.read_bytes()).decode()
        tool("kubectl", "apply", "-f-", given=hooks)

    def remove():
        tool("kubectl", "delete", "mutatingwebhookconfiguration,secret", "gpuslice-webhook")
        until(lambda: not is_routed(pod("probe", 4)), "the API server to drop the webhook")

    tool("kubectl", "create", "secret", "generic", "gpuslice-webhook")
    cleanup.callback(remove)
    return apply


@pytest.fixture
def start_webhook(supervise, port):
    def start(*flags, at=port):
        health = web.free_port()
        flags = [
            "--webhook-only",
            "--webhook-address",
            "127.0.0.1",
            "--webhook-port",
            at,
            "--health-port",
            health,
            "--route-to",
            "gpuslice",
            *flags,
        ]
        return supervise(Program("gpuslice-scheduler", flags, {}, health)).wait_ready()

    return start


@pytest.fixture
def serve(configure, start_webhook):
    def start(values=(), flags=()):
        configure(*values)
        webhook = start_webhook(*OWN_CERTIFICATE, *flags)
        until(lambda: is_routed(pod("probe", 4)), "the API server to call the webhook")
        return webhook

    return start


def test_it_routes_gpu_pods_and_adds_the_omitted_count(serve):
    spellings = "aliyun,volcano,volcano-vgpu,hami"
    serve(
        ["spellings={" + spellings + "}"],
        ["--spellings", spellings, "--route-from", "default-scheduler,jupyter"],
    )
    assert limits_of(pod("a", {MEMORY: "4Gi"})) == {MEMORY: "4Gi", GPUS: "1"}
    assert limits_of(pod("a", hami(gpumem=512))) == {"nvidia.com/gpumem": "512", NVIDIA_GPU: "1"}
    assert limits_of(pod("a", vgpu(memory_percentage=50)))[VGPU_NUMBER] == "1"
    assert limits_of(pod("a", 4)) == {MEM: "4"}
    assert limits_of(pod("a", ours("4Gi", gpus=2)))[GPUS] == "2"
    for limits in ({VOLCANO_MEMORY: 512}, {NVIDIA_GPU: 1}, hami(gpucores=10), vgpu(number=1)):
        assert is_routed(pod("a", limits))
    assert is_routed(pod("a", initContainers=[container("warm-up", 4)]))
    assert is_routed(pod("a", 4, schedulerName="jupyter"))

    theirs = admitted(pod("a", vgpu(memory=512), schedulerName="volcano"))
    assert theirs["spec"]["schedulerName"] == "volcano"
    assert theirs["spec"]["containers"][0]["resources"]["requests"][VGPU_NUMBER] == "1"
    assert theirs["metadata"]["labels"] == {"gpuslice.io/gpu-pod": "true"}


def test_it_warns_sets_the_runtime_class_and_refuses_what_can_never_run(serve, cleanup):
    tool(
        "kubectl",
        "create",
        "-f-",
        given={
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": "nvidia"},
            "handler": "runc",
        },
    )
    cleanup.callback(tool, "kubectl", "delete", "runtimeclass", "nvidia")
    serve(flags=["--runtime-class", "nvidia"])
    kept = {"name": "KEPT", "value": "1"}
    result = try_pod(
        pod(
            "a",
            annotations={"nvidia.com/vgpu-mode": "mps"},
            containers=[container("main", 4, env=[ALL_DEVICES, kept, ALL_DEVICES])],
        )
    )
    spec = json.loads(result.stdout)["spec"]
    assert (spec["containers"][0]["env"], spec["runtimeClassName"]) == ([kept], "nvidia")
    assert "Warning: gpuslice: container main set NVIDIA_VISIBLE_DEVICES" in result.stderr
    assert "Warning: gpuslice: nvidia.com/vgpu-mode: mps is not supported" in result.stderr

    refused = try_pod(pod("a", {MEM: "16Gi"}))
    assert refused.returncode == 1
    assert f'write "{MEM}: 16" if the nodes count in GiB' in refused.stderr


def test_it_adds_our_count_only_while_some_node_cannot_list_its_memory(cluster, serve):
    serve()
    large = agent_node("large", 140)
    record = json.loads(large["metadata"]["annotations"][CARDS]) | {"statusOnly": [MEM]}
    large["metadata"]["annotations"][CARDS] = json.dumps(record)
    cluster.create(large)
    until_equal(lambda: limits_of(pod("a", 256)), {MEM: "256", GPUS: "1"})
    tool("kubectl", "delete", "node", "large")
    until_equal(lambda: limits_of(pod("a", 256)), {MEM: "256"})


def test_hiding_cards_fails_open_and_leaves_other_systems_pods_alone(serve):
    webhook = serve(["webhook.hideCards=true"])
    hidden = [ALL_DEVICES | {"value": "void"}]
    beside = admitted(pod("a", containers=[container("main", 4), container("proxy", {}, env=[ALL_DEVICES])]))
    assert [each.get("env") for each in beside["spec"]["containers"]] == [None, hidden]
    assert admitted(pod("a"))["spec"]["containers"][0]["env"] == hidden
    nvidias = pod(
        "a", containers=[container("main", {NVIDIA_GPU: 1}, env=[ALL_DEVICES]), container("proxy", {})]
    )
    with_webhook = admitted(nvidias)
    assert (
        "env" not in admitted(changed(pod("a"), "metadata", namespace="kube-system"))["spec"]["containers"][0]
    )
    opted_out = labelled(pod("a"), {"hami.io/webhook": "ignore"})
    assert "webhook.excludeNamespaces" in try_pod(opted_out).stderr

    webhook.stop()
    assert admitted(nvidias)["spec"] == with_webhook["spec"]
    assert "env" not in admitted(pod("a", {MEM: 0}))["spec"]["containers"][0]
    assert "gpu-pods.gpuslice.io" in try_pod(pod("a", 4)).stderr


def test_a_count_of_zero_runs_with_no_card_and_needs_none_of_our_programs(cluster, serve, start_agent):
    serve(
        ["spellings={aliyun,hami}"],
        ["--spellings", "aliyun,hami", "--route-from", "default-scheduler,hami-scheduler"],
    )
    # The kubelet rejects a pod that names the resource of a plugin that is down, even with 0 of it.
    start_agent("T4:16Gi", "--spellings", "hami").stop()
    pods = [
        pod("memory", hami(gpu=0, gpumem=99999), schedulerName="hami-scheduler"),
        pod("cores", hami(gpu=0, gpucores=30)),
        pod("alone", ours(gpus=0)),
    ]
    warned = [tool("kubectl", "create", "-f-", given=each).stderr for each in pods]
    assert ["so it gets no GPU" in each for each in warned] == [True, True, False]
    assert [cluster.card(name) for name in ("memory", "cores", "alone")] == ["void"] * 3


def test_a_count_of_zero_overrides_the_defaults_of_a_limit_range(serve, cleanup):
    """A maximum is the default too, and the API server applies it again after a webhook's change."""
    serve()
    defaults = {
        "apiVersion": "v1",
        "kind": "LimitRange",
        "metadata": {"name": "gpus"},
        "spec": {"limits": [{"type": "Container", "max": ours("4Gi")}]},
    }
    tool("kubectl", "create", "-f-", given=defaults)
    cleanup.callback(until, lambda: not is_routed(pod("a")))
    cleanup.callback(tool, "kubectl", "delete", "limitrange", "gpus")
    until(lambda: is_routed(pod("a")))
    for limits in (ours(gpus=0), ours(0, gpus=0)):
        assert limits_of(pod("a", limits)) == ours("0", gpus="0")


def test_what_is_misspelt_or_has_no_effect_is_named_but_only_gpu_pods_need_the_webhook(serve):
    webhook = serve()
    for name in ("gpuslice.io/mem", "gpuslice.com/memory", "gpusilce.io/Memory"):
        refused = try_pod(pod("a", {name: "4Gi"}))
        assert (refused.returncode, f"does not exist; write {MEMORY}" in refused.stderr) == (1, True)
    kais = pod("a", annotations={"gpu-memory": "2000"})
    warnings = {
        "gpu-memory: 2000 is not supported": kais,
        "use-models is ignored": pod("a", annotations={"gpuslice.io/use-models": "T4"}),
        "use-gputype is ignored": pod("a", {NVIDIA_GPU: 1}, {"nvidia.com/use-gputype": "T4"}),
        "the label gpuslice.io/card-policy": labelled(pod("a"), {"gpuslice.io/card-policy": "pack"}),
        "add volcano to the chart's spellings": pod("a", {VOLCANO_MEMORY: 512}),
        "the nearest name is aliyun.com/gpu-mem": pod("a", {"aliyun.com/gpu-memory": 4}),
        "priority: 1, which alone gives no GPU": pod("a", hami(priority=1)),
    }
    for warning, manifest in warnings.items():
        result = try_pod(manifest)
        assert (result.returncode, warning in result.stderr) == (0, True), result.stderr

    def cron_job(of):
        template = {"metadata": of["metadata"], "spec": of["spec"] | {"restartPolicy": "Never"}}
        spec = {"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}}
        return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "a"}, "spec": spec}

    misspelt = cron_job(pod("a", {"gpuslice.io/mem": "4Gi"}))
    job = misspelt | {"kind": "Job", "spec": misspelt["spec"]["jobTemplate"]["spec"]}
    for workload in (misspelt, job):
        result = try_pod(workload)
        assert (result.returncode, "its pods will be refused" in result.stderr) == (0, True), result.stderr
    assert "gpu-memory: 2000" in try_pod(cron_job(kais)).stderr
    (foreseen,) = explanations("-f", "-", given=kais)
    assert "gpu-memory: 2000" in foreseen["notes"][0]

    webhook.stop()
    for manifest in (*warnings.values(), misspelt, pod("a", ours(gpus=0))):
        admitted(manifest)


def test_explain_sees_a_manifest_as_the_webhook_leaves_it(cluster, serve):
    cluster.create(agent_node("a", 16))
    serve(flags=["--route-from", "default-scheduler,hami-scheduler"])
    manifests = [
        pod("routed", {MEMORY: "2Gi"}, schedulerName="hami-scheduler"),
        pod("not-routed", {MEMORY: "2Gi"}, schedulerName="other"),
        pod("misspelt", {"gpuslice.io/mem": "2Gi"}),
    ]
    routed, other, misspelt = explanations("-f", "-", given={"kind": "List", "items": manifests})
    assert (routed["state"], routed["notes"]) == ("Fits", [])
    assert "it names the scheduler other" in other["notes"][0]
    assert (misspelt["state"], misspelt["remedy"]) == ("DoesNotFit", f"write {MEMORY}")


def test_a_gpu_pod_in_a_skipped_namespace_gets_its_card_or_is_refused(
    cluster, serve, start_agent, stock_scheduler
):
    start_agent("T4:16Gi")
    unprepared = pod("system", {MEMORY: "2Gi"}, **stock_scheduler(with_extender=False))
    line = f'add the line "{GPUS}: 1"'
    cluster.create(changed(unprepared, "metadata", name="earlier"))
    assert cluster.card("earlier") == "all"
    assert explain(cluster, "earlier")["remedy"].startswith(line)

    webhook = serve()
    skipped = changed(unprepared, "metadata", namespace="kube-system")
    assert line in try_pod(skipped).stderr
    (foreseen,) = explanations("-f", "-", given=skipped)
    assert (foreseen["state"], foreseen["remedy"].startswith(line)) == ("DoesNotFit", True)
    assert "the webhook skips namespace kube-system" in foreseen["notes"][-1]

    webhook.stop()
    assert "skipped-pods.gpuslice.io" in try_pod(skipped).stderr
    mended = changed(skipped, "spec", containers=[container("main", ours("2Gi"))])
    tool("kubectl", "create", "-f-", given=mended)
    try:
        until(lambda: uuid(0) in tool("kubectl", "logs", "-n", "kube-system", "system", check=False).stdout)
    finally:
        tool("kubectl", "delete", "pod", "-n", "kube-system", "system", "--now")


def test_sidecars_init_and_ephemeral_containers_are_treated_as_the_others(cluster, serve):
    serve(["webhook.hideCards=true"])
    privileged = {"securityContext": {"privileged": True}}
    manifest = pod(
        "a",
        initContainers=[container("init", {}, **privileged)],
        containers=[container("helper", {}, **privileged), container("main", 4)],
        **BY_HAND,
    )
    warned = tool("kubectl", "create", "-f-", given=manifest).stderr
    assert [f"container {name} is privileged" in warned for name in ("init", "helper")] == [True, True]

    def debug(name, **fields):
        added = {"spec": {"ephemeralContainers": [{"name": name, "image": "busybox:stable", **fields}]}}
        return tool(
            "kubectl", "patch", "pod", "a", "--subresource=ephemeralcontainers", "-p", json.dumps(added)
        ).stderr

    assert debug("first", **privileged).count("is privileged") == 1
    assert debug("second", env=[ALL_DEVICES]).splitlines() == [
        "Warning: gpuslice: container second asks for no GPU, so its NVIDIA_VISIBLE_DEVICES was set to void"
    ]
    debuggers = cluster.pod("a")["spec"]["ephemeralContainers"]
    assert [each["env"] for each in debuggers] == [[ALL_DEVICES | {"value": "void"}]] * 2


def test_an_untrusted_certificate_stops_only_gpu_pods_and_a_new_one_is_picked_up(
    cluster, configure, start_webhook, tmp_path
):
    certificate, key = make_certificate(tmp_path, "served")
    trusted, trusted_key = make_certificate(tmp_path, "trusted")
    configure(trusting=trusted)
    webhook = start_webhook("--webhook-cert", certificate, "--webhook-key", key)
    until(lambda: 'failed calling webhook "gpu-pods.gpuslice.io"' in try_pod(pod("gpu", 4)).stderr)
    assert "x509" in try_pod(pod("gpu", 4)).stderr
    cluster.create(pod("plain", **BY_HAND))
    distrusted = Doctor().finding("webhook")
    assert (distrusted["severity"], "x509" in distrusted["problem"], "caBundle" in distrusted["fix"]) == (
        "error",
        True,
        True,
    )

    certificate.write_bytes(trusted.read_bytes())
    until(lambda: "the key does not belong to the certificate" in webhook.log())
    assert "x509" in try_pod(pod("gpu", 4)).stderr, "half a renewal must leave the old pair in place"
    key.write_bytes(trusted_key.read_bytes())
    until(lambda: is_routed(pod("gpu", 4)))


def test_a_gpu_pod_may_not_name_its_node_under_a_quota(cluster, cleanup, serve):
    serve()
    assert try_pod(pod("a", 4, nodeName="node1")).returncode == 0
    tool("kubectl", "create", "quota", "gpus", "--hard=limits.gpuslice.io/memory=8Gi")
    cleanup.callback(tool, "kubectl", "delete", "quota", "gpus")
    until(
        lambda: "holds the namespace to ResourceQuota gpus" in try_pod(pod("a", 4, nodeName="node1")).stderr
    )
    assert is_routed(pod("a", 4))
    assert try_pod(pod("plain", nodeName="node1")).returncode == 0


def test_doctor_warns_of_a_certificate_that_is_about_to_expire(cluster, serve):
    serve(flags=["--webhook-cert-lifetime", 5 * 24 * 3600 - 3600])
    expiring = Doctor().finding("webhook")
    assert (expiring["severity"], expiring["problem"]) == ("warning", "its certificate expires within 5 days")


@pytest.mark.threads
def test_replicas_renew_their_own_certificate_with_no_failed_call(cluster, serve, start_webhook, port):
    short_lived = ["--webhook-cert-lifetime", 30]
    serve(flags=short_lived)
    second = web.free_port()
    start_webhook(*OWN_CERTIFICATE, *short_lived, at=second)

    def served(at):
        """Over a new connection, checked against the bundle as the API server would."""
        shown = ssl.get_server_certificate(("127.0.0.1", at))
        bundle = base64.b64decode(cluster.call(HOOKS)["webhooks"][0]["clientConfig"]["caBundle"]).decode()
        if shown not in bundle or try_pod(pod("a", 4)).returncode != 0:
            raise RuntimeError(f"a call failed at port {at}")
        return shown

    first = served(port)
    assert served(second) == first
    until(lambda: first != served(port) == served(second), "both replicas to renew")


def test_it_restores_a_bundle_and_a_secret_that_were_wiped(cluster, serve, configure, tmp_path):
    serve()
    before = cluster.call(SECRET)["data"]["tls.crt"]
    cluster.call(SECRET, "PATCH", {"data": None})
    configure(trusting=make_certificate(tmp_path, "stranger")[0])
    until(lambda: cluster.call(SECRET).get("data", {}).get("tls.crt", before) != before)
    wanted = cluster.call(SECRET)["data"]["tls.crt"]
    until_equal(lambda: cluster.call(HOOKS)["webhooks"][0]["clientConfig"]["caBundle"], wanted)
    until(lambda: is_routed(pod("a", 4)))


def test_what_is_not_a_review_gets_an_error_and_it_lives(start_webhook, port, tmp_path):
    certificate, key = make_certificate(tmp_path, "served")
    start_webhook("--webhook-cert", certificate, "--webhook-key", key)
    tls = ssl.create_default_context(cafile=certificate)

    def post(body):
        return web.call(f"https://127.0.0.1:{port}/hide-cards", "POST", body, tls=tls)

    assert post(b"{")[0] == post({"request": 1})[0] == post(b"[" * 1000)[0] == 400
    assert "larger than the limit of 8 MiB" in post(b" " * (9 << 20))[1]
    odd = {
        "request": {
            "uid": "u",
            "operation": "CREATE",
            "object": {"metadata": {}, "spec": {"containers": [1]}},
        }
    }
    assert json.loads(post(odd)[1])["response"] == {"uid": "u", "allowed": True}


def test_other_pods_can_be_routed_too_but_never_depend_on_the_webhook(serve):
    def scheduler_of(manifest):
        return admitted(manifest)["spec"]["schedulerName"]

    webhook = serve(["scheduler.routeOtherPods=true"], ["--route-others-to", "gpuslice-others"])
    assert scheduler_of(pod("a")) == "gpuslice-others"
    assert (
        scheduler_of(pod("a", 4)) == scheduler_of(pod("a", 4, schedulerName="gpuslice-others")) == "gpuslice"
    )
    assert scheduler_of(pod("a", **BY_HAND)) == "by-hand"
    daemon = pod("a")
    daemon["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}
    ]
    for manifest in (daemon, pod("a", nodeName="node1"), pod("a", {NVIDIA_GPU: 1})):
        assert scheduler_of(manifest) == "default-scheduler"
    webhook.stop()
    assert scheduler_of(pod("a")) == "default-scheduler"
