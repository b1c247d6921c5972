"""One share for all of a container's processes, whatever becomes of them."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import signal
import struct
import subprocess

import pytest

from harness.cluster import ROOT, tool
from harness.limited import COMPILER, CONTEXT, DRIVER, REFUSED, Container
from harness.objects import uuid
from harness.waiting import until, until_equal


def test_the_first_exits_the_second_sweeps_and_the_third_is_still_counted(box):
    first, second, third = (box.started() for _ in range(3))
    assert first("alloc(1500)") > 0
    assert third("alloc(500)") > 0
    assert second("alloc(2000)") == REFUSED
    first.kill()
    assert second("alloc(2000)") > 0
    assert third("alloc(400)") > 0
    assert second("alloc(400)") == REFUSED
    assert box.peak() == box.used() == 2 * CONTEXT + 2900


def test_a_full_slot_table_fails_clearly(box):
    with (box.folder / "ledger").open("r+") as ledger:
        fcntl.fcntl(ledger, fcntl.F_OFD_SETLK, struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 1024, 0))
        worker = box.worker()
        assert worker("start()") == -800
    assert "has no free slot: 1024 processes use the GPU" in worker.log()
    assert worker("start()") > 0


def test_threads_and_processes_race_for_the_last_bytes(box):
    workers = [box.started() for _ in range(4)]
    assert workers[0]("alloc(1700)") > 0
    for worker in workers:
        worker.tell(
            "threads, refused = in_threads(context, 4, lambda: churn(1500)); "
            "[each.join() for each in threads]; refused"
        )
    refusals = [worker.answer() for worker in workers]
    assert [len(each) for each in refusals] == [4] * 4
    assert sum(map(sum, refusals)) > 0
    assert 3900 < box.peak() <= 4096

    for worker in workers:
        worker("call('cuCtxSynchronize')")
    for worker in workers:
        worker.tell("len(fill(2))")
    got = sum(worker.answer() for worker in workers) + workers[0]("len(fill(2))")
    assert 4 * CONTEXT + 1700 + 2 * got == box.used() == box.peak() == 4096


def test_a_process_stopped_or_killed_anywhere_blocks_nobody_and_only_the_dead_lose_their_charge(box):
    survivor = box.started()
    assert survivor("alloc(1000)") > 0
    for _ in range(8):
        victim = box.started()
        victim("alloc(500); in_threads(context, 2, lambda: churn(10**9)); 0")
        for _ in range(25):
            victim.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, victim.process.pid, os.WSTOPPED)
            assert survivor("blocks = fill(100); 0") == 0
            assert 4096 - 100 - 2 * 232 <= box.used() <= 4096, "less what its two threads had reserved"
            survivor("[free(each) for each in blocks]")
            victim.process.send_signal(signal.SIGCONT)
            victim("0")
        victim.kill()
        assert survivor("info()")[0] == 4096 - CONTEXT - 1000


@pytest.mark.native
def test_a_process_killed_after_any_instruction_leaves_the_usage_file_sound(box, tmp_path):
    """A kill leaves the file as it is and drops the lock, which is what a copy of the file has."""
    program = tmp_path / "stepped"
    tool(
        COMPILER,
        ROOT / "tests/programs/stepped.c",
        "-Wl,--no-as-needed",
        *DRIVER.glob("*.so.1"),
        "-o",
        program,
    )
    survivor, dead = box.started(), [box.started() for _ in range(2)]
    for each in dead:
        each.kill()  # The program takes one's slot, and sweeps the other's.
    (tmp_path / "afterlife").mkdir()
    afterlife = Container(tmp_path / "afterlife", box.cleanup)
    reader = afterlife.worker()

    victim = subprocess.Popen([program], env=box.inside)
    box.cleanup.callback(victim.kill)
    ptrace, single_step, held = ctypes.CDLL(None).ptrace, 9, set()
    with (
        (box.folder / "ledger").open("rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as ledger,
    ):
        (afterlife.folder / "ledger").write_bytes(ledger)
        before = ledger[:4096]
        while os.WIFSTOPPED(status := os.waitpid(victim.pid, 0)[1]):
            if ledger[:4096] != before:
                with (afterlife.folder / "ledger").open("r+b") as copy:
                    copy.write(ledger)
                assert reader("nvml_info()")[0] == (4096, 4096, 0)
                assert survivor("free(alloc(100))") == 0
                held.add(box.used() - CONTEXT)
                assert survivor("info()")[0] <= 4096 - box.used()
                before = ledger[:4096]
            assert ptrace(single_step, victim.pid, None, None) == 0
    assert status == 0
    assert held == {0, CONTEXT, CONTEXT + 1024}


def test_a_restart_is_clean_although_the_pid_is_the_same(box):
    worker = box.started()
    assert worker("alloc(3000)") > 0
    pid = worker("os.getpid()")
    assert worker("os.execv(sys.executable, [sys.executable, '-S', __file__, 'greet'])") == "hello"
    assert (worker("os.getpid()"), worker("start(); info()")) == (pid, (4096 - CONTEXT,) * 2)


def test_fork_and_closing_every_descriptor_leave_the_sum_right(box):
    parent, watcher = box.started(), box.started()
    parent("mine = alloc(1000); os.closerange(3, 4096); stop = []; 0")
    parent("threads, _ = in_threads(context, 2, lambda: [free(alloc(2)) for _ in iter(stop.__len__, 1)]); 0")
    # A child cannot free its parent's block, and is charged for its own.
    child = "os._exit(start() > 0 and free(mine) == 1 and alloc(1000) > 0 and alloc(1000) == -2)"
    for _ in range(30):
        assert parent(f"pid = os.fork(); pid or {child}; os.waitpid(pid, 0)[1] >> 8") == 1
    parent("stop.append(1); [each.join() for each in threads]")
    assert watcher("info()")[0] == 4096 - box.used() == 4096 - 2 * CONTEXT - 1000


@pytest.mark.parametrize("driver", ["530", "580"])
def test_a_forked_child_keeps_its_dead_parents_memory_charged(box, driver):
    parent, heir = box.started(GPUSLICE_SIM_DRIVER=driver), box.started(GPUSLICE_SIM_DRIVER=driver)
    orphan = parent("alloc(2500); pid = os.fork(); pid or threading.Event().wait(); pid")
    with contextlib.ExitStack() as stack:
        stack.callback(os.kill, orphan, signal.SIGKILL)
        parent.kill()
        assert box.used() == 2 * CONTEXT + 2500
        assert heir("alloc(2500)") == REFUSED
    until(lambda: heir("alloc(2500)") > 0)


@pytest.mark.parametrize(
    "driver",
    [{"GPUSLICE_SIM_DRIVER": "550"}, {"GPUSLICE_SIM_ENTRIES_PER_PROCESS": "2"}],
    ids=["thread", "twice"],
)
def test_use_is_right_where_nvml_lists_a_thread_or_a_process_twice(box, driver):
    worker, other = box.worker(**driver), box.started(**driver)
    assert worker("call('cuCtxSetCurrent', on_a_thread(start)); launch('8Ki')") == 0
    assert other("info()")[0] == worker("info()")[0] == 4096 - box.used() == 4096 - 2 * CONTEXT - 1848


@pytest.mark.parametrize(
    "waiting_call",
    [
        "call('cuMemUnmap', at, 64 * MIB)",
        "call('cuMemRelease', spare)",
        "min(create(64), 0)",
        "mapped(64, spare) * 0",
        "call('cuCtxSetLimit', 0, 2048)",
        "min(pooled(64), 0)",
        "call('cuMemPoolDestroy', pool)",
        "call('cuGraphLaunch', graph, stream)",
        "call('cuGraphExecDestroy', graph)",
        "min(alloc(3000), 0)",  # It fits only once the pool has been trimmed.
    ],
)
def test_a_call_that_waits_for_one_card_holds_up_no_thread_on_another(box, waiting_call):
    box.limit(f"{uuid(0)} 4Gi", f"{uuid(1)} 4Gi")
    worker = box.started()
    worker(
        "at = mapped(64, create(64)); spare = create(64); pool = make('cuMemPoolCreate', location(0)); "
        "stream = make('cuStreamCreate', 1); graph = graph_of(64, stream); "
        "call('cuMemFreeAsync', pooled(1024), 0); call('cuStreamWaitValue32_v2', 0, 4096, 1, 0); start(1)"
    )
    worker(f"(thread,), results = in_threads(context, 1, lambda: {waiting_call}); 0")
    until_equal(lambda: worker("cuda.simgpuWaitingThreads()"), 1)
    # The other half of the collective.
    assert worker("min(alloc(64), pooled(64), create(64, 1))") > 0
    worker("call('cuStreamSynchronize', 0); call('cuStreamWriteValue32_v2', 0, 4096, 1, 0)")
    assert worker("thread.join(); results") == [0]
    assert worker("call('cuCtxSetCurrent', context); info()")[0] == 4096 - box.used()


def test_observing_with_an_unusable_ledger_refuses_nothing_in_any_thread(box):
    box.limit(f"{uuid(0)} 1Gi", "mode observe")
    (box.folder / "ledger").unlink()
    worker = box.started()
    box.limit("broken now, and never read again")
    assert (
        worker(
            "threads, refused = in_threads(context, 4, lambda: churn(200)); "
            "[each.join() for each in threads]; refused"
        )
        == [0] * 4
    )


def test_two_cards_keep_their_own_limits_however_they_are_numbered(box):
    box.limit(f"{uuid(1)} 8Gi", f"{uuid(0)} 2Gi")
    for visible, totals in (
        ("1,0", [8192, 2048]),
        ("1", [8192]),
        (f"{uuid(1)},{uuid(0)}", [8192, 2048]),
        ("0,1", [2048, 8192]),
    ):
        worker = box.worker(CUDA_VISIBLE_DEVICES=visible)
        for device, total in enumerate(totals):
            assert worker(f"start({device}); fill(8); info()") == (0, total - CONTEXT)
        worker.kill()
    assert (box.peak(0), box.peak(1)) == (2048, 8192)


def test_a_card_that_the_container_was_not_given_is_refused(box):
    worker = box.worker()
    assert worker("start(1)") == worker("create(2, 1)") == REFUSED
    assert "a card that this container was not given" in worker.log()
    assert box.peak(1) == 0


def test_cuda_and_nvml_agree(box):
    worker, smi = box.started(), box.worker()

    def expect(free):
        assert worker("info()") == (free, 4096 - CONTEXT)
        for each in (worker, smi):
            assert each("nvml_info()") == ((4096, free, 4096 - free), (4096, 0, free, 4096 - free))

    worker("alloc(1000); 0")
    expect(4096 - CONTEXT - 1000)
    assert worker("make('cuDeviceTotalMem_v2', 0) // MIB") == 4096
    neighbour = box.started(limited=False)
    neighbour("alloc(14000); 0")
    expect(16384 - 2 * CONTEXT - 15000)
    neighbour.kill()
    worker("launch('16Ki')")
    assert smi("nvml_info()")[0] == (4096, 0, 4096), "over the limit, before the process itself knows"
    expect(0)


def test_a_program_for_gpushare_sees_the_real_total_with_free_capped(box):
    box.limit(f"{uuid(0)} 4Gi", "total card")
    worker = box.started()
    free = 4096 - CONTEXT
    assert worker("info()") == (free, 16384)
    assert worker("nvml_info()") == ((16999, free, 16999 - free), (16999, 615, free, 16384 - free))
    assert worker("alloc(4000)") == REFUSED
