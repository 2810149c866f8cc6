"""The package's life on a node, in order: an empty node comes first and the purge last."""
import json
import re

from .conftest import CONFIG, DEB

ETCD_DB = "/var/lib/etcd/default/member/snap/db"
OSD_DIR = "/var/lib/ceph/osd/ceph-0"
DROP_INS = "/usr/share/storvigil/drop-ins"

# Asks as a liveness probe does: for as long as the daemon runs, whatever becomes of the agent.
PROBER = """[Unit]
BindsTo=etcd.service
After=etcd.service
[Service]
ExecStart=sh -c 'while :; do /opt/storvigil-probe live etcd; echo "exit $$?"; sleep 0.5; done'
StandardOutput=append:/var/log/prober
[Install]
WantedBy=etcd.service
"""


def owner(vm, path):
    return vm.run(f"stat -c %U:%G {path}")


def opt_in(vm, unit):
    vm.run(f"mkdir -p /etc/systemd/system/{unit}.service.d\n"
           f"ln -sf {DROP_INS}/{unit}.conf /etc/systemd/system/{unit}.service.d/storvigil.conf\n"
           "systemctl daemon-reload")


def findings(vm):
    return {(target["name"], name): check["reason"] for target in vm.status()["targets"]
            for name, check in target["checks"].items() if check["level"] != "ok"}


def wait_findings(vm, expected):
    def reached():
        assert (found := findings(vm)) == expected, found
        return True

    vm.wait(reached, f"the findings to be {expected}")


def test_an_empty_node_says_so(vm):
    vm.wait(lambda: vm.property("storvigil", "StatusText") == "no etcd or Ceph found", "the status line")
    assert vm.run("runuser -u nobody storvigil status") == "n1: no etcd or Ceph found"
    assert vm.run("stat -c '%U %a' /run/storvigil /var/lib/storvigil") == "root 755\nroot 700"
    assert vm.run(f"find /var/lib/etcd /var/lib/ceph -cnewer {DEB}") == ""
    assert vm.run("journalctl -q -u storvigil -p warning") == ""


def test_the_unit_is_hardened_and_delays_nothing(vm):
    vm.run("systemd-analyze security --threshold=40 storvigil")
    assert "storvigil" not in vm.run("systemd-analyze verify storvigil.service 2>&1")
    assert set(vm.property("storvigil", "Before").split()) == {"multi-user.target", "shutdown.target"}
    server = vm.run("cat /proc/$(pgrep -x storvigil-http)/status")
    assert f"Uid:\t{vm.run('id -u storvigil')}\t" in server
    assert set(re.findall(r"^Cap\w+:\t(\w+)", server, re.M)) == {"0" * 16}


def test_the_manual_and_completion_are_where_they_are_looked_for(vm):
    assert "hung_after" in vm.run("man storvigil.yaml")
    vm.run("man -w storvigil storvigil-probe; test -f /usr/share/bash-completion/completions/storvigil")


def test_packaged_daemons_are_found_with_no_configuration(vm, etcd, ceph):
    wait_findings(vm, {("osd.0", "device"): "LoopNotAllowed"})
    assert {target["name"]: set(target["checks"]) for target in vm.status()["targets"]} == {
        name: {"daemon", "ownership", "device", "memory", "space", "drift"} for name in ("etcd.n1", "mon.n1", "osd.0")}
    # Outside the sandbox the verdicts are the same.
    reasons = [{(target["name"], name): check["reason"] for target in document["targets"]
                for name, check in target["checks"].items()}
               for document in (vm.status(), json.loads(vm.run("storvigil check --json")))]
    assert reasons[0] == reasons[1]


def test_an_osd_on_lvm_on_a_loop_device(vm, ceph, configure):
    vm.wait_reason("osd.0", "device", "LoopNotAllowed", "/dev/loop7, backed by /srv/osd.img")
    configure("host_interval: 1s\nceph: {allow_loop_devices: true}")
    vm.wait_reason("osd.0", "device", "LoopBacked")
    vm.run(f"chown root:root {OSD_DIR}/block")
    try:
        vm.wait_reason("osd.0", "ownership", "DeviceWrongOwner")
    finally:
        vm.run(f"chown ceph:ceph {OSD_DIR}/block")
    vm.wait_reason("osd.0", "ownership", "Correct")


def test_memory_max_and_the_advice_for_it(vm, ceph, configure, limit):
    configure("host_interval: 1s")
    vm.wait_reason("osd.0", "memory", "Unlimited")
    limit("ceph-osd@0", "MemoryMax=2200M")
    vm.wait_reason("osd.0", "memory", "TightForTarget")
    # A limit on the slice, whose name systemd escapes, binds the daemon too.
    limit(r"'system-ceph\x2dosd.slice'", "MemoryMax=1500M")
    found = vm.wait_reason("osd.0", "memory", "BelowTarget", "1.5 GiB is below osd_memory_target 2.0 GiB")
    for reason in ("TightForTarget", "Sufficient"):
        vm.run(re.search(r"`(systemctl set-property .*?)`", found["message"])[1] + " --runtime")
        found = vm.wait_reason("osd.0", "memory", reason)


