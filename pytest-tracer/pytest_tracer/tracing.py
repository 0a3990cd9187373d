"""Finding out whether tracer has started this process, and telling it of phases."""

from __future__ import annotations

import functools
import hashlib
import os
from pathlib import Path

_PREFIX = "/dev/null/tracer/"
_MAX_NAME_BYTES = 1024


@functools.cache
def command() -> str | None:
    """`run` or `gate`, if such a tracer is an ancestor. It leaves no sign in the environment."""
    pid = os.getppid()
    try:
        while pid > 0:
            program, *arguments = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
            verb = next((word for word in arguments if not word.startswith(b"-")), b"")
            if os.path.basename(program).startswith(b"tracer") and verb in (b"run", b"gate"):
                return verb.decode()
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    except OSError:
        pass
    return None


def phase_name(test_id: str) -> str:
    """A name that is too long keeps its start, and ends in a digest of the whole."""
    text = test_id.replace("\0", "\\0").encode(errors="backslashreplace")
    if len(text) <= _MAX_NAME_BYTES:
        return text.decode()
    return f"{text[: _MAX_NAME_BYTES - 32].decode(errors='ignore')}...{hashlib.sha256(text).hexdigest()[:16]}]"


# Tests replace functions of `os`, and some count the calls.
_access = os.access


def mark(text: str) -> None:
    _access(f"{_PREFIX}{text}".encode(), os.F_OK)
