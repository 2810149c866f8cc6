"""The ownership check and its repairs, by the agent and by storvigil chown TARGET."""
import os
import stat
import subprocess
from pathlib import Path

import pytest
from lab import Layout, binary, family, holds, is_alive, proc_status, run, wait_until
from lab.trees import filesystem, fill, frozen, give, make, owner, owners, stamps

CEPH, ETCD, USER = 64045, 991, 1000
ROOTS = (0, 0)
NEVER = {"walk_interval": "1h"}


def directories(repair=False, **paths):
    return {"directories": [{"name": name, "path": path, "owner": "user", "repair": repair}
                            for name, path in paths.items()]}


def checked(agent, target):
    """The verdict of a single pass."""
    return agent.cli_json("check", target)["targets"][0]["checks"]["ownership"]


def judged(agent, target):
    found = checked(agent, target)
    return found["level"], found["reason"]


def repairs(agent):
    return [line for line in agent.log().splitlines() if "repaired ownership" in line]


def walkers(agent):
    def is_walker(pid):
        try:
            return proc_status(pid)["Name"] == "storvigil-walk"
        except OSError:
            return False

    return list(filter(is_walker, family(agent.pid)))


def stuck_walker(agent):
    return wait_until(lambda: next((pid for pid in walkers(agent)
                                    if "percpu_rwsem_wait" in Path(f"/proc/{pid}/wchan").read_text()), None),
                      "a walker on the frozen filesystem")


@pytest.fixture
def tree(lab):
    return give(fill(lab.mkdir("tree"), 300), USER)


@pytest.fixture(scope="module")
def shared_ceph(module_lab):
    return module_lab.ceph()


@pytest.fixture
def ceph(shared_ceph):
    shared_ceph.heal()
    yield shared_ceph
    for path in (shared_ceph.layout.lib, shared_ceph.layout.log):
        give(path, CEPH)


def osd_directory(lab, relative="osd/ceph-7", uid=CEPH):
    """A stopped OSD's, and an agent that knows of it but has not started."""
    data = lab.dir / "lib" / relative
    data.mkdir(parents=True)
    for name, text in {"whoami": "7", "type": "bluestore", "keyring": "[osd.7]", "ready": "ready"}.items():
        make(data / name, mode=0o600).write_text(text + "\n")
    give(data, uid)
    return data, lab.agent(config={"ceph": {"data_roots": [lab.dir / "lib"]}}, start=False)


def test_a_wrong_owner_is_repaired_only_where_repair_is_on(lab, tree):
    watched = give(lab.mkdir(), USER)
    spoilt = [make(tree / "d0/d1/spoilt"), make(watched / "spoilt")]
    entries = directories(True, mended=tree)["directories"] + directories(watched=watched)["directories"]
    agent = lab.agent(config={"directories": entries, "repair": True}, start=False)
    assert judged(agent, "dir.mended") == ("critical", "WrongOwner") and owner(spoilt[0]) == ROOTS

    agent.start()
    agent.wait_reason("dir.mended", "ownership", "Correct")
    found = agent.wait_reason("dir.watched", "ownership", "WrongOwner", message=f"{spoilt[1]} is owned by 0:0")
    assert "storvigil chown dir.watched" in found["message"]
    os.chown(spoilt[0], 0, 0)
    wait_until(lambda: owner(spoilt[0]) == (USER, USER), "the next round")
    assert owner(spoilt[1]) == ROOTS
    wait_until(lambda: agent.metrics().value("storvigil_ownership_repaired_entries_total", target="dir.mended") == 2)
    assert agent.metrics().value("storvigil_ownership_wrong_entries", target="dir.watched") == 1
    agent.promtool()


def test_three_wrong_files_among_200000(lab):
    tree = give(fill(lab.mkdir(), 200_000), USER)
    deep = tree.joinpath("d7", "d7", *["deep"] * 40)
    deep.mkdir(parents=True)
    give(tree / "d7/d7", USER)
    for name in "abc":
        make(deep / name)
    before = set(stamps(tree))
    agent = lab.agent(lab.etcd(), config=directories(True, big=tree))
    agent.wait_reason("etcd.m0", "daemon", "Healthy")
    agent.wait_reason("dir.big", "ownership", "Correct")
    assert agent.reasons_during(2.5, "etcd.m0") == {"Healthy"}
    assert len(set(stamps(tree)) - before) == 3 and set(owners(tree)) == {"1000:1000"}
    assert len(repairs(agent)) == 1 and " 3 changed" in repairs(agent)[0]


