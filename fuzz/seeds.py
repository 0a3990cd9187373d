"""Writes valid inputs for each fuzz target to FOLDER/TARGET/, so that fuzzing starts behind the header checks."""

import ctypes
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
SMALL = ["-O2", "-shared", "-fPIC", "-nostartfiles", "-Wl,-z,noseparate-code,-z,norelro"]


def compiled(source: str, *flags: str, section: str | None = None) -> bytes:
    """A test program as a library, or one of its sections."""
    with tempfile.NamedTemporaryFile() as output:
        subprocess.run(["gcc", *SMALL, *flags, ROOT / "tests/programs" / source, "-o", output.name], check=True)
        if section:
            subprocess.run(["objcopy", "-O", "binary", "-j", section, output.name], check=True)
        return Path(output.name).read_bytes()


def unwind_tables() -> list[bytes]:
    header, frames = (compiled("deep.c", section=name) for name in (".eh_frame_hdr", ".eh_frame"))
    return [b"\0" + frames, bytes([len(header)]) + header + frames]


def go_table() -> bytes:
    """One function, `main.main` in `main.go`, over the first 400 bytes of code."""
    names, units, files, values = b"main.main\0", bytes(4), b"main.go\0", b"\0\x02\x10\x04\x80\x03\0"
    index = struct.pack("<4I", 0, 16, 400, 0) + struct.pack("<9I", 0, 0, 0, 0, 1, 1, 1, 0, 0)
    parts = [names, units, files, values, index]
    starts = [72 + sum(map(len, parts[:count])) for count in range(len(parts))]
    return struct.pack("<9Q", 0x0801_0000_FFFF_FFF1, 1, 1, 1, *starts) + b"".join(parts)


def kernel_types() -> bytes:
    """`struct a { struct { typedef of a  b, c; }; }` and `enum d { e }`."""
    strings = b"\0a\0b\0c\0d\0e\0"
    words = [1, 4 << 24 | 1, 8, 0, 2, 0, 0, 4 << 24 | 2, 8, 3, 3, 0, 5, 3, 32, 0, 8 << 24, 1, 7, 6 << 24 | 1, 4, 9, 5]
    types = struct.pack(f"<{len(words)}I", *words)
    return struct.pack("<HH5I", 0xEB9F, 1, 24, 0, len(types), len(types), len(strings)) + types + strings


def in_memory(value: str | bytes) -> bytes:
    return bytes([sys.version_info.minor - 10]) + ctypes.string_at(id(value), sys.getsizeof(value))


def stored() -> list[bytes]:
    """The fixture, with its longest lists cut short, as a profile and as a report."""
    recording = (ROOT / "tests/fixtures/version-1.tracer").read_bytes()
    body = subprocess.run(["zstd", "--decompress"], input=recording[32:], check=True, capture_output=True).stdout
    profile = json.loads(body)
    del profile["timeline"][4:], profile["sites"][4:]
    for sites in profile["report"]["top_sites"].values():
        del sites[1:]
    return [recording[:64], json.dumps(profile).encode(), json.dumps(profile["report"]).encode()]


BUDGET = b"""[limits]
peak_footprint = "512 MiB"
[[program]]
name = "cc1*"
optional = true
wall_time = "1m 5s"
[[function]]
name = "load"
peak_heap = 1000
[[suppress]]
library = "libc.so*"
"""

SEEDS = {
    "binary": [
        compiled("tiny_allocator.c", "-Wl,--defsym=_Znwm=malloc,--defsym=_ZdlPv=free"),
        compiled("tiny_allocator.c", "-Dmalloc=__rust_alloc", "-Dfree=Py_InitializeEx", "-Wl,--defsym=Py_Version=64"),
        compiled("sites.c", "-gdwarf-4", "-gz"),
        compiled("sites.c", "-gdwarf-5"),
    ],
    "btf": [kernel_types()],
    "budget": [BUDGET],
    "demangle": [b"_ZNSt6vectorISt4pairIiiESaIS1_EE7reserveEm.cold", b"_RNvCs1_7___rustc12___rust_alloc"],
    "go": [go_table()],
    "heaps": [bytes(range(66))],
    "perf_map": [b"1000 2a JS:*load /a.js:1:2\n0x1010 0x10 void Main.load()\r\n"],
    "python": [in_memory(value) for value in ("name", "gr\u00f6\u00df\u20ac", compiled.__code__.co_linetable)],
    "quantities": [b"1.5 GiB", b"5%", b"1m 30s", b"peak_anon=100MB", b"cc1plus:peak_rss=1G", b"zrealloc=realloc"],
    "stored": stored(),
    "unwind": unwind_tables(),
}

for target, seeds in SEEDS.items():
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)
