"""The limits on what discovery reads. The sandbox holds only what the test made."""
import json
import shutil
import sys

import pytest
from etcd_tools import ScriptedEtcd
from lab import KIB, MIB, osd_replies
from limits import at_and_past, crowd, discover, padded, reasons


@pytest.mark.parametrize("top, directory, limit", [
    ("/run/ceph", ".", 65_536), ("/var/lib/ceph", "osd", 65_536), ("/var/log/pods", ".", 65_536),
    ("/run/systemd", "system/multi-user.target.wants", 65_536),
    ("/etc/systemd/system/etcd.service.d", ".", 256)])
def test_the_entries_of_a_directory(lab, top, directory, limit):
    path = lab.claim(top) / directory
    crowd(path, limit)
    assert "discoveryProblem" not in discover(lab)
    crowd(path, limit + 1)
    problem = discover(lab)["discoveryProblem"]
    assert str(path) in problem and f"over {limit};" in problem


def pose_as_osd(lab, words, environment="{}"):
    """Both are Python expressions. The kernel allows them a quarter of the stack's limit."""
    program = shutil.copy("/bin/sleep", lab.dir / "ceph-osd")
    return lab.spawn(sys.executable, "-c", f"import os; os.execve('{program}', {words}, {environment})",
                     comm="ceph-osd", wrapper=["prlimit", f"--stack={32 * MIB}"])


@at_and_past
def test_a_command_line(lab, extra):
    process = pose_as_osd(lab, f"['x', '999', *['0' * 65535] * 63, '0' * {65535 - 6 + extra}]")
    assert (f"/proc/{process.pid}/cmdline" in discover(lab).get("discoveryProblem", "")) == bool(extra)


@at_and_past
def test_an_environment(lab, extra):
    last = "-i 7".ljust(65535 - len("CEPH_ARGS=") + extra)
    pose_as_osd(lab, "['x', '999']", f"{{f'V{{n:02}}': 'x' * 65531 for n in range(63)}} | {{'CEPH_ARGS': '{last}'}}")
    assert reasons(discover(lab)) == ({} if extra else {"osd.7": "Starting"})


@at_and_past
def test_a_file_of_one_line(lab, extra):
    data, fsid = lab.claim("/var/lib/ceph") / "osd/ceph-7", osd_replies()["status"]["cluster_fsid"]
    data.mkdir(parents=True)
    (data / "whoami").write_text("7\n")
    (data / "ceph_fsid").write_text(fsid.ljust(8 * KIB + extra))
    target, = discover(lab)["targets"]
    assert (fsid in target.values()) == (not extra)


@at_and_past
def test_the_descriptor_of_an_admin_socket(lab, extra):
    taken = f'for fd in $(seq 3 {510 + extra}); do eval "exec $fd</dev/null"; done; exec "$@"'
    lab.replay("elsewhere.asok", osd_replies(7), argv=["ceph-osd", "-i", "7"], wrapper=["bash", "-c", taken, "bash"])
    assert reasons(discover(lab)) == {"osd.7": "Starting" if extra else "Healthy"}


@at_and_past
@pytest.mark.parametrize("what", ["size", "variables"])
def test_ceph_conf(lab, what, extra):
    data, conf = lab.mkdir("data"), lab.dir / "ceph.conf"
    if what == "size":
        conf.write_text(f"[osd]\nosd data = {data}\n".ljust(4 * MIB + extra, "\n"))
    else:
        conf.write_text(f"[osd]\nnothing =\nosd data = {data}{'${nothing}' * (64 + extra)}\n")
    lab.replay("ceph-osd.7.asok", osd_replies(7), argv=["ceph-osd", "-i", "7", "-c", conf])
    target, = discover(lab)["targets"]
    assert target["ready"] and target.get("dataDir") == (None if extra else str(data))


@at_and_past
def test_a_ceph_setting(lab, extra):
    data, conf = lab.mkdir("data"), lab.dir / "ceph.conf"
    conf.write_text(f"[osd]\nslashes = {'/' * (4095 - len(str(data)) + extra)}\nosd data = ${{slashes}}{data}\n")
    lab.replay("ceph-osd.7.asok", osd_replies(7), argv=["ceph-osd", "-i", "7", "-c", conf])
    target, = discover(lab)["targets"]
    assert target["ready"] and target.get("dataDir") == (None if extra else str(data))


