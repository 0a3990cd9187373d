"""Two methods of one name."""


class Index:
    def load(self) -> bytes:
        return b"i" * (20 << 20)


class Cache:
    def load(self) -> bytes:
        return b"c" * (8 << 20)


held = Index().load(), Cache().load()
