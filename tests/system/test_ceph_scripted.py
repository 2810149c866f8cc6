"""What a real Ceph daemon cannot be made to do, or not quickly."""
import http.server
import json
import os
import struct
import sys
import threading

import pytest
from lab import MIB, SILENCE, VERSION, Raw, free_port, holds, osd_replies, proc_status, run, wait_until

READ_ONLY = {"version", "help", "status", "mon_status", "mgr_status", "config get", "dump_blocked_ops",
             "dump_blocked_ops_count", "perf dump", "perf schema", "counter dump", "counter schema"}


def asked(daemon, prefix):
    return sum(request["prefix"] == prefix for request in daemon.requests)


def test_an_osd_has_no_status_while_it_mounts(lab):
    osd = lab.socket("ceph-osd.7.asok", {"version": VERSION})
    agent = lab.agent(osd)
    agent.wait_reason("osd.7", "daemon", "Starting")
    assert agent.reasons_during(4, "osd.7") == {"Starting"}
    agent.hook("live", "osd.7", code=0)
    osd.replies = osd_replies(7)
    agent.wait_reason("osd.7", "daemon", "Healthy")
    osd.replies = {"version": VERSION}
    assert "shutting down" in agent.wait_reason("osd.7", "daemon", "Starting")["message"]


def test_a_command_that_is_not_listed_is_not_sent(lab):
    listed = {"version": "", "help": ""}
    mgr = lab.socket("ceph-mgr.x.asok", {"version": VERSION, "help": lambda _: listed})
    agent = lab.agent(mgr, config={"ceph": {"counters": True}})
    agent.wait_reason("mgr.x", "daemon", "Standby")
    wait_until(lambda: asked(mgr, "help") > 5 and asked(mgr, "perf dump"))
    assert asked(mgr, "mgr_status") == asked(mgr, "counter dump") == 0
    mgr.replies["mgr_status"] = {"mgrmap_epoch": 3, "initialized": True}
    listed = listed | {"mgr_status": ""}
    agent.wait_reason("mgr.x", "daemon", "Healthy")


def test_each_state_in_one_pass(lab):
    daemons = {
        "osd.1": ({"status": {"state": "booting"}}, "Starting"),
        "osd.2": ({"status": {"state": "stopping"}}, "NotServing"),
        "osd.3": ({"status": {"state": "pondering", "novel": [1]}}, "Starting"),
        "osd.4": ({"status": b'{"state": "active", "load": nan, "ratio": -inf}'}, "Healthy"),
        "osd.5": ({"*": VERSION | {"state": "active"}}, "Healthy"),
        "mon.a": ({"mon_status": {"state": "synchronizing"}}, "Recovering"),
        "mon.b": ({"mon_status": {"state": "electing"}}, "NoQuorum"),
        "mgr.x": ({}, "Standby"),
        "mgr.y": ({"mgr_status": {"initialized": True}}, "Healthy"),
        "mgr.z": ({"mgr_status": {"initialized": False}}, "Starting"),
        "mds.m": ({"status": {"state": "up:standby-replay"}}, "Standby"),
        "mds.n": ({"status": {"state": "up:rejoin"}}, "Recovering"),
    }
    sockets = [lab.socket(f"ceph-{name}.asok", {"version": VERSION, **replies})
               for name, (replies, _) in daemons.items()]
    targets = lab.agent(*sockets, start=False).cli_json("check", code=1)["targets"]
    assert {target["name"]: target["checks"]["daemon"]["reason"] for target in targets} == {
        name: reason for name, (_, reason) in daemons.items()}
    assert all(target["live"] for target in targets)
    assert "pondering" in json.dumps(targets)
    assert {request["prefix"] for daemon in sockets for request in daemon.requests} <= READ_ONLY


def test_only_daemons_sockets_make_targets(lab):
    names = ("ceph-client.rbd-mirror.n1.abcdef.2.94000000000000", "client.rbd-mirror.n1.abcdef.2.site.94000000000001",
             "ceph-client.cephfs-mirror.n1.7.94000000000002", "ceph-client.admin.77.94000000000003",
             "ceph-client.ceph-exporter.n1", "ceph-client.crash.n1", "ceph-client.mgr-rgw-osd")
    sockets = [lab.socket(f"{name}.asok", {"version": VERSION}) for name in names]
    (lab.dir / "sockets/ceph-osd.1.asok").touch()
    (lab.dir / "sockets/ceph-osd.2.asok").symlink_to(sockets[3].path)
    targets = lab.agent(*sockets, start=False).cli_json("check", code=0)["targets"]
    assert {target["name"]: target["ready"] for target in targets} == {
        "rbd-mirror.n1.abcdef": True, "cephfs-mirror.n1": True}
    assert [bool(daemon.requests) for daemon in sockets] == [True, False, True, False, False, False, False]


