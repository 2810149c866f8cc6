"""A real etcd cluster on loopback."""
import json
import os
import re
import shutil
from pathlib import Path

from . import kits, web
from .pki import Authority
from .process import Process
from .util import as_user, free_port, in_parallel, merged, run, wait_until

ETCD_UID = 991


def etcd_version():
    """Of the release under test, as in (3, 4, 23)."""
    return tuple(map(int, re.search(r"(\d+)\.(\d+)\.(\d+)", run(kits.release().bin / "etcd", "--version").stdout)
                     .groups()))


class EtcdMember(Process):
    """`name` is etcd's name for it, and `target` storvigil's. `flags` is a dict that may be changed between runs."""

    def __init__(self, cluster, name):
        super().__init__(name, [], cluster.directory / f"{name}.out", comm="etcd")
        self.cluster, self.target, self.uid = cluster, f"etcd.{name}", cluster.uid
        self.program = kits.release().bin / "etcd"
        scheme = "https" if cluster.ca else "http"
        self.port = free_port()
        self.url, self.peer_url = f"{scheme}://127.0.0.1:{self.port}", f"{scheme}://127.0.0.1:{free_port()}"
        self.metrics_url = f"http://127.0.0.1:{free_port()}" if cluster.metrics else None
        self.data_dir = cluster.directory / name
        flags = {"name": name, "listen-client-urls": self.url, "advertise-client-urls": self.url,
                 "listen-peer-urls": self.peer_url, "initial-advertise-peer-urls": self.peer_url,
                 "listen-metrics-urls": self.metrics_url, "initial-cluster-token": cluster.token}
        if cluster.ca:
            self.server = cluster.ca.issue(f"{name}-server", uid=self.uid)
            self.peer = cluster.ca.issue(f"{name}-peer", uid=self.uid)
            for prefix, pair in (("", self.server), ("peer-", self.peer)):
                flags |= {f"{prefix}cert-file": pair.cert, f"{prefix}key-file": pair.key,
                          f"{prefix}trusted-ca-file": cluster.ca.cert, f"{prefix}client-cert-auth": "true"}
        self.flags = merged({}, flags | cluster.flags)

    def command(self):
        flags = merged({"data-dir": self.data_dir}, self.flags)
        return [*(as_user(self.uid) if self.uid else []), self.program,
                *(f"--{key}={str(value).lower() if isinstance(value, bool) else value}"
                  for key, value in flags.items()), *self.args]

    def start(self, wait=True):
        if not self.data_dir.exists():
            self.data_dir.parent.mkdir(parents=True, exist_ok=True)
            self.data_dir.mkdir(0o700)
            os.chown(self.data_dir, self.uid, self.uid)
        return super().start(wait)

    def request(self, path, **options):
        """To the client port, with the cluster's client certificate."""
        tls = self.cluster.ca.client_context(self.cluster.client) if self.cluster.ca else None
        return web.request(self.url + path, tls=tls, **options)

    def metrics(self):
        url = self.flags.get("listen-metrics-urls")
        return web.Metrics((web.request(f"{url}/metrics", timeout=2) if url else self.request("/metrics", timeout=2))
                           .text)

    def ready(self):
        """It serves clients and knows a leader."""
        return self.status()["leader"] != 0

    def etcdctl(self, *args, **options):
        return self.cluster.etcdctl(*args, members=[self], **options)

    def status(self):
        """As `etcdctl endpoint status` gives it, with "leader" 0 when there is none."""
        return {"leader": 0} | json.loads(self.etcdctl("endpoint", "status", "-w", "json"))[0]["Status"]

    @property
    def id(self):
        """In hexadecimal, as etcd prints it."""
        return next(f"{member['ID']:x}" for member in self.cluster.member_list() if self.peer_url in member["peerURLs"])

    def entry(self, **settings):
        """This member as an item of the `etcd` setting."""
        entry = {"name": self.name, "url": self.url, "metrics_url": self.metrics_url, "data_dir": self.data_dir}
        if self.cluster.ca:
            entry |= {"ca_file": self.cluster.ca.cert, "cert_file": self.cluster.client.cert,
                      "key_file": self.cluster.client.key}
        return merged({}, entry | settings)

    def agent_config(self):
        return {"etcd": [self.entry()]}


class EtcdCluster:
    """Members are m0, m1 and so on; indexed by number. `etcdctl_flags` is for --user, once auth is on."""

    def __init__(self, directory, members=1, *, tls=False, metrics=False, flags=None, uid=ETCD_UID):
        self.directory, self.metrics, self.flags, self.uid = Path(directory), metrics, flags or {}, uid
        self.token, self.etcdctl_flags, self.learners = os.urandom(4).hex(), [], set()
        self.ca = Authority(self.directory / "pki") if tls else None
        self.client = self.ca.issue("client", usages=["client"]) if tls else None
        self.members = [EtcdMember(self, f"m{index}") for index in range(members)]
        self._created = list(self.members)
        for member in self:
            member.flags.setdefault("initial-cluster", self._initial_cluster())

    def __getitem__(self, index):
        return self.members[index]

    def __iter__(self):
        return iter(list(self.members))

    def _initial_cluster(self):
        return ",".join(f"{member.name}={member.peer_url}" for member in self)

    def start(self):
        """Starts the stopped members and thaws the frozen ones; returns when all know a leader."""
        for member in self:
            member.thaw() if member.running else member.start(wait=False)
        in_parallel(EtcdMember.wait_ready, self)
        return self

    heal = start

    def etcdctl(self, *args, members=None, **options):
        """Standard output. By default it talks to the running voters."""
        members = members or [member for member in self if member.running and member not in self.learners]
        tls = [f"--cacert={self.ca.cert}", f"--cert={self.client.cert}", f"--key={self.client.key}"] if self.ca else []
        return run(kits.release().bin / "etcdctl", "--endpoints=" + ",".join(member.url for member in members), *tls,
                   *self.etcdctl_flags, *args, **options).stdout

    def member_list(self):
        return json.loads(self.etcdctl("member", "list", "-w", "json"))["members"]

    def leader(self):
        def find():
            statuses = ((member, member.status()) for member in self if member.running)
            return next((member for member, status in statuses if status["leader"] == status["header"]["member_id"]),
                        None)

        return wait_until(find, "a leader")

    def _reconfigure(self, *args):
        # etcd refuses until every member has been connected for five seconds, or a learner has caught up.
        wait_until(lambda: self.etcdctl("member", *args), f"etcd to accept member {args[0]}", period=0.3)

    def add(self, learner=False, start=True):
        member = EtcdMember(self, f"m{len(self._created)}")
        self._reconfigure("add", member.name, f"--peer-urls={member.peer_url}", *(["--learner"] if learner else []))
        self.members.append(member)
        self._created.append(member)
        self.learners |= {member} if learner else set()
        member.flags |= {"initial-cluster": self._initial_cluster(), "initial-cluster-state": "existing"}
        return member.start() if start else member

    def promote(self, member):
        self._reconfigure("promote", member.id)
        self.learners -= {member}

    def remove(self, member):
        identity = member.id
        self.members.remove(member)
        self._reconfigure("remove", identity)
        member.close()

    def agent_config(self):
        """Every member. To watch one, as on a real node, give the agent that member instead."""
        return {"etcd": [member.entry() for member in self]}

    def close(self):
        for member in self._created:
            member.close()
            shutil.rmtree(member.data_dir, ignore_errors=True)
