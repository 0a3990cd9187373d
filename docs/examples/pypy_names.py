"""Runs a PyPy command, and turns the log of its compiled loops into a perf map."""
import os
import re
import subprocess
import sys
import tempfile

LOOP = re.compile(r"^Loop \d+ \((.*)\) has address 0x(\w+) to 0x(\w+)", re.MULTILINE)

with tempfile.NamedTemporaryFile("r") as log:
    job = subprocess.Popen(sys.argv[1:], env={**os.environ, "PYPYLOG": f"jit-backend-addr:{log.name}"})
    status = job.wait()
    with open(f"/tmp/perf-{job.pid}.map", "x") as names:
        for name, start, end in LOOP.findall(log.read()):
            print(start, f"{int(end, 16) - int(start, 16):x}", name.replace(";", " "), file=names)
sys.exit(status if status >= 0 else 128 - status)
