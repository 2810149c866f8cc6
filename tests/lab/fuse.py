"""A FUSE filesystem whose server can stop answering, as that of a dead network mount does."""
import contextlib
import errno
import os
import select
import stat
import struct
import threading

from .util import run

LOOKUP, FORGET, GETATTR, MKNOD, STATFS, INIT, OPENDIR, READDIR, INTERRUPT, BATCH_FORGET = (
    1, 2, 3, 8, 17, 26, 27, 28, 36, 42)
ROOT, FOREVER = 1, 10**6


class SocketMount:
    """One directory that takes only sockets. The kernel caches their names, but asks about their modes at each use."""

    def __init__(self, path):
        self.path, self._names, self._closed, self._stalled = path, [], False, threading.Lock()
        self._device = os.open("/dev/fuse", os.O_RDWR | os.O_NONBLOCK)
        options = f"fd={self._device},rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions"
        run("mount", "-i", "-t", "fuse", "-o", options, "sockets", path, pass_fds=[self._device])
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @contextlib.contextmanager
    def stalled(self):
        with self._stalled:
            yield

    def close(self):
        if not self._closed:
            run("umount", "--lazy", "--no-canonicalize", self.path)
            self._closed = True
            self._thread.join()
            os.close(self._device)

    def _serve(self):
        while not self._closed:
            select.select([self._device], [], [], 0.1)
            with self._stalled, contextlib.suppress(OSError):
                request = os.read(self._device, 1 << 17)
                _, operation, unique, node = struct.unpack_from("IIQQ", request)
                if operation not in (FORGET, INTERRUPT, BATCH_FORGET):
                    reply = self._answer(operation, node, request[40:])
                    code, body = (reply, b"") if isinstance(reply, int) else (0, reply)
                    os.write(self._device, struct.pack("IiQ", 16 + len(body), -code, unique) + body)

    def _attributes(self, node):
        return struct.pack("Q52xII20x", node, (stat.S_IFDIR if node == ROOT else stat.S_IFSOCK) | 0o755, 1)

    def _entry(self, name):
        node = ROOT + 1 + self._names.index(name)
        return struct.pack("QQQ16x", node, 0, FOREVER) + self._attributes(node)

    def _answer(self, operation, node, body):
        """The reply, or an errno."""
        if operation == INIT:
            return struct.pack("II56x", 7, 31)
        if operation == GETATTR:
            return struct.pack("Q8x", FOREVER if node == ROOT else 0) + self._attributes(node)
        if operation == MKNOD:
            self._names.append(body[16:-1])
            return self._entry(body[16:-1])
        if operation == LOOKUP:
            return self._entry(body[:-1]) if body[:-1] in self._names else errno.ENOENT
        if operation == READDIR:
            start = struct.unpack_from("8xQ", body)[0]
            return b"".join(struct.pack("QQII", ROOT + number, number, len(name), 0) + name + bytes(-len(name) % 8)
                            for number, name in enumerate(self._names[start:], start + 1))
        return {STATFS: bytes(80), OPENDIR: bytes(16)}.get(operation, errno.ENOSYS)
