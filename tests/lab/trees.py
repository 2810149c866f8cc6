"""Directory trees for the ownership tests and benchmarks."""
import collections
import contextlib
import os
from pathlib import Path

from .util import run


def make(path, uid=0, gid=None, mode=None, directory=False):
    """A file or directory with that owner."""
    path = Path(path)
    path.mkdir(parents=True) if directory else path.touch()
    os.chown(path, uid, uid if gid is None else gid)
    if mode is not None:
        path.chmod(mode)
    return path


def give(path, uid):
    run("chown", "-hR", f"{uid}:{uid}", path, timeout=None)
    return path


def fill(top, files, per_directory=100):
    """That many empty files of root's, two levels down, or directly in `top` if one directory holds them all."""
    for number, start in enumerate(range(0, files, per_directory)):
        directory = top / f"d{number // 100}/d{number % 100}" if files > per_directory else top
        directory.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(directory, os.O_PATH)
        for index in range(start, min(start + per_directory, files)):
            os.mknod(f"f{index}", dir_fd=descriptor)
        os.close(descriptor)
    return top


def nest(top, depth):
    """A chain of directories, each with a file made before the next level and one made after."""
    descriptor = os.open(top, os.O_PATH)
    for _ in range(depth):
        os.mknod("before", dir_fd=descriptor)
        os.mkdir("d", dir_fd=descriptor)
        os.mknod("later", dir_fd=descriptor)
        parent, descriptor = descriptor, os.open("d", os.O_PATH, dir_fd=descriptor)
        os.close(parent)
    os.close(descriptor)
    return top


def owner(path):
    status = os.lstat(path)
    return status.st_uid, status.st_gid


def owners(top):
    """How many entries each "UID:GID" has, as find(1) sees it."""
    return dict(collections.Counter(run("find", top, "-printf", "%U:%G\\n", timeout=None).stdout.split()))


def stamps(top):
    """Changes whenever an inode in the tree is written."""
    return sorted(run("find", top, "-printf", "%i %C@ %U:%G %m\\n", timeout=None).stdout.splitlines())


def filesystem(lab, size=64 << 20):
    """A mounted ext4 of its own, with the lost+found that mkfs makes."""
    device = lab.loop(size)
    run("mkfs.ext4", "-q", "-N", 20000, device.path)
    return lab.mount(device.path, lab.mkdir("ext4"))


@contextlib.contextmanager
def frozen(mount):
    """Every write to the filesystem blocks, even against SIGKILL."""
    run("fsfreeze", "--freeze", mount)
    try:
        yield
    finally:
        run("fsfreeze", "--unfreeze", mount)
