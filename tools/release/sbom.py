"""Lists other people's code in a staged tree, as a CycloneDX SBOM or as the text of THIRD-PARTY.

Nothing is listed by hand. A shared library is traced to its package by the installer's records. Static and
header-only libraries are found among the files that Ninja saw the compiler and the linker read.
"""

import argparse
import email
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlencode

# A scanner that knows nothing of conda's packages can match them by these names of NVD's.
CPE_PRODUCTS = {
    "c-ares": "c-ares:c-ares",
    "fmt": "fmt:fmt",
    "icu": "unicode:international_components_for_unicode",
    "krb5": "mit:kerberos_5",
    "libabseil": "abseil:common_libraries",
    "libboost": "boost:boost",
    "libboost-headers": "boost:boost",
    "libcurl": "haxx:libcurl",
    "libgrpc": "grpc:grpc",
    "libnghttp2": "nghttp2:nghttp2",
    "libprotobuf": "google:protobuf",
    "libssh2": "libssh2:libssh2",
    "libzlib": "zlib:zlib",
    "openssl": "openssl:openssl",
    "sysroot_linux-64": "gnu:glibc",
    "sysroot_linux-aarch64": "gnu:glibc",
    "yaml-cpp": "yaml-cpp_project:yaml-cpp",
    "zstd": "facebook:zstandard",
}


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str
    supplier: str
    purl: str
    license: str


@dataclass
class Use:
    files: list[str] = field(default_factory=list)  # Its shared libraries, by their paths in the tree.
    is_compiled_in: bool = False


def purl(kind: str, name: str, version: str, **qualifiers: str) -> str:
    return f"pkg:{kind}/{quote(name)}@{quote(version)}?{urlencode(sorted(qualifiers.items()))}"


def installed_packages(folder: Path) -> Iterator[tuple[Package, list[str]]]:
    """Each with the paths of its files in the folder. tools/install.sh writes debian-meta."""
    for path in folder.glob("conda-meta/*.json"):
        record = json.loads(path.read_bytes())
        name, version = record["name"], record["version"]
        # The record's own channel and URL would name whatever mirror this machine uses.
        address = purl(
            "conda", name, version, build=record["build"], channel="conda-forge", subdir=record["subdir"]
        )
        yield Package(name, version, "conda-forge", address, record.get("license", "")), record["files"]
    for path in folder.glob("debian-meta/*.control"):
        control = email.message_from_string(path.read_text())
        name, version = control["Package"], control["Version"]
        address = purl("deb/debian", name, version, arch=control["Architecture"])
        yield Package(name, version, "Debian", address, ""), path.with_suffix(".list").read_text().split("\n")


def owners_in(*folders: Path) -> dict[str, Package]:
    return {
        f"{folder}/{file}": package
        for folder in folders
        for package, files in installed_packages(folder)
        for file in files
    }


def files_built_in(build: Path, targets: list[str]) -> set[str]:
    """The headers and the static libraries of the targets, less those of glibc, which the image brings."""

    def ninja(*arguments: str) -> list[str]:
        command = ["ninja", "-n", "-C", str(build), "-t", *arguments]
        return [line.strip() for line in subprocess.check_output(command, text=True).splitlines()]

    inputs = ninja("inputs", *targets)
    headers = ninja("deps", *(path for path in inputs if path.endswith((".o", ".gch"))))
    read = {*headers, *(path for path in inputs if path.endswith(".a"))}
    return {os.path.normpath(build / path) for path in read if "/sysroot/" not in path}


def find_uses(options: argparse.Namespace) -> dict[Package, Use]:
    owners = owners_in(options.libraries, *options.headers)
    (glibc,) = (each for each, _ in installed_packages(options.glibc) if each.name.startswith("sysroot_"))
    uses: dict[Package, Use] = {}
    for path in sorted(options.tree.rglob("*.so*")):
        if path.name == "libgpuslice-limit.so" or path.parent.name == "simgpu":
            continue
        is_glibc = any(options.glibc.glob(f"*/sysroot/lib64/{path.name}"))
        package = glibc if is_glibc else owners.get(f"{options.libraries}/lib/{path.name}")
        if package is None:
            sys.exit(f"sbom: no package in {options.libraries} has {path.name}; install it from conda-forge")
        uses.setdefault(package, Use()).files.append(f"/{path.relative_to(options.tree)}")
    for file in files_built_in(options.build, options.targets) & owners.keys():
        uses.setdefault(owners[file], Use()).is_compiled_in = True
    return dict(sorted(uses.items()))


def component(package: Package, use: Use) -> dict[str, object]:
    product = CPE_PRODUCTS.get(package.name)
    # conda-forge puts the C++ library's own major number before protobuf's version.
    upstream = package.version.partition(".")[2] if package.name == "libprotobuf" else package.version
    fields = {
        "type": "library",
        "bom-ref": package.purl,
        "supplier": {"name": package.supplier},
        "name": package.name,
        "version": package.version,
        "purl": package.purl,
        "cpe": product and f"cpe:2.3:a:{product}:{upstream}:*:*:*:*:*:*:*",
        "licenses": package.license and [{"license": {"name": package.license}}],
        "evidence": use.files and {"occurrences": [{"location": file} for file in use.files]},
        "properties": use.is_compiled_in and [{"name": "gpuslice:compiled-in", "value": "true"}],
    }
    return {name: value for name, value in fields.items() if value}


def cyclonedx(uses: dict[Package, Use], version: str, architecture: str) -> str:
    """It has no time and no serial number, so that the same build gives the same image."""
    ours = purl("generic", "gpuslice", version, arch=architecture)
    image = {"type": "container", "bom-ref": ours, "name": "gpuslice", "version": version, "purl": ours}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": image | {"licenses": [{"license": {"id": "Apache-2.0"}}]}},
        "components": [component(package, use) for package, use in uses.items()],
        "dependencies": [{"ref": ours, "dependsOn": [package.purl for package in uses]}],
    }
    return json.dumps(document, indent=1)


def notice(uses: dict[Package, Use]) -> str:
    lines = [
        "The libraries here, and code in the programs, come from these packages, under their own licences:"
    ]
    for each in uses:
        lines.append(f"{each.name} {each.version}, from {each.supplier}: {each.license or 'see the package'}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", choices=["cyclonedx", "notice"], required=True)
    parser.add_argument("--tree", type=Path, required=True)
    parser.add_argument("--build", type=Path, required=True, help="Ninja's folder")
    parser.add_argument("--targets", nargs="+", required=True, help="those whose output is in the tree")
    parser.add_argument(
        "--libraries", type=Path, required=True, help="the environment of the shared libraries"
    )
    parser.add_argument("--glibc", type=Path, required=True, help="the environment of the image's glibc")
    parser.add_argument("--headers", type=Path, nargs="*", default=[], help="others that the build reads")
    parser.add_argument("--version", required=True)
    parser.add_argument("--architecture", required=True)
    options = parser.parse_args()
    uses = find_uses(options)
    print(
        notice(uses) if options.format == "notice" else cyclonedx(uses, options.version, options.architecture)
    )


if __name__ == "__main__":
    main()