def test_a_socket_is_found_when_its_directory_appears(lab):
    directory = lab.dir / "not/yet"
    agent = lab.agent(config={"ceph": {"socket_dirs": [directory]}, "host_interval": "1h"})
    agent.wait_http("/readyz")
    lab.socket(directory / "5ca1ab1e-0000-4000-8000-000000000000/ceph-osd.7.asok", osd_replies(7))
    agent.wait_reason("osd.7", "daemon", "Healthy")


def test_a_socket_whose_path_is_too_long_to_dial(lab):
    osd = lab.socket("ceph-osd.7.asok", osd_replies(7))
    directory = osd.path.parent.rename(lab.dir / ("long" * 30))
    lab.agent(config={"ceph": {"socket_dirs": [directory]}}).wait_reason("osd.7", "daemon", "Healthy")


def test_a_slow_mds_is_waited_for_on_one_connection(lab):
    release = threading.Event()
    lab.callback(release.set)
    mds = lab.socket("ceph-mds.m.asok", {"version": VERSION,
                                         "status": lambda _: release.wait() and {"state": "up:replay"}})
    agent = lab.agent(mds, config={"hung_after": "1h"})
    agent.wait_reason("mds.m", "daemon", "Unresponsive")
    agent.hook("live", "mds.m", code=0)
    with open("/proc/net/unix") as table:
        assert table.read().count(str(mds.path)) == 2, "the listener, and one connection"
    release.set()
    agent.wait_reason("mds.m", "daemon", "Recovering")


def test_stuck_workers_and_slow_operations(lab):
    osd = lab.socket("ceph-osd.7.asok", osd_replies(7) | {"dump_blocked_ops": {"ops": [], "num_blocked_ops": 12}})
    agent = lab.agent(osd)
    agent.wait_reason("osd.7", "daemon", "SlowOps", message="12 operations")
    osd.replies["dump_blocked_ops"] = Raw(struct.pack(">I", 64 * MIB))
    agent.wait_reason("osd.7", "daemon", "SlowOps", message="too many")
    osd.replies["perf dump cct"] = {"cct": {"total_workers": 5, "unhealthy_workers": 1}}
    agent.wait_reason("osd.7", "daemon", "StuckWorkers", message="1 of 5")
    agent.hook("live", "osd.7", code=0)
    assert agent.metrics().value("storvigil_ceph_unhealthy_workers", target="osd.7") == 1
    osd.replies = osd_replies(7) | {"dump_blocked_ops": b"ERROR: (22) Invalid argument\nop_tracker is not enabled"}
    agent.wait_reason("osd.7", "daemon", "Healthy")
    assert asked(osd, "dump_blocked_ops_count") == 1


def test_bad_replies_affect_only_their_daemon(lab):
    bad = [(b"ERROR: (5) Input/output error\n\x1b[31mno\xff", "Input/output error"), (Raw(), "cut short"),
           (b"", "is empty"), (Raw(struct.pack(">I", 100) + b'{"state": "ac'), "cut short"),
           (Raw(b"\xff\xff\xff\xff", hold=True), "larger than the limit of 1.0 MiB"), (b"nan", "not what Ceph sends"),
           (b"[" * 5000, "64 levels"), (b'{"state": 5}', "not what Ceph sends"), (b'{"a": "\0', "not what Ceph sends")]
    sockets = [lab.socket(f"ceph-osd.{number}.asok", {"*": reply}) for number, (reply, _) in enumerate(bad)]
    lab.socket("ceph-osd.50.asok", {"*": SILENCE})
    lab.socket("ceph-osd.51.asok", {"*": Raw(struct.pack(">I", 100) + b"{", hold=True)})
    lab.socket("ceph-osd.60.asok", osd_replies(60))
    lab.socket(os.fsdecode(b'ceph-mgr.a"\\\xff\n.asok'), {"version": b'{"version": "\\"\xff\\n"}'})
    agent = lab.agent(*sockets, config={"ceph": {"counters": True}, "hung_after": "1h"})
    for number, (_, message) in enumerate(bad):
        agent.wait_reason(f"osd.{number}", "daemon", "BadReply", message=message)
    for name in ("osd.50", "osd.51"):
        agent.wait_reason(name, "daemon", "Unresponsive")
    agent.wait_reason('mgr.a"\\??', "daemon", "Standby")
    assert agent.reasons_during(1, "osd.60") == {"Healthy"}
    assert all(target["live"] for target in agent.targets().values())
    assert int(proc_status(agent.pid)["VmHWM"].split()[0]) < 512 * 1024
    agent.promtool()
    agent.wait_for(lambda: len(agent.metrics("/metrics/ceph").find("ceph_daemon_socket_up")) == 13, "list them all")
    agent.promtool("/metrics/ceph")

    sockets[0].replies = osd_replies(0)
    agent.wait_reason("osd.0", "daemon", "Healthy")
    agent.wait_for(lambda: agent.target("osd.0").get("version") == VERSION["version"], "learn its version")


