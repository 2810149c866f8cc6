"""Who should own a daemon's files and devices, and their repair by the agent and by storvigil chown TARGET."""
import os
import stat

import pytest
from lab import holds, wait_until
from lab.trees import give, make, owner, owners, stamps
from ownership_tools import CEPH, NEVER, ROOTS, USER, directories, judged, osd_directory


@pytest.fixture(scope="module")
def shared_ceph(module_lab):
    return module_lab.ceph()


@pytest.fixture
def ceph(shared_ceph):
    shared_ceph.heal()
    yield shared_ceph
    for path in (shared_ceph.layout.lib, shared_ceph.layout.log):
        give(path, CEPH)


def test_an_osd_that_cannot_start_does_after_chown(lab, ceph):
    osd = ceph["osd.0"]
    agent = lab.agent(ceph, config={"repair": True, **NEVER})
    agent.wait_reason("osd.0", "ownership", "Correct")
    os.chown(osd.data_dir / "fsid", 0, 0)
    osd.kill()
    assert agent.wait_reason("osd.0", "ownership", "WrongOwner", message="fsid")["level"] == "critical"
    osd.start(wait=False)
    assert osd.wait() != 0
    assert owner(osd.data_dir / "fsid") == ROOTS, "a daemon going down is audited, not repaired"

    agent.stop()
    assert agent.cli_json("chown", "osd.0", code=0)["changed"] == 1
    osd.start()


def test_an_etcd_that_cannot_start_does_after_chown(lab):
    member = lab.etcd()[0]
    member.stop()
    os.chown(member.data_dir / "member/snap/db", 0, 0)
    member.start(wait=False)
    assert member.wait() != 0
    agent = lab.agent(member, start=False)
    assert judged(agent, "etcd") == ("critical", "WrongOwner")
    assert agent.cli_json("chown", "etcd", code=0)["changed"] == 1
    member.start()
    member.data_dir.chmod(0o755)
    assert judged(agent, "etcd") == ("warning", "UnsafeMode")
    assert "no target" in agent.cli("chown", "osd.9", code=1).stderr


def test_a_run_as_root_does_not_make_root_the_owner(lab):
    member = lab.etcd()[0]
    agent = lab.agent(member)
    agent.wait_reason(member.target, "daemon", "Healthy")
    agent.wait_reason(member.target, "ownership", "Correct")
    member.stop()
    give(member.data_dir, 0)
    member.uid = 0
    member.start()
    assert agent.wait_reason(member.target, "ownership", "WrongOwner", message="runs as root")["level"] == "warning"
    member.stop()
    wait_until(lambda: agent.check(member.target, "ownership")["level"] == "critical", "the stopped member's verdict")
    agent.stop()
    agent.cli("chown", "etcd", code=0)
    assert set(owners(member.data_dir)) == {"991:991"}


def test_a_daemon_only_ever_seen_as_root_needs_no_owner(lab):
    member = lab.etcd(uid=0)[0]
    make(member.data_dir / "member/restored", USER)
    before = stamps(member.data_dir / "member/restored")
    agent = lab.agent(member, config={"repair": True})
    agent.wait_reason(member.target, "ownership", "Correct", message="runs as root")
    assert agent.cli_json("chown", "etcd", code=0)["changed"] == 0
    assert stamps(member.data_dir / "member/restored") == before
    os.chown(member.data_dir, USER, USER)
    assert "start the daemon" not in agent.wait_reason(member.target, "ownership", "OwnerUnknown")["message"]


def test_a_discovered_etcd_outside_the_roots_is_not_repaired(lab):
    member = lab.etcd()[0]
    spoilt = make(member.data_dir / "member/spoilt")
    agent = lab.agent(config={"discover": True, "repair": True})
    agent.wait_reason(member.target, "ownership", "WrongOwner", message="outside the usual places")
    assert "outside the usual places" in agent.cli("chown", member.target, code=1).stdout
    assert owner(spoilt) == ROOTS


