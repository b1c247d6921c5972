"""The real agent and the real limiter share a simulated card's time between processes, with no cluster.

These run on the real clock. src/agent/compute/fair_share_test.cc has the exact figures, on a virtual one.
"""

import contextlib
import random
import signal

import pytest

from harness.gated import OBSERVED, OPEN, SharedCard, seconds_used, wait_for_split
from harness.objects import uuid
from harness.programs import run
from harness.waiting import until, until_equal


@pytest.fixture
def share(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **terms: SharedCard(tmp_path, stack, **terms)


@pytest.mark.parametrize("small", [["kernel=5000"], ["graph=1", "batch=20"], ["processes=4"]])
def test_shares_hold_against_long_kernels_graphs_and_many_processes(share, small):
    card = share(large=75, small=25)
    card.start_agent()
    card.busy("large")
    card.busy("small", *small)
    wait_for_split(card.observer, large=75, small=25)


def test_observing_holds_nobody(share):
    card = share(large="75:observe", small="25:observe")
    card.start_agent()
    for name in card.boxes:
        card.busy(name)
    until_equal(lambda: {card.gate(name) for name in card.boxes}, {OBSERVED})
    wait_for_split(card.observer, large=50, small=50)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGSTOP])
def test_a_process_that_is_killed_or_stopped_with_work_in_flight_holds_nobody(share, ending):
    card = share(large="99:critical", small=1)
    card.start_agent()
    large = card.busy("large")
    card.busy("small")
    wait_for_split(card.observer, large=99, small=1)
    large.send_signal(ending)
    before = seconds_used(card.observer, "small")
    until(
        lambda: seconds_used(card.observer, "small") > before + 2, "more than its share could give it by then"
    )


def test_a_dead_agent_holds_nobody_and_the_next_takes_over(share):
    card = share(large=90, small=10)
    agent = card.start_agent()
    for name in card.boxes:
        card.busy(name)
    wait_for_split(card.observer, large=90, small=10)
    agent.kill()
    wait_for_split(card.observer, large=50, small=50)
    agent = card.start_agent()
    wait_for_split(card.observer, large=90, small=10)
    agent.terminate()
    assert (agent.wait(90), card.gate("large"), card.gate("small")) == (0, OPEN, OPEN)


def test_a_container_that_writes_garbage_changes_nothing_for_the_others(share):
    card = share(large=60, small=20, liar=20)
    agent = card.start_agent()
    for name in ("large", "small"):
        card.busy(name)
    for garbage in (random.Random(1).randbytes(65_600), b"\xff" * 100_000, b""):
        (card.boxes["liar"].folder / "activity").write_bytes(garbage)
        wait_for_split(card.observer, large=75, small=25)
    assert agent.poll() is None


def test_two_jobs_whose_collectives_cross_both_go_on(share):
    card = share(first=70, second=30)
    for box in card.boxes.values():
        box.limit(f"{uuid(0)} 4Gi", f"{uuid(1)} 4Gi")
    card.start_agent()
    for group, name in enumerate(card.boxes):
        for rank in (0, 1):
            card.busy(name, f"card={rank ^ group}", f"group={group}", f"rank={rank}", "ranks=2", "pause=1")
    # Spinning counts as time, so it is their finished rounds that show progress.
    for name in card.boxes:
        until(lambda name=name: card.output(name).count("took") > 1000, f"the rounds of {name}")


def test_a_bad_gate_flag_names_the_cause(tmp_path):
    assert "takes FOLDER:PERCENT" in run("gpuslice-agent", "--gate", f"{tmp_path}:101").stderr
    assert "has no valid limits file" in run("gpuslice-agent", "--gate", f"{tmp_path}:10").stderr
