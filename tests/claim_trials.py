"""`./dev test claims`: the trials of harness/bursts.py at full size."""

import time

from harness.bursts import check_burst, check_crash_in_burst, check_reboot


def test_ten_bursts_of_80_pods_overbook_no_card(cluster, claims, extender, start_dra_agent):
    agent = start_dra_agent(",".join(24 * ["T4:16Gi"]))
    for seed in range(10):
        running, gibibytes = check_burst(cluster, claims, agent, pods=80, seed=seed)
        print(f"burst {seed}: {running} pods run with {gibibytes} of 384 GiB")


def test_40_pods_survive_an_agent_that_is_killed_and_a_reboot(
    cluster, claims, extender, start_dra_agent, cuda_images
):
    agent = start_dra_agent(",".join(10 * ["H200:16Gi"]))
    started = time.monotonic()
    check_crash_in_burst(cluster, claims, agent, pods=40, hurries=False)
    print(f"the agent is killed in the burst: all run after {time.monotonic() - started:.0f} s")
    started = time.monotonic()
    check_reboot(cluster, claims, agent, hurries=False)
    print(f"a reboot: all run again after {time.monotonic() - started:.0f} s")
