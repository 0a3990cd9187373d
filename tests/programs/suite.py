"""A suite for pytest-tracer. PLANT names a test that is to take 20 MiB more."""

import mmap
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from unittest import mock

import pytest

MIB = 1 << 20
kept: list[bytes] = []


def planted(name: str) -> bytes:
    return b"p" * (20 * MIB if os.environ.get("PLANT") == name else 0)


def test_leaves_free_pages_behind() -> None:
    blocks = [b"x" * 60_000 + bytes([number % 256]) for number in range(700)]
    kept.append(blocks[-1])
    assert len(blocks) == 700


@pytest.mark.limit_memory("10 MB")
def test_reuses() -> None:
    count = 350 if os.environ.get("PLANT") == "reuses" else 10
    assert [b"y" * 60_000 + bytes([number % 256]) for number in range(count)]


@pytest.mark.limit_memory(limit="16.5mb")
@pytest.mark.parametrize("mebibytes", [1, 12])
def test_sized(mebibytes: int) -> None:
    assert len(planted(f"sized{mebibytes}")) + len(b"s" * (mebibytes * MIB)) >= MIB


@pytest.mark.limit_memory("16 MB")
def test_child() -> None:
    size = 20 * MIB if os.environ.get("PLANT") == "child" else 1
    subprocess.run([sys.executable, "-IS", "-c", f"b'c' * {size}"], check=True)


@pytest.mark.limit_memory("4 MB")
def test_mapped_file() -> None:
    with open("data", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
        assert pages.find(b"absent") == -1


@pytest.mark.limit_memory("10 MB")
@pytest.mark.parametrize("turn", range(3))
def test_thread(turn: int) -> None:
    thread = threading.Thread(target=planted, args=["threads"], name=str(turn))
    thread.start()
    thread.join()
    assert not thread.is_alive()


@pytest.fixture
def batch() -> Iterator[list[bytes]]:
    with mock.patch("builtins.open", mock.mock_open(read_data="text")):
        yield [b"b" * (30 * MIB if os.environ.get("PLANT") == "leaks" else 1)]


@pytest.mark.limit_leaks("1 MB")
def test_leaks(batch: list[bytes]) -> None:
    assert len([str(number) for number in range(200_000)]) + len(b"t" * (8 * MIB)) > 0
    kept.append(planted("leaks"))
    kept.extend(bytes(100) for _ in range(30_000 if os.environ.get("PLANT") == "small leaks" else 0))
    batch.clear()


def test_unmarked() -> None:
    assert len(planted("unmarked")) >= 0
