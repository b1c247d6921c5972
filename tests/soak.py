"""`./dev test soak`: our programs' memory and descriptors stay flat while pods come and go."""

import itertools
import os
import statistics
import time

from harness import web
from harness.churn import CARDS
from harness.objects import BY_HAND, agent_node, ours, pod

PERIODS = 6
MIB = 1 << 20


def test_memory_and_descriptors_stay_flat(cluster, start_agent, extender, start_churn):
    agent = start_agent(CARDS)
    churn = start_churn()
    # The kubelet is slow, so more pods pass through the scheduler on a node that the churn cannot use.
    cluster.create(agent_node("small", 2))
    extender.wait_for("small")
    serials = itertools.count()

    def work():
        passing = cluster.create(pod(f"p{next(serials)}", ours("1Mi"), **BY_HAND))
        extender.filter(passing, "small", "node1")
        assert extender.bind(passing, "small") == ""
        cluster.delete_pod(passing["metadata"]["name"])
        replies = [
            agent.get("/metrics"),
            extender.get("/metrics"),
            web.call("http://127.0.0.1:32764/status.json"),
        ]
        assert {code for code, _ in replies} == {200}
        memory = [extender.anonymous_memory(), agent.anonymous_memory()]
        return [*memory, extender.descriptors(), agent.descriptors()]

    print("\nminute  started  bound  MiB: scheduler  agent  descriptors: scheduler  agent")
    length, start, medians = float(os.environ["GPUSLICE_SOAK_MINUTES"]) * 60 / PERIODS, time.monotonic(), []
    for period in range(1, PERIODS + 1):
        samples = []
        while time.monotonic() < start + period * length:
            samples.append(work())
            time.sleep(0.1)
        medians.append([statistics.median(column) for column in zip(*samples, strict=True)])
        churn.check()
        memory, descriptors = medians[-1][:2], medians[-1][2:]
        print(
            f"{period * length / 60:6.0f} {churn.started():8} {extender.log().count('] bound '):6}",
            f"{memory[0] / MIB:15.1f} {memory[1] / MIB:6.1f} {descriptors[0]:23.0f} {descriptors[1]:6.0f}",
            flush=True,
        )
    # The first period warms up.
    growth = [last - second for second, last in zip(medians[1], medians[-1], strict=True)]
    assert max(growth[:2]) < MIB
    assert max(growth[2:]) <= 2
    for program in (extender, agent):
        program.log_path.write_text("")
