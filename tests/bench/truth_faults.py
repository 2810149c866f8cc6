"""The faults of the truth table. Each has daemons of its own, so that all can stand at the same time."""
import ctypes
import dataclasses
import os
from pathlib import Path

from lab import Layout, in_parallel, wait_until
from system.etcd_tools import background, delayed, start_deadlockable

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_ALL = 17, 0x4206, 0x4207, 0x40000000


@dataclasses.dataclass
class Fault:
    what: str
    daemon: object
    target: str
    begin: callable
    restart_helps: bool = False
    starts: bool = False  # so that startup probes apply


def _stop_thread(lab, daemon, name):
    ptrace = ctypes.CDLL(None).ptrace
    thread = next(int(task.name) for task in Path(f"/proc/{daemon.pid}/task").iterdir()
                  if (task / "comm").read_text() == name + "\n")
    assert ptrace(PTRACE_SEIZE, thread, None, None) == 0 and ptrace(PTRACE_INTERRUPT, thread, None, None) == 0
    os.waitpid(thread, WAIT_ALL)
    lab.callback(ptrace, PTRACE_DETACH, thread, None, None)


def _hold_socket(lab, daemon, seconds):
    lab.spawn("python3", "-c", "import socket, sys, time; client = socket.socket(socket.AF_UNIX); "
              "client.connect(sys.argv[1]); print(flush=True); time.sleep(float(sys.argv[2]))",
              daemon.socket, str(seconds))
    wait_until(lab.owned[-1].log, "a connection", period=0.005)


def _start_on_a_slow_disk(osd):
    osd.wrapper = ["strace", "-f", "--seccomp-bpf", "-o", "/dev/null", "-P", (osd.data_dir / "block").resolve(),
                   "--trace=pread64", "--inject=pread64:delay_enter=10s"]
    osd.start(wait=False)


def ceph_faults(lab):
    cluster, pair = lab.ceph(osds=6, layout=Layout()), lab.ceph(mons=2, osds=0)
    osds = cluster.of_kind("osd")
    osds[3].stop()

    def on_osd(number, what, begin, **traits):
        return Fault(f"OSD: {what}", osds[number], osds[number].name, lambda: begin(osds[number]), **traits)

    return [
        on_osd(0, "crash", lambda osd: osd.kill(), restart_helps=True),
        on_osd(1, "freeze", lambda osd: osd.freeze(), restart_helps=True),
        on_osd(2, "deadlock, timers running", lambda osd: _stop_thread(lab, osd, "admin_socket"), restart_helps=True),
        on_osd(3, "long start", _start_on_a_slow_disk, starts=True),
        on_osd(4, "socket busy for 2 min", lambda osd: _hold_socket(lab, osd, 120)),
        on_osd(5, "socket busy for good", lambda osd: _hold_socket(lab, osd, 3600)),
        Fault("mon: lost quorum", pair["mon.b"], "mon.b", pair["mon.a"].kill)]


def _stall(lab, member, calls, *command):
    lab.enter_context(delayed(lab, member, calls))
    background(lab, member, *command)


def _overfill(member):
    member.etcdctl("put", "key", input="x" * 1_200_000, check=False)
    wait_until(lambda: member.etcdctl("alarm", "list"), "an alarm", period=0)


def etcd_faults(lab):
    def on_etcd(what, begin, members=1, flags=None, **traits):
        cluster = lab.etcd(members, start=False, metrics=True, flags=flags)
        return Fault(f"etcd: {what}", cluster[0], f"etcd.{cluster.directory.name}", lambda: begin(cluster[0]), **traits)

    faults = [
        on_etcd("crash", lambda member: member.kill(), restart_helps=True),
        on_etcd("freeze", lambda member: member.freeze(), restart_helps=True),
        on_etcd("long start", lambda member: member.start(wait=False), members=2, starts=True),
        on_etcd("lost quorum", lambda member: member.cluster[1].kill(), members=2),
        on_etcd("full database", _overfill, flags={"quota-backend-bytes": 1_000_000}),
        on_etcd("stalled fsync", lambda member: _stall(lab, member, "fdatasync", "put", "key", "value")),
        on_etcd("defragmentation", lambda member: _stall(lab, member, "/^rename", "defrag"))]
    in_parallel(lambda fault: fault.daemon.cluster.start(), faults)
    deadlocked = on_etcd("deadlock, timers running", lambda member: deadlock(), restart_helps=True)
    deadlock = start_deadlockable(lab, deadlocked.daemon)
    faults.insert(2, deadlocked)
    for member in (member for fault in faults if fault.starts for member in fault.daemon.cluster):
        member.kill()
    return faults
