"""The files of ./dev package, as a security review and a user of the plugin meet them."""

import hashlib
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from harness.chart import DIST, packaged
from harness.cluster import ROOT, tool, write_kubeconfig
from harness.programs import VERSION, run
from harness.waiting import PATIENCE

Json = dict[str, Any]
PLUGIN = DIST / f"kubectl-gpuslice-{VERSION}-linux-amd64.tar.gz"
SBOM = DIST / f"gpuslice-{VERSION}-linux-amd64.cdx.json"
OUR_BINARIES = {
    "/opt/gpuslice/bin/gpuslice-agent",
    "/opt/gpuslice/bin/gpuslice-scheduler",
    "/opt/gpuslice/lib/libgpuslice-limit.so",
    "/opt/gpuslice/lib/simgpu/busy",
    "/opt/gpuslice/lib/simgpu/fill",
    "/opt/gpuslice/lib/simgpu/libcuda.so.1",
    "/opt/gpuslice/lib/simgpu/libnvidia-ml.so.1",
}


@pytest.fixture(scope="module")
def image(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Its files, unpacked."""
    layout, files = tmp_path_factory.mktemp("layout"), tmp_path_factory.mktemp("image")
    tool("tar", "-xf", packaged("*.oci.tar"), "-C", layout)
    (layer,) = json.loads((layout / "manifest.json").read_text())[0]["Layers"]
    tool("tar", "-xf", layout / layer, "-C", files)
    return files


@pytest.fixture(scope="module")
def components() -> dict[str, Json]:
    return {each["name"]: each for each in json.loads(SBOM.read_text())["components"]}


def files_in(image: Path) -> dict[str, Path]:
    paths = (path for path in image.rglob("*") if path.is_file() and not path.is_symlink())
    return {f"/{path.relative_to(image)}": path for path in paths}


def binaries_in(image: Path) -> set[str]:
    return {name for name, path in files_in(image).items() if path.read_bytes().startswith(b"\x7fELF")}


def locations(component: Json) -> list[str]:
    return [each["location"] for each in component.get("evidence", {}).get("occurrences", [])]


def test_the_sbom_has_each_library_of_the_image_once(image: Path, components: dict[str, Json]) -> None:
    listed = [file for each in components.values() for file in locations(each)]
    assert sorted(listed) == sorted(binaries_in(image) - OUR_BINARIES)
    assert (image / "opt/gpuslice/sbom.cdx.json").read_text() == SBOM.read_text()
    notice = (image / "opt/gpuslice/THIRD-PARTY").read_text()
    assert [name for name, each in components.items() if f"\n{name} {each['version']}," not in notice] == []


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("libcurl", "libcurl/{}"),
        ("openssl", "OpenSSL {} "),
        ("libssh2", "libssh2_{}"),
        ("krb5", "KRB5_BRAND: krb5-{}"),
        ("libzlib", "deflate {} "),
        ("sysroot_linux-64", "release version {}."),
    ],
)
def test_a_version_in_the_sbom_is_the_one_that_the_library_itself_gives(
    image: Path, components: dict[str, Json], name: str, says: str
) -> None:
    version = components[name]["version"]
    files = [image / file[1:] for file in locations(components[name])]
    assert any(says.format(version).encode() in file.read_bytes() for file in files)
    assert components[name]["cpe"].split(":")[5] == version


def test_the_sbom_has_what_is_compiled_in_and_names_no_host(components: dict[str, Json]) -> None:
    with_no_file = {name for name, each in components.items() if not locations(each)}
    assert {"cli11", "libboost-headers", "libstdcxx-devel_linux-64", "cuda-nvml-dev"} <= with_no_file
    assert "gtest" not in components
    for name, each in components.items():
        assert re.fullmatch(
            rf"pkg:conda/{name}@{each['version']}\?build=\w+&channel=conda-forge&subdir=(linux-64|noarch)",
            each["purl"],
        )
    assert "://" not in SBOM.read_text()


def test_the_image_has_only_what_its_programs_load(image: Path) -> None:
    loaded = set()
    for program in ("gpuslice-agent", "gpuslice-scheduler"):
        # The loader then also looks up every symbol, so that a library too few shows as well.
        checking = {"LD_TRACE_LOADED_OBJECTS": 1, "LD_WARN": 1, "LD_BIND_NOW": 1}
        loader = [image / "lib64/ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", image / "lib64"]
        result = run(*loader, image / "opt/gpuslice/bin" / program, **checking)
        assert (result.stderr, "not found" in result.stdout) == ("", False)
        paths = re.findall(r"(/\S+) \(0x", result.stdout)
        loaded |= {f"/{Path(path).resolve().relative_to(image)}" for path in paths}
    assert binaries_in(image) == loaded | OUR_BINARIES
    assert files_in(image).keys() - binaries_in(image) == {
        "/etc/nsswitch.conf",
        "/etc/passwd",
        "/opt/gpuslice/LICENSE",
        "/opt/gpuslice/THIRD-PARTY",
        "/opt/gpuslice/sbom.cdx.json",
    }
    assert [name for name in loaded if re.search("icui18n|boost_regex", name)] == []
    (icu_data,) = image.rglob("libicudata.*")
    assert icu_data.stat().st_size < 1_000_000


def test_kerberos_which_libcurl_brings_is_not_offered_to_a_proxy(tmp_path: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as proxy, ThreadPoolExecutor() as pool:
        proxy.settimeout(PATIENCE)
        cluster = {
            "server": "https://127.0.0.1:1",
            "proxy-url": f"socks5://127.0.0.1:{proxy.getsockname()[1]}",
        }
        config = write_kubeconfig(tmp_path / "config", cluster, {})
        pool.submit(run, "kubectl-gpuslice", "status", KUBECONFIG=config)
        with proxy.accept()[0] as connection:
            greeting = connection.recv(16)
        proxy.close()
    assert greeting == bytes([5, 1, 0]), "SOCKS 5 with one method, which is no login"


def offline(*command: str | Path, folder: Path, password: str = "secret") -> subprocess.CompletedProcess[str]:
    """In a network namespace with no interface that is up."""
    return subprocess.run(
        ["unshare", "--map-root-user", "--net", *command],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "COSIGN_PASSWORD": password},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def test_the_guides_commands_accept_a_signed_release_offline_and_no_changed_one(tmp_path: Path) -> None:
    guide = (ROOT / "docs/tasks/install.md").read_text()
    commands = guide.partition("## Verify a release\n")[2].split("```")[1].removeprefix("sh\n")
    assert "cosign verify-blob" in commands
    for file in (DIST / "SHA256SUMS", SBOM, packaged("*.tgz")):
        shutil.copy(file, tmp_path)
    for pair in ("cosign", "other"):
        made = offline("cosign", "generate-key-pair", "--output-key-prefix", pair, folder=tmp_path)
        assert made.returncode == 0, made.stderr

    def sign(key: str, password: str = "secret") -> subprocess.CompletedProcess[str]:
        return offline(ROOT / "tools/release/sign", key, "SHA256SUMS", folder=tmp_path, password=password)

    def verify() -> tuple[int, str]:
        result = offline("sh", "-ec", commands, folder=tmp_path)
        return result.returncode, result.stdout + result.stderr

    refused = sign("cosign.key", password="wrong")
    assert (refused.returncode, "set COSIGN_PASSWORD" in refused.stderr) == (1, True)
    assert sign("other.key").returncode == 0
    assert verify()[0] == 1

    signed = sign("cosign.key")
    assert (signed.returncode, "TUF" in signed.stderr) == (0, False), signed.stderr
    status, output = verify()
    assert (status, "Verified OK" in output, f"{SBOM.name}: OK" in output) == (0, True, True), output

    (tmp_path / SBOM.name).write_text("{}")
    status, output = verify()
    assert (status, f"{SBOM.name}: FAILED" in output) == (1, True)
    (tmp_path / "SHA256SUMS").write_text(f"{hashlib.sha256(b'{}').hexdigest()}  {SBOM.name}\n")
    status, output = verify()
    assert (status, "signature" in output, "OK" in output) == (1, True, False), output


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--sign-key no-such.key", "make one with cosign generate-key-pair"),
        ("--sign-key", "make one with cosign generate-key-pair"),
        ("--release-url=example.org/v1", "takes the http or https address"),
    ],
)
def test_a_bad_option_of_package_is_refused_before_any_work(options: str, remedy: str) -> None:
    result = tool(ROOT / "dev", "package", *shlex.split(options), check=False)
    assert (result.returncode, result.stdout, remedy in result.stderr) == (1, "", True), result.stderr


@pytest.fixture(scope="module")
def krew_platform() -> Json:
    """The one platform of the manifest, once that has passed the checks of krew's ValidatePlugin."""
    as_json = ["kubectl", "patch", "--local", "--type=merge", "--patch={}", "--output=json", "--filename"]
    manifest = json.loads(tool(*as_json, DIST / "gpuslice.yaml").stdout)
    assert (manifest["apiVersion"], manifest["kind"], manifest["metadata"]["name"]) == (
        "krew.googlecontainertools.github.com/v1alpha2",
        "Plugin",
        "gpuslice",
    )
    assert manifest["spec"]["version"] == f"v{VERSION}"
    assert re.fullmatch(r".{1,50}", manifest["spec"]["shortDescription"])
    platform: Json
    (platform,) = manifest["spec"]["platforms"]
    assert platform["selector"] == {"matchLabels": {"os": "linux", "arch": "amd64"}}
    assert (platform["uri"], platform["sha256"]) == (
        PLUGIN.name,
        hashlib.sha256(PLUGIN.read_bytes()).hexdigest(),
    )
    return platform


@pytest.fixture(scope="module")
def krew_root(krew_platform: Json, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """As krew leaves it: it unpacks, moves the manifest's files into its store, and links the program."""
    root = tmp_path_factory.mktemp("krew")
    with tarfile.open(PLUGIN) as archive:
        assert [each.name for each in archive if not (each.isfile() or each.isdir())] == []
        archive.extractall(root / "download", filter="data")
    for folder in ("store", "bin"):
        (root / folder).mkdir()
    for move in krew_platform["files"]:
        for path in list((root / "download").glob(move["from"])):
            path.rename(root / "store" / move["to"] / path.name)
    (root / "bin/kubectl-gpuslice").symlink_to(root / "store" / krew_platform["bin"])
    return root


def test_the_plugin_is_small_and_runs_alone_through_krews_link(krew_root: Path) -> None:
    assert PLUGIN.stat().st_size <= 15_000_000
    assert (krew_root / "store/LICENSE").exists()
    said = run(shutil.which("kubectl"), "gpuslice", "version", PATH=krew_root / "bin", LD_DEBUG="libs")
    assert said.stdout == f"kubectl-gpuslice {VERSION}\n"
    loaded = {Path(path) for path in re.findall(r"calling init: (\S+)", said.stderr)}
    outside = {path.name.split(".")[0] for path in loaded if not path.is_relative_to(krew_root)}
    assert (
        {"libc"}
        <= outside
        <= {"ld-linux-x86-64", "libc", "libm", "libdl", "librt", "libpthread", "libresolv"}
    )
    assert list(krew_root.rglob("libgrpc*")) == []
    completed = run(krew_root / "store/bin/kubectl_complete-gpuslice", "doc", PATH=f"{krew_root}/bin:/bin")
    assert completed.stdout == "doctor\n:4\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32", "utf-8-sig"])
