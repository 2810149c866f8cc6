"""Debian packages, unpacked into a cache instead of installed, so that no service of the host's is touched.

A kit is a set of packages with all their dependencies. Its programs run in a mount namespace of their own in
which only /usr is replaced: they keep their real names and see every other path as their caller does.
"""
import concurrent.futures
import contextlib
import dataclasses
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

CACHE = Path("/var/cache/storvigil-lab")
DEFAULT_RELEASE = "bookworm"

BASE = ("bash", "coreutils", "dash", "util-linux")
DAEMONS = ("ceph-mds", "ceph-mgr", "ceph-mon", "ceph-osd", "etcd-client", "etcd-server", "radosgw")
CEPH_PROGRAMS = ("ceph", "ceph-mds", "ceph-mgr", "ceph-mon", "ceph-osd", "monmaptool", "rados", "radosgw",
                 "radosgw-admin")

ENTER = """#!/bin/sh
export PATH=/usr/sbin:/usr/bin
exec unshare --mount --propagation slave /bin/sh -c 'mount -n --bind -o ro {path}/usr /usr && exec "$@"' enter "$@"
"""


@dataclasses.dataclass(frozen=True)
class Kit:
    name: str
    suite: str
    packages: tuple
    programs: tuple = ()
    portable: tuple = ()  # Go programs, which run on the host's libc and so need neither root nor a namespace

    @property
    def path(self):
        """Changes with the recipe, so that checkouts of different ages share the cache."""
        return CACHE / f"{self.name}-{hashlib.sha256((repr(self) + ENTER).encode()).hexdigest()[:8]}"

    @property
    def bin(self):
        """A directory for PATH with one entry per program."""
        return self.path / "commands"

    def command(self, program, *args):
        """The argument list that runs any program of the kit, or a static one from outside /usr, among its files."""
        return [str(self.path / "enter"), *map(str, (program, *args))]

    def fetch(self):
        with building(self.path, f"{', '.join(self.packages)} from Debian {self.suite}") as partial:
            if partial:
                _unpack(_download(self.suite, BASE + self.packages, partial / "apt"), partial)
                shutil.rmtree(partial / "apt")
                self._write_commands(partial)

    def _write_commands(self, root):
        (root / self.bin.name).mkdir()
        write_script(root / "enter", ENTER.format(path=self.path))
        for program in self.programs:
            directory = "/usr/sbin" if (root / "usr/sbin" / program).exists() else "/usr/bin"
            write_script(root / self.bin.name / program,
                         f'#!/bin/sh\nexec {self.path}/enter {directory}/{program} "$@"\n')
        for program in self.portable:
            (root / self.bin.name / program).symlink_to(f"../usr/bin/{program}")


RELEASES = {suite: Kit(suite, suite, DAEMONS, CEPH_PROGRAMS, ("etcd", "etcdctl"))
            for suite in ("bookworm", "trixie", "forky")}

PEERS = Kit("peers", "bookworm",
            ("haproxy", "monit", "nginx-light", "prometheus", "prometheus-blackbox-exporter",
             "prometheus-node-exporter"),
            ("haproxy", "monit", "nginx"),
            ("prometheus", "prometheus-blackbox-exporter", "prometheus-node-exporter", "promtool"))


def release():
    """The kit with the etcd and Ceph that this run tests against."""
    return RELEASES[os.environ.get("LAB_RELEASE", DEFAULT_RELEASE)]


@contextlib.contextmanager
def building(path, what):
    """Yields a directory to fill, which then becomes `path`; or None if `path` exists. Safe across checkouts."""
    if path.exists():
        yield None
        return
    CACHE.mkdir(exist_ok=True)
    with open(path.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists():
            yield None
            return
        print(f"Unpacking {what} into {path} (once; nothing is installed or started)", file=sys.stderr, flush=True)
        partial = path.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        yield partial
        partial.rename(path)


def write_script(path, text):
    path.write_text(text)
    path.chmod(0o755)


def mirror():
    listed = subprocess.check_output(
        ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"], text=True).split()
    if not listed:
        sys.exit("apt knows no Debian mirror: check its sources and run `apt-get update`")
    return listed[0]


def _download(suite, packages, state):
    for directory in ("lists/partial", "cache/archives/partial", "empty"):
        (state / directory).mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(
        f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror()} {suite} main\n")
    # The proxy settings in the host's apt.conf.d are wanted; its hooks are not.
    (state / "hooks.conf").write_text(
        "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n")
    options = {"Dir::Etc::SourceList": state / "sources.list", "Dir::Etc::SourceParts": state / "empty",
               "Dir::Etc::Preferences": state / "status", "Dir::Etc::PreferencesParts": state / "empty",
               "Dir::State": state, "Dir::State::Lists": state / "lists", "Dir::State::status": state / "status",
               "Dir::Cache": state / "cache", "APT::Default-Release": "", "Acquire::Languages": "none",
               "Acquire::Retries": 3}
    apt = ["apt-get", "-qq", "-c", state / "hooks.conf", *(f"-o{key}={value}" for key, value in options.items())]
    subprocess.run([*apt, "update", "--error-on=any"], check=True)
    subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", *packages], check=True)
    return sorted((state / "cache/archives").glob("*.deb"))


def _unpack(debs, root):
    for name in ("bin", "lib", "lib64", "sbin"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")

    def extract(deb):
        subprocess.run(["bash", "-o", "pipefail", "-c",
                        'dpkg-deb --fsys-tarfile "$0" | tar -x -C "$1" --keep-directory-symlink --no-same-owner '
                        '--no-same-permissions --exclude=./usr/share/{doc,locale,man}', deb, root], check=True)

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(extract, debs))
    # Installing would have compiled these; without it the ceph command is slower than people's own.
    if (root / "usr/bin/python3").is_symlink():
        libraries = [f"/{path.relative_to(root)}" for path in root.glob("usr/lib/python3*")]
        subprocess.run(["chroot", root, "/usr/bin/python3", "-Wignore", "-m", "compileall", "-qq", *libraries,
                        "/usr/share/ceph"])
