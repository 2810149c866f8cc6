"""The limits on the kernel's tables. Each is covered with a file of the test's own, inside the sandbox."""
import os
import signal
import stat
from pathlib import Path

import pytest
from lab import GIB, KIB, MIB, VERSION, as_user, cgroups, osd_replies
from lab.trees import filesystem
from limits import at_and_past, capped

TABLE = 64 * MIB
SOCKET_ROW = "0000000000000000: 00000003 00000000 00000000 0001 03 1234567 /run/containerd/containerd.sock\n"
MOUNT_ROW = f"999 998 0:999 / /var/lib/kubelet/pods/{'0' * 36}/volumes/kubernetes.io~secret/s rw - tmpfs tmpfs rw\n"


def write(path, text, size, row="\n"):
    """Rows come first, so that what matters is at the very edge."""
    room = size - len(text)
    path.write_text((row * (room // len(row))).ljust(room, "\n") + text)
    return path


def cover(lab, path, size, text=None, row="\n"):
    """Returns the file that now stands in for `path`. By default it ends with what that had."""
    file = write(lab.mkdir("cover") / "file", Path(path).read_text() if text is None else text, size, row)
    lab.mount("--bind", file, path)
    return file


def cover_network(lab, pid, name, text=None, row="\n"):
    """A file in that directory cannot be a mount point."""
    real, copy = Path(f"/proc/{pid}/net"), lab.mkdir("net")
    for each in ("dev", "unix", "tcp", "tcp6", "fib_trie", "if_inet6"):
        if (real / each).exists():
            (copy / each).write_text((real / each).read_text())
    lab.mount("--bind", copy, real)
    return write(copy / name, (copy / name).read_text() if text is None else text, TABLE, row)


def lengthen(file):
    with open(file, "a") as stream:
        stream.write("\n")


def osd(lab, socket="ceph-osd.7.asok", *args, **options):
    return lab.replay(socket, osd_replies(7), argv=["ceph-osd", "-i", "7", *args], **options)


def checked(lab, *watched, config=None, more=0):
    agent = lab.agent(*watched, config={"timeout": "20s", **(config or {})}, start=False)
    target, = agent.cli_json("check", **capped(lab, more))["targets"]
    return target


def reason(target, check="daemon"):
    return target["checks"][check]["reason"]


@pytest.mark.slow
def test_the_table_of_unix_sockets(lab):
    table = cover_network(lab, osd(lab, "elsewhere.asok").pid, "unix", row=SOCKET_ROW)
    assert reason(checked(lab, config={"discover": None})) == "Healthy"
    lengthen(table)
    assert reason(checked(lab, config={"discover": None})) == "Starting"


@pytest.mark.slow
@pytest.mark.parametrize("name, text, sign", [
    ("tcp", "", "does not listen"), ("tcp6", "", "does not listen"),
    ("fib_trie", "|-- 192.0.2.7\n/32 host LOCAL\n", "192.0.2.7"),
    ("if_inet6", "20010db8000000000000000000000007 02 40 00 80 eth0\n", "2001:db8::7")],
    ids=["tcp", "tcp6", "fib_trie", "if_inet6"])
def test_a_gateways_tables(lab, name, text, sign):
    """It has either no address or a port that is known to be closed, so nothing is dialled."""
    replies = {"version": VERSION, "config get rgw_frontends": {"rgw_frontends": "beast port=8080"}}
    gateway = lab.replay("ceph-client.rgw.r.asok", replies, argv=["radosgw", "-n", "client.rgw.r"],
                         wrapper=["unshare", "--net"])
    table = cover_network(lab, gateway.pid, name, text, row=" " * 149 + "\n")
    assert sign in str(checked(lab, gateway)["checks"]["daemon"])
    lengthen(table)
    target = checked(lab, gateway)
    assert target["live"] and sign not in str(target["checks"]["daemon"])


@pytest.mark.slow
def test_a_daemons_mounts(lab):
    data, inner = lab.mkdir("data"), lab.mkdir("inner")
    daemon = osd(lab, "ceph-osd.7.asok", "--osd-data", inner,
                 wrapper=["unshare", "--mount", "sh", "-c", f'mount --bind {data} {inner} && exec "$@"', "sh"])
    table = cover(lab, f"/proc/{daemon.pid}/mountinfo", TABLE, row=MOUNT_ROW)
    assert checked(lab, daemon, more=TABLE)["dataDir"] == str(data)
    lengthen(table)
    target = checked(lab, daemon, more=TABLE)
    assert target["ready"] and target["dataDir"] == f"/proc/{daemon.pid}/root{inner}"


@at_and_past
def test_the_mounts_that_guard_a_repair(lab, extra):
    tree, cap = lab.mkdir("tree"), capped(lab, TABLE)
    table = write(lab.dir / "table", Path("/proc/self/mountinfo").read_text(), TABLE + extra, MOUNT_ROW)
    cap["wrapper"] = [*cap["wrapper"], "sh", "-c", f'mount --bind {table} /proc/$$/mountinfo && exec "$@"', "sh"]
    result = lab.agent(start=False).cli("chown", "--owner", "7:7", tree, **cap)
    assert (tree.stat().st_uid, "mount table" in result.stderr) == ((0, True) if extra else (7, False))


def test_a_daemons_status(lab):
    """It says that the daemon is in the group that may open the device."""
    data = lab.mkdir("data")
    os.chown(data, 64045, 64045)
    os.mknod(lab.dir / "device", stat.S_IFBLK, os.stat(lab.loop(MIB).path).st_rdev)
    os.chown(lab.dir / "device", 0, 4242)
    os.chmod(lab.dir / "device", 0o660)
    (data / "block").symlink_to(lab.dir / "device")
    os.lchown(data / "block", 64045, 64045)
    daemon = osd(lab, "ceph-osd.7.asok", "--osd-data", data)
    os.chown(daemon.path.parent, 64045, 64045)
    path, config = Path(f"/proc/{daemon.pid}/status"), {"ceph": {"owner": "64045:64045"}}
    status = cover(lab, path, MIB, path.read_text().replace("Groups:", "Groups:\t4242"))
    agent = lab.agent(daemon, config=config, **capped(lab))
    agent.wait_reason("osd.7", "ownership", "Correct")
    lengthen(status)
    agent.wait_reason("osd.7", "ownership", "Unreadable")
    assert agent.check("osd.7")["reason"] == "Healthy"


@pytest.mark.parametrize("entry, limit", [("status", MIB), ("stat", 4 * KIB)])
def test_a_daemon_that_cannot_be_identified_is_not_down(lab, entry, limit):
    path, config = Path(f"/proc/{osd(lab, 'elsewhere.asok').pid}/{entry}"), {"discover": None, "expect": ["osd.7"]}
    file = cover(lab, path, limit)
    assert reason(checked(lab, config=config)) == "Healthy"
    lengthen(file)
    target = checked(lab, config=config)
    assert target["live"] and target["checks"]["daemon"]["level"] == "unknown", target


def test_a_file_of_a_cgroup(lab):
    cgroup = lab.cgroup(8 * GIB)
    daemon = osd(lab, wrapper=cgroup.wrapper)
    file = cover(lab, cgroup.path / "memory.stat", 64 * KIB)
    assert reason(checked(lab, daemon), "memory") == "Sufficient"
    lengthen(file)
    target = checked(lab, daemon)
    assert target["ready"] and reason(target, "memory") == "Unreadable"


def long_cgroup(lab, pid):
    file = cover(lab, f"/proc/{pid}/cgroup", 256 * KIB + 1)
    return lambda: os.truncate(file, 256 * KIB)


def long_freezer_state(lab, pid):
    cgroup = lab.cgroup()
    cgroup.add(pid)
    path = cgroup.path / "cgroup.events"
    if not cgroups.V2:
        own = Path(f"/proc/{pid}/cgroup").read_text().partition(":freezer:/")[2].partition("\n")[0]
        freezer = lab.mount("-t", "tmpfs", "tmpfs", cgroups.ROOT / "freezer") / own
        freezer.mkdir(parents=True, exist_ok=True)
        (path := freezer / "freezer.state").write_text("THAWED\n")
    file = cover(lab, path, 64 * KIB + 1)
    return lambda: os.truncate(file, 64 * KIB)


def long_thread_state(lab, pid):
    file = cover(lab, f"/proc/{pid}/task/{pid}/stat", 8 * KIB + 1, f"{pid} (ceph-osd) T\n")
    return lambda: os.truncate(file, 8 * KIB)


def many_threads(lab, pid):
    threads = lab.mkdir("threads")
    for number in range(65_537):
        os.mkdir(f"{threads}/{number}")
    lab.mount("--bind", threads, f"/proc/{pid}/task")
    return (threads / "0").rmdir


@pytest.mark.parametrize("exceed", [long_cgroup, *(pytest.param(each, marks=pytest.mark.slow)
                                                   for each in (long_freezer_state, long_thread_state, many_threads))])
def test_a_silent_daemon_is_hung_only_if_all_of_it_can_be_read(lab, exceed):
    daemon = osd(lab)
    agent = lab.agent(daemon, config={"timeout": "300ms", "hung_after": "1s"}, **capped(lab))
    agent.wait_reason("osd.7", "daemon", "Healthy")
    return_to_the_edge = exceed(lab, daemon.pid)
    daemon.signal(signal.SIGSTOP)
    lab.callback(daemon.kill)
    agent.wait_reason("osd.7", "daemon", "Unresponsive")
    assert "Hung" not in agent.reasons_during(5 if exceed is many_threads else 2.5, "osd.7")
    return_to_the_edge()
    agent.wait_reason("osd.7", "daemon", "Hung")


@at_and_past
@pytest.mark.parametrize("what", ["vmstat", pytest.param("log", marks=pytest.mark.slow)])
def test_the_evidence_of_an_oom_kill(lab, what, extra):
    """A file gives one record for each 8 KiB that is read of it."""
    daemon = osd(lab, wrapper=lab.cgroup(8 * GIB).wrapper)
    cgroup = next(line.split(":", 2)[2] for line in Path(f"/proc/{daemon.pid}/cgroup").read_text().splitlines()
                  if line.split(":")[1] == ("" if cgroups.V2 else "memory"))
    vmstat, log = cover(lab, "/proc/vmstat", KIB, "oom_kill 0\n"), cover(lab, "/dev/kmsg", 0, "")
    with open(log, "w") as records:
        records.seek(8 * KIB * (1_000_000 - 2 + extra) if what == "log" else 0)
        for record in (f"oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg={cgroup},task=ceph-osd,pid=9,uid=0",
                       "Memory cgroup out of memory: Killed process 9 (ceph-osd) total-vm:1kB"):
            records.write(f"3,1,1,-;{record}\n".ljust(8 * KIB, "\0"))
    agent = lab.agent(daemon, **capped(lab))
    agent.wait_reason("osd.7", "memory", "Sufficient")
    with agent.frozen():
        daemon.kill()
        write(vmstat, "oom_kill 1\n", MIB + extra if what == "vmstat" else KIB)
    if extra:
        agent.wait_for(lambda: "memory" not in agent.target("osd.7")["checks"], "drop the memory check")
    else:
        agent.wait_reason("osd.7", "memory", "OomKilled")


def device(directory, name, members=(), size="2048"):
    """What sysfs has for one."""
    (directory / name / "slaves").mkdir(parents=True)
    (directory / name / "size").write_text(size)
    for member in members:
        (directory / name / "slaves" / member.name).symlink_to(member)
    return directory / name


def deep(directory, extra):
    top = device(directory, "sda")
    for level in range(15 + extra):
        top = device(directory, f"dm-{level}", [top])
    return top


def wide(directory, extra):
    return device(directory, "md0", [device(directory, f"sd{number}") for number in range(1023 + extra)])


def wordy(directory, extra):
    return device(directory, "sda", size="2048".ljust(8 * KIB + extra))


@at_and_past
@pytest.mark.parametrize("make", [deep, wide, wordy])
def test_a_stack_of_devices(lab, make, extra):
    data, loop = lab.mkdir("data"), lab.loop(MIB)
    (data / "block").symlink_to(loop.path)
    number = os.stat(loop.path).st_rdev
    links = lab.mount("--bind", lab.mkdir("links"), "/sys/dev/block")
    (links / f"{os.major(number)}:{os.minor(number)}").symlink_to(make(lab.mkdir("devices"), extra))
    target = checked(lab, osd(lab, "ceph-osd.7.asok", "--osd-data", data))
    assert target["ready"] and reason(target, "device") == ("Unreadable" if extra else "Present")


@at_and_past
def test_the_map_of_users_that_a_plain_user_compares(lab, extra):
    table, cap = write(lab.dir / "map", "0 0 4294967295\n", 64 * KIB + extra), capped(lab)
    lab.mount("--bind", table, f"/proc/{osd(lab).pid}/uid_map")
    cap["wrapper"] = [*cap["wrapper"], "sh", "-c", f'mount --bind {table} /proc/$$/uid_map && exec "$@"', "sh",
                      *as_user(1000)]
    agent = lab.agent(config={"discover": None, "timeout": "20s"}, uid=1000, start=False)
    assert [target["name"] for target in agent.cli_json("check", **cap)["targets"]] == ([] if extra else ["osd.7"])


@at_and_past
def test_the_options_of_ext4(lab, extra):
    mounted = filesystem(lab)
    device = Path(f"/sys/dev/block/{os.major(mounted.stat().st_dev)}:{os.minor(mounted.stat().st_dev)}").resolve()
    cover(lab, f"/proc/fs/ext4/{device.name}/options", 64 * KIB + extra, "rw\nshutdown\n")
    config = {"directories": [{"name": "d", "path": mounted, "owner": "0:0"}]}
    assert reason(checked(lab, config=config), "space") == ("Sufficient" if extra else "ReadOnly")
