"""Memory cgroups below our own, on cgroup v1 and v2."""
import contextlib
import itertools
import os
import signal
from pathlib import Path

from .util import wait_until

ROOT = Path("/sys/fs/cgroup")
V2 = (ROOT / "cgroup.controllers").exists()
LEAF = "lab-tests"
_serial = itertools.count()


def _own():
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if V2 and not controllers:
            return ROOT / path.removesuffix("/" + LEAF).lstrip("/")
        if "memory" in controllers.split(","):
            return ROOT / "memory" / path.lstrip("/")
    raise RuntimeError("this kernel has no memory cgroup")


def delegation():
    """The prefix that gives a command a cgroup of its own to divide.

    v2 gives controllers only to the children of a cgroup with no processes, so the command runs in a leaf of it.
    """
    if not V2 or not Path("/run/systemd/system").is_dir():
        return []
    leaf = f'leaf={ROOT}$(sed -n "s/^0:://p" /proc/self/cgroup)/{LEAF}'
    return ["systemd-run", "--quiet", "--collect", "--scope", "--property=Delegate=yes", "sh", "-c",
            leaf + ' && mkdir "$leaf" && echo 0 >"$leaf/cgroup.procs" && exec "$@"', "sh"]


def _remove(path):
    for child in path.iterdir():
        if child.is_dir():
            _remove(child)

    def removed():
        for pid in filter(None, map(int, (path / "cgroup.procs").read_text().split())):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(OSError):
            path.rmdir()
        return not path.exists()

    wait_until(removed, f"{path} to empty")


def remove_all(sandbox):
    for path in _own().glob(f"{sandbox}.*"):
        _remove(path)


class Cgroup:
    """`wrapper` is a command prefix that starts a program inside."""

    def __init__(self, limit=None, parent=None, name=None):
        self.path = (parent.path if parent else _own()) / (
            name if parent and name else f"{os.environ['LAB_SANDBOX']}.{next(_serial)}")
        if V2:
            (self.path.parent / "cgroup.subtree_control").write_text("+memory")
        self.path.mkdir()
        self.wrapper = ["sh", "-c", 'echo 0 >"$0" && exec "$@"', str(self.path / "cgroup.procs")]
        if limit is not None:
            self.set_limit(limit)

    def child(self, name=None, limit=None):
        return Cgroup(limit, self, name)

    def set_limit(self, limit):
        """In bytes; None lifts it. The cgroup is kept from swapping, so that the limit bites."""
        if V2:
            (self.path / "memory.max").write_text("max" if limit is None else str(limit))
            with contextlib.suppress(OSError):
                (self.path / "memory.swap.max").write_text("0")
        else:
            (self.path / "memory.limit_in_bytes").write_text("-1" if limit is None else str(limit))
            (self.path / "memory.swappiness").write_text("0")

    def add(self, pid):
        (self.path / "cgroup.procs").write_text(str(pid))

    def close(self):
        """Kills what is inside and removes the cgroup with its children."""
        if self.path.exists():
            _remove(self.path)
