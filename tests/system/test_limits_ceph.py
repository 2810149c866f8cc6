"""The limits on what Ceph's daemons say and leave."""
import select

import pytest
from etcd_tools import ScriptedEtcd
from lab import KIB, MIB, VERSION, osd_replies, wait_until
from lab.clients import connect, readable, send
from limits import at_and_past, capped, crowd, padded

COUNTERS = {"ceph": {"counters": True}}
INCOMPLETE = '\nstorvigil_ceph_counters_incomplete{ceph_daemon="osd.7"} 1\n'


def checked(lab, *daemons):
    agent = lab.agent(*daemons, config={"timeout": "20s"}, start=False)
    target, = agent.cli_json("check", "--daemon-only", **capped(lab))["targets"]
    return target


def nested(levels):
    return b'{"state": "active", "x": ' + b"[" * (levels - 1) + b"]" * (levels - 1) + b"}"


def numerous(values):
    return b'{"state":"active","x":[' + b"0," * (values - 3) + b"0]}"


@pytest.mark.parametrize("limit, make, complaint", [
    (MIB, lambda size: padded({"state": "active"}, size), "1.0 MiB"), (64, nested, "64 levels"),
    (500_000, numerous, "500000 values")], ids=["size", "levels", "values"])
def test_a_reply(lab, limit, make, complaint):
    osd = lab.socket("ceph-osd.7.asok", osd_replies(7) | {"status": make(limit)})
    agent = lab.agent(osd, config={"interval": "500ms", "timeout": "20s"}, **capped(lab))
    agent.wait_reason("osd.7", "daemon", "Healthy")
    osd.replies["status"] = make(limit + 1)
    agent.wait_reason("osd.7", "daemon", "BadReply", message=complaint)


@at_and_past
def test_blocked_operations(lab, extra):
    blocked = padded({"ops": [{"age": 99}] * 3, "complaint_time": 30, "num_blocked_ops": 3}, 8 * MIB + extra)
    osd = lab.socket("ceph-osd.7.asok", osd_replies(7) | {"dump_blocked_ops": blocked})
    agent = lab.agent(osd, config={"timeout": "20s"}, **capped(lab))
    agent.wait_reason("osd.7", "daemon", "SlowOps", message="too many" if extra else "3 ")


@at_and_past
def test_mons(lab, extra):
    mons = [{"rank": rank, "name": f"m{rank}", "addr": f"127.0.0.1:{1000 + rank}/0"} for rank in range(256 + extra)]
    status = {"name": "m0", "state": "leader", "quorum": list(range(200)), "monmap": {"mons": mons}}
    agent = lab.agent(lab.socket("ceph-mon.m0.asok", {"version": VERSION, "mon_status": status}), **capped(lab))
    agent.wait_reason("mon.m0", "daemon", "Healthy")
    listed = agent.get("/v1/endpoints/ceph").json()
    assert (len(listed["urls"]), listed["stale"]) == ((0, True) if extra else (256, False))


@pytest.mark.parametrize("status, reason", [(200, "Healthy"), (403, "NotServing")])
def test_of_a_gateways_long_reply_only_the_status_counts(lab, status, reason):
    server = lab.own(ScriptedEtcd())
    server.replies["/"] = server.replies["/swift/healthcheck"] = (status, bytes(16 * KIB + 1))
    frontends = {"rgw_frontends": f"beast port={server.url.rpartition(':')[2]}"}
    gateway = lab.socket("ceph-client.rgw.r.2.94000000000000.asok",
                         {"version": VERSION, "config get rgw_frontends": frontends})
    daemon = checked(lab, gateway)["checks"]["daemon"]
    assert daemon["reason"] == reason and str(status) in daemon["message"]


def counter_replies(names, labels=({},)):
    schema = {name: {"type": 10, "description": "", "priority": 5} for name in names}
    return {"counter schema": {"g": [{"labels": labels[0], "counters": schema}]},
            "counter dump": {"g": [{"labels": each, "counters": dict.fromkeys(names, 1)} for each in labels]}}


