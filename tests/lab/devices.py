"""Loop devices that vanish with the test, however it ends."""
import contextlib
import errno
import fcntl
import os
import stat
import struct
from pathlib import Path

LOOP_CONFIGURE, LOOP_CTL_GET_FREE = 0x4C0A, 0x4C82
LO_FLAGS_READ_ONLY, LO_FLAGS_AUTOCLEAR, LO_FLAGS_PARTSCAN = 1, 4, 8


def device_node(name):
    """Makes /dev/NAME, root's, for a block device that appeared after the sandbox did, such as loop3p1."""
    major, minor = map(int, Path(f"/sys/class/block/{name}/dev").read_text().split(":"))
    path = Path("/dev", name)
    path.unlink(missing_ok=True)
    os.mknod(path, stat.S_IFBLK | 0o660, os.makedev(major, minor))
    return path


class LoopDevice:
    """`path` is the device and `backing` its file. The kernel detaches it when its last user closes it."""

    def __init__(self, backing, read_only=False):
        self.backing = Path(backing)
        flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_PARTSCAN | (LO_FLAGS_READ_ONLY if read_only else 0)
        with open(backing, "rb" if read_only else "r+b") as file, open("/dev/loop-control", "rb") as control:
            config = struct.pack("=I56xI64s176x", file.fileno(), flags, bytes(self.backing)[:63])
            while not self._attach(f"loop{fcntl.ioctl(control, LOOP_CTL_GET_FREE)}", config):
                pass

    def _attach(self, name, config):
        self.name, self.path = name, device_node(name)
        self._descriptor = os.open(self.path, os.O_RDWR)
        try:
            fcntl.ioctl(self._descriptor, LOOP_CONFIGURE, config)
        except OSError as error:
            self.close()
            if error.errno != errno.EBUSY:  # another run took it first
                raise
        return self._descriptor is not None

    def close(self):
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(self._descriptor)
            self._descriptor = None