def test_memory_high(vm, etcd, ceph, configure, limit):
    configure("host_interval: 1s")
    limit("ceph-osd@0", "MemoryHigh=1G")
    vm.wait_reason("osd.0", "memory", "Throttled", "memory.high 1.0 GiB is below osd_memory_target")
    limit("etcd", "MemoryHigh=4M")
    vm.wait_reason("etcd.n1", "memory", "Throttled", "throttled at memory.high 4.0 MiB")
    vm.run("storvigil-probe live etcd")
    limit("etcd", "MemoryHigh=1G")
    vm.wait_reason("etcd.n1", "memory", "Unlimited")


def test_repairs_inside_the_sandbox(vm, etcd, configure):
    # /srv/later is mounted after the agent started.
    directories = ["/srv/later/backups", "/home/etcd/backups", "/etc/etcd/pki", "/usr/local/etcd", "/tmp/backups"]
    vm.run("mkdir -p /srv/later; mount -t tmpfs tmpfs /srv/later")
    files = [f"{directory}/file" for directory in directories]
    vm.run(f"for file in {' '.join(files)}; do install -D -m 600 /dev/null $file; done; chown root:root {ETCD_DB}")
    configure("")
    vm.wait_reason("etcd.n1", "ownership", "WrongOwner")
    assert owner(vm, ETCD_DB) == "root:root"

    configure(json.dumps({"repair": True, "directories": [
        {"name": f"d{number}", "path": path, "owner": "etcd", "repair": True}
        for number, path in enumerate(directories)]}))
    for target in ("etcd.n1", *(f"dir.d{number}" for number in range(len(directories)))):
        vm.wait_reason(target, "ownership", "Correct")
        vm.wait_reason(target, "space", "Sufficient")
    assert set(owner(vm, " ".join([ETCD_DB, *files])).split()) == {"etcd:etcd"}
    # The agent holds no mount back.
    vm.run("umount /srv/later")
    vm.wait_reason("dir.d0", "ownership", "PathMissing")


def test_the_drop_in_mends_etcd_before_it_starts(vm, etcd):
    vm.run(f"systemctl stop etcd; chown root:root {ETCD_DB}")
    assert not vm.succeeds("systemctl start etcd")
    vm.wait_reason("etcd.n1", "daemon", "Down")
    assert not vm.succeeds("storvigil-probe live etcd")
    opt_in(vm, "etcd")
    vm.run("systemctl start etcd")
    assert owner(vm, ETCD_DB) == "etcd:etcd"

    vm.write(CONFIG, "no_such_key: 1")
    vm.run("systemctl restart etcd")
    assert "no_such_key: unknown key" in vm.run("journalctl -u etcd")


def test_journal_fields(vm, etcd):
    now = vm.run("date +%s.%6N")
    vm.run("systemctl stop etcd")
    entry = json.loads(vm.wait(lambda: vm.run(f"journalctl --since=@{now} -o json "
                                              "STORVIGIL_TARGET=etcd.n1 STORVIGIL_REASON=Down"), "the entry"))
    assert (entry["STORVIGIL_CHECK"], entry["STORVIGIL_LEVEL"], entry["_SYSTEMD_UNIT"]) == (
        "daemon", "critical", "storvigil.service")
    vm.wait(lambda: "not ready" in vm.property("storvigil", "StatusText"), "the status line")


def test_an_oom_kill_outlasts_its_cgroup_and_the_drop_in_mends_the_osd(vm, ceph, limit):
    vm.write("/run/systemd/system/ceph-osd@0.service.d/stay-down.conf", "[Service]\nRestart=no\n")
    opt_in(vm, "ceph-osd@")
    limit("ceph-osd@0", "MemoryMax=3G")
    vm.wait_reason("osd.0", "memory", "Sufficient")
    # The agent sleeps through it, so that only the kernel log is left to tell.
    vm.run("systemctl kill --kill-whom=main -s STOP storvigil")
    try:
        limit("ceph-osd@0", "MemoryMax=1M")
        vm.wait(lambda: vm.property("ceph-osd@0", "Result") == "oom-kill", "the kill")
        vm.wait(lambda: not vm.run("find /sys/fs/cgroup/system.slice -name ceph-osd@0.service"), "the cgroup to go")
    finally:
        vm.run("systemctl kill --kill-whom=main -s CONT storvigil")
    vm.wait_reason("osd.0", "daemon", "Down")
    vm.wait_reason("osd.0", "memory", "OomKilled", "OOM-killed at")
    assert vm.target("mon.n1")["checks"]["memory"]["reason"] == "Unlimited"

    limit("ceph-osd@0", "MemoryMax=infinity")
    vm.run(f"chown root:root {OSD_DIR}/fsid; systemctl start ceph-osd@0")
    assert owner(vm, f"{OSD_DIR}/fsid") == "ceph:ceph"
    vm.wait_reason("osd.0", "daemon", "Healthy")
    vm.wait_reason("osd.0", "memory", "OomKilled")


