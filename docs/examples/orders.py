"""Loads orders, exports them and stores them: the job in docs/screenshot.png."""

import json
import sqlite3
import zlib


def load(count: int) -> list[str]:
    return [f"order {number:06} " * 2500 for number in range(count)]


def export(orders: list[str]) -> bytes:
    return zlib.compress(json.dumps(orders).encode())


def store(orders: list[str]) -> None:
    database = sqlite3.connect(":memory:")
    database.execute("create table orders (id, body)")
    database.executemany("insert into orders values (?, ?)", enumerate(orders))
    database.close()


def main() -> None:
    orders = load(1000)
    export(orders)
    store(orders)


main()
