"""The ownership check on the directories that each installer makes."""
import os

from lab import Layout
from lab.trees import give, make, owner, owners
from ownership_tools import CEPH, ETCD, ROOTS, USER, judged, osd_directory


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
    name = mon.name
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
