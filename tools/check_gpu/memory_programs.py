"""The programs that the checks of the memory limit run, each in a process of its own."""

import contextlib
import ctypes
import ctypes.util
import importlib
import json
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .rig import MIB, report, start_cuda

BLOCK = 128 * MIB


@dataclass
class Workload:
    """`take` returns a block, or raises when it is refused. `tidy` frees the blocks that were dropped."""

    version: str
    total: int
    take: Callable[[], object]
    tidy: Callable[[], object] = lambda: None


def by_calls(version: str, allocate: Any, free: Any) -> Workload:
    taken: list[ctypes.c_void_p] = []

    def take() -> object:
        address = ctypes.c_void_p()
        status = allocate(ctypes.byref(address), ctypes.c_size_t(BLOCK))
        if status != 0:
            raise MemoryError("out of memory" if status == 2 else f"error {status}")
        taken.append(address)
        return address

    def tidy() -> None:
        while taken:
            free(taken.pop())

    return Workload(version, driver_total(), take, tidy)


def driver() -> Workload:
    cuda, version = start_cuda(), ctypes.c_int()
    cuda.cuDriverGetVersion(ctypes.byref(version))
    return by_calls(str(version.value), cuda.cuMemAlloc_v2, cuda.cuMemFree_v2)


def runtime() -> Workload:
    folders = [
        Path("/usr/local/cuda/lib64"),
        *(lib for at in sys.path for lib in Path(at).glob("nvidia/*/lib")),
    ]
    files = (str(file) for folder in folders for file in sorted(folder.glob("libcudart.so.*")))
    name = ctypes.util.find_library("cudart") or next(files, None)
    if name is None:
        raise ModuleNotFoundError
    cuda = ctypes.CDLL(name)
    if cuda.cudaFree(None) != 0:
        raise RuntimeError("CUDA did not start")
    return by_calls(Path(name).name, cuda.cudaMalloc, cuda.cudaFree)