def test_cephs_account_is_not_handed_etcds_data(lab):
    member = lab.etcd(uid=CEPH)[0]
    spoilt = make(member.data_dir / "member/spoilt")
    agent = lab.agent(member, config={"repair": True})
    agent.wait_reason(member.target, "ownership", "WrongOwner", message="another daemon's account")
    assert owner(spoilt) == ROOTS


def test_an_unknown_owner_is_not_guessed(lab):
    data, agent = osd_directory(lab, uid=USER)
    assert judged(agent, "osd.7") == ("unknown", "OwnerUnknown")
    assert "unknown" in agent.cli("chown", "osd.7", code=1).stderr
    agent.configure({"ceph": {"owner": "167:167"}})
    agent.cli("chown", "osd.7", code=0)
    assert set(owners(data)) == {"167:167"}


def test_a_directory_left_in_roots_group_does_not_spread_it(lab):
    data, agent = osd_directory(lab)
    os.chown(data, CEPH, 0)
    assert judged(agent, "osd.7") == ("warning", "WrongOwner")
    assert agent.cli_json("chown", "osd.7", code=0)["changed"] == 1
    (data / "keyring").chmod(0o644)
    assert judged(agent, "osd.7") == ("warning", "UnsafeMode")


def test_a_file_with_several_names_is_judged_by_the_most_needed(lab):
    data, agent = osd_directory(lab)
    marker = make(data / "done")
    for name in ("fsid", "systemd"):
        os.link(marker, data / name)
    assert judged(agent, "osd.7") == ("critical", "WrongOwner")


def test_a_dangling_block_and_a_link_to_an_outside_file(lab):
    data, agent = osd_directory(lab)
    outside = make(lab.dir / "outside")
    (data / "block").symlink_to("/dev/gone")
    (data / "link").symlink_to(outside)
    agent.configure({"repair": True})
    agent.start().wait_reason("osd.7", "device", "DeviceMissing")
    wait_until(lambda: owner(data / "link") == (CEPH, CEPH), "the link itself to change")
    agent.wait_reason("osd.7", "ownership", "Correct")
    assert owner(outside) == ROOTS


def test_a_device_that_the_osd_cannot_open_is_named_and_left(lab, ceph):
    device, link = lab.loop(1 << 20), ceph["osd.0"].data_dir / "block.db"
    link.symlink_to(device.path)
    lab.callback(link.unlink)
    agent = lab.agent(ceph, config={"repair": True})
    assert agent.wait_reason("osd.0", "ownership", "DeviceWrongOwner", message=str(device.path))["level"] == "critical"
    agent.cli("chown", "osd.0", code=0)
    assert owner(device.path) == ROOTS
    os.chown(device.path, CEPH, CEPH)
    agent.wait_reason("osd.0", "ownership", "Correct")


def test_a_device_node_in_the_directory_is_judged_too(lab):
    data, agent = osd_directory(lab)
    os.mknod(data / "block", stat.S_IFBLK | 0o600, os.stat(lab.loop(1 << 20).path).st_rdev)
    assert agent.cli_json("chown", "osd.7", code=0)["skipped"] == 1
    assert judged(agent, "osd.7") == ("critical", "DeviceWrongOwner")


def test_files_are_not_taken_from_a_daemon_that_runs_under_a_new_account(lab):
    """The account counts as the daemon's own only once it has answered under it."""
    member = lab.etcd()[0]
    agent = lab.agent(member, config={"repair": True, **directories(other=lab.mkdir())})
    agent.wait_reason(member.target, "daemon", "Healthy")
    agent.wait_reason(member.target, "ownership", "Correct")
    agent.stop()
    member.stop()
    give(member.data_dir, USER)
    member.uid = USER
    with member.start().frozen():
        agent.start().wait_reason(member.target, "daemon", "Unresponsive")
        holds(lambda: set(owners(member.data_dir)) == {"1000:1000"}, 2.5)
        agent.wait_reason(member.target, "ownership", "WrongOwner", message="now runs as 1000:1000")
    agent.wait_reason(member.target, "ownership", "Correct", message="1000:1000")
