"""Asks NumPy for 1,000 MiB, and touches 150."""

import numpy  # type: ignore

zeros = numpy.zeros(1000 << 20, dtype=numpy.uint8)
zeros[: 150 << 20] = 1