def test_a_fix_by_hand_and_a_spoilt_top_are_seen_between_walks(lab, tree):
    spoilt = make(tree / "d0/d2/spoilt")
    agent = lab.agent(config={**directories(a=tree), **NEVER})
    agent.wait_reason("dir.a", "ownership", "WrongOwner")
    give(spoilt, USER)
    agent.wait_reason("dir.a", "ownership", "Correct")
    os.chown(tree, 0, 0)
    agent.wait_reason("dir.a", "ownership", "WrongOwner")
    tree.rename(lab.dir / "away")
    assert agent.wait_reason("dir.a", "ownership", "PathMissing")["level"] == "critical"
    give(lab.dir / "away", USER).rename(tree)
    agent.wait_reason("dir.a", "ownership", "Correct")


def test_maintenance_holds_repairs_until_it_ends_and_a_reload_repairs(lab, tree):
    spoilt = make(tree / "spoilt")
    agent = lab.agent(config={**directories(True, a=tree), **NEVER}, start=False)
    agent.cli("maintenance", "on", code=0)
    agent.start().wait_reason("dir.a", "ownership", "WrongOwner")
    holds(lambda: owner(spoilt) == ROOTS, 0.6)
    agent.cli("maintenance", "off", code=0)
    agent.wait_reason("dir.a", "ownership", "Correct")
    os.chown(spoilt, 0, 0)
    agent.reload()
    wait_until(lambda: owner(spoilt) == (USER, USER), "the repair after a reload")


def test_a_failed_repair_stands_until_its_cause_is_gone(lab):
    tree = filesystem(lab)
    run("chattr", "+i", make(tree / "immutable"))
    agent = lab.agent(config=directories(True, a=tree))
    agent.wait_reason("dir.a", "ownership", "RepairFailed", message="immutable")
    assert agent.reasons_during(2.5, "dir.a", "ownership") == {"RepairFailed"}
    run("chattr", "-i", tree / "immutable")
    agent.wait_reason("dir.a", "ownership", "Correct", message="1 skipped")


def test_a_link_that_a_user_controls_is_neither_repaired_nor_listed(lab):
    victim = lab.mkdir("victim")
    make(victim / "private-name")
    link = make(lab.dir / "home", USER, directory=True) / "link"
    link.symlink_to(victim)
    agent = lab.agent(config=directories(True, a=link))
    found = agent.wait_reason("dir.a", "ownership", "WrongOwner", message="a user other than root controls")
    assert "private-name" not in found["message"] + agent.cli("chown", "dir.a", code=1).stdout
    assert owners(victim) == {"0:0": 2}


def test_frozen_filesystems_stall_only_their_own_checks(lab, tree):
    mount = filesystem(lab)
    stuck = {f"stuck{number}": make(mount / str(number), directory=True) for number in range(10)}
    spoilt = make(tree / "spoilt")
    with frozen(mount):
        agent = lab.agent(config=directories(True, free=tree, **stuck))
        for name in stuck:
            agent.wait_reason(f"dir.{name}", "ownership", ("Repairing", "Stale"))
        walker = stuck_walker(agent)
        assert run("ionice", "-p", walker).stdout == "idle\n"
        held = {os.readlink(entry) for entry in Path(f"/proc/{walker}/fd").iterdir()}
        assert all(path.startswith(str(mount)) or path.endswith("trees.lock") for path in held), held
        os.chown(spoilt, 0, 0)
        wait_until(lambda: owner(spoilt) == (USER, USER), "a repair elsewhere")
        assert agent.stop() == 0
    wait_until(lambda: not is_alive(walker), "the walker to follow the agent")


