"""Jobs whose real memory limit other tools get wrong: `jobs.py frame|pool|memfd|hash|disk`."""

import hashlib
import mmap
import multiprocessing
import os
import sys
from collections.abc import Callable
from multiprocessing.synchronize import Barrier

MIB = 1 << 20


def frame() -> None:
    import pandas  # type: ignore

    table = pandas.DataFrame({"key": [f"k{n % 5000}" for n in range(600_000)], "value": range(600_000)})
    print(len(table.merge(table.groupby("key").sum(), on="key").sort_values("value_y")))


def work(shared: bytes, barrier: Barrier) -> None:
    own = shared[: 20 * MIB].upper()
    barrier.wait(20)
    print(len(own))


def pool() -> None:
    context = multiprocessing.get_context("fork")
    shared, barrier = b"x" * (150 * MIB), context.Barrier(4)
    with context.Pool(4, work, (shared, barrier)) as workers:
        print(workers.map(abs, range(100))[-1])


def fill(descriptor: int, mebibytes: int) -> None:
    block = b"x" * MIB
    for _ in range(mebibytes):
        os.write(descriptor, block)


def digest() -> None:
    with open("data", "rb") as file:
        print(hashlib.sha1(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)).hexdigest())


JOBS: dict[str, Callable[[], None]] = {
    "frame": frame,
    "pool": pool,
    "memfd": lambda: fill(os.memfd_create("data"), 300),
    "hash": digest,
    "disk": lambda: fill(os.open("written", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 256),
}
JOBS[sys.argv[1]]()
