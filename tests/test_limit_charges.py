"""What each call is charged. The figures that are checked are the stand-in driver's, not the limiter's."""

import time

import pytest

from harness.limited import CONTEXT, FILLED, KINDS, REFUSED, ROUTES
from harness.objects import uuid

ROOM = 4096 - CONTEXT
# Without NVML's figure, a charge that is wrong is not corrected.
NO_NVML_FIGURE = {"GPUSLICE_SIM_HOST_PIDS": "1"}


@pytest.fixture
def exact(box):
    """A worker whose free memory is what the calls alone have been charged."""
    box.limit(f"{uuid(0)} 4Gi", f"{uuid(1)} 2Gi", f"context {CONTEXT}Mi")
    return box.started(**NO_NVML_FIGURE)


def charge_of(worker):
    return 4096 - worker("info()")[0]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_by_each_route_fills_the_share_and_again_after_a_release(box, kind):
    for route in ROUTES:
        for stream in ("legacy", "per-thread"):
            result = box.fill(
                f"kind={kind}", f"route={route}", f"stream={stream}", "then=repeat", **NO_NVML_FIGURE
            )
            assert result.stdout == 2 * FILLED, (route, stream)
    assert box.peak() == CONTEXT + 3328


def test_the_first_versions_of_the_calls_are_charged_too(box, exact):
    assert exact("a = make('cuMemAlloc', 2048 * MIB); a") > 0
    assert exact("make('cuMemAllocPitch', byref(c_uint64()), 1024, 2 * MIB, 4)") == REFUSED
    assert exact("make('cuArrayCreate', packed('IIiI', 32768, 16384, 0x20, 1))") == REFUSED
    assert exact("make('cuArray3DCreate', packed('IIIiII', 1024, 1024, 512, 0x20, 1, 0))") == REFUSED
    assert exact("make('cuCtxCreate', 0, 0)") > 0
    assert exact("make('cuCtxCreate_v3', 0, 0, 0, 0)") > 0
    assert exact("make('cuCtxCreate_v4', 0, 0, 0)") == exact("make('cuGreenCtxCreate', 0, 0, 0)") == REFUSED
    assert exact("call('cuMemFree', a)") == 0
    assert exact("make('cuMemGetInfo', 0) // MIB") == 4096 - box.used() == 4096 - 3 * CONTEXT


def test_rounding_and_packing_are_paid_for(box, exact):
    exact("large = [make('cuMemAlloc_v2', MIB + 1) for _ in range(200)]; 0")
    assert charge_of(exact) == box.used() == CONTEXT + 400
    exact("small = [alloc(0.7) for _ in range(200)]; [free(each) for each in large + small[::2]]")
    assert charge_of(exact) == box.used() == CONTEXT + 200
    exact("[free(each) for each in small[1::2]]")
    assert exact("blocks = fill(1); len(blocks)") == ROOM
    assert exact("free(blocks[7]); alloc(1)") > 0, "a page that is paid for has room"
    assert box.peak() == 4096


def test_padding_and_every_mipmap_level_are_paid_for_and_overflow_is_refused(box, exact):
    assert exact("pitched(1, 2 * MIB)") > 0
    assert charge_of(exact) == box.used() == CONTEXT + 1024
    assert exact("make('cuArray3DCreate_v2', shape(1, 65536))") > 0
    assert exact("make('cuMipmappedArrayCreate', shape(16384, 16384), 15)") > 0
    assert charge_of(exact) == box.used() == CONTEXT + 1024 + 4 + 1366
    for huge in (
        "make('cuMemAlloc_v2', 2**64 - 1)",
        "pitched(2**32, 2**32)",
        "pitched(2**64 - 1, 1)",
        "make('cuArray3DCreate_v2', shape(2**31, 2**31, 4))",
        "make('cuMemAllocAsync', 2**64 - 1, 0)",
        "create(2**30)",
    ):
        assert exact(huge) == REFUSED, huge
    assert (exact("alloc(0)"), exact("free(0)")) == (-1, 0)
    assert charge_of(exact) == box.peak()


