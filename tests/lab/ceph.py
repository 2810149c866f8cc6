"""A real Ceph cluster on loopback."""
import base64
import dataclasses
import json
import os
import shutil
import struct
import tempfile
import uuid
from pathlib import Path

from . import asok, kits, web
from .paths import DISK
from .process import Process
from .util import GIB, MIB, free_port, in_parallel, merged, run

CEPH_UID = 64045
IDS = {"mon": "abcde", "mgr": "xyz", "mds": "mnop", "rgw": "rstu"}


@dataclasses.dataclass
class Layout:
    """Where a cluster keeps things; by default where packages do.

    `data` may use {lib}, {cluster}, {fsid}, {kind} (rgw), {id} (r), {type} (radosgw), {entity} (rgw.r) and, for an
    OSD, {uuid}. It may also be a function that takes the daemon and returns such a text.
    """
    conf: Path = Path("/etc/ceph")
    run: Path = Path("/run/ceph")
    log: Path = Path("/var/log/ceph")
    lib: Path = Path("/var/lib/ceph")
    crash: Path = None
    data: object = "{lib}/{type}/{cluster}-{entity}"

    def __post_init__(self):
        self.conf, self.run, self.log, self.lib = map(Path, (self.conf, self.run, self.log, self.lib))
        self.crash = Path(self.crash or self.lib / "crash")

    @classmethod
    def under(cls, root):
        return cls(root / "etc", root / "run", root / "log", root / "lib")


class CephDaemon(Process):
    """`name` is storvigil's name for it. `args` holds flags beyond the usual ones."""

    def __init__(self, cluster, kind, id, wrapper):
        super().__init__(f"{kind}.{id}", [], cluster.directory / f"{kind}.{id}.out", wrapper,
                         env={"LC_ALL": "C"},  # a kit has no locales, and radosgw 20 aborts over a missing one
                         comm="radosgw" if kind == "rgw" else f"ceph-{kind}")
        self.cluster, self.kind, self.id, self.uid = cluster, kind, str(id), cluster.uid
        self.ceph_name = f"client.{self.name}" if kind == "rgw" else self.name
        self.uuid = str(uuid.uuid4())
        self.port = free_port() if kind in ("mon", "rgw") else None
        self.program = f"/usr/bin/{self.comm}"
        layout = cluster.layout
        self.data_dir = Path((layout.data(self) if callable(layout.data) else layout.data).format(
            lib=layout.lib, cluster=cluster.name, fsid=cluster.fsid, kind=kind, id=id, uuid=self.uuid,
            type="radosgw" if kind == "rgw" else kind, entity=self.name if kind == "rgw" else id))
        self.log_file = layout.log / f"{cluster.name}-{self.ceph_name}.log"

    def command(self, mode=("-f",)):
        identity = ["--name", self.ceph_name] if self.kind == "rgw" else ["--id", self.id]
        user = ["--setuser", self.uid, "--setgroup", self.uid] if self.uid else []
        return kits.release().command(self.program, *mode, *self.cluster.flags, *identity, *user, *self.args)

    @property
    def socket(self):
        """An RGW's changes with every run."""
        stem = f"{self.cluster.name}-{self.ceph_name}"
        numbered = sorted(self.cluster.layout.run.glob(f"{stem}.*.asok"), key=os.path.getmtime)
        return numbered[-1] if numbered else self.cluster.layout.run / f"{stem}.asok"

    def ask(self, prefix, **arguments):
        return asok.ask(self.socket, prefix, **arguments)

    def ready(self):
        if self.kind == "mon":
            return self.ask("mon_status")["state"] in ("leader", "peon")
        if self.kind == "osd":
            return self.ask("status")["state"] == "active"
        if self.kind == "mds":
            return self.ask("status")["state"] in ("up:active", "up:standby", "up:standby-replay")
        if self.kind == "rgw":
            return self.ask("version") and web.listening(self.port)
        return self.ask("version")

    def tail(self, lines=25):
        logged = self.log_file.read_text(errors="replace").splitlines() if self.log_file.exists() else []
        return "\n".join([*logged[-lines:], super().tail(lines)])

    def prepare(self, block=None):
        self.cluster.make_dir(self.data_dir, 0o750)
        if self.kind == "mon":
            run(*self.command(["--mkfs", "--monmap", self.cluster.directory / "monmap"]))
        if self.kind == "osd":
            (self.data_dir / "block").symlink_to(block or self.cluster.block_file(self.name))
            os.chown(self.data_dir / "block", self.uid, self.uid)
            os.lchown(self.data_dir / "block", self.uid, self.uid)
            run(*self.command(["--mkfs", "--no-mon-config", "--osd-uuid", self.uuid]))
        # Authentication is off, but every real data directory has a keyring.
        keyring = self.data_dir / "keyring"
        key = base64.b64encode(struct.pack("<HIIH", 1, 0, 0, 16) + os.urandom(16)).decode()
        keyring.write_text(f"[{'mon.' if self.kind == 'mon' else self.ceph_name}]\n\tkey = {key}\n")
        keyring.chmod(0o600)
        os.chown(keyring, self.uid, self.uid)