def nest(levels):
    return [nest(levels - 1)] if levels else 0


# What to add to a mapping that has this many values already, for it to be at the limit or past it.
YAML = {"size": lambda document, values, extra: padded(document, MIB + extra),
        "levels": lambda document, values, extra: padded(document | {"x": nest(31 + extra)}, 0),
        "values": lambda document, values, extra: padded(document | {"x": [0] * (10_000 - values + extra)}, 0)}


@at_and_past
@pytest.mark.parametrize("what", YAML)
def test_etcds_settings_file(lab, what, extra):
    etcd, settings = lab.own(ScriptedEtcd()), lab.dir / "etcd.yaml"
    settings.write_bytes(YAML[what]({"name": "scripted", "listen-client-urls": etcd.url}, 2, extra))
    lab.replay("unused", {}, argv=["etcd", f"--config-file={settings}"])
    assert [(target["live"], target["ready"]) for target in discover(lab)["targets"]] == [(True, not extra)]


def write_manifest(lab, text):
    path = lab.claim("/etc/kubernetes") / "manifests/etcd.yaml"
    path.parent.mkdir(parents=True)
    path.write_bytes(text)
    return path


def pod(data="/srv/etcd", env=(), mounts=(), volumes=()):
    return {"spec": {"volumes": volumes, "containers": [
        {"name": "etcd", "command": ["etcd", "--name=m", f"--data-dir={data}"], "env": env, "volumeMounts": mounts}]}}


def variables(count):
    return pod("$(LAST)", env=[{"name": "V"}] * (count - 1) + [{"name": "LAST", "value": "/srv/etcd"}])


def mounts(count):
    return pod("/data", volumes=[{"name": "data", "hostPath": {"path": "/srv/etcd"}}],
               mounts=[{"name": "none", "mountPath": "/none"}] * (count - 1) + [{"name": "data", "mountPath": "/data"}])


def volumes(count):
    return pod("/data", mounts=[{"name": "data", "mountPath": "/data"}],
               volumes=[{"name": "none"}] * (count - 1) + [{"name": "data", "hostPath": {"path": "/srv/etcd"}}])


@at_and_past
@pytest.mark.parametrize("what", [*YAML, "variables", "mounts", "volumes"])
def test_etcds_manifest(lab, what, extra):
    (lab.claim("/srv/etcd") / "member").mkdir(parents=True)
    lists = {"variables": variables(512 + extra), "mounts": mounts(64 + extra), "volumes": volumes(512 + extra)}
    path = write_manifest(lab, json.dumps(lists[what]).encode() if what in lists else YAML[what](pod(), 4, extra))
    status = discover(lab)
    if extra:
        assert str(path) in status.get("discoveryProblem", ""), status["targets"]
    else:
        assert reasons(status) == {"etcd.m": "Down"} and status["targets"][0]["dataDir"] == "/srv/etcd"


def long_line(lab, extra):
    return "Environment=" + "A=".ljust(256 * KIB + extra, "x") + "\n"


def many_files(lab, extra):
    (lab.dir / "environment").write_text("A=".ljust(64 * KIB, "x"))
    return (f"EnvironmentFile={lab.dir}/environment\n" * 31).ljust(64 * KIB - len(UNIT) + extra, "\n")


def many_variables(lab, extra):
    """Each also costs a byte for every variable that is defined."""
    return f"Environment=A={'x' * (KIB - 2)}\nExecStart={'${A} ' * (256 + extra)}\n"


UNIT = "[Service]\nExecStart=/usr/bin/etcd --name=m --data-dir=/srv/etcd\n"


@at_and_past
@pytest.mark.parametrize("make", [long_line, many_files, many_variables])
def test_etcds_unit(lab, make, extra):
    (lab.claim("/srv/etcd") / "member").mkdir(parents=True)
    unit = lab.claim("/etc/systemd/system/etcd.service")
    unit.parent.mkdir(exist_ok=True)
    unit.write_text(UNIT + make(lab, extra))
    status = discover(lab)
    assert (list(reasons(status)), "etcd.service" in status.get("discoveryProblem", "")) == (
        ([], True) if extra else (["etcd.m"], False))