def test_a_pitch_wider_than_expected_is_corrected_or_undone(box):
    worker = box.started(GPUSLICE_SIM_PITCH="1024", **NO_NVML_FIGURE)
    assert worker("pitched(1, 2 * MIB)") > 0
    assert worker("pitched(1, 2 * MIB)") == REFUSED
    assert (box.used(), charge_of(worker)) == (CONTEXT + 2048, 640 + 2048)


def test_freed_pool_memory_stays_charged_is_reusable_and_returns(box, exact):
    other = box.started(**NO_NVML_FIGURE)
    exact("pool = make('cuDeviceGetMemPool', 0); blocks = fill(500, pooled); 0")
    full = box.used()
    exact("[call('cuMemFreeAsync', each, 0) for each in blocks]; call('cuMemPoolTrimTo', pool, 0)")
    assert charge_of(other) == box.used() == full
    assert exact("blocks = fill(500, pooled); len(blocks)") == 6
    exact("[call('cuMemFreeAsync', each, 0) for each in blocks]; call('cuStreamSynchronize', 0)")
    assert charge_of(other) == box.used() == 2 * CONTEXT

    exact(
        "call('cuMemPoolSetAttribute', pool, 4, byref(c_uint64(2**63))); free(pooled(2048)); "
        "call('cuCtxSynchronize')"
    )
    assert other("alloc(2048)") == REFUSED
    assert exact("a = alloc(2048); a") > 0, "the pool is trimmed before its own process is refused"
    exact("free(a); free(pooled(64)); call('cuMemPoolTrimTo', pool, 0)")
    assert charge_of(other) == box.used() == 2 * CONTEXT
    assert box.peak() <= 4096


def test_a_pool_is_charged_to_its_own_place_and_until_its_last_block_goes(box, exact):
    exact("take = lambda pool, size: make('cuMemAllocFromPoolAsync', size * MIB, pool, 0); 0")
    assert exact("take(make('cuMemPoolCreate', location(None)), 9000)") > 0
    assert exact("take(make('cuDeviceGetDefaultMemPool', 1), 3000)") == REFUSED
    exact(
        "pool = make('cuMemPoolCreate', location(0)); block = take(pool, 1000); "
        "call('cuMemPoolDestroy', pool)"
    )
    assert charge_of(exact) == box.used() == CONTEXT + 1024
    exact("free(block)")
    assert charge_of(exact) == box.used() == CONTEXT


def test_virtual_memory_is_charged_until_its_last_handle_and_mapping_are_gone(box, exact):
    def expect(line, held):
        assert exact(line) == 0
        assert charge_of(exact) == box.used() == CONTEXT + held

    expect(
        "a, b = create(1024), create(1024); at = mapped(1024, a, b); "
        "call('cuMemRelease', a) + call('cuMemRelease', b)",
        2048,
    )
    expect(
        "again = make('cuMemRetainAllocationHandle', at + 1500 * MIB); call('cuMemUnmap', at, 2048 * MIB)",
        1024,
    )
    expect(
        "group = make('cuMulticastCreate', 0); "
        "call('cuMulticastBindMem', group, 0, again, 0, 2 * MIB, 0) + call('cuMemRelease', again)",
        1024,
    )
    expect("call('cuMulticastUnbind', group, 0, 0, 2 * MIB)", 0)
    expect(
        "array = make('cuArray3DCreate_v2', shape(16384, 16384, flags=0x80)); tiles = create(1024); 0", 1024
    )
    expect(
        "call('cuMemMapArrayAsync', packed('iQ40xiiQ', 0, array, 1, 0, tiles), 1, 0)"
        " + call('cuMemRelease', tiles)",
        1024,
    )
    expect("call('cuArrayDestroy', array)", 0)
    assert exact("create(9000, None)") > 0
    assert (exact("create(2048, 1) > 0"), exact("create(2, 1)")) == (True, REFUSED)
    assert (box.used(0), box.used(1), charge_of(exact)) == (CONTEXT, 2048, CONTEXT)


