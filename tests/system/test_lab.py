"""The lab itself: a test that runs on a broken lab proves nothing."""
import os
from pathlib import Path

import pytest
from lab import (CEPH_UID, ETCD_UID, MIB, Layout, Raw, ask, ask_raw, kube, osd_replies, proc_status, record, run,
                 sanitizers)


def test_sandbox_shows_nothing_of_the_host():
    assert "lab.sandbox" in Path("/proc/1/cmdline").read_text()
    assert os.listdir("/var/lib") == os.listdir("/etc/systemd/system") == []
    assert run("ip", "-o", "route", "show", "default").stdout == ""


def test_ceph_runs_as_packages_run_it_and_leaves_nothing(lab):
    cluster = lab.ceph(layout=Layout())
    osd = cluster["osd.0"]
    assert Path(f"/proc/{osd.pid}/cmdline").read_text().startswith("/usr/bin/ceph-osd\0-f\0")
    assert proc_status(osd.pid)["Uid"].split() == [str(CEPH_UID)] * 4
    assert osd.socket == Path("/run/ceph/ceph-osd.0.asok")
    late = lab.mount("-t", "tmpfs", "tmpfs", lab.dir / "late")
    assert os.stat(f"/proc/{osd.pid}/root{late}").st_dev == late.stat().st_dev

    twin = lab.replay("ceph-osd.1.asok", record(osd), argv=["ceph-osd", "--id", "1"])
    assert ask(twin.path, "perf schema") == osd.ask("perf schema")
    assert Path(f"/proc/{twin.pid}/cmdline").read_text().startswith("ceph-osd\0--id\0001\0")

    cluster.close()
    assert not any(map(os.path.exists, ("/etc/ceph", "/run/ceph", "/var/lib/ceph", "/var/log/ceph")))


def test_etcd_runs_in_a_cgroup_and_namespaces_of_its_own(lab):
    cgroup = lab.cgroup(512 * MIB)
    member = lab.etcd(tls=True, start=False)[0]
    member.wrapper = [*cgroup.wrapper, "unshare", "--pid", "--fork"]
    member.start()
    status = proc_status(member.pid)
    assert (status["Name"], status["NSpid"].split()[-1], status["Uid"].split()[0]) == ("etcd", "1", str(ETCD_UID))
    assert cgroup.path.name in Path(f"/proc/{member.pid}/cgroup").read_text()
    assert member.metrics().value("etcd_server_has_leader") == 1


def test_scripted_socket_speaks_as_ceph_does(lab):
    scripted = lab.socket("ceph-osd.7.asok", osd_replies(7) | {"cut": Raw(b"\0\0\0\x09abc")})
    assert ask(scripted.path, "status")["whoami"] == 7
    assert ask_raw(scripted.path, "cut") == b"abc"
    assert ask_raw(scripted.path, "x") == b"ERROR: (22) Invalid argument\nunknown command prefix x\n"


def test_loop_device_holds_its_file(lab):
    loop = lab.loop(MIB)
    assert Path(f"/sys/block/{loop.name}/loop/backing_file").read_text() == f"{loop.backing}\n"
    assert Path(f"/sys/block/{loop.name}/loop/autoclear").read_text() == "1\n"


@pytest.mark.parametrize("fault", ["return *(char *)malloc(0) + ((char *)malloc(1))[argc];",
                                   "return 2147483647 + argc;", "return !malloc(7);"])
def test_sanitizer_reports_are_noticed_from_any_user(lab, fault):
    program = lab.dir / "faulty"
    run("gcc", "-fsanitize=address,undefined", "-xc", "-o", program, "-",
        input=f"#include <stdlib.h>\nint main(int argc, char **argv) {{ {fault} }}")
    result = run(program, user=CEPH_UID, check=False)
    with pytest.raises(AssertionError, match="sanitizer report"):
        sanitizers.assert_none_logged()
        sanitizers.assert_clean(result.stderr)


@pytest.mark.kube
def test_apiserver_stores_in_our_etcd(lab):
    member = lab.etcd()[0]
    kube.apiserver(lab, member.url).kubectl("create", "namespace", "lab")
    assert "/registry/namespaces/lab" in member.etcdctl("get", "--prefix", "--keys-only", "/registry/namespaces")


@pytest.mark.kube
def test_etcd_starts_on_what_kubeadm_wrote(lab):
    etcd = kube.kubeadm_etcd(lab)
    assert "--cert-file=/etc/kubernetes/pki/etcd/server.crt" in etcd.args
    assert Path("/var/lib/etcd/member").is_dir()
