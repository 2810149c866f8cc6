"""/metrics/ceph."""
import decimal
import gzip
import json
import re

import pytest
from lab import VERSION, Metrics, free_port, osd_replies, record, request, run, wait_until

COUNTERS = {"ceph": {"counters": True}}


@pytest.fixture(scope="module")
def ceph(module_lab):
    cluster = module_lab.ceph(mgrs=1, mdss=1, rgws=1)
    cluster.make_filesystem()
    return cluster


def as_instances(reply):
    groups = json.loads(reply, parse_float=decimal.Decimal)
    return {name: group if isinstance(group, list) else [{"labels": {}, "counters": group}]
            for name, group in groups.items()}


def as_the_exporter_has_them(daemon, replies):
    family = "perf" if replies["counter dump"].startswith(b"ERROR") else "counter"
    schema, expected = as_instances(replies[f"{family} schema"]), {}
    own = {"instance_id": daemon.id} if daemon.kind == "rgw" else {"ceph_daemon": daemon.name}
    for group, instances in as_instances(replies[f"{family} dump"]).items():
        for instance in instances:
            labels = {label: text for label, text in instance["labels"].items() if text}
            for counter, value in instance["counters"].items():
                if schema[group][0]["counters"][counter]["priority"] < 5:
                    continue
                name = re.sub(r"::|\W", "_", re.sub("-$", "_minus", f"ceph_{group}_{counter}").replace("+", "_plus"))
                parts = {"_count": value["avgcount"], "_sum": value["sum"]} if isinstance(value, dict) else {"": value}
                for suffix, part in parts.items():
                    expected[name + suffix, frozenset((labels | own).items())] = (
                        part if isinstance(part, int) else float(part))
    return expected


def series(agent):
    return {(name, frozenset(labels.items())): value for name, labels, value in agent.metrics("/metrics/ceph").samples
            if name != "ceph_daemon_socket_up"}


def test_every_value_equals_the_daemons_own_dump(lab, ceph):
    """The dumps are real, and replayed only so that they hold still."""
    expected, sockets = {}, []
    for daemon in ceph:
        replies = record(daemon)
        expected |= as_the_exporter_has_them(daemon, replies)
        sockets.append(lab.socket(daemon.socket.name, replies))
    agent = lab.agent(*sockets, config=COUNTERS)
    agent.wait_for(lambda: len(series(agent)) >= len(expected), "collect them all")
    assert series(agent) == expected
    assert len(expected) > 400

    def count(daemon, word):
        return sum(request["prefix"].endswith(word) and "logger" not in request for request in daemon.requests)

    wait_until(lambda: all(count(daemon, " dump") > 3 for daemon in sockets))
    assert [count(daemon, " schema") for daemon in sockets] == [1] * len(sockets)


def test_prometheus_scrapes_real_daemons(lab, ceph):
    agent, port = lab.agent(ceph, config=COUNTERS), free_port()
    agent.wait_for(lambda: len(agent.metrics("/metrics/ceph").find("ceph_daemon_socket_up")) == 5, "list them")
    (lab.dir / "prometheus.yaml").write_text(json.dumps({"scrape_configs": [{
        "job_name": "ceph", "scrape_interval": "1s", "metrics_path": "/metrics/ceph",
        "static_configs": [{"targets": [f"127.0.0.1:{agent.port}"]}]}]}))
    lab.spawn("prometheus", f"--config.file={lab.dir}/prometheus.yaml", f"--storage.tsdb.path={lab.mkdir()}",
              f"--web.listen-address=127.0.0.1:{port}")

    def query(name):
        response = request(f"http://127.0.0.1:{port}/api/v1/query?query={name}")
        assert response.status == 200
        return [float(result["value"][1]) for result in response.json()["data"]["result"]]

    wait_until(lambda: query("ceph_osd_stat_bytes") == [ceph["osd.0"].ask("perf dump")["osd"]["stat_bytes"]])
    for name in ("ceph_osd_op_r_latency_sum", "ceph_osd_numpg", "ceph_mon_num_sessions", "ceph_rgw_req",
                 "ceph_mds_request"):
        wait_until(lambda: query(name), name)

    response = agent.get("/metrics/ceph", headers={"Accept-Encoding": "gzip"})
    assert response.headers["Content-Encoding"] == "gzip"
    assert "ceph_osd_numpg" in Metrics(gzip.decompress(response.body).decode()).names