def test_a_captured_allocation_is_charged_once_and_no_capture_is_ruined(box, exact):
    exact("side = make('cuStreamCreate', 1); stream = make('cuStreamCreate', 1); free(pooled(64, side))")
    exact(
        "call('cuStreamBeginCapture_v2', stream, 0); "
        "[call('cuMemFreeAsync', pooled(2000, stream), stream) for _ in range(3)]"
    )
    assert exact("small = [pooled(1, side) for _ in range(200)]; min(small)") > 0
    assert exact("pooled(4000, side)") == exact("alloc(4000)") == REFUSED
    assert (
        exact(
            "[call('cuMemFreeAsync', each, side) for each in small]; info(); "
            "call('cuStreamSynchronize', side)"
        )
        == 0
    )
    assert exact("graph = end_capture(stream); graph") > 0
    exact("executable = make('cuGraphInstantiateWithFlags', graph, 0); 0")
    assert charge_of(exact) == box.used() == CONTEXT
    assert exact("{call('cuGraphLaunch', executable, stream) for _ in range(100)}") == {0}
    exact("call('cuGraphExecDestroy', executable)")
    assert charge_of(exact) == box.used() == CONTEXT + 2016
    assert exact("a = alloc(3000); a") > 0, "graph memory is trimmed before a refusal"
    assert exact("make('cuGraphInstantiateWithParams', graph, packed('QQ', 2, stream))") == REFUSED
    assert exact("call('cuGraphUpload', make('cuGraphInstantiate_v2', graph, 0, 0, 0), stream)") == -REFUSED
    assert box.peak() <= 4096


@pytest.mark.parametrize(
    ("begin", "end"),
    [
        ("make('cuCtxCreate_v2', 0, 0)", "call('cuCtxDestroy_v2', second)"),
        (
            "make('cuCtxCreate_v2', 0, 0)",
            "make('cuCtxAttach', 0); call('cuCtxDetach', second); assert info()[0] < 2000; "
            "call('cuCtxDetach', second)",
        ),
        ("make('cuDevicePrimaryCtxRetain', 0)", "call('cuDevicePrimaryCtxReset_v2', 0)"),
        (
            "[make('cuDevicePrimaryCtxRetain', 0) for _ in 'ab'][0]",
            "call('cuDevicePrimaryCtxRelease_v2', 0); assert info()[0] < 2000; "
            "call('cuDevicePrimaryCtxRelease_v2', 0)",
        ),
    ],
    ids=["destroy", "detach", "reset", "release"],
)
def test_a_context_ends_with_its_own_memory_but_not_with_pools_or_virtual_memory(box, exact, begin, end):
    exact(f"alloc(100); second = {begin}; call('cuCtxSetCurrent', second)")
    exact(
        "alloc(1000); alloc(0.1); make('cuArray3DCreate_v2', shape(4096, 4096)); pooled(64); "
        "create(200); call('cuCtxSetLimit', 0, 2048)"
    )
    assert charge_of(exact) == box.used() == 2 * CONTEXT + 100 + 1000 + 2 + 64 + 64 + 200 + 264
    assert exact(end) == 0
    exact("call('cuCtxSetCurrent', context)")
    assert charge_of(exact) == box.used() == CONTEXT + 100 + 64 + 200


def test_imports_and_failures_change_nothing_and_unknown_frees_reach_the_driver(box, exact):
    exact("a = alloc(1000); mapped(2, make('cuMemImportFromShareableHandle', 0, 1))")
    assert exact("free(make('cuIpcOpenMemHandle_v2', 0))") == 0
    assert exact("free(12345)") == 1
    for failing in ("alloc(100)", "alloc(0.1)", "pooled(100)", "-free(a)"):
        assert exact(f"call('simgpuFailNextCall', 700); {failing}") == -700
    assert charge_of(exact) == box.used() == CONTEXT + 1000
    exact("free(a)")
    assert charge_of(exact) == CONTEXT