def test_the_plugin_keeps_the_part_of_icus_data_that_it_needs(
    krew_root: Path, tmp_path: Path, encoding: str
) -> None:
    pods = tmp_path / "pods.csv"
    pods.write_text(
        "name,cpu_milli,memory_mib,num_gpu,gpu_milli\n€\xadcafé,1000,1024,64,1000\n", encoding=encoding
    )
    result = run(
        krew_root / "bin/kubectl-gpuslice", "simulate", "--nodes", ROOT / "examples/nodes.csv", "--pods", pods
    )
    assert "€ café" in result.stdout, result.stderr


def test_the_plugin_alone_is_configured_without_grpc_cuda_or_the_code_for_linux(tmp_path: Path) -> None:
    """Compiling it takes minutes: docs/tasks/install.md has the commands."""
    compiler = Path(shutil.which("x86_64-conda-linux-gnu-g++") or "")
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("gRPC", "Protobuf", "GTest")]
    ours = [
        f"-DCMAKE_CXX_COMPILER={compiler}",
        f"-DCMAKE_PREFIX_PATH={compiler.parents[1]}",
        "-DGPUSLICE_UNITY=OFF",
    ]
    tool("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", "-DGPUSLICE_PLUGIN_ONLY=ON", *absent, *ours)
    commands = tool("ninja", "-C", tmp_path, "-t", "commands", "all").stdout
    assert "-o bin/kubectl-gpuslice " in commands
    assert not re.search(r"lib(grpc|protobuf)|targets/x86_64-linux", commands)
    sources = set(re.findall(rf" -c ({re.escape(str(ROOT))}/src/\S+)", commands))
    assert len(sources) > 100
    only_linux = r'SOCK_CLOEXEC|st_mtim\b|pipe2|accept4|epoll_|inotify_|prctl|syscall\(|"/proc/|<linux/'
    assert [source for source in sources if re.search(only_linux, Path(source).read_text())] == []
