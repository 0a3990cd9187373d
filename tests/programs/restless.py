"""Grows, spins until it gets a line, and grows again. It never sleeps."""
import select


def hold() -> bytes:
    return b"x" * (8 << 20)


first = b"x" * (12 << 20)
while not select.select([0], [], [], 0)[0]:
    pass
second = hold()