def test_a_raised_stack_limit_is_charged_and_can_be_refused(box, exact):
    assert exact("call('cuCtxSetLimit', 0, 16 * 1024)") == -REFUSED
    assert exact("call('cuCtxSetLimit', 0, 8 * 1024)") == 0
    assert charge_of(exact) == box.peak() == CONTEXT + 1848
    exact("call('cuCtxSetLimit', 0, 1024)")
    assert charge_of(exact) == box.used() == CONTEXT


def test_memory_that_no_call_shows_is_found_through_nvml(box):
    worker, other = box.started(), box.started()
    assert charge_of(worker) == 2 * CONTEXT, "not the 640 MiB that a context is first charged"
    assert worker("launch('8Ki')") == 0
    assert other("len(fill(100))") == (4096 - 2 * CONTEXT - 1848) // 100, (
        "though the process that grew is idle"
    )
    assert worker("alloc(100)") == REFUSED
    assert box.peak() <= 4096


@pytest.mark.parametrize(
    ("model", "charge"),
    [("T4", 192), ("L4", 286), ("A10", 328), ("V100", 432), ("A100", 544), ("H200", 640), ("B200", 704)],
)
def test_without_nvml_the_charge_for_a_context_follows_the_card_and_covers_it(box, model, charge):
    cards = {"GPUSLICE_SIM_CARDS": f"NVIDIA {model}:16Gi"}
    assert charge_of(box.started(**cards, **NO_NVML_FIGURE)) == charge
    assert charge - 128 < box.used() < charge


def test_512_mib_start_cuda_on_a_t4_and_a_share_that_cannot_is_told_so(box):
    box.limit(f"{uuid(0)} 512Mi")
    for meter in ({}, NO_NVML_FIGURE):
        result = box.fill(GPUSLICE_SIM_CARDS="T4:16Gi", **meter)
        assert result.stdout == "got 256 MiB on a card of 512 MiB, then CUDA_ERROR_OUT_OF_MEMORY\n"
    small = box.worker()
    assert small("start()") == REFUSED
    assert "refused 640 MiB of GPU memory for a CUDA context" in small.log()
    assert "share is 512 MiB, of which 0 are in use" in small.log()


@pytest.mark.parametrize("meter", [{}, NO_NVML_FIGURE], ids=["measured", "estimated"])
@pytest.mark.parametrize("share", [1024, 4096])
def test_vllms_check_passes_and_what_it_then_takes_fits(box, share, meter):
    box.limit(f"{uuid(0)} {share}Mi")
    worker = box.started(**meter)
    free, total = worker("info()")
    assert free == total > share - 650
    assert worker(f"alloc({total * 0.92})") > 0


def test_the_total_stays_as_it_was_first_told_so_that_later_growth_shows_as_use(box):
    worker = box.started()
    assert worker("launch('2Ki'); info()") == (ROOM - 264, ROOM - 264)
    assert worker("launch('3Ki'); info()") == (ROOM - 528, ROOM - 264)


@pytest.mark.parametrize("driver", [{}, {"GPUSLICE_SIM_POOLS_NEVER_REMAP": "1"}], ids=["remaps", "does-not"])
@pytest.mark.parametrize("take", ["pooled", "alloc"])
def test_memory_that_a_pool_has_just_freed_is_not_refused(box, driver, take):
    box.limit(f"{uuid(0)} 6Gi")
    worker = box.started(**driver)
    assert worker(f"call('cuMemFreeAsync', pooled(3072), 0); {take}(3584)") > 0
    assert (box.used(), worker.log()) == (CONTEXT + 3584, "")
    assert worker(f"{take}(3072)") == REFUSED


