"""Memory from a thread, a generator, a callback through C, a forked child and a mapped file, each on a known line."""

import mmap
import os
import sys
import threading
from collections.abc import Iterator

MIB = 1 << 20
kept: list[object] = []


def hold(mebibytes: int) -> int:
    kept.append(b"x" * (mebibytes * MIB))
    return 0


def générateur() -> Iterator[int]:
    yield hold(6)


def view() -> None:
    kept.append(mmap.mmap(os.open("data", os.O_RDONLY), 0, prot=mmap.PROT_READ))
    kept.append(kept[-1].find(b"absent"))  # type: ignore


def in_thread() -> None:
    hold(4)


def main() -> None:
    if os.fork() == 0:
        os._exit(hold(3))
    os.wait()
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
    list(générateur())
    view()
    print("ready", flush=True)
    sys.stdin.readline()
    sorted([20], key=hold)
    print("grown", flush=True)
    sys.stdin.readline()


if sys.argv[1:] == ["wait"]:
    with mmap.mmap(-1, 16 * MIB, mmap.MAP_PRIVATE | mmap.MAP_POPULATE):
        sys.stdin.read()
main()
