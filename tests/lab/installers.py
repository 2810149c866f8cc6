"""Real Ceph daemons as cephadm, Rook and MicroCeph lay them out: each in namespaces that show it the usual paths."""
import os
import re
import shlex
import uuid
from pathlib import Path

from .ceph import Layout

CONTAINER_UID = 167
ROOK = Path("/var/lib/rook")
PODS = Path("/var/lib/kubelet/pods")
MICROCEPH = Path("/var/snap/microceph")
HOST_PATHS = re.compile(r"^(run_dir|crash_dir|log_file|mon_cluster_log_file|keyring|\w+_data) = .*\n", re.M)


def container(lab, binds, directories=(), pid=True):
    """A wrapper that hides the host's /run, /var/lib and /var/log, then mounts {inner: host} and makes directories."""
    stage = lab.mkdir("stage")
    steps, last = [], []
    for number, (inner, host) in enumerate(binds.items()):
        held, inner = stage / str(number), Path(inner)
        held.mkdir() if host.is_dir() else held.touch()
        steps.append(["mount", "-n", "--bind", host, held])
        last += [["mkdir", "-p", inner if host.is_dir() else inner.parent], ["touch", "-a", inner],
                 ["mount", "-n", "--move", held, inner]]
    steps += [["mount", "-n", "-t", "tmpfs", "-o", "mode=755", "tmpfs", path]
              for path in ("/run", "/var/lib", "/var/log")]
    steps += [["install", "-d", "-o", CONTAINER_UID, "-g", CONTAINER_UID, path] for path in directories]
    script = " && ".join(shlex.join(map(str, step)) for step in steps + last)
    return ["unshare", "--mount", *(["--pid", "--fork", "--kill-child", "--mount-proc"] if pid else []),
            "sh", "-c", f'{script} && exec "$@"', "container"]


def _usual_view(lab, daemon):
    """What makes the usual paths of a package install lead to where the cluster has put things."""
    cluster = daemon.cluster
    conf = lab.mkdir("conf") / "ceph.conf"
    conf.write_text(HOST_PATHS.sub("", cluster.conf_file.read_text()))
    data = f"radosgw/ceph-{daemon.name}" if daemon.kind == "rgw" else f"{daemon.kind}/ceph-{daemon.id}"
    return {cluster.conf_file: conf, "/run/ceph": cluster.layout.run, "/var/log/ceph": cluster.layout.log,
            "/var/lib/ceph/crash": cluster.layout.crash, f"/var/lib/ceph/{data}": daemon.data_dir}


def _write(path, text="", mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def enable(lab, unit, target="ceph.target", root="/etc"):
    link = lab.claim(Path(root, "systemd/system", f"{target}.wants", unit))
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to("/lib/systemd/system/" + re.sub(r"@.*\.", "@.", unit))


def cephadm(lab, **counts):
    """A running cluster. Each daemon has its `cgroup`."""
    fsid = str(uuid.uuid4())
    layout = Layout(conf=lab.mkdir("etc"), run=f"/run/ceph/{fsid}", log=f"/var/log/ceph/{fsid}",
                    crash=f"/var/lib/ceph/{fsid}/crash", data="{lib}/{fsid}/{kind}.{id}")
    cluster = lab.ceph(**counts, start=False, uid=CONTAINER_UID, fsid=fsid, layout=layout)
    _write(layout.lib / fsid / "crash.n1/unit.run")
    _write(layout.lib / fsid / "node-exporter.n1/unit.run")
    for daemon in cluster:
        for name in ("unit.run", "unit.stop", "unit.poststop", "unit.image", "unit.meta"):
            _write(daemon.data_dir / name, mode=0o600)
        enable(lab, f"ceph-{fsid}@{daemon.name}.service", f"ceph-{fsid}.target")
        daemon.cgroup = lab.cgroup()
        daemon.wrapper = [*daemon.cgroup.wrapper, *container(lab, _usual_view(lab, daemon))]
        daemon.args = ["--default-log-to-file=false", "--default-log-to-stderr=true"]
    return cluster.start()


def _rook_data(daemon):
    daemon.pod = PODS / str(uuid.uuid4())
    return {"mon": f"{ROOK}/mon-{{id}}/data", "osd": "{lib}/{fsid}_{uuid}"}.get(
        daemon.kind, f"{daemon.pod}/volumes/kubernetes.io~empty-dir/ceph-daemon-data")


def rook(lab, host_sockets=True, **counts):
    """A running cluster. Each daemon has its `cgroup` and `pod` directory. Rook 1.10 has no `host_sockets`."""
    lab.claim(ROOK)
    lab.claim(PODS.parent)
    lab.claim("/var/log/pods")
    layout = Layout(conf=lab.mkdir("etc"), run=ROOK / "exporter", log=ROOK / "rook-ceph/log", lib=ROOK / "rook-ceph",
                    data=_rook_data)
    cluster = lab.ceph(**counts, start=False, uid=CONTAINER_UID, layout=layout)
    for daemon in cluster:
        view = _usual_view(lab, daemon) | {"/etc/hosts": _write(daemon.pod / "etc-hosts", "127.0.0.1 localhost n1\n")}
        if not host_sockets:
            del view["/run/ceph"]
            daemon.__class__ = _with_socket_inside(type(daemon))
        Path(f"/var/log/pods/rook-ceph_rook-ceph-{daemon.kind}-{daemon.id}-5d8f7c-x2x9q_{daemon.pod.name}").mkdir(
            parents=True)
        daemon.cgroup = lab.cgroup()
        daemon.wrapper = [*daemon.cgroup.wrapper, *container(lab, view, ["/run/ceph"])]
        daemon.args = [f"--fsid={cluster.fsid}", "--default-log-to-file=false", "--log-to-stderr=true"]
    if not host_sockets:
        os.rmdir(layout.run)
    return cluster.start()


def _with_socket_inside(base):
    class Hidden(base):
        @property
        def socket(self):
            return Path(f"/proc/{self.pid}/root/run/ceph/ceph-{self.ceph_name}.asok")

    return Hidden


def microceph(lab, **counts):
    """A running cluster. Its daemons run as root, in the snap's mount namespace."""
    lab.claim(MICROCEPH.parent)
    layout = Layout(conf=MICROCEPH / "1234/conf", run=MICROCEPH / "1234/run", log=MICROCEPH / "common/logs",
                    lib=MICROCEPH / "common/data")
    cluster = lab.ceph(**counts, start=False, uid=0, layout=layout)
    (MICROCEPH / "current").symlink_to("1234")
    for kind in {daemon.kind for daemon in cluster}:
        enable(lab, f"snap.microceph.{kind}.service", "multi-user.target")
    for daemon in cluster:
        daemon.wrapper = container(lab, {"/var/lib/ceph": layout.lib, "/var/log/ceph": layout.log}, pid=False)
    return cluster.start()
