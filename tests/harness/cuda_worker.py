"""A GPU program that does as it is told: each line of its input is Python, and it prints the value.

Sizes are in MiB. A call that takes memory returns its address or handle, or minus its error.
"""

import ctypes
import os
import struct
import sys
import threading
import traceback
from ctypes import byref, c_uint64

MIB = 1 << 20
cuda = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    return getattr(cuda, name)(*(c_uint64(each) if isinstance(each, int) else each for each in arguments))


def make(name, *arguments):
    """For a call whose first argument is its result."""
    made = c_uint64()
    status = call(name, byref(made), *arguments)
    return -status if status else made.value


def packed(layout, *fields):
    return ctypes.create_string_buffer(struct.pack(layout, *fields), 256)


def start(device=0):
    status = call("cuInit", 0)
    return -status if status else make("cuCtxCreate_v2", 0, device)


def alloc(size):
    return make("cuMemAlloc_v2", int(size * MIB))


def free(address):
    return call("cuMemFree_v2", address)


def fill(size, take=alloc):
    blocks = []
    while (block := take(size)) > 0:
        blocks.append(block)
    assert block == -2, block
    return blocks


def pitched(width_bytes, height):
    return make("cuMemAllocPitch_v2", byref(c_uint64()), width_bytes, height, 4)


def shape(width, height, depth=0, flags=0):
    """Of an array of floats."""
    return packed("QQQiII", width, height, depth, 0x20, 1, flags)


def pooled(size, stream=0):
    return make("cuMemAllocAsync", int(size * MIB), stream)


def location(device):
    """Serves as the properties of a pool or of cuMemCreate. None is the host."""
    return packed("iiii", 1, 0, 2 if device is None else 1, device or 0)


def create(size, device=0):
    return make("cuMemCreate", size * MIB, location(device), 0)


def mapped(size, *handles):
    address = make("cuMemAddressReserve", size * MIB * len(handles), 0, 0, 0)
    for i, handle in enumerate(handles):
        assert call("cuMemMap", address + i * size * MIB, size * MIB, 0, handle, 0) == 0
    return address


def end_capture(stream):
    graph = c_uint64()
    status = call("cuStreamEndCapture", stream, byref(graph))
    return -status if status else graph.value


def launch(stack):
    kernel = make("cuModuleGetFunction", make("cuModuleLoadData", b"image"), stack.encode())
    return call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0)


def run(microseconds, stream=0, by="cuLaunchKernel"):
    """Launches a kernel of that length by that call."""
    kernel = make("cuModuleGetFunction", make("cuModuleLoadData", b"image"), b"work")
    length = ctypes.c_uint32(microseconds)
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(length))
    if by.startswith("cuLaunchKernelEx"):
        return call(by, packed("7IP", 1, 1, 1, 1, 1, 1, 0, stream), kernel, arguments, 0)
    if not by.startswith("cuGraphLaunch"):
        return call(by, kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0)
    captured = make("cuStreamCreate", 1)
    call("cuStreamBeginCapture_v2", captured, 0)
    run(microseconds, captured)
    return call(by, make("cuGraphInstantiateWithFlags", end_capture(captured), 0), stream)


def resolve(name, version, flags=0, resolver=None):
    found = c_uint64(1)
    assert (resolver or cuda.cuGetProcAddress_v2)(
        name.encode(), byref(found), version, c_uint64(flags), None
    ) == 0
    return found.value


def named(address):
    """The file and the export that an address is."""
    info = (ctypes.c_char_p * 4)()
    ctypes.CDLL(None).dladdr(c_uint64(address), info)
    return os.path.basename(info[0]).decode().split(".")[0], info[2].decode()


def info():
    left, total = c_uint64(), c_uint64()
    assert call("cuMemGetInfo_v2", byref(left), byref(total)) == 0
    return left.value // MIB, total.value // MIB


def nvml_device(index):
    nvml, device = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
    assert nvml.nvmlInit_v2() == nvml.nvmlDeviceGetHandleByIndex_v2(index, byref(device)) == 0
    return nvml, device


def nvml_info(index=0):
    """Total, free and used by the first call; total, reserved, free and used by the second."""
    nvml, device = nvml_device(index)
    first, second = (c_uint64 * 3)(), (c_uint64 * 5)(40 | 2 << 24)
    assert nvml.nvmlDeviceGetMemoryInfo(device, first) == nvml.nvmlDeviceGetMemoryInfo_v2(device, second) == 0
    return tuple(each // MIB for each in first), tuple(each // MIB for each in second[1:])


def share():
    return nvml_info()[0][0]


def peak(index=0):
    nvml, device = nvml_device(index)
    nvml.simgpuPeakBytes.restype = c_uint64
    return nvml.simgpuPeakBytes(device) // MIB


def microseconds_used(container, index=0):
    nvml, device = nvml_device(index)
    nvml.simgpuMicrosecondsUsed.restype = c_uint64
    return nvml.simgpuMicrosecondsUsed(device, container.encode())


def advance(microseconds):
    """From its first call on, the cards' clock moves only by this."""
    nvml_device(0)[0].simgpuAdvanceClock(c_uint64(microseconds))


def on_a_thread(work):
    results = []
    thread = threading.Thread(target=lambda: results.append(work()))
    thread.start()
    thread.join()
    return results[0]


def graph_of(size, stream):
    """One that allocates, and frees again."""
    call("cuStreamBeginCapture_v2", stream, 0)
    call("cuMemFreeAsync", pooled(size, stream), stream)
    return make("cuGraphInstantiateWithFlags", end_capture(stream), 0)


def in_threads(context, count, work):
    results = []

    def run():
        call("cuCtxSetCurrent", context)
        results.append(work())

    threads = [threading.Thread(target=run, daemon=True) for _ in range(count)]
    for thread in threads:
        thread.start()
    return threads, results


def churn(rounds):
    """Takes and frees blocks of several kinds, and returns how often it was refused."""
    refused = 0
    for _ in range(rounds):
        blocks = [alloc(0.7), alloc(96), pooled(40), alloc(200)]
        for block in blocks:
            refused += block == -2
            assert block == -2 or free(block) == 0
    return refused


def obey():
    for line in sys.stdin:
        try:
            *steps, last = line.split(";")
            exec(";".join(steps), globals())
            print(repr(eval(last.strip(), globals())), flush=True)
        except Exception:
            print(repr(RuntimeError(traceback.format_exc())), flush=True)


if __name__ == "__main__":
    if "greet" in sys.argv:
        print(repr("hello"), flush=True)
    obey()
