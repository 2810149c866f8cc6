"""A foreground program that a test can start, stop, kill and freeze."""
import contextlib
import os
import signal
import subprocess
from pathlib import Path

from .util import PATIENCE, wait_until


def children(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, listing.read_text().split())
    return found


def family(pid):
    """The process and all its descendants, parents first."""
    return [pid] + [descendant for child in children(pid) for descendant in family(child)]


def proc_status(pid):
    """/proc/PID/status as a dict of strings."""
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def is_alive(pid):
    try:
        status = proc_status(pid)
    except OSError:
        return False
    return status["State"][0] not in "ZX" or status["Threads"] != "1"


class Process:
    """`wrapper`, `args` and `env` may be changed between runs. A wrapper may exec the program or fork it."""

    def __init__(self, name, args, output, wrapper=(), env=None, comm=None):
        self.name, self.args, self.output = name, list(args), Path(output)
        self.wrapper, self.env = list(wrapper), dict(env or {})
        self.comm = comm
        self.popen = None
        self.pid = None

    def command(self):
        return self.args

    def start(self, wait=True):
        assert not self.running, f"{self.name} is already running"
        with open(self.output, "ab") as output:
            self.popen = subprocess.Popen([str(word) for word in (*self.wrapper, *self.command())], cwd="/",
                                          env={**os.environ, **{key: str(value) for key, value in self.env.items()}},
                                          stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                                          start_new_session=True)
        self.pid = wait_until(self._find_pid, f"{self.name} to be executed", period=0.005)
        if wait:
            self.wait_ready()
        return self

    def _find_pid(self):
        if not self.comm or not self.running:
            return self.popen.pid
        for pid in family(self.popen.pid):
            # The kit's launcher script bears the program's name too, and radosgw 18 soon gives its name up.
            executable = Path(f"/proc/{pid}/exe").resolve().name
            if executable == self.comm or (proc_status(pid)["Name"] == self.comm[:15] and executable != "dash"):
                return pid
        return None

    def ready(self):
        return True

    def wait_ready(self):
        self.wait_for(self.ready, "be ready", 2 * PATIENCE)

    def wait_for(self, condition, what, timeout=PATIENCE):
        """wait_until that gives up at once, showing the output, if the program exits."""
        __tracebackhide__ = True

        def attempt():
            if not self.running:
                raise RuntimeError(f"{self.name} exited with {self.popen.returncode}:\n{self.tail()}")
            return condition()

        return wait_until(attempt, f"{self.name} to {what}", timeout)

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    def signal(self, number):
        os.kill(self.pid, number)

    def freeze(self):
        self.signal(signal.SIGSTOP)
        wait_until(lambda: all(proc_status(task.name)["State"][0] in "Tt"
                               for task in Path(f"/proc/{self.pid}/task").iterdir()), f"{self.name} to stop")

    def thaw(self):
        self.signal(signal.SIGCONT)

    @contextlib.contextmanager
    def frozen(self):
        self.freeze()
        try:
            yield self
        finally:
            if self.running:
                self.thaw()

    def wait(self, timeout=PATIENCE):
        """Returns the exit status."""
        return self.popen.wait(timeout)

    def _end(self, number):
        if self.running:
            with contextlib.suppress(ProcessLookupError):
                self.signal(number)
                self.thaw()
        return self.wait() if self.popen else None

    def stop(self):
        """SIGTERM; returns the exit status."""
        return self._end(signal.SIGTERM)

    def kill(self):
        return self._end(signal.SIGKILL)

    def restart(self, wait=True):
        self.stop()
        return self.start(wait)

    def log(self):
        """Standard output and error of all runs so far."""
        return self.output.read_text(errors="backslashreplace") if self.output.exists() else ""

    def tail(self, lines=25):
        return "\n".join(self.log().splitlines()[-lines:])

    def close(self):
        if self.running:
            for pid in family(self.popen.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.wait()
            wait_until(lambda: not is_alive(self.pid), f"{self.name} to die")