class CephCluster:
    """Indexed by daemon name, as in cluster["osd.0"]; iterating gives the daemons."""

    def __init__(self, directory, mons=1, mgrs=0, osds=1, mdss=0, rgws=0, *, uid=CEPH_UID, layout=None, name="ceph",
                 fsid=None, conf=None, wrappers=None, blocks=None):
        self.directory, self.uid, self.name = directory, uid, name
        self.fsid = fsid or str(uuid.uuid4())
        self.layout = layout or Layout.under(directory)
        self.conf_file = self.layout.conf / f"{name}.conf"
        self.flags = ["--cluster", name] + ([] if self.layout.conf == Layout.conf else ["--conf", self.conf_file])
        self.conf, self.daemons = conf or {}, {}
        self._wrappers, self._blocks = wrappers or {}, blocks or {}
        self._made = []
        for kind, count in {"mon": mons, "mgr": mgrs, "osd": osds, "mds": mdss, "rgw": rgws}.items():
            for index in range(count):
                self._define(kind, index if kind == "osd" else IDS[kind][index])

    def __getitem__(self, name):
        return self.daemons[name]

    def __iter__(self):
        return iter(list(self.daemons.values()))

    def of_kind(self, *kinds):
        return [daemon for daemon in self if daemon.kind in kinds]

    def _define(self, kind, id):
        daemon = CephDaemon(self, kind, id, self._wrappers.get(f"{kind}.{id}", ()))
        self.daemons[daemon.name] = daemon
        return daemon

    def make_dir(self, path, mode):
        for directory in (*reversed(path.parents), path):
            try:
                directory.mkdir()
            except FileExistsError:
                continue
            directory.chmod(mode if directory == path else 0o755)
            self._made.append(directory)
            if directory == path or directory.is_relative_to(self.layout.lib):
                os.chown(directory, self.uid, self.uid)

    def block_file(self, name):
        """On disk, because BlueStore needs O_DIRECT, which tmpfs lacks before Linux 6.6."""
        descriptor, path = tempfile.mkstemp(prefix=f"storvigil-{name}-", dir=DISK)
        self._made.append(Path(path))
        os.ftruncate(descriptor, 2 * GIB)
        os.close(descriptor)
        return path

    def write_conf(self):
        """Call it again after changing `conf`."""
        layout = self.layout
        sections = {"global": {
            "fsid": self.fsid, "mon_host": ",".join(f"[v2:127.0.0.1:{mon.port}]" for mon in self.of_kind("mon")),
            "public_addr": "127.0.0.1", "cluster_addr": "127.0.0.1", "ms_bind_msgr1": "false",
            "ms_bind_port_min": 24000, "ms_bind_port_max": 25000, "ms_mon_client_mode": "crc",
            "auth_cluster_required": "none", "auth_service_required": "none", "auth_client_required": "none",
            "run_dir": layout.run, "crash_dir": layout.crash, "log_file": layout.log / "$cluster-$name.log",
            "mon_cluster_log_file": layout.log / "$cluster.$channel.log",
            "mon_data_avail_crit": 0, "mon_data_avail_warn": 1, "mon_allow_pool_size_one": "true",
            "mon_allow_pool_delete": "true", "mon_warn_on_pool_no_redundancy": "false",
            "paxos_propose_interval": 0.05, "paxos_min_wait": 0.01, "mon_client_hunt_interval": 1,
            "mgr_initial_modules": "iostat", "osd_pool_default_size": 1, "osd_pool_default_pg_num": 1,
            "osd_pool_default_pgp_num": 1, "osd_pool_default_pg_autoscale_mode": "off",
            "osd_crush_chooseleaf_type": 0, "osd_mclock_skip_benchmark": "true", "bluestore_fsck_on_mkfs": "false",
            "bluestore_cache_size": 64 * MIB, "rgw_thread_pool_size": 8},
            "client.admin": {"log_file": "", "admin_socket": "", "keyring": "/dev/null"}}
        for daemon in self:
            section = {f"{daemon.kind}_data": daemon.data_dir, "keyring": daemon.data_dir / "keyring"}
            if daemon.kind == "mon":
                section["public_addr"] = f"v2:127.0.0.1:{daemon.port}"
            if daemon.kind == "rgw":
                section["rgw_frontends"] = f"beast endpoint=127.0.0.1:{daemon.port}"
            sections[daemon.ceph_name] = section
        self.conf_file.write_text("".join(
            f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in section.items())
            for name, section in merged(sections, self.conf).items()))

    def create(self):
        """Makes the directories and stores. Nothing runs yet."""
        self.make_dir(self.layout.conf, 0o755)
        for path, mode in ((self.layout.run, 0o770), (self.layout.log, 0o750), (self.layout.crash, 0o750)):
            self.make_dir(path, mode)
        self.write_conf()
        self._made.append(self.conf_file)
        mons = [word for mon in self.of_kind("mon") for word in ("--addv", mon.id, f"[v2:127.0.0.1:{mon.port}]")]
        run(*kits.release().command("monmaptool", "--create", "--fsid", self.fsid, *mons, self.directory / "monmap"))
        in_parallel(lambda daemon: daemon.prepare(self._blocks.get(daemon.name)), self)
        return self

    def start(self):
        """The first start after create(). Returns when every daemon is ready and a mgr, if any, is active."""
        in_parallel(CephDaemon.start, self.of_kind("mon"))
        in_parallel(self._join, self.of_kind("mgr", "osd", "mds"))
        in_parallel(self._join, self.of_kind("rgw"))
        self._wait_for_a_mgr()
        return self

    def _wait_for_a_mgr(self):
        for mgr in self.of_kind("mgr")[:1]:
            mgr.wait_for(self.active_mgr, "see an active mgr")

    def _join(self, daemon):
        if daemon.kind == "osd":
            self.ceph("osd", "new", daemon.uuid, daemon.id)
        daemon.start()

    def add(self, kind, id, block=None, wrapper=()):
        """Adds a mgr, OSD, MDS or RGW to the running cluster, and starts it."""
        daemon = self._define(kind, id)
        daemon.wrapper = list(wrapper)
        self.write_conf()
        daemon.prepare(block)
        self._join(daemon)
        return daemon

    def active_mgr(self):
        return next((mgr for mgr in self.of_kind("mgr")
                     if mgr.running and b'"initialized":true' in asok.ask_raw(mgr.socket, "mgr_status")), None)

    def make_filesystem(self, name="fs"):
        """Returns the MDS that became active."""
        for pool in ("meta", "data"):
            self.ceph("osd", "pool", "create", f"{name}.{pool}", 1)
        self.ceph("fs", "new", name, f"{name}.meta", f"{name}.data")
        daemons = self.of_kind("mds")
        return daemons[0].wait_for(
            lambda: next((mds for mds in daemons if mds.ask("status")["state"] == "up:active"), None), "take a rank")

    @property
    def cli(self):
        """The ceph command for this cluster, as an argument list."""
        return [str(kits.release().bin / "ceph"), *map(str, self.flags)]

    def ceph(self, *args, **options):
        return run(*self.cli, *args, **options).stdout

    def ceph_json(self, *args):
        return json.loads(self.ceph(*args, "--format", "json"))

    def heal(self):
        """Thaws what is frozen and starts what is stopped, so that the next test finds a healthy cluster."""
        for daemon in self:
            daemon.thaw() if daemon.running else daemon.start(wait=False)
        in_parallel(CephDaemon.wait_ready, self)
        self._wait_for_a_mgr()

    def agent_config(self):
        return {"ceph": {"socket_dirs": [self.layout.run], "data_roots": [self.layout.lib]}}

    def close(self):
        """Kills the daemons and removes what the cluster made, also at the default paths."""
        in_parallel(CephDaemon.close, self)
        while self._made:
            path = self._made.pop()
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)
