"""The device and space checks, on real loop devices and mounts."""
import datetime
import os
from pathlib import Path

import pytest
from lab import GIB, MIB, device_node, osd_replies, run

ALLOWED = {"ceph": {"allow_loop_devices": True}}


def after(script, *args):
    """A wrapper that runs a shell script in a mount namespace of its own, then the program."""
    return ["unshare", "--mount", "sh", "-ec", script.format(*args) + '; exec "$@"', "-"]


def osd_directory(lab, **links):
    """The data directory of an OSD that is not running, and the settings that find it."""
    data = lab.mkdir("lib") / "osd/ceph-0"
    data.mkdir(parents=True)
    for name, text in (("type", "bluestore"), ("whoami", "0"), ("ready", "ready")):
        (data / name).write_text(text + "\n")
    for name, device in links.items():
        (data / name.replace("_", ".")).symlink_to(device)
    return data, {"ceph": {"data_roots": [data.parent.parent]}, "expect": ["osd.0"]}


def watch_osd(lab, **links):
    data, config = osd_directory(lab, **links)
    config["ceph"] |= ALLOWED["ceph"]
    return data, lab.agent(config=config)


def watch_directory(lab, path, **options):
    return lab.agent(config={"directories": [{"name": "d", "path": path, "owner": "0:0"}]}, **options)


def small_tmpfs(lab, options="size=100m"):
    return lab.mount("-t", "tmpfs", "-o", options, "tmpfs", lab.mkdir("small"))


def ext4_on_a_loop(lab):
    loop = lab.loop(32 * MIB)
    run("mkfs.ext4", "-q", loop.path)
    return loop, lab.mount("-o", "errors=remount-ro", loop.path, lab.mkdir("ext4"))


def fill(path, size):
    with open(path, "wb") as file:
        os.posix_fallocate(file.fileno(), 0, size)


@pytest.fixture(scope="module")
def loop(module_lab):
    return module_lab.loop()


@pytest.fixture(scope="module")
def ceph(module_lab, loop):
    return module_lab.ceph(osds=2, blocks={"osd.0": loop.path})


def test_a_real_osd_on_a_loop_device(lab, ceph, loop):
    agent = lab.agent(ceph)
    found = agent.wait_reason("osd.0", "device", "LoopNotAllowed", message=f"{loop.path}, backed by {loop.backing}")
    assert found["level"] == "warning"
    agent.wait_reason("osd.1", "device", "Present", message="a plain file")
    agent.wait_reason("mon.a", "device", "Present")
    agent.wait_reason("osd.0", "space", "Sufficient")
    metrics = agent.metrics()
    assert metrics.value("storvigil_device_loop_backed", target="osd.0", role="block") == 1
    assert metrics.value("storvigil_device_size_bytes", target="osd.0", role="block") == 2 * GIB
    agent.promtool()
    agent.reload(ALLOWED)
    assert agent.wait_reason("osd.0", "device", "LoopBacked")["level"] == "ok"