def test_green_contexts_are_views_of_the_primary_context(box):
    worker = box.worker(**NO_NVML_FIGURE)
    worker("call('cuInit', 0); greens = [make('cuGreenCtxCreate', 0, 0, 1) for _ in range(9)]; 0")
    assert worker("min(greens)") > 0
    worker("call('cuCtxSetCurrent', make('cuCtxFromGreenCtx', greens[0])); alloc(1000)")
    worker(
        "call('cuCtxSetCurrent', make('cuCtxFromGreenCtx', greens[1])); call('cuGreenCtxDestroy', greens[0])"
    )
    assert (charge_of(worker), box.used()) == (640 + 1000, CONTEXT + 1000)
    worker("[call('cuGreenCtxDestroy', each) for each in greens[1:]]")
    assert (box.worker()("nvml_info()")[0][2], box.used()) == (0, 0)


def test_managed_memory_can_be_left_uncharged(box):
    box.limit(f"{uuid(0)} 4Gi", "managed ignore")
    worker = box.started(**NO_NVML_FIGURE)
    assert worker("a = make('cuMemAllocManaged', 8192 * MIB, 1); a") > 0
    assert (worker("free(a)"), worker("alloc(8192)")) == (0, REFUSED)
    worker("pool = make('cuMemPoolCreate', packed('iiii', 2, 0, 1, 0)); 0")  # Managed, on card 0.
    assert worker("make('cuMemAllocFromPoolAsync', 8192 * MIB, pool, 0)") > 0


def test_a_capture_ends_with_its_context(box, exact):
    exact("second = make('cuCtxCreate_v2', 0, 0); stream = make('cuStreamCreate', 1); 0")
    assert exact("call('cuStreamBeginCapture_v2', stream, 0), call('cuCtxDestroy_v2', second)") == (0, 0)
    exact("call('cuMemFreeAsync', pooled(3000), 0); call('cuStreamSynchronize', 0)")
    assert charge_of(exact) == box.used() == CONTEXT, "the pool is read again, which a capture forbids"


def test_a_capture_of_cuda_13_3_is_not_ruined_and_a_newer_driver_is_named_once(box):
    worker = box.started(GPUSLICE_SIM_CUDA_VERSION="13030")
    worker("stream = make('cuStreamCreate', 1); free(pooled(64)); call('cuInit', 0)")
    assert worker("call('cuStreamBeginRecaptureToGraph', stream, 0, 0, 0, 0)") == 0
    assert worker("info(); end_capture(stream)") > 0
    (line,) = worker.log().splitlines()
    assert "this driver is for CUDA 13.3, and gpuslice knows the calls of 13.2" in line


def test_a_slow_nvml_is_not_asked_at_each_step_of_growth(box):
    worker = box.started(GPUSLICE_SIM_QUERY_MICROSECONDS="50000")
    queries = "ctypes.CDLL('libnvidia-ml.so.1').simgpuProcessQueries()"
    before, started = worker(queries), time.monotonic()
    assert worker("min(create(20) for _ in range(150))") > 0
    earned = (time.monotonic() - started) / 100 / 0.05
    assert worker(queries) - before <= 1 + 3000 // 256 + earned


def test_nvml_is_started_again_after_the_program_has_shut_it_down_too_often(box):
    worker = box.started()
    worker("nvml, _ = nvml_device(0); [nvml.nvmlShutdown() for _ in range(3)]; launch('8Ki')")
    assert charge_of(worker) == box.used() == CONTEXT + 1848


def test_observing_refuses_nothing_and_changes_no_figure(box):
    box.limit(f"{uuid(0)} 4Gi", "mode observe")
    worker = box.started()
    assert worker("len(fill(1024))") == 15
    assert worker("info()") == (16384 - 15 * 1024 - CONTEXT, 16384)
    assert worker("nvml_info()") == box.observer("nvml_info()")
    assert worker.log() == ""
