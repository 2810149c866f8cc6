"""Ceph's admin socket protocol: a client, and a server that says what a test tells it to.

Run as a program, this file is the server of `Replay`, and must then import only the standard library.
"""
import contextlib
import json
import os
import socket
import struct
import sys
import threading

VERSION = {"version": "16.2.15", "release": "pacific", "release_type": "stable"}


def ask_raw(path, prefix, timeout=10, **arguments):
    """The body of a daemon's reply, as bytes."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        connection.connect(os.fspath(path))
        connection.sendall(json.dumps({"prefix": prefix, "format": "json", **arguments}).encode() + b"\0")
        with connection.makefile("rb") as stream:
            header = stream.read(4)
            assert len(header) == 4, f"{path} closed without answering {prefix}"
            return stream.read(struct.unpack(">I", header)[0])


def ask(path, prefix, **arguments):
    body = ask_raw(path, prefix, **arguments)
    assert not body.startswith(b"ERROR"), f"{path}: {body.decode()}"
    return json.loads(body)


class Raw:
    """A reply with no length in front. With `hold`, the connection then stays open until the client leaves."""

    def __init__(self, data=b"", hold=False):
        self.data, self.hold = data, hold


SILENCE = Raw(hold=True)


def encode(reply):
    if isinstance(reply, Raw):
        return reply
    body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
    return Raw(struct.pack(">I", len(body)) + body)


def osd_replies(number=0, state="active", fsid="5ca1ab1e-0000-4000-8000-000000000000"):
    """The least that a healthy OSD says."""
    return {"version": VERSION,
            "status": {"cluster_fsid": fsid, "osd_fsid": f"05d00000-0000-4000-8000-{number:012}", "whoami": number,
                       "state": state, "oldest_map": 1, "newest_map": 9, "num_pgs": 1}}


def _choose(replies, request):
    prefix = request.get("prefix")
    for key in (f"{prefix} {request.get('var') or request.get('logger')}", prefix, "*"):
        if key in replies:
            return replies[key](request) if callable(replies[key]) else replies[key]
    return f"ERROR: (22) Invalid argument\nunknown command prefix {prefix}\n".encode()


def _listen(path):
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(os.fspath(path))
    listener.listen(5)
    return listener


def _converse(connection, answer):
    request = b""
    while not request.endswith((b"\0", b"\n")):
        more = connection.recv(1024)
        if not more:
            return
        request += more
    reply = encode(answer(json.loads(request[:-1])))
    connection.sendall(reply.data)
    while reply.hold and connection.recv(1024):
        pass


class ScriptedSocket:
    """Serves from a thread of the test, one connection at a time with a backlog of 5, as Ceph does.

    `replies` may be changed at any time. `requests` lists what was asked.
    """

    def __init__(self, path, replies):
        self.path, self.replies, self.requests = path, dict(replies), []
        self._connection = None
        self._listener = _listen(path)
        threading.Thread(target=self._serve, daemon=True).start()

    def _answer(self, request):
        self.requests.append(request)
        return _choose(self.replies, request)

    def _serve(self):
        with self._listener, contextlib.suppress(OSError):
            while True:
                self._connection = self._listener.accept()[0]
                with self._connection, contextlib.suppress(OSError):
                    _converse(self._connection, self._answer)

    def hang_up(self):
        """Drops the connection that is being held, if any."""
        if self._connection:
            with contextlib.suppress(OSError):
                self._connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        """Leaves a dead socket file behind, as a crash does."""
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self.hang_up()

    def agent_config(self):
        return {"ceph": {"socket_dirs": [os.path.dirname(self.path)]}}


def _pose_as(argv):
    with open("/proc/self/stat") as stat:
        start, end = map(int, stat.read().rpartition(")")[2].split()[45:47])
    with open("/proc/self/mem", "r+b", buffering=0) as memory:
        memory.seek(start)
        memory.write(b"\0".join(map(os.fsencode, argv)).ljust(end - start, b"\0"))
    with open("/proc/self/comm", "w") as comm:
        comm.write(os.path.basename(argv[0]))


def _replay(path, script, uid, *argv):
    loaded = {}

    def answer(request):
        status = os.stat(script)
        if loaded.get("stamp") != (status.st_ino, status.st_mtime_ns):
            with open(script) as file:
                replies = {key: Raw(data.encode("latin-1"), hold) for key, (data, hold) in json.load(file).items()}
            loaded.update(stamp=(status.st_ino, status.st_mtime_ns), replies=replies)
        return _choose(loaded["replies"], request)

    _pose_as(argv)
    os.setgroups([])
    os.setgid(int(uid))
    os.setuid(int(uid))
    listener = _listen(path)
    while True:
        with listener.accept()[0] as connection, contextlib.suppress(OSError):
            _converse(connection, answer)


if __name__ == "__main__":
    _replay(*sys.argv[1:])