def test_reload_is_synchronous_and_a_bad_file_changes_nothing(vm, configure):
    pid = vm.property("storvigil", "MainPID")
    configure("listen: [127.0.0.1:19926, 127.0.0.1:19927]")
    vm.run("curl -sf http://127.0.0.1:19927/livez")
    vm.write(CONFIG, "\nhung_afer: 1s\n")
    assert not vm.succeeds("systemctl reload storvigil")
    assert f"{CONFIG}:2: hung_afer: unknown key" in vm.run("journalctl --sync; journalctl -u storvigil")
    vm.run("curl -sf http://127.0.0.1:19927/livez; systemctl is-active storvigil")
    assert vm.property("storvigil", "MainPID") == pid


def test_the_watchdog_replaces_a_frozen_agent(vm, etcd):
    pid = vm.property("storvigil", "MainPID")
    vm.run(f"kill -STOP {pid}")

    def replaced():
        assert vm.run("storvigil-probe live etcd >/dev/null && echo passed")
        return vm.property("storvigil", "MainPID") not in (pid, "0")

    vm.wait(replaced, "a new agent")
    vm.wait_reason("etcd.n1", "daemon", "Healthy")
    assert "Watchdog timeout" in vm.run("journalctl -u storvigil")


def test_an_upgrade_and_a_reboot_keep_state_and_fail_no_probe(vm, etcd, ceph):
    vm.write("/etc/systemd/system/prober.service", PROBER)
    vm.run("cp /usr/bin/storvigil-probe /opt; rm -f /var/log/prober; systemctl enable --now prober\n"
           "echo 'interval: 900ms' >>/etc/storvigil/storvigil.yaml\n"
           "storvigil maintenance on mon.n1 --reason 'new disk'; systemctl disable ceph-osd@0 ceph-osd.target")
    before = vm.target("etcd.n1")["checks"]["ownership"]["since"], vm.run("stat -c %i /run/storvigil")
    pid = vm.property("storvigil", "MainPID")
    vm.run(f"rm -rf /tmp/next; dpkg-deb -R {DEB} /tmp/next\n"
           "sed -i 's/^Version: .*/&+next/' /tmp/next/DEBIAN/control\n"
           "dpkg-deb -Znone -b /tmp/next /tmp/next.deb; dpkg -i /tmp/next.deb")
    assert vm.property("storvigil", "MainPID") not in (pid, "0")
    assert (vm.wait_reason("etcd.n1", "ownership", "Correct")["since"], vm.run("stat -c %i /run/storvigil")) == before
    assert "900ms" in vm.run("storvigil config")

    # The OSD's disk does not come back, so only the state knows of it.
    vm.run("systemctl disable osd-disk; rm -f /etc/systemd/system/*.wants/ceph-volume@*")
    vm.reboot()
    vm.wait_reason("etcd.n1", "daemon", "Healthy")
    vm.wait_reason("mon.n1", "daemon", "Healthy")
    vm.wait_reason("osd.0", "daemon", "Down")
    vm.wait_reason("osd.0", "device", "DeviceMissing")
    assert "new disk" in json.dumps(vm.target("mon.n1"))
    assert vm.wait_reason("etcd.n1", "ownership", "Correct")["since"] == before[0]
    vm.run("systemctl is-active prober; systemctl disable --now prober")
    log = vm.run("cat /var/log/prober")
    assert set(re.findall(r"^exit (\d+)", log, re.M)) == {"0"}, log


def test_a_purge_touches_no_daemon(vm, etcd):
    opt_in(vm, "etcd")
    vm.run(f"cp {DROP_INS}/etcd.conf /etc/systemd/system/etcd.service.d/copy.conf; systemctl daemon-reload\n"
           "cp /usr/bin/storvigil-probe /opt; etcdctl put key kept")
    survey = ("systemctl show -p MainPID etcd ceph-mon@n1; stat -c %i /run/storvigil\n"
              "find /var/lib/etcd /var/lib/ceph -printf '%p %u:%g %m\\n' | grep -v store.db/ | sort")
    before = vm.run(survey)
    vm.run("apt-get purge -y storvigil")
    assert vm.run(survey) == before
    assert vm.run("find /etc /usr /var/lib -iname '*storvigil*'; pgrep storvigil || true") == ""
    vm.run("/opt/storvigil-probe live etcd; systemctl restart etcd")
    assert vm.run("etcdctl get --print-value-only key") == "kept"