def test_a_mon_is_not_ready_on_a_state_that_has_become_doubtful(lab):
    """Between two `mon_status`, 10 s apart, `version` stands in for it, but only while that is prompt and sound."""
    def replies(state):
        return {"version": VERSION, "mon_status": {"state": state}}

    mon = lab.socket("ceph-mon.a.asok", replies("leader"))
    agent = lab.agent(mon, config={"hung_after": "1h"})
    agent.wait_reason("mon.a", "daemon", "Healthy")
    before = asked(mon, "version")
    mon.replies = {"*": b"nan"}
    agent.wait_reason("mon.a", "daemon", "BadReply")
    assert asked(mon, "version") - before < 10

    release = threading.Event()
    lab.callback(release.set)
    mon.replies = replies("leader")
    agent.wait_reason("mon.a", "daemon", "Healthy")
    mon.replies["version"] = lambda _: release.wait() and VERSION
    agent.wait_reason("mon.a", "daemon", "Unresponsive")
    mon.replies = replies("electing")
    release.set()
    agent.wait_log("NoQuorum")
    assert "Healthy" not in agent.log().rpartition("Unresponsive")[2]


@pytest.mark.parametrize("comm", ["exe", "notif-worker0"])
def test_a_daemon_under_another_thread_name_is_not_down(lab, comm):
    """It has no socket, so only the process list shows it."""
    config = {"discover": None, "expect": ["mgr.x"]}
    assert lab.agent(config=config, start=False).cli_json("check", code=1)["targets"][0]["live"] is False
    program = lab.mkdir() / comm
    program.symlink_to("/bin/bash")
    daemon = lab.spawn("bash", "-c", f"exec -a /usr/bin/ceph-mgr {program} -c 'sleep 300; :' - --id x", comm=comm)
    wait_until(lambda: proc_status(daemon.pid)["Name"] == comm)
    target = lab.agent(config=config, start=False).cli_json("check", code=1)["targets"][0]
    assert (target["checks"]["daemon"]["reason"], target["pid"]) == ("Starting", daemon.pid)


def test_a_daemon_that_dies_in_mid_reply_is_only_down(lab):
    osd = lab.replay("ceph-osd.7.asok", osd_replies(7), argv=["ceph-osd", "-f", "-i", "7"])
    agent = lab.agent(osd)
    agent.wait_reason("osd.7", "daemon", "Healthy")
    osd.set_replies({"*": Raw(struct.pack(">I", 100) + b"{", hold=True)})
    agent.wait_reason("osd.7", "daemon", "Unresponsive")
    osd.kill()
    agent.wait_reason("osd.7", "daemon", "Down")
    assert "BadReply" not in agent.log()


def test_a_daemon_is_remembered_when_nothing_is_left_of_it(lab):
    osd = lab.replay("ceph-osd.7.asok", osd_replies(7), argv=["ceph-osd", "-f", "-i", "7"])
    agent = lab.agent(osd)
    agent.wait_reason("osd.7", "daemon", "Healthy")
    agent.stop()
    osd.kill()
    osd.path.unlink()
    agent.start().wait_reason("osd.7", "daemon", "Down")
    assert agent.target("osd.7")["versionLabel"] == "16.2.15-0"


def test_making_a_store_is_not_running(lab):
    directory = lab.claim("/run/ceph")
    agent = lab.agent(config={"discover": None})
    mkfs = lab.replay(directory / "ceph-osd.7.asok", {"version": VERSION}, argv=["ceph-osd", "-i", "7", "--mkfs"])
    lab.replay(directory / "ceph-osd.8.asok", osd_replies(8), argv=["ceph-osd", "-i", "8"])
    agent.wait_reason("osd.8", "daemon", "Healthy")
    mkfs.kill()
    mkfs.path.unlink()
    agent.wait_for(lambda: list(agent.targets()) == ["osd.8"], "keep no trace of it")
    assert "Down" not in agent.log()


