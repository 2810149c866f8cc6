"""The pytest side of the lab: fixtures, a time limit per test, and the daemons' last words on failure."""
import signal

import pytest

from . import sanitizers
from .agent import Agent
from .factory import Lab
from .paths import in_sandbox

LABS = pytest.StashKey()


def pytest_configure(config):
    if not in_sandbox():
        raise pytest.UsageError("these tests use /etc, /run and /var/lib, so they need namespaces: run ./dev system")
    config.stash[LABS] = []


def _open_lab(request):
    labs = request.config.stash[LABS]
    with Lab() as made:
        labs.append(made)
        yield made
        labs.remove(made)
    sanitizers.assert_none_logged()


@pytest.fixture
def lab(request):
    yield from _open_lab(request)


@pytest.fixture(scope="module")
def module_lab(request):
    yield from _open_lab(request)


@pytest.fixture(autouse=True)
def no_sanitizer_reports():
    yield
    sanitizers.assert_none_logged()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    marker = item.get_closest_marker("timeout")
    seconds = marker.args[0] if marker else 1800 if item.get_closest_marker("slow") else 300
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"still running after {seconds} s"))
    signal.alarm(seconds)
    yield
    signal.alarm(0)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        for process in (process for made in item.config.stash[LABS] for process in made.processes()):
            if isinstance(process, Agent):
                report.sections.append((f"the agent's log ({process.directory})", process.tail(60)))
            elif process.popen and not process.running:
                report.sections.append((f"{process.name} exited with {process.popen.returncode}", process.tail(5)))
