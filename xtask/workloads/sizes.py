#!/usr/bin/python3
"""Compares what `attach` says of warm servers with what their cgroup cannot give back, and tries the suggested limit.

It runs as root beside `tracer`, on the host or in a guest, and prints a table row for each server.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
MIB = 1 << 20
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
POSTGRES = "PATH=$(ls -dv /usr/lib/postgresql/*/bin | tail -n 1):$PATH;"
NGINX = """daemon off; worker_processes 4; pid pid; error_log stderr; user nobody nogroup; events {}
http { access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
       limit_req_zone $request_uri zone=paths:16m rate=1000r/s;
       server { listen unix:socket; location / { limit_req zone=paths; empty_gif; } } }"""
APP = """table = [str(number) * 8 for number in range(200_000)]
def app(environment, start):
    start("200 OK", [])
    return [str(sum(map(len, table[::50]))).encode()]"""


def shell(line: str) -> None:
    subprocess.run(line, shell=True, check=True, stdout=subprocess.DEVNULL)


def fetch(count: int) -> None:
    for _ in range(count):
        with socket.socket(socket.AF_UNIX) as line:
            line.connect("socket")
            line.sendall(f"GET /{os.urandom(40).hex()} HTTP/1.0\r\n\r\n".encode())
            answer = line.makefile("rb").read()
        assert b" 200 " in answer[:15], answer


def reload_under_load(pid: int) -> None:
    fetch(1000)
    os.kill(pid, signal.SIGHUP)
    fetch(2000)


def pgbench(_: int) -> None:
    shell(f"{POSTGRES} pgbench -n -c 4 -t 150 -h $PWD -U bench postgres")


def redis_benchmark(_: int) -> None:
    shell("redis-benchmark -q -s socket -t set,get -n 40000 -r 100000 -d 500 -P 20")


@dataclass
class Server:
    title: str
    prepare: str
    command: str
    socket: str
    load: Callable[[int], None]
    first_load: str = "true"


SERVERS = [
    Server(
        "PostgreSQL under pgbench",
        f"{POSTGRES} {NOBODY} initdb -N -A trust -U bench --no-locale data",
        f"{POSTGRES} exec {NOBODY} postgres -D data -k $PWD -c listen_addresses= -c fsync=off -c huge_pages=off",
        ".s.PGSQL.5432",
        pgbench,
        f"{POSTGRES} until pg_isready -qh $PWD -U bench; do sleep 1; done; pgbench -qi -s 3 -h $PWD -U bench postgres 2>&1",
    ),
    Server("nginx through a reload", "true", "exec nginx -e stderr -p $PWD -c n.conf", "socket", reload_under_load),
    Server(
        "gunicorn -w 4 --preload",
        "true",
        "exec gunicorn -w 4 --preload -b unix:socket app:app",
        "socket",
        lambda _: fetch(300),
    ),
    Server("Redis", "true", "exec redis-server --port 0 --unixsocket socket --save ''", "socket", redis_benchmark),
]


class Cgroup:
    """A new memory cgroup without swap: below this process's in version 1, and beside it in version 2."""

    def __init__(self, limit: int) -> None:
        homes = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().split())
        parent = (
            Path(f"/sys/fs/cgroup/memory{homes['memory']}")
            if "memory" in homes
            else Path(f"/sys/fs/cgroup{homes['']}").parent
        )
        self.folder = parent / f"sizes-{os.getpid()}"
        self.folder.mkdir()
        self.write(limit_in_bytes=limit, max=limit)
        self.write(**{"swappiness": 0, "swap.max": 0})

    def write(self, **values: int) -> None:
        for file, value in ((self.folder / f"memory.{name}", value) for name, value in values.items()):
            if file.exists():
                subprocess.run(
                    f"echo {value} > {file}", shell=True, check=file.name != "memory.reclaim", capture_output=True
                )

    def read(self, *names: str) -> str:
        return next(file for file in (self.folder / f"memory.{name}" for name in names) if file.exists()).read_text()

    def unreclaimable(self) -> int:
        """What is left once the kernel has taken back all that it can."""
        for _ in range(3):
            os.sync()
            self.write(force_empty=0, reclaim=1 << 40)
        return int(self.read("usage_in_bytes", "current"))

    def has_killed(self) -> bool:
        return "oom_kill 0" not in self.read("oom_control", "events").splitlines()


@contextmanager
def warm(server: Server, limit: int) -> Iterator[tuple[Cgroup, int]]:
    cgroup, folder = Cgroup(limit), tempfile.mkdtemp(dir="/var/tmp")
    os.chmod(folder, 0o777)
    os.chdir(folder)
    Path("n.conf").write_text(NGINX)
    Path("app.py").write_text(APP)
    shell(server.prepare)
    line = f"echo 0 > {cgroup.folder}/cgroup.procs; {server.command}"
    process = subprocess.Popen(line, shell=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while not Path(server.socket).exists():
            assert process.poll() is None, f"{server.title} did not start"
            time.sleep(0.05)
        shell(server.first_load)
        server.load(process.pid)
        yield cgroup, process.pid
    finally:
        process.terminate()
        process.wait()
        while (cgroup.folder / "cgroup.procs").read_text():
            time.sleep(0.05)
        cgroup.folder.rmdir()
        shutil.rmtree(folder)


def measure(server: Server) -> bool:
    with warm(server, 4096 * MIB) as (cgroup, pid):
        command = [str(HERE / "tracer"), "attach", "--cgroup", str(cgroup.folder), "--json", "report.json"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
            assert tracer.stderr and any("attached to" in line for line in tracer.stderr)
            server.load(pid)
            real = cgroup.unreclaimable()
            tracer.send_signal(signal.SIGINT)
            summary = tracer.stderr.read()
        assert tracer.returncode == 0, summary
        metrics = json.loads(Path("report.json").read_text())["metrics"]
    footprint, limit = metrics["end_footprint"]["value"], metrics["suggested_limit"]["value"]
    with warm(server, limit) as (cgroup, pid):
        server.load(pid)
        survives = not cgroup.has_killed()
    print(
        f"| {server.title} | {footprint / MIB:.1f} | {real / MIB:.1f} | {limit / MIB:.0f} | {'yes' if survives else 'no'} |",
        flush=True,
    )
    return survives and bool(abs(footprint - real) <= real * 0.03 + 2 * MIB)


# A guest asks for a list of tests afterwards.
if "--list" not in sys.argv:
    outcomes = [measure(server) for server in SERVERS]
    sys.exit(not all(outcomes))
