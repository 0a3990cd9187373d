"""A thread and then the main one map memory through the same functions, each on a known line."""

import mmap
import threading

kept: list[mmap.mmap] = []


def hold(mebibytes: int) -> None:
    flags = mmap.MAP_PRIVATE | mmap.MAP_POPULATE
    kept.append(mmap.mmap(-1, mebibytes << 20, flags))


def größe(mebibytes: int) -> None:
    assert mebibytes > 0
    hold(mebibytes)


thread = threading.Thread(target=größe, args=[6])
thread.start()
thread.join()
größe(20)
