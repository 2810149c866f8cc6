"""Waiting, running and other small things that every part of the lab needs."""
import concurrent.futures
import itertools
import os
import shlex
import signal
import socket
import subprocess
import time

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PATIENCE = 60  # seconds; only a failing test waits this long

# Below the kernel's ephemeral range, so that no outgoing connection takes a port while its daemon is stopped.
_ports = itertools.count(21000)


def wait_until(condition, what="a condition", timeout=PATIENCE, period=0.05):
    """Returns the first true value of condition(). An AssertionError or OSError from it means "not yet"."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            last = condition()
            if last:
                return last
        except (AssertionError, OSError) as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}; last saw: {last}")
        time.sleep(period)


def holds(condition, seconds, what="a condition", period=0.05):
    """Asserts that condition() stays true for that long: for showing that something does not happen."""
    __tracebackhide__ = True
    start = time.monotonic()
    while True:
        assert condition(), f"{what} stopped holding after {time.monotonic() - start:.1f} s"
        if time.monotonic() - start > seconds:
            return
        time.sleep(period)


def run(*command, check=True, timeout=2 * PATIENCE, text=True, **options):
    """subprocess.run with captured output, which a failure shows."""
    __tracebackhide__ = True
    command = list(map(os.fspath, (str(word) if isinstance(word, int) else word for word in command)))
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(command, capture_output=True, timeout=timeout,
                            errors="backslashreplace" if text else None, **options)
    assert not check or result.returncode == 0, (
        f"{shlex.join(map(os.fsdecode, command))} exited {result.returncode}\n{result.stdout}{result.stderr}")
    return result


def as_user(uid, gid=None):
    """A command prefix that drops to that user, with no other groups and no capabilities."""
    return ["setpriv", f"--reuid={uid}", f"--regid={uid if gid is None else gid}", "--clear-groups"]


def free_port():
    """A loopback port that is free now and that this process has not handed out before."""
    for port in _ports:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def interrupt_on_signals():
    """Makes the first SIGINT, SIGTERM or SIGHUP a KeyboardInterrupt, and ignores later ones so that clean-up ends."""
    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

    def interrupt(*_):
        for ending in endings:
            signal.signal(ending, signal.SIG_IGN)
        raise KeyboardInterrupt

    for ending in endings:
        signal.signal(ending, interrupt)


def in_parallel(function, items):
    items = list(items)
    with concurrent.futures.ThreadPoolExecutor(max(len(items), 1)) as pool:
        return list(pool.map(function, items))


def merged(base, extra):
    """`extra` over `base`: mappings merge, other values replace, and None removes a key."""
    result = dict(base)
    for key, value in extra.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = merged(result[key] if isinstance(result.get(key), dict) else {}, value)
        else:
            result[key] = value
    return result
