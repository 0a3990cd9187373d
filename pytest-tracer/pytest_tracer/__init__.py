"""Makes each test a phase for tracer, with the limits that its markers declare."""

from __future__ import annotations

import gc
import importlib.util
import sys
from collections.abc import Iterator

import pytest

from . import allocators, limits, tracing


def pytest_addoption(parser: pytest.Parser) -> None:
    # A suite that comes from pytest-memray has these in its settings.
    if importlib.util.find_spec("pytest_memray") is None:
        parser.getgroup("tracer").addoption("--memray", action="store_true", help="accepted, and ignored")
        parser.addini("memray", "accepted, and ignored", type="bool")


def pytest_configure(config: pytest.Config) -> None:
    for marker in limits.MARKERS.values():
        config.addinivalue_line("markers", marker.help)
    if tracing.command() is not None:
        allocators.keep_few_pages()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if tracing.command() is None:
        return
    try:
        limits.of(item)
    except ValueError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    for argument in limits.unapplied(item):
        item.warn(pytest.PytestWarning(f"tracer does not apply {argument}, so the limit holds for the whole test"))


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    # A tracer cannot always be seen from here, so the marks are always made. They cost a microsecond.
    name, is_traced = tracing.phase_name(item.nodeid), tracing.command() is not None
    try:
        declared = limits.of(item)
    except ValueError:
        declared = []
    if is_traced:
        # pytest would free the frames of the last failure within this test.
        for attribute in ("last_type", "last_value", "last_traceback", "last_exc"):
            if hasattr(sys, attribute):
                setattr(sys, attribute, None)
    if is_traced and declared:
        gc.collect()
    before = allocators.Arenas.read() if is_traced and any(limit.marker.per_site for limit in declared) else None
    if before is not None:
        before.touch_unused()
        before = allocators.Arenas.read()
    if is_traced:
        allocators.release_free_pages()
    tracing.mark(f"begin/{name}")
    yield
    if before is not None:
        gc.collect()
        after = allocators.Arenas.read()
        declared = [it.plus(after.slack_since(before, it.size)) if it.marker.per_site else it for it in declared]
        allocators.release_free_pages()
    for limit in declared:
        tracing.mark(f"{limit.words()}/{name}")
    tracing.mark(f"end/{name}")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    # With xdist, this process has only the workers' reports.
    reports = (report for group in terminalreporter.stats.values() for report in group)
    calls = (report for report in reports if getattr(report, "when", None) == "call")
    limited = {report.nodeid for report in calls if any(name in report.keywords for name in limits.MARKERS)}
    if limited and tracing.command() != "gate":
        tests = "1 test" if len(limited) == 1 else f"{len(limited)} tests"
        terminalreporter.write_line(f"tracer: the memory limits of {tests} were not checked; use `tracer gate -- pytest`")
