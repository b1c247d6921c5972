"""How the library gets into a program's path, and that it does no harm where there is no GPU."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.chart import packaged
from harness.cluster import ROOT, tool
from harness.limited import BUILD, COMPILER, DRIVER, FILLED, LIBRARY
from harness.objects import uuid

INTERPOSER = ROOT / "tests/programs/interposer.c"


def test_the_resolver_gives_the_drivers_own_choice_of_version_and_twin(box):
    worker = box.worker()
    ours, drivers = "libgpuslice-limit", "libcuda"
    for lookup, wanted in {
        "'cuMemAlloc', 2000": (ours, "cuMemAlloc"),
        "'cuMemAlloc', 3020, 2": (ours, "cuMemAlloc_v2"),
        "'cuCtxCreate', 3020": (ours, "cuCtxCreate_v2"),
        "'cuCtxCreate', 11040": (ours, "cuCtxCreate_v3"),
        "'cuCtxCreate', 12050": (ours, "cuCtxCreate_v4"),
        "'cuMemAllocAsync', 11020, 1": (ours, "cuMemAllocAsync"),
        "'cuMemAllocAsync', 11020, 2": (ours, "cuMemAllocAsync_ptsz"),
        "'cuStreamBeginCapture', 10010, 2": (ours, "cuStreamBeginCapture_v2_ptsz"),
        "'cuGetProcAddress', 11030": (ours, "cuGetProcAddress"),
        "'cuGetProcAddress', 12000": (ours, "cuGetProcAddress_v2"),
        "'cuMemAlloc', 12000, 0, cuda.cuGetProcAddress": (ours, "cuMemAlloc_v2"),
        "'cuDeviceGetName', 12000": (drivers, "cuDeviceGetName"),
    }.items():
        assert worker(f"named(resolve({lookup}))") == wanted
    assert worker("resolve('', 0), resolve('cuNoSuchCall', 12000), resolve('cuMemGetMemPool', 13000)") == (
        0,
        0,
        0,
    )
    assert worker("hasattr(cuda, 'cuMemGetMemPool')") is False, "hooked, but this driver lacks it"
    assert worker.log() == ""


@pytest.mark.parametrize("call", ["cuMemAllocSomehow", "cuMemGetInfo_v3"])
def test_a_new_allocating_call_or_version_fails_the_scan(tmp_path, call):
    cache = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))
    header = tmp_path / "cuda.h"
    header.write_text(
        f'#include "{cache["CUDA_INCLUDE_DIR"]}/cuda.h"\nCUresult CUDAAPI {call}(size_t size);\n'
    )
    values = {
        "COMPILER": COMPILER,
        "NM": cache["CMAKE_NM"],
        "HEADER": header,
        "LIBRARY": LIBRARY,
        "EXEMPT": "src/limiter/exempt.txt",
    }
    result = tool(
        "cmake",
        *(f"-D{name}={value}" for name, value in values.items()),
        "-P",
        "cmake/scan_header.cmake",
        check=False,
    )
    assert result.returncode == 1
    assert f"could pass the memory limit: {call}." in " ".join(result.stderr.split())


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_rtld_next_and_dlerror_behave_as_without_it(box, tmp_path, level):
    other, program = tmp_path / "other.so", tmp_path / "program"
    tool(COMPILER, level, "-shared", "-fPIC", "-DAS_LIBRARY", INTERPOSER, "-o", other, "-ldl")
    tool(COMPILER, level, INTERPOSER, "-o", program, "-ldl")

    def output(*preloads):
        return subprocess.run(
            [program],
            env={"LD_PRELOAD": " ".join(map(str, preloads))},
            capture_output=True,
            text=True,
            check=True,
        ).stdout

    assert output(other).startswith(
        "1000000001\nputs: found, no error\n"
        "no_such_function: missing, no_such_function\ncuInit: missing, cuInit\n"
    )
    assert output(LIBRARY, other) == output(other, LIBRARY) == output(other)


def test_it_needs_only_libc_2_17_and_exports_only_hooks():
    dynamic = tool("x86_64-conda-linux-gnu-readelf", "-d", LIBRARY).stdout
    assert re.findall(r"\((?:NEEDED|RPATH|RUNPATH)\).*\[(.*)\]", dynamic) == ["libc.so.6"]
    symbols = tool("x86_64-conda-linux-gnu-nm", "-D", LIBRARY).stdout
    assert set(re.findall(r"GLIBC_([\d.]+)", symbols)) <= {"2.2.5", "2.3.2", "2.3.4", "2.4", "2.14", "2.17"}
    exports = re.findall(r" [TWDBV] (\S+)", symbols)
    assert [name for name in exports if not re.match("cu[A-Z]", name)] == [
        "dlsym",
        "nvmlDeviceGetMemoryInfo",
        "nvmlDeviceGetMemoryInfo_v2",
    ]
    assert not re.search(r" U (pthread_create|signal|sigaction|umask|exit)\b", symbols)


@pytest.mark.native
def test_programs_run_unchanged_on_glibc_2_17_on_this_machines_and_on_musl(box, tmp_path):
    def run(*command, **variables):
        result = subprocess.run(command, env=variables, capture_output=True, text=True)
        return result.returncode, result.stdout, result.stderr

    preload = {"LD_PRELOAD": str(LIBRARY)}
    assert run("/bin/sh", "-c", "echo $(echo a | cat)", **preload) == (0, "a\n", "")

    old = Path(tool(COMPILER, "-print-sysroot").stdout.strip()) / "lib64"
    on_old = tmp_path / "fill"
    tool(
        "patchelf",
        "--set-interpreter",
        old / "ld-2.17.so",
        "--force-rpath",
        "--set-rpath",
        f"{old}:{DRIVER}",
        "--output",
        on_old,
        DRIVER / "fill",
    )
    on_old.chmod(0o755)
    assert f"{old}/libc.so.6" in run(on_old, LD_TRACE_LOADED_OBJECTS="1")[1]
    assert run(on_old, "route=resolver", **box.inside)[:2] == (0, FILLED)

    musl = Path(os.environ["GPUSLICE_MUSL"])
    program = tmp_path / "program"
    tool(
        COMPILER,
        "-nostdlib",
        "-nostdinc",
        f"-I{musl}/../../include/{musl.name}",
        musl / "Scrt1.o",
        INTERPOSER,
        musl / "libc.so",
        "-o",
        program,
    )
    alone = run(musl / "libc.so", program)
    assert "puts: found" in alone[1]
    assert run(musl / "libc.so", program, **preload) == alone


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "the file names no card"),
        *(
            (f"{uuid(0)} {size}", "line 1: the size is not a whole number above 0")
            for size in ("", "0", "-1", "18446744073709551617", "17Ti", "4GB", "1.5Gi", "lots")
        ),
        (f"{uuid(0)} 1Gi\n{uuid(0)} 16Gi", "line 2: the card is given twice"),
        (f"version 2\n{uuid(0)} 1Gi", "the version is not 1"),
        (f"mode off\n{uuid(0)} 1Gi", "the mode is not enforce or observe"),
        (None, "limits cannot be read"),
    ],
)
def test_a_broken_limit_fails_cuinit_with_one_line(box, text, fault):
    box.limit(text) if text is not None else (box.folder / "limits").unlink()
    result = box.fill()
    assert result.stdout == "cannot start: CUDA_ERROR_NOT_PERMITTED\n"
    (line,) = result.stderr.splitlines()
    assert fault in line
    assert "this process cannot use the GPU" in line


def test_sizes_are_exact_and_a_ledger_that_cannot_be_used_never_means_unlimited(box):
    box.limit("\ufeff# A comment\r", "", f"  {uuid(0).upper()}\t1Gi \r")
    assert box.worker()("call('cuInit', 0); make('cuDeviceTotalMem_v2', 0)") == 1 << 30
    (box.folder / "ledger").unlink()
    assert "ledger cannot be opened" in box.fill().stderr
    (box.folder / "ledger").write_bytes(b"x" * 1_000_000)
    assert (box.fill().returncode, "ledger is damaged" in box.fill().stderr) == (1, True)
    box.limit(f"{uuid(0)} 1Gi", "mode observe")
    assert "got 15616 MiB" in box.fill().stdout


def test_the_stand_in_driver_counts_alone_where_it_has_nowhere_to_share(box, tmp_path):
    for name in ("libcuda.so.1", "fill"):
        shutil.copy(DRIVER / name, tmp_path)
    variables = {"GPUSLICE_SIM_CARDS": "H200:2Gi", "GPUSLICE_SIM_STATE": "/nowhere/cards"}
    result = subprocess.run([tmp_path / "fill"], env=variables, capture_output=True, text=True, check=True)
    assert result.stdout == "got 1280 MiB on a card of 2048 MiB, then CUDA_ERROR_OUT_OF_MEMORY\n"


@pytest.mark.native
def test_the_real_gpu_check_passes_on_the_stand_in_and_fails_without_a_limit(box, tmp_path):
    tool("tar", "-xf", packaged("gpuslice-*.tar.gz"), "-C", tmp_path)
    (package,) = tmp_path.glob("gpuslice-*/")
    smi = tmp_path / "nvidia-smi"
    smi.write_text(
        f"#!/bin/sh\ncase $1 in *name*) echo '{uuid(0)}, T4, 16999, 615' ;; *) echo '{uuid(0)}, 4096' ;; "
        f"esac\n"
    )
    smi.chmod(0o755)

    llama = tmp_path / "llama-server"
    llama.write_text("#!/bin/sh\necho '  CUDA0: T4 (4006 MiB, 4006 MiB free)'\n")
    llama.chmod(0o755)
    ours = [
        "context charge",
        "start on a thread",
        "forked child",
        "pool reuse",
        "vLLM's check",
        "CUDA driver",
        "resize",
    ]

    def check():
        """NVIDIA's runtime does not start on the stand-in driver."""
        variables = box.outside | {
            "GPUSLICE_SIM_CARDS": "T4:16Gi",
            "GPUSLICE_SIM_DRIVER": "550",
            "PATH": f"{tmp_path}:{os.environ['PATH']}",
        }
        only = [f"--only={name}" for name in (*ours, "opening one card", "llama.cpp", "PyTorch", "vLLM")]
        return subprocess.run(
            [package / "bin/gpuslice-check-gpu", *only], env=variables, capture_output=True, text=True
        )

    def names(verdict, result):
        return [line[6:26].strip() for line in result.stdout.splitlines() if line.startswith(verdict)]

    passed = check()
    assert passed.returncode == 0, passed.stdout
    assert re.search(r"ok +CUDA driver .* saw 4096 MiB, got 3968, really used 4058\n", passed.stdout)
    assert "really 90 MiB, first charged 192, then 90" in passed.stdout
    assert "the card holds 2138 MiB; a new process finds 2228 charged" in passed.stdout
    assert names("skip", passed) == ["PyTorch", "vLLM"]
    shutil.copy(DRIVER / "libnvidia-ml.so.1", package / "lib/libgpuslice-limit.so")
    failed = check()
    assert failed.returncode == 1
    assert "it was never refused" in failed.stdout
    assert names("FAIL", failed) == [name for name in ours if name != "start on a thread"]
