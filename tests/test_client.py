"""The Kubernetes client: kubeconfigs as people have them, and an API server that misbehaves."""

import base64
import json
import os
import subprocess
from pathlib import Path

import pytest

from harness.cluster import write_kubeconfig
from harness.objects import BY_HAND, agent_node, node, pod
from harness.programs import run
from harness.relay import GO_SILENT, failure
from harness.waiting import until, until_equal


@pytest.fixture
def server(cluster):
    cluster.create(agent_node("gpu-node", 16))
    return {"server": cluster.server, "certificate-authority": str(cluster.authority)}


def listing(kubeconfig, *flags, **variables):
    return run("kubectl-inspect-gpushare", *flags, KUBECONFIG=kubeconfig, **variables).stdout


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def issue_certificate(cluster, folder):
    key, certificate = folder / "client.key", folder / "client.crt"
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/O=system:masters/CN=someone",
    ]
    command += ["-CA", cluster.folder / "client-ca.crt", "-CAkey", cluster.folder / "client-ca.key"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key


def exec_user(folder, script):
    program = folder / "login"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./login"}}


def credential(**status):
    return f"printf %s '{json.dumps({'kind': 'ExecCredential', 'status': status})}'"


def test_a_kubeconfig_list_with_contexts_and_relative_paths(cluster, server, tmp_path):
    (tmp_path / "users").mkdir()
    issue_certificate(cluster, tmp_path / "users")
    users = tmp_path / "users/config"
    users.write_text("users: [{name: me, user: {client-certificate: client.crt, client-key: ./client.key}}]")
    clusters = tmp_path / "clusters"
    clusters.write_text(f"""
        current-context: broken
        contexts:
        - {{name: real, context: {{cluster: real, user: me}}}}
        - {{name: broken, context: {{cluster: gone}}}}
        clusters: [{{name: real, cluster: {json.dumps(server)}}}]""")
    files = f"{tmp_path}/missing:{clusters}::{users}"
    assert "gpu-node" in listing(files, "--context", "real")
    assert listing(files) == 'Failed due to the kubeconfig has no cluster "gone"; choose from real'
    assert "gpu-node" in listing(files, "--kubeconfig", os.environ["KUBECONFIG"])


def test_certificates_inside_the_file(cluster, server, tmp_path):
    certificate, key = issue_certificate(cluster, tmp_path)
    inline = {"server": cluster.server, "certificate-authority-data": encoded(cluster.authority)}
    user = {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}
    assert "gpu-node" in listing(write_kubeconfig(tmp_path / "config", inline, user))


def test_the_servers_certificate_is_checked(cluster, server, tmp_path):
    def output(**fields):
        return listing(write_kubeconfig(tmp_path / "config", fields, {"token": cluster.token}))

    assert "check the kubeconfig's certificate-authority" in output(server=cluster.server)
    assert "gpu-node" in output(server=cluster.server, **{"insecure-skip-tls-verify": True})
    assert "gpu-node" in output(**server, **{"tls-server-name": "kubernetes.default"})
    assert "certificate-authority and server name" in output(**server, **{"tls-server-name": "other.invalid"})


def test_exec_plugins_give_tokens_or_certificates(cluster, server, tmp_path):
    user = exec_user(
        tmp_path,
        f'echo "$1 $REGION $KUBERNETES_EXEC_INFO" >{tmp_path}/seen; {credential(token=cluster.token)}',
    )
    user["exec"] |= {
        "args": ["$(no shell)"],
        "env": [{"name": "REGION", "value": "north"}],
        "provideClusterInfo": True,
    }
    assert "gpu-node" in listing(write_kubeconfig(tmp_path / "config", server, user))
    arguments, info = (tmp_path / "seen").read_text().split(" {", 1)
    assert arguments == "$(no shell) north"
    assert json.loads("{" + info)["spec"]["cluster"]["server"] == cluster.server

    certificate, key = issue_certificate(cluster, tmp_path)
    user = exec_user(
        tmp_path, credential(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text())
    )
    assert "gpu-node" in listing(write_kubeconfig(tmp_path / "config", server, user))


def test_a_refused_login_is_renewed_and_a_missing_right_is_named(cluster, server, tmp_path):
    first_time = f"[ -e {tmp_path}/ran ] || {{ : >{tmp_path}/ran; {credential(token='stale')}; exit; }}"
    user = exec_user(tmp_path, f"{first_time}; {credential(token=cluster.token)}")
    assert "gpu-node" in listing(write_kubeconfig(tmp_path / "config", server, user))
    assert "log in again" in listing(write_kubeconfig(tmp_path / "config", server, {"token": "stale"}))
    nobody = {"token": cluster.token, "as": "nobody"}
    assert 'User "nobody" cannot list resource "nodes"' in listing(
        write_kubeconfig(tmp_path / "config", server, nobody)
    )


def test_a_token_file_that_rotates(cluster, server, start_extender, tmp_path):
    token = tmp_path / "token"
    token.write_text(cluster.token + "\n")
    extender = start_extender(
        KUBECONFIG=write_kubeconfig(tmp_path / "config", server, {"tokenFile": "token"})
    )
    created = cluster.create(pod("a", 4, **BY_HAND))
    token.write_text("expired")
    assert "HTTP 401" in extender.bind(created, "gpu-node")
    token.write_text(cluster.token + "\r\n")
    assert extender.bind(created, "gpu-node") == ""


def test_the_shipped_roles_are_enough(cluster, shipped_roles, start_agent, start_extender, tmp_path):
    def kubeconfig_of(name):
        shipped_roles(name)
        server = {"server": cluster.server, "certificate-authority": str(cluster.authority)}
        return write_kubeconfig(tmp_path / name, server, {"token": cluster.token, "as": name})

    start_extender(KUBECONFIG=kubeconfig_of("gpuslice-scheduler"))
    start_agent("T4:16Gi", KUBECONFIG=kubeconfig_of("gpuslice-agent"))
    cluster.create(pod("scheduled", 4))
    cluster.create(pod("skipped-us", 4, nodeName="node1"))
    assert cluster.card("scheduled") == cluster.card("skipped-us")
    cluster.event("skipped-us", "skipped gpuslice-scheduler")


def test_proxies_from_the_file_and_from_the_environment(cluster, server, relay, tmp_path):
    user = {"token": cluster.token}
    assert "gpu-node" in listing(write_kubeconfig(tmp_path / "config", server, user), HTTPS_PROXY=relay.url)
    assert relay.seen == [], "the environment's proxy never applies to loopback"
    assert "gpu-node" in listing(
        write_kubeconfig(tmp_path / "config", server | {"proxy-url": relay.url}, user)
    )
    behind = server | {"server": "https://kubernetes.default"}
    assert "gpu-node" in listing(write_kubeconfig(tmp_path / "config", behind, user), https_proxy=relay.url)
    assert [seen.path for seen in relay.seen] == [f"127.0.0.1:{cluster.port}", "kubernetes.default:443"]


def test_in_a_pod_a_missing_kubeconfig_means_the_service_account(cluster, server, tmp_path):
    if cluster.why_no_kubelet:
        pytest.skip(cluster.why_no_kubelet)
    account = Path("/var/run/secrets/kubernetes.io/serviceaccount")  # On the cluster's private /run.
    account.mkdir(parents=True)
    (account / "token").write_text(cluster.token)
    (account / "ca.crt").write_bytes(cluster.authority.read_bytes())
    variables = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": cluster.port}
    assert "gpu-node" in listing(tmp_path / "not-mounted", **variables)


def test_lists_are_paged_and_start_again_when_a_page_expires(cluster, server, relay):
    for i in range(110):
        cluster.create(node(f"a{i}"))
    relay.once(lambda seen: "continue=" in seen.path, failure(410, "the continue token is too old"))
    assert listing(relay.kubeconfig).count("gpu-node") == 1
    assert ["continue=" in seen.path for seen in relay.seen if "/nodes" in seen.path] == [
        False,
        True,
        False,
        True,
    ]


def test_retry_after_is_honoured(server, relay):
    relay.once(lambda _: True, failure(429, "slow down", [("Retry-After", "1")]))
    assert "gpu-node" in listing(relay.kubeconfig)
    relay.seen.clear()
    relay.rule = lambda _: failure(429, "slow down", [("Retry-After", "120")])
    assert listing(relay.kubeconfig) == "Failed due to slow down (HTTP 429)"
    assert len(relay.seen) == 1, "a wait that is longer than the call may take is not cut short"


def test_a_silent_watch_is_noticed_and_resumed_without_a_new_list(cluster, start_extender, relay):
    relay.once(lambda seen: seen.is_watch and "/nodes" in seen.path, GO_SILENT)
    extender = start_extender(KUBECONFIG=relay.kubeconfig)
    cluster.create(agent_node("n", 16))
    extender.wait_for("n")
    assert [seen.is_watch for seen in relay.seen if "/nodes" in seen.path] == [False, True, True]


def test_it_is_back_after_the_api_server_restarts(cluster, extender):
    cluster.create(agent_node("n", 16))
    extender.wait_for("n")
    created = cluster.create(pod("a", 4, **BY_HAND))
    with cluster.stopped("apiserver"):
        until(lambda: "cannot watch pods" in extender.log())
        assert extender.fits(created, "n")
        assert "no answer from the API server" in extender.bind(created, "n")
    assert extender.bind(created, "n") == ""
    until_equal(lambda: extender.used("n"), [4])
    cluster.delete_pod("a")
    until_equal(lambda: extender.used("n"), [0])
