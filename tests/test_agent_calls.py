"""What a node's agent asks of the API server, and what it expects of the kubelet that it registers with."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import grpc

from harness.objects import ON_NODE, pod, uuid
from harness.relay import failure
from harness.waiting import until


def query_of(seen):
    return {name: value for name, (value,) in parse_qs(urlsplit(seen.path).query).items()}


def lists_the_nodes_pods(seen):
    return query_of(seen).get("fieldSelector") == "spec.nodeName=node1" and not seen.is_watch


def test_its_watches_are_long_and_its_pods_come_from_a_cache_that_is_up_to_date(cluster, start_agent, relay):
    latest = int(cluster.create(pod("earlier", **ON_NODE))["metadata"]["resourceVersion"])
    start_agent("T4:16Gi", KUBECONFIG=relay.kubeconfig)
    until(lambda: sum(seen.is_watch for seen in relay.seen) == 3, "its watches")
    assert all(int(query_of(seen)["timeoutSeconds"]) >= 300 for seen in relay.seen if seen.is_watch)
    first = query_of(next(filter(lists_the_nodes_pods, relay.seen)))
    assert (first.get("resourceVersionMatch"), "limit" in first) == ("NotOlderThan", False)
    assert int(first["resourceVersion"]) >= latest

    # A pod that comes with no card needs a fresh list.
    behind = failure(504, "Timeout: Too large resource version", [("Retry-After", "1")])
    relay.rule = lambda seen: behind if "resourceVersionMatch" in seen.path else None
    cluster.create(pod("unbooked", 4, **ON_NODE))
    assert cluster.card("unbooked") == uuid(0)
    assert "resourceVersion" not in query_of(list(filter(lists_the_nodes_pods, relay.seen))[-1])


def test_it_is_not_ready_while_the_kubelet_ignores_its_registration(cleanup, launch_agent, tmp_path):
    """As newer kubelets do while they are connected to another process that listened at the same path."""
    register = {"Register": grpc.unary_unary_rpc_method_handler(lambda *_: b"")}
    kubelet = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("v1beta1.Registration", register)]
    )
    kubelet.add_insecure_port(f"unix:{tmp_path}/kubelet.sock")
    kubelet.start()
    cleanup.callback(kubelet.stop, 0)
    agent = launch_agent("--simulate", "T4:16Gi", "--device-plugin-dir", tmp_path)
    agent.wait_unready(f"if another plugin ran at {tmp_path}/aliyungpushare.sock, stop it")

    streams = []
    for name in ("gpuslice.sock", "aliyungpushare.sock"):
        channel = grpc.insecure_channel(f"unix:{tmp_path / name}", [("grpc.default_authority", "localhost")])
        streams.append(cleanup.enter_context(channel).unary_stream("/v1beta1.DevicePlugin/ListAndWatch")(b""))
    agent.wait_ready()
