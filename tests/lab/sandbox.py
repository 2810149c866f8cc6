"""Runs a command in namespaces where it can find nothing of the host's, and which nothing outlives.

`Sandbox` is the outside. Run as a module, this file is the inside: it builds the file system and is process 1.
"""
import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from . import cgroups, kits
from .paths import BIN, DISK, SANITIZER_LOGS, SOURCE, build_dir
from .process import children, is_alive
from .util import wait_until

PREFIX = "storvigil-box-"
ACCOUNTS = {"root": 0, "storvigil": 990, "etcd": 991, "user": 1000, "ceph": 64045, "nobody": 65534}
KEPT_FROM_ETC = ("alternatives", "chromium*", "fonts", "groff", "ld.so.*", "localtime", "magic*", "manpath.config",
                 "mime.types", "mke2fs.conf", "os-release", "protocols", "python3*", "services", "ssl/openssl.cnf",
                 "terminfo")
KEPT_VARIABLES = ("CI", "TERM", "PYTEST_ADDOPTS")


def _remove(directory):
    cgroups.remove_all(directory.name)
    subprocess.run(["rm", "-rf", "--one-file-system", directory])


def _lock(directory):
    descriptor = os.open(directory, os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _sweep():
    """Removes the files and cgroups of runs that were killed outright. A live one holds a lock on its directory."""
    for directory in DISK.glob(f"{PREFIX}*"):
        with contextlib.suppress(OSError):
            # `disk` is made after the lock is taken.
            if directory.lstat().st_uid == 0 and (directory / "disk").exists():
                descriptor = _lock(directory)
                _remove(directory)
                os.close(descriptor)


class Sandbox:
    """A context manager around one set of namespaces. `directory` is root's alone, and `disk` in it is /var/tmp."""

    def __enter__(self):
        _sweep()
        self.directory = Path(tempfile.mkdtemp(prefix=PREFIX, dir=DISK))
        self._held = _lock(self.directory)
        self.disk = self.directory / "disk"
        self.disk.mkdir()
        self.process = None
        return self

    def start(self, command, own_network=True, **popen):
        kept = {key: value for key, value in os.environ.items() if key in KEPT_VARIABLES or key.startswith("LAB_")}
        path = [BIN, kits.release().bin, kits.PEERS.bin, "/usr/sbin", "/usr/bin"]
        environment = {**kept, "PATH": ":".join(map(str, path)), "HOME": "/tmp", "LANG": "C.UTF-8",
                       "PYTHONPATH": str(SOURCE / "tests"), "PYTHONDONTWRITEBYTECODE": "1",
                       "LAB_SANDBOX": self.directory.name,
                       "ASAN_OPTIONS": f"log_path={SANITIZER_LOGS}/asan:exitcode=99",
                       "UBSAN_OPTIONS": f"log_path={SANITIZER_LOGS}/ubsan:exitcode=99:halt_on_error=1:"
                                        "print_stacktrace=1"}
        self.process = subprocess.Popen(
            [*cgroups.delegation(), "setpriv", "--pdeathsig", "KILL", "unshare", "--mount", "--pid", "--uts", "--ipc",
             *(["--net"] if own_network else []), "--kill-child", "--mount-proc", sys.executable, "-m", "lab.sandbox",
             self.disk, str(own_network), *command],
            env=environment, cwd=SOURCE, **popen)
        return self.process

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            inside = children(self.process.pid)
            self.process.kill()
            self.process.wait()
            # Process 1 lasts until the kernel has ended all the others.
            wait_until(lambda: not any(map(is_alive, inside)), "the sandbox to empty")
        _remove(self.directory)
        os.close(self._held)


def _run(*command, **options):
    subprocess.run(command, check=True, **options)


def _tmpfs(path, mode="755"):
    # The size is a ceiling, not a reservation. It makes free space the same on every machine.
    _run("mount", "-n", "-t", "tmpfs", "-o", f"mode={mode},size=64g,nr_inodes=8m", "tmpfs", path)


def _bind(descriptor, path):
    os.makedirs(path, exist_ok=True)
    _run("mount", "-n", "--no-canonicalize", "--bind", f"/proc/self/fd/{descriptor}", path, pass_fds=[descriptor])
    os.close(descriptor)


def _replace(path, fill):
    """Covers `path` with a tmpfs that `fill` has filled while the original could still be read."""
    staging = Path("/run/staging")
    staging.mkdir()
    _tmpfs(staging)
    fill(staging)
    _run("mount", "-n", "--move", staging, path)
    staging.rmdir()


def _fill_etc(etc):
    kept = [path.relative_to("/etc") for pattern in KEPT_FROM_ETC for path in Path("/etc").glob(pattern)]
    _run("cp", "-a", "--parents", *kept, etc, cwd="/etc")
    (etc / "systemd/system").mkdir(parents=True)
    (etc / "mtab").symlink_to("/proc/self/mounts")
    files = {"passwd": "".join(f"{name}:x:{uid}:{uid}::/:/bin/sh\n" for name, uid in ACCOUNTS.items()),
             "group": "disk:x:6:\n" + "".join(f"{name.replace('nobody', 'nogroup')}:x:{gid}:\n"
                                              for name, gid in ACCOUNTS.items()),
             "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
             "hosts": "127.0.0.1 localhost n1\n::1 localhost\n", "hostname": "n1\n", "resolv.conf": "",
             "machine-id": os.urandom(16).hex() + "\n"}
    for name, text in files.items():
        (etc / name).write_text(text)


def _fill_dev(dev):
    """Copies of the nodes, so that a test may change their owners."""
    _run("cp", "-ax", "/dev/.", dev)
    _run("mount", "-n", "-t", "devpts", "-o", "newinstance,ptmxmode=666", "devpts", dev / "pts")
    _tmpfs(dev / "shm", "1777")


def _build_file_system(disk):
    os.chmod(disk, 0o1777)
    kept = {path: os.open(path, os.O_PATH) for path in (SOURCE, build_dir(), kits.CACHE) if path.exists()}
    kept["/var/tmp"] = os.open(disk, os.O_PATH)
    _tmpfs("/run")
    _replace("/etc", _fill_etc)
    _replace("/dev", _fill_dev)
    _tmpfs("/tmp", "1777")
    for path in ("/var", "/srv", "/opt", "/usr/local"):
        _tmpfs(path)
    for path in ("/var/lib", "/var/log", "/run/lock", BIN, DISK, SANITIZER_LOGS):
        os.makedirs(path)
    os.symlink("/run", "/var/run")
    SANITIZER_LOGS.chmod(0o1777)
    _bind(kept.pop("/var/tmp"), "/var/tmp")
    for path, descriptor in kept.items():
        _bind(descriptor, path)
    # Copies, because other users may have no way into the checkout, and a rebuild must not change a running test.
    for name in ("storvigil", "storvigil-probe"):
        if (build_dir() / name).exists():
            shutil.copy(build_dir() / name, BIN)
            (BIN / name).chmod(0o755)
    # What a test mounts later must reach the daemons, which run in slave namespaces.
    _run("mount", "-n", "--make-rshared", "/")
    os.chdir(SOURCE)


def _init(command):
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(command[0], command)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def main(disk, own_network, *command):
    if os.getpid() != 1:
        sys.exit("this module covers /etc and /var, so it runs only as process 1 of new namespaces: use ./dev sandbox")
    os.umask(0o022)
    _build_file_system(disk)
    Path("/proc/sys/kernel/hostname").write_text("n1")
    if own_network == "True":
        _run("ip", "link", "set", "lo", "up")
    return _init(command)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
