"""What the limiter does with launches, for each state of its gate. A test stands for the agent."""

import pytest

from harness.gated import BOUNDED, CLOSED, OBSERVED, OFF, OPEN, Control, seconds_used
from harness.limited import CONTEXT, REFUSED
from harness.objects import uuid
from harness.waiting import until, until_equal

LAUNCHES = ["cuLaunchKernel", "cuLaunchCooperativeKernel", "cuLaunchKernelEx", "cuGraphLaunch"]


@pytest.fixture(autouse=True)
def virtual_clock(box):
    box.observer("advance(1)")
    box.inside["GPUSLICE_SIM_CONTAINER"] = "it"


@pytest.mark.parametrize("twin", ["", "_ptsz"])
@pytest.mark.parametrize("call", LAUNCHES)
def test_a_closed_gate_holds_every_kind_of_launch_until_it_opens(box, call, twin):
    control = Control(box, CLOSED)
    worker = box.started()
    assert worker(f"named(resolve({call!r}, 12000, {2 if twin else 1}))") == (
        "libgpuslice-limit",
        call + twin,
    )
    worker.tell(f"run(2000, by={call + twin!r})")
    until_equal(lambda: control.activity("waiting"), 1)
    box.observer("advance(5000)")
    assert seconds_used(box.observer, "it") == 0
    control.set_gate(BOUNDED)
    assert worker.answer() == 0
    box.observer("advance(5000)")
    assert seconds_used(box.observer, "it") == 0.002


@pytest.mark.parametrize(("gate", "counted", "followed"), [(OFF, 0, 0), (OPEN, 3, 0), (OBSERVED, 3, 3)])
def test_a_gate_that_holds_nothing_counts_and_follows_only_as_much_as_it_must(box, gate, counted, followed):
    control = Control(box, gate)
    worker = box.started()
    threads = worker("len(os.listdir('/proc/self/task'))")
    assert worker("[run(50_000) for _ in range(3)]") == [0, 0, 0]
    assert (control.activity("launches"), control.activity("in_flight")) == (counted, followed)
    assert worker("len(os.listdir('/proc/self/task'))") == threads + bool(followed)
    box.observer("advance(150_000)")
    until_equal(lambda: (control.activity("in_flight"), control.activity("completions")), (0, followed))


def test_a_deep_queue_is_not_built_up_but_another_stream_may_still_launch(box):
    control = Control(box, BOUNDED)
    worker = box.started()
    worker("threads, _ = in_threads(context, 1, lambda: [run(5000) for _ in range(1000)]); None")
    # The wait for its own work ends too, since a kernel may be spinning for the next.
    until(lambda: control.activity("launches") >= 4)
    assert worker("run(5000, make('cuStreamCreate', 1))") == 0
    assert control.activity("in_flight") < 100


def test_a_dead_agent_holds_nobody(box):
    control = Control(box, CLOSED)
    worker = box.started()
    control.die()
    assert worker("{run(1) for _ in range(1000)}") == {0}
    assert control.activity("in_flight") <= 1, "nor are launches followed for it"


def test_even_a_gate_that_never_opens_lets_a_launch_through_in_the_end(box):
    Control(box, CLOSED)
    assert box.started()("run(1)") == 0


@pytest.mark.parametrize("mode", [0, 1, 2])
def test_a_capture_is_neither_held_nor_ruined_while_other_work_is_in_flight(box, mode):
    control = Control(box, BOUNDED)
    worker = box.started()
    assert worker("stream = make('cuStreamCreate', 1); run(1000, stream)") == 0
    control.set_gate(CLOSED)
    assert worker(f"call('cuStreamBeginCapture_v2', stream, {mode})") == 0
    assert worker("{run(10, stream) for _ in range(500)}") == {0}
    control.set_gate(BOUNDED)
    assert worker("graph = make('cuGraphInstantiateWithFlags', end_capture(stream), 0); graph") > 0
    assert worker("call('cuGraphLaunch', graph, stream)") == 0
    box.observer("advance(10_000)")
    assert seconds_used(box.observer, "it") == 0.006
    until_equal(lambda: (control.activity("in_flight"), control.activity("completions")), (0, 2))


def test_a_context_can_end_and_a_process_can_fork_or_exit_with_work_in_flight(box):
    control = Control(box, OBSERVED)
    worker = box.started()
    assert worker("run(1000), call('cuCtxDestroy_v2', context)") == (0, 0)
    assert control.activity("in_flight") == 0
    assert worker("context = start(); run(1000)") == 0
    assert worker("child = os.fork() or ctypes.CDLL(None).exit(7); os.waitpid(child, 0)[1] >> 8") == 7
    assert control.activity("in_flight") == 1
    worker.process.stdin.close()
    assert worker.process.wait(90) == 0, worker.log()


def test_each_card_has_its_own_count(box):
    box.limit(f"{uuid(0)} 4Gi", f"{uuid(1)} 4Gi")
    control = Control(box, OPEN)
    assert box.started()("run(1), start(1) > 0, run(1), run(1)") == (0, True, 0, 0)
    assert control.activity_path.read_bytes()[64:192:64] == bytes([1, 2])


def test_a_process_runs_on_with_a_warning_if_its_activity_file_is_cut_short(box):
    Control(box, CLOSED).activity_path.write_bytes(b"junk")
    worker = box.started()
    assert worker("{run(1) for _ in range(100)}") == {0}
    assert "activity is damaged, so this process's GPU time is neither counted nor shared" in worker.log()


def test_a_running_process_follows_its_share_up_and_down(box):
    control = Control(box, OPEN)
    worker = box.started()
    assert worker("alloc(5000)") == REFUSED
    control.resize(8192)
    assert worker("block = alloc(5000); info()") == (8192 - 5000 - CONTEXT, 8192 - CONTEXT)
    control.resize(2048)
    assert worker("alloc(2), info(), nvml_info()[0]") == (REFUSED, (0, 2048 - CONTEXT), (2048, 0, 2048))
    assert worker("free(block), info()[0]") == (0, 2048 - CONTEXT)