def test_a_daemon_that_does_not_answer_keeps_only_its_up_series(lab, ceph):
    agent, mgr = lab.agent(ceph, config=COUNTERS), ceph["mgr.x"]

    def wait_for_mgr(up):
        def shown():
            page = agent.metrics("/metrics/ceph")
            others = [name for name, labels, _ in page.samples if labels == {"ceph_daemon": "mgr.x"}]
            return (page.value("ceph_daemon_socket_up", ceph_daemon="mgr.x", hostname="n1") == up and
                    bool(others) == bool(up) and "ceph_osd_numpg" in page.names)

        agent.wait_for(shown, f"show up {up}")

    wait_for_mgr(1)
    with mgr.frozen():
        wait_for_mgr(0)
    wait_for_mgr(1)
    mgr.kill()
    mgr.socket.unlink()
    wait_for_mgr(0)
    mgr.start()
    wait_for_mgr(1)


def definition(kind=10, priority=5):
    return {"type": kind, "metric_type": "counter" if kind & 8 else "gauge", "description": 'a "b" \\\n',
            "priority": priority}


def test_odd_counters_and_groups_that_appear_later(lab):
    counters = {"big": definition(), "odd-name+": definition(2), "lost": definition()}
    replies = {"counter schema": {"g": [{"labels": {}, "counters": counters}]},
               "counter dump": b'{"g": [{"labels": {"Bucket name": "a\\"\\\\\\n\xff", "ceph_daemon": "x"}, "counters":'
                               b' {"odd-name+": 1.500000001, "big": 18446744073709551615, "lost": nan, "new": 1}}]}'}
    osd = lab.socket("ceph-osd.7.asok", osd_replies(7) | replies)
    agent = lab.agent(osd, config=COUNTERS)
    labels = frozenset({"ceph_daemon": "osd.7", "Bucket_name": 'a"\\\n?'}.items())
    agent.wait_for(lambda: series(agent), "collect")
    assert series(agent) == {("ceph_g_big", labels): 2 ** 64 - 1, ("ceph_g_odd_name_plus", labels): 1.500000001}
    linted = run("promtool", "check", "metrics", input=agent.get("/metrics/ceph").text, check=False)
    assert "error" not in linted.stderr

    osd.replies |= {"counter schema": {"later": [{"counters": {"n": definition()}}]},
                    "counter dump": {"later": [{"counters": {"n": 4}}]}}
    agent.wait_for(lambda: agent.metrics("/metrics/ceph").value("ceph_later_n") == 4, "fetch the schema again")
    osd.replies["counter dump"] = b"{"
    agent.wait_for(lambda: [name for name, _ in series(agent)] == ["storvigil_ceph_counters_incomplete"],
                   "drop the old values")
    assert agent.check("osd.7")["reason"] == "Healthy"


def test_counters_are_not_collected_unless_asked_for(lab):
    mgr = lab.socket("ceph-mgr.x.asok", {"version": VERSION, "perf dump": {"g": {"n": 1}},
                                         "perf schema": {"g": {"n": definition()}}})
    agent = lab.agent(mgr)
    wait_until(lambda: len(mgr.requests) > 15)
    assert not [request for request in mgr.requests if "dump" in request["prefix"]]
    agent.reload(COUNTERS)
    agent.wait_for(lambda: agent.metrics("/metrics/ceph").value("ceph_g_n", ceph_daemon="mgr.x") == 1, "collect")
