"""Ways for a host to fail, each confined to the test's own namespaces and undone at the end of a `with` block."""
import contextlib
import ctypes
import os
import socket
import struct
import threading
from pathlib import Path

from lab import as_user, cgroups, family, proc_status, run, wait_until

MNT_DETACH = 2


def asan(option):
    """An environment with one more option for AddressSanitizer."""
    return {"ASAN_OPTIONS": f"{os.environ['ASAN_OPTIONS']}:{option}"}


@contextlib.contextmanager
def hanging(path):
    """Covers a directory with a FUSE filesystem that never answers, as a dead NFS server does not."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/dev/fuse", "r+b", buffering=0) as device:
        options = f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0,allow_other"
        assert libc.mount(b"hanging", bytes(path), b"fuse", 0, options.encode()) == 0, os.strerror(ctypes.get_errno())
        try:
            yield
        finally:
            libc.umount2(bytes(path), MNT_DETACH)


@contextlib.contextmanager
def no_descriptors(pid):
    """Those that the process has stay open, and it gets no more."""
    prlimit = [*as_user(int(proc_status(pid)["Uid"].split()[0])), "prlimit", "--pid", pid]
    before = run(*prlimit, "--nofile", "--noheadings", "--output=SOFT").stdout.strip()
    run(*prlimit, "--nofile=3:")
    try:
        yield
    finally:
        run(*prlimit, f"--nofile={before}:")


@contextlib.contextmanager
def replaced(path, text):
    before = Path(path).read_text()
    Path(path).write_text(text)
    try:
        yield
    finally:
        Path(path).write_text(before)


def _fill(send):
    with contextlib.suppress(BlockingIOError):
        while True:
            send(b"\n" * 512)


class BlockedLog:
    """A full pipe for standard error, which `wrapper` gives a program, and perhaps a full journal socket behind it."""

    def __init__(self, lab, journal=False):
        pipe = lab.mkdir("log") / "pipe"
        os.mkfifo(pipe)
        self._reader = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
        lab.callback(os.close, self._reader)
        self.block()
        self.wrapper = ["sh", "-c", 'exec "$@" 2>"$0"', pipe]
        if journal:
            self.wrapper += ["env", f"JOURNAL_STREAM={pipe.stat().st_dev}:{pipe.stat().st_ino}"]
            (lab.claim("/run/systemd") / "journal").mkdir(parents=True)
            listener, sender = (lab.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) for _ in range(2))
            listener.bind("/run/systemd/journal/socket")
            listener.setblocking(False)
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 8 << 20)
            _fill(lambda data: sender.sendto(data, socket.MSG_DONTWAIT, listener.getsockname()))
            self._reader = listener.fileno()

    def block(self):
        _fill(lambda data: os.write(self._reader, data))

    def read_until(self, text):
        got = bytearray()
        wait_until(lambda: got.extend(os.read(self._reader, 1 << 16)) or text in got, text, period=0.001)
        return got


class Resolver:
    """The sandbox's name server, for which every name is 127.0.0.1. Queries wait while `answering` is clear."""

    def __init__(self, lab):
        self.answering, self.asked = threading.Event(), threading.Event()
        self._socket = lab.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        self._socket.bind(("127.0.0.1", 53))
        lab.enter_context(replaced("/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n"))
        lab.enter_context(replaced("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"))
        lab.callback(self._stop, thread := threading.Thread(target=self._serve))
        thread.start()

    def _serve(self):
        while True:
            query, client = self._socket.recvfrom(512)
            if not query:
                return
            self.asked.set()
            self.answering.wait()
            question = query[12:query.index(b"\0", 12) + 5]
            wants_ipv4 = question[-4:-2] == b"\0\1"
            record = struct.pack(">HHHIH4B", 0xC00C, 1, 1, 0, 4, 127, 0, 0, 1) if wants_ipv4 else b""
            self._socket.sendto(query[:2] + struct.pack(">5H", 0x8180, 1, wants_ipv4, 0, 0) + question + record, client)

    def _stop(self, thread):
        self.answering.set()
        self._socket.sendto(b"", self._socket.getsockname())
        thread.join()


class UserNamespace:
    """Has the same accounts as ours, and limits of its own. `wrapper` starts a program inside."""

    def __init__(self, lab):
        holder = lab.spawn("unshare", "--user", "sleep", "infinity", comm="sleep")
        for table in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{table}").write_text("0 0 65536")
        self.wrapper = ["nsenter", "--user", "--target", holder.pid]

    def set_limit(self, name, value):
        run(*self.wrapper, "tee", f"/proc/sys/user/{name}", input=str(value))


class Freezer:
    """A cgroup v2 below our own that holds these processes and their descendants."""

    CONTROLLER, MOUNT = "", cgroups.ROOT if cgroups.V2 else cgroups.ROOT / "unified"
    SWITCH, ON, OFF = "cgroup.freeze", "1", "0"
    STATE, SIGN = "cgroup.events", "frozen 1"

    def __init__(self, lab, *processes):
        own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        self._home = self.MOUNT / own[self.CONTROLLER].lstrip("/")
        self.path = self._home / f"{os.environ['LAB_SANDBOX']}.freezer{processes[0].pid}"
        self.path.mkdir()
        lab.callback(wait_until, self._remove, "the freezer to empty")
        for pid in (pid for process in processes for pid in family(process.pid)):
            with contextlib.suppress(ProcessLookupError):
                (self.path / "cgroup.procs").write_text(str(pid))

    @contextlib.contextmanager
    def frozen(self):
        (self.path / self.SWITCH).write_text(self.ON)
        try:
            wait_until(lambda: self.SIGN in (self.path / self.STATE).read_text(), "the freeze")
            yield
        finally:
            (self.path / self.SWITCH).write_text(self.OFF)

    def _remove(self):
        for pid in (self.path / "cgroup.procs").read_text().split():
            (self._home / "cgroup.procs").write_text(pid)
        self.path.rmdir()
        return True


class V1Freezer(Freezer):
    CONTROLLER, MOUNT = "freezer", cgroups.ROOT / "freezer"
    SWITCH, ON, OFF = "freezer.state", "FROZEN", "THAWED"
    STATE, SIGN = SWITCH, ON


class WallClock:
    """With `env` a program's wall clock is this one, and its monotonic clocks stay true."""

    def __init__(self, lab):
        directory = lab.mkdir("clock")
        self._file, library = directory / "offset", directory / "wall_clock.so"
        run("gcc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("wall_clock.c"))
        self._file.write_bytes(bytes(8))
        self.env = {"LD_PRELOAD": library, "WALL_CLOCK_OFFSET": self._file, **asan("verify_asan_link_order=0")}

    def set(self, offset):
        with open(self._file, "r+b") as file:
            file.write(struct.pack("q", offset))