@pytest.fixture
def long_repair(lab):
    """An agent whose walker is stopped at the first of 5,000 changes."""
    mount = filesystem(lab)
    tree = fill(mount / "tree", 5000)
    with frozen(mount):
        agent = lab.agent(config={**directories(True, a=tree), **NEVER})
        walker = stuck_walker(agent)
        run("kill", "-STOP", walker)
    return agent, tree, walker


def test_the_command_preempts_the_agent(long_repair):
    agent, tree, walker = long_repair
    with frozen(tree.parent):
        command = subprocess.Popen([binary(), "chown", "--owner", "7:7", tree], stdout=subprocess.DEVNULL)
        wait_until(lambda: "percpu_rwsem_wait" in Path(f"/proc/{command.pid}/wchan").read_text(), "it to go ahead")
        run("kill", "-STOP", command.pid)
    run("kill", "-CONT", walker)
    agent.wait_log("stopped early")
    run("kill", "-CONT", command.pid)
    assert command.wait() == 0
    agent.wait_reason("dir.a", "ownership", "WrongOwner", message="7:7")
    assert set(owners(tree)) == {"7:7"}


def test_maintenance_stops_a_repair_under_way(long_repair):
    agent, tree, walker = long_repair
    agent.cli("maintenance", "on", code=0)
    wait_until(lambda: "maintenance" in agent.target("dir.a"), "the agent to see it")
    holds(lambda: is_alive(walker), 0.5)
    run("kill", "-CONT", walker)
    agent.wait_reason("dir.a", "ownership", "WrongOwner")
    assert owners(tree)["0:0"] > 4000


def test_a_killed_walker_is_unknown_and_not_fine(long_repair):
    agent, tree, walker = long_repair
    run("kill", "-KILL", walker)
    agent.wait_log("its process was killed")
    agent.wait_reason("dir.a", "ownership", "WrongOwner")


@pytest.mark.parametrize("count", [20, pytest.param(200, marks=pytest.mark.slow)])
def test_many_targets_are_repaired_within_the_usual_descriptor_limit(lab, count):
    trees = {f"t{number}": fill(lab.mkdir(f"t{number}"), 3) for number in range(count)}
    agent = lab.agent(config={**directories(True, **trees), **NEVER, "host_interval": "10s"},
                      wrapper=["prlimit", "--nofile=1024"])
    wait_until(lambda: [target["checks"]["ownership"]["reason"] for target in agent.targets().values()]
               == ["Correct"] * count, "every repair", timeout=240, period=0.3)
    assert len(repairs(agent)) == count


def test_an_agent_without_root_says_what_it_cannot_see(lab, tree):
    tree.chmod(0o700)
    agent = lab.agent(config=directories(a=tree), uid=990)
    assert agent.wait_reason("dir.a", "ownership", "PermissionDenied")["level"] == "unknown"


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
    assert "no target" in agent.cli("chown", "osd.9", code=2).stderr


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


def test_shared_directories_count_only_with_the_daemons_own_files(lab):
    layout = Layout()
    cluster = lab.ceph(osds=0, layout=layout)
    mon = cluster["mon.a"]
    for marker in ("done", "systemd"):
        make(mon.data_dir / marker)
    others = [make(layout.log / "ceph-volume.log"), make(layout.log / "ceph-mon.ab.log"),
              make(layout.crash / "posted", directory=True), make(layout.run / "ceph-client.admin.1.asok")]
    make(f"{mon.log_file}.1.gz")
    agent = lab.agent(config={"discover": True}, start=False)
    # The module's shared cluster may be running a mon.a too.
    [name] = (target["name"] for target in agent.cli_json("check")["targets"]
              if target.get("dataDir") == str(mon.data_dir))
    assert judged(agent, name) == ("ok", "Correct")

    shared = (mon.log_file, layout.log, layout.crash, layout.run)
    for path in shared:
        os.chown(path, 0, 0)
        assert judged(agent, name) == ("warning", "WrongOwner"), path
        agent.cli("chown", name, code=0)
        assert owner(path) == (CEPH, CEPH)
    assert {owner(path) for path in others} == {ROOTS}

    os.chown(layout.log, 167, 167)
    assert "another account" in agent.cli("chown", name, code=0).stdout and owner(layout.log) == (167, 167)


