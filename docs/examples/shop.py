"""A service with a leak: it keeps the receipt of every order. It runs until it is ended."""

import itertools
import time

RECEIPTS: dict[int, str] = {}


def render(number: int) -> str:
    return f"receipt {number:08} " * 1000


def remember(number: int) -> None:
    RECEIPTS[number] = render(number).upper()


def serve() -> None:
    for number in itertools.count():
        render(number)
        remember(number)
        time.sleep(0.02)


serve()
