"""Usage: trim_icu_data.py BINUTILS LIBRARY

Rewrites a copy of libicudata with only the items that our programs can load. The rest is 33 MB of locales,
calendars and dictionaries. ICU's own tool for this, icupkg, is not in conda-forge's package.
BINUTILS is the start of the names of gcc and objcopy.
"""

import struct
import subprocess
import sys
import tempfile
from pathlib import Path

# The properties of characters, and the converters of Unicode's encodings, are code in libicuuc.
KEPT = {
    "cnvalias.icu",  # The names of encodings.
    "ibm-5348_P100-1997.cnv",  # windows-1252, for src/base/encoding.cc.
    "uts46.nrm",  # International domain names, for libcurl's libpsl.
}
ALIGNMENT = 16


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


def read_items(table: bytes) -> dict[bytes, bytes]:
    """The table is a count, and then for each item the offsets of its name and of its data."""
    (count,) = struct.unpack_from("<I", table)
    entries = list(struct.iter_unpack("<II", table[4 : 4 + 8 * count]))
    ends = [start for _, start in entries[1:]] + [len(table)]
    return {
        table[name : table.index(0, name)]: table[start:end]
        for (name, start), end in zip(entries, ends, strict=True)
    }


def write_items(items: dict[bytes, bytes]) -> bytes:
    names_start = 4 + 8 * len(items)
    data_start = len(padded(bytes(names_start + sum(len(name) + 1 for name in items))))
    entries, names, data = struct.pack("<I", len(items)), b"", b""
    for name, item in items.items():
        entries += struct.pack("<II", names_start + len(names), data_start + len(data))
        names += name + b"\0"
        data += padded(item)
    return padded(entries + names) + data


def trimmed(package: bytes) -> bytes:
    (header_size,) = struct.unpack_from("<H", package)
    if package[12:16] != b"CmnD":
        sys.exit("trim_icu_data: the library's constants do not start with ICU's data; adapt this script")
    items = read_items(package[header_size:])
    kept = {name: item for name, item in items.items() if name.decode().partition("/")[2] in KEPT}
    if len(kept) != len(KEPT):
        sys.exit(f"trim_icu_data: this ICU lacks one of {sorted(KEPT)}; put its new name in KEPT")
    return package[:header_size] + write_items(kept)


def main(binutils: str, library: Path) -> None:
    symbol = f"icudt{library.suffix[1:]}_dat"
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        subprocess.run([f"{binutils}objcopy", "-Obinary", "-j.rodata", library, data], check=True)
        data.write_bytes(trimmed(data.read_bytes()))
        source = f"""
            .section .rodata
            .balign {ALIGNMENT}
            .globl {symbol}
            .type {symbol}, %object
            {symbol}: .incbin "{data}"
            .size {symbol}, . - {symbol}
        """
        options = ["-shared", "-nostdlib", f"-Wl,-z,noexecstack,-soname,{library.name}", "-xassembler", "-"]
        subprocess.run([f"{binutils}gcc", *options, "-o", library], input=source, text=True, check=True)
    subprocess.run(["patchelf", "--remove-rpath", library], check=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
