"""A scripted admin socket in a process of its own, which can be killed, frozen and found in the process list."""
import json
import os
import sys
from pathlib import Path

from . import asok
from .process import Process

RECORDED = ("version", "status", "mon_status", "mgr_status", "perf dump", "perf schema", "counter dump",
            "counter schema", "dump_blocked_ops", "dump_blocked_ops_count")
RECORDED_OPTIONS = ("fsid", "osd_data", "mon_data", "mgr_data", "mds_data", "log_file", "crash_dir", "run_dir",
                    "osd_memory_target", "mon_memory_target", "mds_cache_memory_limit", "rgw_frontends")


def record(daemon):
    """A real daemon's replies, byte for byte, in the form that scripted sockets take."""
    replies = {prefix: asok.ask_raw(daemon.socket, prefix) for prefix in RECORDED}
    replies["perf dump cct"] = asok.ask_raw(daemon.socket, "perf dump", logger="cct")
    for option in RECORDED_OPTIONS:
        replies[f"config get {option}"] = asok.ask_raw(daemon.socket, "config get", var=option)
    return replies


class Replay(Process):
    """Its replies are values, not functions. `argv` is what the process list shows."""

    def __init__(self, directory, path, replies, argv, uid=0, wrapper=()):
        self.path, self.script = Path(path), directory / "replies.json"
        super().__init__(self.path.name, [sys.executable, "-IS", asok.__file__, path, self.script, uid, *argv],
                         directory / "output", wrapper, comm=os.path.basename(argv[0]))
        self.set_replies(replies)

    def set_replies(self, replies):
        encoded = {key: asok.encode(reply) for key, reply in replies.items()}
        fresh = self.script.with_suffix(".new")
        fresh.write_text(json.dumps({key: (raw.data.decode("latin-1"), raw.hold) for key, raw in encoded.items()}))
        fresh.rename(self.script)

    def ready(self):
        listening = (line.split() for line in Path(f"/proc/{self.pid}/net/unix").read_text("latin-1").splitlines())
        return any(fields[3] == "00010000" and " ".join(fields[7:]).encode("latin-1") == bytes(self.path)
                   for fields in listening)

    def agent_config(self):
        return {"ceph": {"socket_dirs": [self.path.parent]}}