def pytorch() -> Workload:
    torch = importlib.import_module("torch")
    square = torch.ones(512, 512, device="cuda")
    (square @ square).sum().item()
    total = torch.cuda.get_device_properties(0).total_memory
    return Workload(
        torch.__version__, total, lambda: torch.ones(BLOCK // 4, device="cuda"), torch.cuda.empty_cache
    )


def jax() -> Workload:
    module = importlib.import_module("jax")
    numpy = importlib.import_module("jax.numpy")
    module.devices("gpu")
    return Workload(module.__version__, driver_total(), lambda: numpy.ones(BLOCK // 4).block_until_ready())


def driver_total() -> int:
    total = ctypes.c_size_t()
    ctypes.CDLL("libcuda.so.1").cuDeviceTotalMem_v2(ctypes.byref(total), 0)
    return total.value


def cupy() -> Workload:
    module = importlib.import_module("cupy")
    total = module.cuda.runtime.getDeviceProperties(0)["totalGlobalMem"]
    tidy = module.get_default_memory_pool().free_all_blocks
    return Workload(module.__version__, total, lambda: module.ones(BLOCK, dtype="uint8"), tidy)


WORKLOADS: dict[str, tuple[Callable[[], Workload], dict[str, str]]] = {
    "CUDA driver": (driver, {}),
    "CUDA runtime": (runtime, {}),
    "PyTorch": (pytorch, {}),
    "PyTorch, expandable": (pytorch, {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}),
    "PyTorch, async": (pytorch, {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}),
    "JAX": (jax, {}),
    "CuPy": (cupy, {}),
}


def fill_the_share(name: str, share: int) -> None:
    workload = WORKLOADS[name][0]()
    blocks: list[object] = []
    refusal = ""
    try:
        while len(blocks) * BLOCK <= share + 4 * BLOCK:
            blocks.append(workload.take())
    except Exception as error:  # Each framework has its own.
        refusal = f"{type(error).__name__}: {error}"
    met = {
        "version": workload.version,
        "total": workload.total,
        "got": len(blocks) * BLOCK,
        "refusal": refusal,
    }
    report(met)
    blocks.clear()
    workload.tidy()
    workload.take()


def figures_of(cuda: Any) -> dict[str, int]:
    free, total, processors, threads = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_int(), ctypes.c_int()
    cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    cuda.cuDeviceGetAttribute(ctypes.byref(processors), 16, 0)
    cuda.cuDeviceGetAttribute(ctypes.byref(threads), 39, 0)
    return {"free": free.value, "total": total.value, "threads": processors.value * threads.value}


def allocates(cuda: Any, size: int) -> bool:
    return bool(cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(size)) == 0)


def only_start(_: int) -> None:
    report(figures_of(start_cuda()))


def start_on_a_thread(share: int) -> None:
    threading.Thread(target=only_start, args=[share]).start()


def leave_an_orphan(share: int) -> None:
    cuda = start_cuda()
    took = allocates(cuda, share // 2)
    parent = os.getpid()
    if os.fork() == 0:
        while os.getppid() == parent:
            time.sleep(0.01)
        report(took)
    os._exit(0)


def reuse_a_pool(share: int) -> None:
    cuda, address = start_cuda(), ctypes.c_void_p()
    room = figures_of(cuda)["free"]
    first = cuda.cuMemAllocAsync(ctypes.byref(address), ctypes.c_size_t(room * 6 // 10), None)
    cuda.cuMemFreeAsync(address, None)
    report([first, cuda.cuMemAllocAsync(ctypes.byref(address), ctypes.c_size_t(room * 7 // 10), None)])


def size_as_vllm_does(_: int) -> None:
    with contextlib.suppress(ModuleNotFoundError):
        pytorch()
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    cuda.cuCtxGetCurrent(ctypes.byref(context))
    met = figures_of(cuda if context else start_cuda())
    report(met | {"took": allocates(cuda, int(met["total"] * 0.92))})


@contextlib.contextmanager
def small_vllm(captures_graphs: bool) -> Iterator[Callable[[], object]]:
    """Gives a function that serves one request. The weights are random, so that nothing is downloaded."""
    os.environ.update(HF_HUB_OFFLINE="1", VLLM_NO_USAGE_STATS="1")
    vllm = importlib.import_module("vllm")
    shape = {"hidden_size": 512, "intermediate_size": 1024, "num_attention_heads": 8, "num_hidden_layers": 2}
    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "max_position_embeddings": 512}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config | shape))
        model = vllm.LLM(
            folder,
            load_format="dummy",
            skip_tokenizer_init=True,
            dtype="half",
            enforce_eager=not captures_graphs,
        )
        sampling = vllm.SamplingParams(max_tokens=8, detokenize=False)
        yield lambda: model.generate([{"prompt_token_ids": [1, 2, 3]}], sampling, use_tqdm=False)


def run_vllm(_: int) -> None:
    with small_vllm(captures_graphs=False) as generate:
        generate()
        report(importlib.import_module("vllm").__version__)


def open_one_card(_: int) -> None:
    """As the agent does for the other cards while one is to be reset."""
    nvml, device, events = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    no_attach, xids = 2, ctypes.c_ulonglong(8)
    status = (
        nvml.nvmlInitWithFlags(no_attach)
        or nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device))
        or nvml.nvmlEventSetCreate(ctypes.byref(events))
        or nvml.nvmlDeviceRegisterEvents(device, xids, events)
    )
    files = {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
    report([status, sorted(file for file in files if re.fullmatch(r"/dev/nvidia\d+", file))])


PROGRAMS: dict[str, Callable[[int], None]] = {
    each.__name__: each
    for each in (
        only_start,
        start_on_a_thread,
        leave_an_orphan,
        reuse_a_pool,
        size_as_vllm_does,
        run_vllm,
        open_one_card,
    )
}