def test_recent_crash_reports_are_counted(lab, ceph):
    agent = lab.agent(ceph)
    agent.wait_for(lambda: agent.metrics().value("storvigil_recent_crash_reports", target="osd.0") == 0, "count none")
    for place, days in (("", 0), ("posted", 13), ("posted", 15)):
        moment = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(days)
        (ceph.layout.crash / place / moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ_5ca1ab1e")).mkdir(parents=True)
    agent.wait_for(lambda: agent.metrics().value("storvigil_recent_crash_reports", target="osd.0") == 2, "count two")


def test_an_agent_without_root_says_that_it_cannot_look(lab, ceph):
    agent = lab.agent(ceph, uid=1000, config={"expect": ["osd.0"], "directories": [
        {"name": "d", "path": ceph["mon.a"].data_dir / "store.db", "owner": "ceph"}]})
    for check in ("device", "space"):
        assert agent.wait_reason("dir.d", check, "PermissionDenied")["level"] == "unknown"


def test_missing_devices(lab):
    data, agent = watch_osd(lab, block="/dev/ceph-vg/osd-block")
    found = agent.wait_reason("osd.0", "device", "DeviceMissing", message="/dev/ceph-vg/osd-block")
    assert found["level"] == "critical"
    (data / "block").unlink()
    agent.wait_reason("osd.0", "device", "DeviceMissing", message=f"{data}/block")
    os.mkfifo(data / "block")
    agent.wait_reason("osd.0", "device", "DeviceMissing", message="neither a block device nor a file")
    for entry in data.iterdir():
        entry.unlink()
    agent.wait_reason("osd.0", "device", "DeviceMissing", message="activate it")


def test_a_device_is_never_held_open(lab):
    loop = lab.loop()
    _, agent = watch_osd(lab, block=loop.path)
    agent.wait_reason("osd.0", "device", "LoopBacked")
    loop.close()
    # Another test may take the free device at once.
    agent.wait_for(lambda: str(loop.backing) not in agent.check("osd.0", "device")["message"], "see it detached")


def test_a_partition_whose_backing_file_is_deleted(lab):
    loop = lab.loop()
    run("addpart", loop.path, 1, 2048, 20480)
    _, agent = watch_osd(lab, block=lab.loop().path, block_db=device_node(f"{loop.name}p1"))
    agent.wait_for(lambda: agent.metrics().value("storvigil_device_size_bytes", role="block.db") == 10 * MIB, "measure")
    loop.backing.unlink()
    loop.backing.touch()
    found = agent.wait_reason("osd.0", "device", "BackingFileDeleted", message=f"{loop.backing} was deleted")
    assert found["message"].startswith("block.db")


def test_a_read_only_device(lab):
    loop = lab.loop(read_only=True)
    _, agent = watch_osd(lab, block=lab.loop().path, block_wal=loop.path)
    agent.wait_reason("osd.0", "device", "DeviceReadOnly", message=f"block.wal ({loop.path})")


def test_a_sparse_backing_file_that_no_longer_fits(lab):
    small = small_tmpfs(lab)
    _, agent = watch_osd(lab, block=lab.loop(60 * MIB, backing=small / "osd.img").path)
    agent.wait_reason("osd.0", "device", "LoopBacked")
    fill(small / "other", 50 * MIB)
    agent.wait_reason("osd.0", "device", "BackingOvercommitted", message="60.0 MiB, but its filesystem has 50.0 MiB")


def test_lvm_on_a_loop_device(lab):
    """The volume's own directory in sysfs is made up, since not every kernel has device-mapper. The rest is real."""
    loop, volume, numbers = lab.loop(), lab.mkdir("dm-0"), lab.mkdir("numbers")
    (volume / "size").write_text("2048\n")
    (volume / "slaves").mkdir()
    (volume / "slaves" / loop.name).symlink_to(Path("/sys/block", loop.name).resolve())
    (numbers / "4000:0").symlink_to(volume)
    os.mknod(lab.dir / "osd-block", 0o060660, os.makedev(4000, 0))
    _, config = osd_directory(lab, block=lab.dir / "osd-block")
    agent = lab.agent(config=config, wrapper=after("mount --bind {} /sys/dev/block", numbers))
    agent.wait_reason("osd.0", "device", "LoopNotAllowed", message=str(loop.backing))


def test_a_containers_device_names_are_its_own(lab):
    loop = lab.loop()
    data, config = osd_directory(lab, block="/mnt/claim")
    daemon = lab.replay("ceph-osd.0.asok", osd_replies() | {"config get osd_data": {"osd_data": str(data)}},
                        argv=["ceph-osd", "--id", "0", "--osd-data", str(data)],
                        wrapper=after("mount -t tmpfs tmpfs /mnt; cp -a {} /mnt/claim", loop.path))
    agent = lab.agent(daemon, config={"ceph": config["ceph"]})
    agent.wait_reason("osd.0", "device", "LoopNotAllowed", message=f"(/mnt/claim) is on loop device {loop.path}")
    daemon.kill()
    assert agent.wait_reason("osd.0", "device", "Unreadable", message="container")["level"] == "unknown"


def test_only_an_osd_is_forbidden_a_loop_device(lab):
    loop, mounted = ext4_on_a_loop(lab)
    agent = watch_directory(lab, mounted)
    agent.wait_reason("dir.d", "device", "LoopBacked", message=str(loop.backing))
    loop.backing.unlink()
    agent.wait_reason("dir.d", "device", "BackingFileDeleted")


def test_bytes_and_inodes_run_out(lab):
    small = small_tmpfs(lab, "size=100m,nr_inodes=100")
    agent = watch_directory(lab, small)
    agent.wait_reason("dir.d", "space", "Sufficient")
    for used, left, level in ((90, "10.0 MiB of 100.0 MiB", "warning"), (97, "3.0 MiB", "critical")):
        fill(small / "file", used * MIB)
        assert agent.wait_reason("dir.d", "space", "LowSpace", message=left)["level"] == level
    assert agent.metrics().value("storvigil_space_available_bytes", target="dir.d", role="data") == 3 * MIB
    (small / "file").unlink()
    for number in range(89):
        (small / str(number)).touch()
    agent.wait_reason("dir.d", "space", "LowSpace", message="10 of 100 inodes")


def test_filesystems_without_bounds_and_an_osds_tmpfs_are_no_alarm(lab):
    watch_directory(lab, small_tmpfs(lab, "size=0,nr_inodes=0")).wait_reason("dir.d", "space", "Sufficient")
    data, config = osd_directory(lab)
    lab.mount("-t", "tmpfs", "-o", "size=8k", "tmpfs", data)
    (data / "whoami").write_text("0\n")
    (data / "type").write_text("bluestore\n")
    lab.agent(config=config).wait_reason("osd.0", "space", "Sufficient")


@pytest.mark.parametrize("uid", [0, 1000])
def test_the_agents_sandbox_is_not_a_read_only_filesystem(lab, uid):
    small = small_tmpfs(lab)
    agent = watch_directory(lab, small, uid=uid, wrapper=after("mount -o remount,bind,ro {}", small))
    agent.wait_reason("dir.d", "space", "Sufficient")
    run("mount", "-o", "remount,ro", small)
    assert agent.wait_reason("dir.d", "space", "ReadOnly", message=str(small))["level"] == "critical"


def test_read_only_for_the_daemon_alone(lab):
    etcd = lab.etcd(start=False)[0]
    etcd.wrapper = ["unshare", "--mount"]
    agent = lab.agent(etcd.start().cluster)
    agent.wait_reason(etcd.target, "space", "Sufficient")
    run("nsenter", "--mount", "--target", etcd.pid, "mount", "--bind", "-o", "ro", etcd.data_dir, etcd.data_dir)
    agent.wait_reason(etcd.target, "space", "ReadOnly")
    etcd.kill()
    agent.wait_reason(etcd.target, "space", "Sufficient")


def test_ext4_that_stops_writes_after_an_error(lab):
    loop, mounted = ext4_on_a_loop(lab)
    agent = watch_directory(lab, mounted)
    agent.wait_reason("dir.d", "space", "Sufficient")
    Path(f"/sys/fs/ext4/{loop.name}/trigger_fs_error").write_text("test")
    agent.wait_reason("dir.d", "space", "ReadOnly")


@pytest.mark.parametrize("known_by", ["directory", "url"])
def test_etcd_near_its_quota(lab, known_by):
    etcd = lab.etcd(flags={"quota-backend-bytes": 2 * MIB})[0]
    entry = etcd.entry() if known_by == "directory" else {"name": etcd.name, "url": etcd.url}
    alone = ["unshare", "--pid", "--fork", "--mount-proc"] if known_by == "url" else []
    agent = lab.agent(config={"etcd": [entry]}, wrapper=alone)
    agent.wait_reason(etcd.target, "space", "Sufficient", message="quota")
    for number in range(18):
        etcd.etcdctl("put", f"key{number}", "x" * 100_000, check=False)
    agent.wait_reason(etcd.target, "space", "NearQuota", message="2.0 MiB quota")