def counted(lab, replies, more=0):
    osd = lab.socket("ceph-osd.7.asok", osd_replies(7) | replies)
    agent = lab.agent(osd, config={**COUNTERS, "interval": "500ms", "timeout": "20s"}, **capped(lab, more))
    agent.wait_for(lambda: "ceph_g_" in agent.get("/metrics/ceph").text, "collect")
    return osd, agent


def test_a_reply_with_counters(lab):
    replies = counter_replies(["n"])
    dump = replies["counter dump"] | {"ballast": [0] * 499_900}
    osd, agent = counted(lab, replies | {"counter dump": padded(dump, 8 * MIB)})
    osd.replies["counter dump"] = padded(dump, 8 * MIB + 1)
    agent.wait_for(lambda: "ceph_g_" not in agent.get("/metrics/ceph").text, "leave the counters out")
    assert agent.get("/metrics/ceph").text.endswith(INCOMPLETE)
    agent.promtool("/metrics/ceph")
    assert agent.check("osd.7")["reason"] == "Healthy"


def counters_page(lab, replies, extra):
    """The lines of the samples. The page must own up to being past a limit."""
    agent = counted(lab, replies)[1]
    page = agent.get("/metrics/ceph").text
    assert page.endswith(INCOMPLETE) == bool(extra)
    return [line for line in page.splitlines() if line.startswith("ceph_g_")]


@at_and_past
def test_the_number_of_counters(lab, extra):
    assert len(counters_page(lab, counter_replies([f"n{number}" for number in range(16_384 + extra)]), extra)) == 16_384


@at_and_past
def test_the_name_of_a_counter(lab, extra):
    assert len(counters_page(lab, counter_replies(["a", "b" * (253 + extra)]), extra)) == 2 - extra


@at_and_past
def test_the_labels_of_a_counter(lab, extra):
    line, = counters_page(lab, counter_replies(["n"], [{f"l{label}": "x" for label in range(30 + extra)}]), extra)
    assert line.count(",l") == 30


@at_and_past
def test_the_size_of_the_page(lab, extra):
    """4,096 samples of 4 KiB, apart from the daemon's own label."""
    labels = [{"l": str(number).zfill(4 * KIB - len('ceph_g_n00,l=""} 1\n'))} for number in range(64)]
    replies = counter_replies([f"n{number:02}" for number in range(64)], labels)
    replies["counter dump"]["g"][0]["counters"]["n00"] = 10 ** extra
    assert len(counters_page(lab, replies, extra)) == 4096 - extra


def test_clients_that_stop_reading_the_counters(lab):
    """Each holds a page of its own, of which 64 MiB are four and a bit."""
    labels = [{"l": f"{number:02000}"} for number in range(90)]
    _, agent = counted(lab, counter_replies([f"n{number}" for number in range(80)], labels), more=64 * MIB)
    server, clients, hang_ups = agent.server_pid(), [], select.poll()
    for count in range(1, 13):
        clients.append(lab.enter_context(connect(agent, unix=True)))
        hang_ups.register(clients[-1], select.POLLHUP)
        assert readable([send(clients[-1], "/metrics/ceph")], 60)
        agent.reload()
        closed = {client.fileno() for client in clients[:max(count - 4, 0)]}
        wait_until(lambda: dict(hang_ups.poll(0)).keys() == closed, "all but the last four to be closed")
    assert agent.server_pid() == server


@pytest.mark.slow
def test_crash_reports(lab):
    root = lab.mkdir("lib")
    (root / "osd/ceph-7").mkdir(parents=True)
    (root / "osd/ceph-7/whoami").write_text("7\n")
    crowd(root / "crash", 100_000, "2099-01-01T00:00:00.000000Z_{}")
    agent = lab.agent(config={"ceph": {"data_roots": [root]}, "host_interval": "1s", "walk_interval": "1h"},
                      **capped(lab))
    agent.wait_for(lambda: agent.metrics().value("storvigil_recent_crash_reports") == 100_000, "count them")
    (root / "crash/one-more").touch()
    agent.wait_for(lambda: agent.metrics().value("storvigil_recent_crash_reports") is None, "give up counting")
