"""The `drift` check."""
import os
import shutil

import pytest
import yaml
from lab import osd_replies

TARGET = "etcd.m0"


def replace(path, data):
    """As a package manager does."""
    fresh = path.with_name("fresh")
    fresh.write_bytes(data)
    fresh.chmod(0o755)
    fresh.rename(path)


def stays_current(agent):
    assert agent.reasons_during(0.7, TARGET, "drift") == {"Current"}


def watch(lab, member):
    agent = lab.agent(member)
    agent.wait_reason(TARGET, "drift", "Current")
    return agent


@pytest.fixture
def own_binary(lab):
    """A stopped member that will run a copy of etcd which the test may change."""
    member = lab.etcd()[0]
    member.program = lab.mkdir("release") / "etcd"
    shutil.copy(f"/proc/{member.pid}/exe", member.program)
    member.stop()
    return member


def test_a_replaced_binary_awaits_a_restart(lab, own_binary):
    member = own_binary.start()
    agent, original = watch(lab, member), member.program.read_bytes() + b"1"
    replace(member.program, original)
    assert agent.wait_reason(TARGET, "drift", "RestartPending", message=str(member.program))["level"] == "warning"
    agent.wait_condition("Progressing", "True")
    fresh = lab.agent(member, start=False).cli_json("check", code=0)
    assert fresh["targets"][0]["checks"]["drift"]["reason"] == "RestartPending"

    member.restart()
    agent.wait_reason(TARGET, "drift", "Current")
    replace(member.program, original[:-1] + b"2")
    agent.wait_reason(TARGET, "drift", "RestartPending", message="changed")
    member.program.unlink()
    agent.wait_reason(TARGET, "drift", "RestartPending", message="removed")
    replace(member.program, original)
    agent.wait_reason(TARGET, "drift", "Current")


def test_a_link_moved_to_another_release_awaits_a_restart(lab, own_binary):
    member, link = own_binary, lab.dir / "current"
    link.symlink_to(member.program.parent)
    member.program = link / "etcd"
    agent = watch(lab, member.start())
    newer = lab.mkdir("release")
    replace(newer / "etcd", b"another")
    link.unlink()
    link.symlink_to(newer)
    agent.wait_reason(TARGET, "drift", "RestartPending", message=f"{member.program} changed")


def test_only_the_set_of_cas_counts_and_the_record_outlives_the_agent(lab):
    cluster = lab.etcd(tls=True, start=False)
    member, bundle = cluster[0], cluster.ca.cert
    first, second, third = bundle.read_bytes(), lab.ca().cert.read_bytes(), lab.ca().cert.read_bytes()
    bundle.write_bytes(first + second)
    agent = watch(lab, member.start())

    replace(bundle, b"# tidied\n" + second + first)
    cluster.ca.issue("m0-server", uid=cluster.uid)
    stays_current(agent)

    agent.stop()
    replace(bundle, first + second + third)
    assert agent.cli_json("check")["targets"][0]["checks"]["drift"]["reason"] == "RestartPending"
    agent.start().wait_reason(TARGET, "drift", "RestartPending", message=f"the CA bundle {bundle} changed")
    member.restart()
    agent.wait_reason(TARGET, "drift", "Current")


def test_only_the_content_of_the_configuration_counts(lab):
    member, path = lab.etcd(start=False)[0], lab.dir / "etcd.yaml"
    text = yaml.safe_dump(member.flags | {"data-dir": str(member.data_dir)}).encode()
    path.write_bytes(text)
    member.flags = {"config-file": path}
    agent = watch(lab, member.start())

    replace(path, text)
    stays_current(agent)
    times = path.stat()
    path.write_bytes(text.replace(b"token: ", b"token:  ")[:-2] + b"\n")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    agent.wait_reason(TARGET, "drift", "RestartPending", message=f"the configuration {path} changed")
    path.write_bytes(text)
    agent.wait_reason(TARGET, "drift", "Current")


def test_a_write_before_the_first_look_is_told_but_is_no_alarm(lab):
    cluster = lab.etcd(tls=True)
    cluster.ca.cert.touch()
    agent = lab.agent(cluster)
    agent.wait_reason(TARGET, "drift", "Current", message=f"{cluster.ca.cert} was written")
    replace(cluster.ca.cert, cluster.ca.cert.read_bytes() + lab.ca().cert.read_bytes())
    agent.wait_reason(TARGET, "drift", "RestartPending")


def test_daemons_of_one_cluster_on_two_versions_are_skewed(lab):
    def osd(number, version):
        replies = osd_replies(number) | {"version": {"version": version, "release": "reef", "release_type": "stable"}}
        return lab.replay(f"ceph-osd.{number}.asok", replies, argv=["ceph-osd", "-i", str(number)])

    agent = lab.agent(osd(1, "18.2.4"), newer := osd(2, "18.2.7"))
    agent.wait_reason("osd.1", "drift", "VersionSkew", message="runs 18.2.4 while osd.2 runs 18.2.7")
    newer.kill()
    agent.wait_reason("osd.1", "drift", "Current")
