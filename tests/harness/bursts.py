"""Many pods with claims at once. test_claims.py runs these small, and claim_trials.py at full size."""

import random
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from .claims import CDI, THROUGH_US, cards, claiming, user
from .cluster import PODS, kill_every_container
from .limited import FILLED, reports
from .objects import GIB, ours, pod
from .plugin import status
from .waiting import until, until_equal

# The kubelet tries a pod again about once a minute.
PATIENCE = 300


def create_at_once(cluster, manifests):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(cluster.create, manifests))


def by_name(cluster):
    return {each["metadata"]["name"]: each for each in cluster.pods()}


def check_burst(cluster, claims, agent, pods, seed):
    """Half have claims, and together they ask for more than there is. Returns how many run, and their GiB."""
    sizes = {
        f"p{seed}-{number}": size
        for number, size in enumerate(random.Random(seed).choices(range(2, 13), k=pods))
    }
    for size in set(sizes.values()):
        claims.template(f"t{seed}-{size}", share=cards(f"{size}Gi"))
    create_at_once(
        cluster,
        [
            claiming(name, template=f"t{seed}-{size}")
            if number % 2
            else pod(name, ours(f"{size}Gi"), **THROUGH_US)
            for number, (name, size) in enumerate(sizes.items())
        ],
    )

    def running_once_settled():
        now = by_name(cluster)
        assert not [name for name, each in now.items() if each["status"]["phase"] == "Failed"]
        bound = {name for name, each in now.items() if "nodeName" in each["spec"]}
        assert all(now[name]["status"]["phase"] == "Running" for name in bound)
        booked = [card["bookedBytes"] for card in status()["nodes"][0]["cards"]]
        assert sum(booked) == GIB * sum(sizes[name] for name in bound)
        assert all(min(booked) + GIB * sizes[name] > 16 * GIB for name in sizes.keys() - bound), (
            "a pod still fits"
        )
        return bound

    running = until(running_once_settled, "the burst to settle", PATIENCE)
    given = Counter()
    for name in running:
        variables = cluster.environment(name)
        assert int(variables["GPUSLICE_MEMORY_BYTES"]) == GIB * sizes[name]
        given[variables["GPUSLICE_CARDS"]] += sizes[name]
    assert given == {card["uuid"]: card["bookedBytes"] >> 30 for card in status()["nodes"][0]["cards"]}
    assert max(given.values()) <= 16
    assert "did not prepare" not in agent.log()
    for name in sizes.keys() - running:
        cluster.delete_pod(name)
    cluster.call(PODS, "DELETE")
    until(lambda: not cluster.pods() and not claims.names(), "the pods and their claims to go", PATIENCE)
    return len(running), given.total()


def wait_until_each_runs_in_its_share(cluster, claims, hurries, restarts):
    def have_all_started():
        waiting = []
        for name, each in by_name(cluster).items():
            if each["status"]["phase"] == "Failed":
                raise RuntimeError(f"{name} has failed: {each['status']}")
            state = each["status"].get("containerStatuses", [{}])[0]
            if not state.get("ready") or state["restartCount"] < restarts:
                waiting.append(name)
        for name in waiting if hurries else []:
            cluster.patch_pod(name, {"metadata": {"labels": {"try-again": str(int(time.monotonic() / 2))}}})
        return not waiting

    until(have_all_started, "every pod to run", PATIENCE)
    for name, each in by_name(cluster).items():
        ((_, _, card, _),) = claims.allocation(
            each["status"]["resourceClaimStatuses"][0]["resourceClaimName"]
        )
        assert int(cluster.card(name)[-12:]) == card
        assert reports(cluster, name) == FILLED


def check_crash_in_burst(cluster, claims, agent, pods, hurries):
    """Each pod asks for 4 GiB. With `hurries`, it has the kubelet try them again sooner than it would."""
    claims.template("four", share=cards("4Gi"))
    simulated = [
        {"name": "GPUSLICE_SIM_CARDS", "value": agent.command[agent.command.index("--simulate") + 1]}
    ]
    main = user("main", first="fill", image="cuda:test", env=simulated)
    with ThreadPoolExecutor(1) as pool:
        burst = pool.submit(
            create_at_once,
            cluster,
            [claiming(f"p{n}", template="four", containers=[main]) for n in range(pods)],
        )
        until(lambda: "claim gpu of" in agent.log(), "the first claim")
        agent.kill()
        burst.result()
    agent.wait_withdrawn()
    agent.start()
    wait_until_each_runs_in_its_share(cluster, claims, hurries, restarts=0)


def check_reboot(cluster, claims, agent, hurries):
    """Of the pods that check_crash_in_burst has left. The agent comes after the kubelet, as its pod would."""
    before = {name: cluster.card(name) for name in by_name(cluster)}
    with cluster.stopped("kubelet"):
        agent.kill()
        kill_every_container()
        shutil.rmtree(CDI)
    cluster.event("p0", "Failed to prepare dynamic resources")
    until_equal(
        lambda: [each["status"]["containerStatuses"][0]["ready"] for each in cluster.pods()].count(True), 0
    )
    agent.start()
    wait_until_each_runs_in_its_share(cluster, claims, hurries, restarts=1)
    assert {name: cluster.card(name) for name in by_name(cluster)} == before