class Port(http.server.ThreadingHTTPServer):
    """Answers with `code`, or not at all if that is None."""

    def __init__(self, code):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(handler):
                self.hits += 1
                if self.code is None:
                    handler.rfile.read()
                else:
                    handler.send_error(self.code)

            def log_message(*_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.code, self.hits = code, 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.socket.close()


def gateway_replies(frontends):
    return {"version": VERSION, "config get rgw_frontends": {"rgw_frontends": frontends}}


def gateway(lab, name, frontends):
    return lab.socket(f"ceph-client.rgw.{name}.2.94000000000000.asok", gateway_replies(frontends))


def test_rooks_rules_for_a_gateways_status(lab):
    expected = {200: "Healthy", 302: "Healthy", 503: "Healthy", 500: "Starting", 403: "NotServing", 502: "NotServing",
                None: "NotServing"}
    sockets = [gateway(lab, code, f"beast port={lab.own(Port(code)).server_port}") for code in expected]
    gateway(lab, "closed", f"beast port={free_port()}")
    gateway(lab, "elsewhere", "beast endpoint=192.0.2.1:80")
    targets = lab.agent(*sockets, start=False).cli_json("check", code=1)["targets"]
    checks = {target["name"]: target["checks"]["daemon"] for target in targets}
    assert {name: check["reason"] for name, check in checks.items()} == {
        "rgw.closed": "Starting", "rgw.elsewhere": "Healthy", **{f"rgw.{code}": why for code, why in expected.items()}}
    assert "admin socket alone" in checks["rgw.elsewhere"]["message"]


def test_a_gateway_is_throttled_and_then_hangs(lab):
    port = lab.own(Port(403))
    agent = lab.agent(gateway(lab, "r", f"beast port={port.server_port}"))
    agent.wait_reason("rgw.r", "daemon", "NotServing", message="gives 403")
    port.code = 503
    agent.wait_reason("rgw.r", "daemon", "Healthy", message="gives 503")
    hits, port.code = port.hits, None
    holds(lambda: port.hits == hits, 1, "the pause between requests to a ready gateway")
    agent.wait_reason("rgw.r", "daemon", "NotServing", message="no answer within 1s")
    assert agent.reasons_during(2, "rgw.r") == {"NotServing"}
    agent.hook("live", "rgw.r", code=0)
    assert agent.metrics().value("storvigil_ceph_rgw_http_status", target="rgw.r") == 0
    port.code = 200
    agent.wait_reason("rgw.r", "daemon", "Healthy", message="gives 200")


@pytest.fixture
def pod(lab):
    """A gateway in a network namespace of its own, and a port on the host that it must not be mistaken for."""
    decoy = lab.own(Port(403))
    rgw = lab.replay("ceph-client.rgw.r.1.94000000000000.asok", gateway_replies(f"beast port={decoy.server_port}"),
                     wrapper=["unshare", "--net"])
    rgw.enter = ["nsenter", f"--net=/proc/{rgw.pid}/ns/net"]
    run("ip", "link", "add", "host0", "type", "veth", "peer", "eth0", "netns", rgw.pid)
    lab.callback(run, "ip", "link", "delete", "host0")
    run(*rgw.enter, "sh", "-c", "ip link set lo up && ip address add 192.0.2.2/24 dev eth0 && ip link set eth0 up")
    rgw.port = decoy.server_port
    yield rgw
    assert decoy.hits == 0


def test_a_gateway_in_a_pod_is_dialled_at_the_pods_address(lab, pod):
    agent = lab.agent(pod)
    agent.wait_reason("rgw.r", "daemon", "Starting", message=f"does not listen at http://192.0.2.2:{pod.port}/")
    lab.spawn(*pod.enter, sys.executable, "-m", "http.server", "-d", lab.mkdir(), str(pod.port))
    agent.wait_reason("rgw.r", "daemon", "Healthy", message="cannot be reached from this host")

    def message():
        return agent.cli_json("check", code=0)["targets"][0]["checks"]["daemon"]["message"]

    run("sh", "-c", "ip address add 192.0.2.1/24 dev host0 && ip link set host0 up")
    wait_until(lambda: f"GET http://192.0.2.2:{pod.port}/ gives 200" == message())
    run(*pod.enter, "ip", "route", "add", "blackhole", "192.0.2.1/32")
    assert "cannot be reached from this host" in message()