def test_rooks_directories_are_correct_and_repaired_as_its_own_user(lab):
    rook = lab.claim("/var/lib/rook")
    for name in ("rook-ceph/log", "rook-ceph/crash/posted", "exporter", "mon-q/data/store.db"):
        (rook / name).mkdir(parents=True)
    for name in ("keyring", "kv_backend", "store.db/CURRENT"):
        make(rook / "mon-q/data" / name, mode=0o600)
    for name in ("rook-ceph/log", "rook-ceph/crash", "exporter", "mon-q/data"):
        give(rook / name, 167)
    kept = [make(rook / "rook-ceph" / name)
            for name in ("client.admin.keyring", "rook-ceph.config", "log/ceph-volume.log")]
    agent = lab.agent(config={"discover": True}, start=False)
    assert judged(agent, "mon.q") == ("ok", "Correct")
    give(rook / "mon-q/data/store.db", 0)
    assert judged(agent, "mon.q") == ("critical", "WrongOwner")
    assert agent.cli_json("chown", "mon.q", code=0)["changed"] == 2
    assert set(owners(rook / "mon-q/data")) == {"167:167"} and {owner(path) for path in kept} == {ROOTS}


def test_a_stopped_k3s_etcd_that_root_owns_is_correct(lab):
    data = make(lab.claim("/var/lib/rancher") / "k3s/server/db/etcd", mode=0o700, directory=True)
    make(data / "member", directory=True)
    (data / "config").write_text(f"name: k\ndata-dir: {data}\n")
    agent = lab.agent(config={"discover": True}, start=False)
    assert judged(agent, "etcd") == ("ok", "Correct")
    os.chown(data, USER, USER)
    assert judged(agent, "etcd") == ("unknown", "OwnerUnknown")


def test_microcephs_keyrings_are_safe_while_their_directory_is_private(lab):
    data = make(lab.claim("/var/snap") / "microceph/common/data/osd/ceph-1", mode=0o700, directory=True)
    for name, text in {"whoami": "1", "type": "bluestore", "keyring": "[osd.1]", "ready": "ready"}.items():
        make(data / name, mode=0o644).write_text(text + "\n")
    agent = lab.agent(config={"discover": True}, start=False)
    assert judged(agent, "osd.1") == ("ok", "Correct")
    data.chmod(0o755)
    assert judged(agent, "osd.1") == ("warning", "UnsafeMode")


def test_cephadms_files_are_never_judged_or_changed(lab):
    data, agent = osd_directory(lab, "5c5a50ae-272a-455d-99e9-32c6a013e694/osd.7", uid=167)
    units = [make(data / name, mode=0o600) for name in ("unit.run", "unit.image", "unit.meta", "init_containers.run")]
    assert judged(agent, "osd.7") == ("ok", "Correct")
    os.chown(data / "keyring", 0, 0)
    assert agent.cli_json("chown", "osd.7", code=0)["changed"] == 1
    assert owner(data / "keyring") == (167, 167) and {owner(path) for path in units} == {ROOTS}
    (data / "block").symlink_to(lab.loop(1 << 20).path)
    assert judged(agent, "osd.7") == ("warning", "DeviceWrongOwner")


def test_a_directory_inside_a_container_is_audited_but_never_repaired(lab):
    member = lab.etcd(start=False)[0]
    data = lab.claim("/var/lib/etcd")
    data.mkdir()
    member.flags["data-dir"] = data
    member.wrapper = ["unshare", "--mount", "sh", "-c",
                      f'mount -t tmpfs -o mode=700,uid={ETCD},gid={ETCD} tmpfs {data} && exec "$@"', "-"]
    member.start()
    spoilt = make(f"/proc/{member.pid}/root{data}/member/spoilt")
    agent = lab.agent(config={"discover": True, "repair": True})
    agent.wait_reason(member.target, "ownership", "WrongOwner", message="inside the daemon's container")
    agent.cli("chown", member.target, code=1)
    assert owner(spoilt) == owner(data) == ROOTS
