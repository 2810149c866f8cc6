"""What the etcd tests share: faults, witnesses and a scripted server."""
import contextlib
import fcntl
import http.server
import json
import os
import threading
from pathlib import Path

from lab import MIB, proc_status, wait_until


@contextlib.contextmanager
def delayed(lab, member, calls):
    """Holds each of the member's system calls of those names until the block ends."""
    strace = lab.spawn("strace", "-f", "-o", "/dev/null", "-p", str(member.pid), f"--trace={calls}",
                       f"--inject={calls}:delay_enter=600s")
    wait_until(lambda: all(proc_status(task.name)["TracerPid"] != "0"
                           for task in Path(f"/proc/{member.pid}/task").iterdir()), "strace to attach")
    try:
        yield
    finally:
        strace.kill()


def start_deadlockable(lab, member):
    """Starts the member, and returns a function that fills the pipe of its log. Every call then waits for the
    logger's lock, while its timers go on."""
    os.mkfifo(path := lab.mkdir("log") / "pipe")
    path.chmod(0o666)
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    lab.callback(os.close, pipe)
    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, MIB)
    member.flags |= {"logger": "zap", "log-level": "debug", "log-outputs": path}
    member.start()

    def deadlock():
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(pipe, b"\n")

    return deadlock


def background(lab, member, *args):
    """An etcdctl command that may never end."""
    return lab.spawn("etcdctl", f"--endpoints={member.url}", "--command-timeout=600s", *args)


def follower(cluster):
    leader = cluster.leader()
    return next(member for member in cluster if member is not leader)


def endpoints(agent, query=""):
    return agent.get(f"/v1/endpoints/etcd{query}").json()


def wait_endpoints(agent, members, stale=False):
    def listed():
        found = endpoints(agent)
        assert (found["urls"], found["stale"]) == (sorted(member.url for member in members), stale), found
        return found

    return agent.wait_for(listed, "list the endpoints")


def wait_condition(agent, member, type, status, reason=None):
    def found():
        condition = agent.condition(type, member.target)
        assert condition["status"] == status and reason in (None, condition["reason"]), condition
        return condition

    return agent.wait_for(found, f"set {type} to {status} {reason}")


def checked(agent, member, code=None):
    """The member as a one-shot `storvigil check` sees it."""
    return next(target for target in agent.cli_json("check", code=code)["targets"] if target["name"] == member.target)


def health_of(target):
    return {member["name"]: member.get("healthy") for member in target["membership"]["members"]}


def enable_auth(lab, cluster):
    """Makes root and `watcher`, who has no role, and returns the password file that both share."""
    for user in ("root", "watcher"):
        cluster.etcdctl("user", "add", f"{user}:open-sesame")
    cluster.etcdctl("user", "grant-role", "root", "root")
    cluster.etcdctl("auth", "enable")
    cluster.etcdctl_flags = ["--user=root:open-sesame"]
    password = lab.mkdir("secret") / "password"
    password.write_bytes(b"open-sesame\r\n")
    return password


def use_config_file(member, **extra):
    """Moves the member's flags into a file, as k3s and rke2 keep them."""
    settings = {"data-dir": member.data_dir, **member.flags, **extra}
    for key in ("cert-file", "key-file", "trusted-ca-file", "client-cert-auth"):
        for prefix, section in (("", "client"), ("peer-", "peer")):
            if value := settings.pop(prefix + key, None):
                settings.setdefault(f"{section}-transport-security", {})[key] = value == "true" or value
    path = member.data_dir.with_suffix(".yaml")
    path.write_text(json.dumps(settings, default=str))
    member.flags = {"data-dir": None, "config-file": path, "listen-metrics-urls": member.metrics_url}
    return path


HANG = object()
CLUSTER_ID, OWN_ID = 2**64 - 2, 2**64 - 1
HEADER = {"cluster_id": str(CLUSTER_ID), "member_id": str(OWN_ID)}


class ScriptedEtcd:
    """A lone etcd 3.6. `replies` maps a path to JSON, bytes, (status, either), HANG or a function of the handler."""

    target = "etcd.scripted"

    def __init__(self, port=0):
        self.requests, self.tokens, self._closing = [], set(), threading.Event()
        scripted = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                scripted.tokens.add(self.headers.get("Authorization"))
                scripted.requests.append(self.path)
                scripted.answer(self, scripted.replies.get(self.path, (404, b"404 page not found\n")))

            do_POST = do_GET

            def handle(self):
                with contextlib.suppress(OSError):
                    super().handle()

            def log_message(self, *args):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.replies = {
            "/version": {"etcdserver": "3.6.1", "etcdcluster": "3.6.0", "storage": "3.6.0"},
            "/v3/maintenance/status": {"header": HEADER, "version": "3.6.1", "dbSize": "20480", "leader": str(OWN_ID),
                                       "raftTerm": "2", "raftAppliedIndex": "12", "dbSizeQuota": "8589934592"},
            "/v3/kv/range": {"header": HEADER}}
        self.advertise(self.url)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def advertise(self, *urls):
        self.replies["/v3/cluster/member/list"] = {
            "header": HEADER, "members": [{"ID": str(OWN_ID), "name": "scripted", "clientURLs": list(urls)}]}

    def answer(self, handler, reply):
        if reply is HANG or callable(reply):
            self._closing.wait() if reply is HANG else reply(handler)
            handler.close_connection = True
            return
        status, body = reply if isinstance(reply, tuple) else (200, reply)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        handler.send_response(status)
        handler.send_header("Content-Length", str(len(body)))
        handler.end_headers()
        handler.wfile.write(body)

    def agent_config(self, **settings):
        return {"etcd": [{"name": "scripted", "url": self.url, **settings}]}

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
