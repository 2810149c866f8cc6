"""Makes the things a test needs, and removes them in reverse order."""
import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from .agent import Agent, config_for
from .asok import ScriptedSocket
from .ceph import CephCluster
from .cgroups import Cgroup
from .devices import LoopDevice
from .etcd import EtcdCluster
from .paths import DISK
from .pki import Authority
from .process import Process
from .replay import Replay
from .util import GIB, run


class Lab(contextlib.ExitStack):
    """`dir` is a scratch directory with a short path that every user may enter."""

    def __init__(self, prefix="lab"):
        super().__init__()
        self.owned = []
        self.dir = self._scratch("/tmp", prefix)

    def _scratch(self, parent, prefix):
        path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        path.chmod(0o755)
        self.callback(run, "rm", "-rf", "--one-file-system", path, check=False, timeout=None)
        return path

    def own(self, thing):
        """Calls thing.close() at the end."""
        self.owned.append(thing)
        self.callback(thing.close)
        return thing

    def mkdir(self, stem="dir"):
        """A new directory in `dir`: STEM, then STEM2 and so on."""
        path, count = self.dir / stem, 1
        while path.exists():
            count += 1
            path = self.dir / f"{stem}{count}"
        path.mkdir()
        return path

    def disk_dir(self):
        """A new directory on a real disk; everything else is on tmpfs."""
        return self._scratch(DISK, "lab")

    def claim(self, path):
        """Returns a path outside `dir`, such as /etc/kubernetes, and removes whatever is there at the end."""
        path = Path(path)
        assert not os.path.lexists(path), f"{path} exists already"
        self.callback(lambda: shutil.rmtree(path) if path.is_dir() and not path.is_symlink()
                      else path.unlink(missing_ok=True))
        return path

    def agent(self, *watched, config=None, start=True, **options):
        agent = self.own(Agent(self.mkdir("agent"), config_for(*watched), **options))
        agent.configure(config or {})
        return agent.start() if start else agent

    def ceph(self, *counts, start=True, **options):
        cluster = self.own(CephCluster(self.mkdir("ceph"), *counts, **options)).create()
        return cluster.start() if start else cluster

    def etcd(self, members=1, start=True, **options):
        cluster = self.own(EtcdCluster(self.mkdir("etcd"), members, **options))
        return cluster.start() if start else cluster

    def ca(self, directory=None, **options):
        return Authority(directory or self.mkdir("pki"), **options)

    def _socket_path(self, name):
        path = self.dir / "sockets" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def socket(self, name, replies):
        """`name` is a path, or a file name such as ceph-osd.7.asok in the directory dir/sockets."""
        return self.own(ScriptedSocket(self._socket_path(name), replies))

    def replay(self, name, replies, argv=("scripted",), start=True, **options):
        replay = self.own(Replay(self.mkdir("replay"), self._socket_path(name), replies, argv, **options))
        return replay.start() if start else replay

    def spawn(self, *command, **options):
        name = os.path.basename(command[0])
        return self.own(Process(name, command, self.mkdir(f"{name}-run") / "output", **options)).start()

    def cgroup(self, limit=None):
        return self.own(Cgroup(limit))

    def loop(self, size=2 * GIB, backing=None, read_only=False):
        """A loop device on `backing`, which is made sparse with that size unless it exists."""
        backing = Path(backing or self.mkdir("loop") / "backing")
        if not backing.exists():
            backing.touch()
            os.truncate(backing, size)
        return self.own(LoopDevice(backing, read_only))

    def mount(self, *args):
        """mount(8) with these arguments, of which the last is the mount point; it is made if missing."""
        if not os.path.exists(args[-1]):
            os.makedirs(args[-1])
        run("mount", *args)
        self.callback(run, "umount", "--lazy", args[-1], check=False)
        return Path(args[-1])

    def processes(self):
        for thing in self.owned:
            if isinstance(thing, (CephCluster, EtcdCluster)):
                yield from thing
            elif isinstance(thing, Process):
                yield thing
