"""Own lines above library code. The argument is the size of the table that grows, in MiB."""

import sys

sys.path.insert(0, "site-packages")
import heavy


def work(size: int) -> list[object]:
    steady = heavy.table(40)
    growing = heavy.table(size)
    return [steady, growing]


kept = work(int(sys.argv[1]))
