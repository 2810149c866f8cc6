"""The routes, on a real etcd and a real Ceph, with every reply checked against docs/openapi.yaml."""
import gzip
import re

import jsonschema
import pytest
import yaml
from lab import SOURCE, free_port, listening, request, wait_until
from lab.clients import connect, is_closed, readable, receive, send, settled_tag

API = yaml.safe_load((SOURCE / "docs/openapi.yaml").read_text())
ODD_TEXT = 'say "hi" \\ <script>é'


def closed(schema):
    """The published schemas allow for later fields; here one that is not documented is a fault."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return ({"additionalProperties": False} if "properties" in schema else {}) | {
        key: closed(value) for key, value in schema.items()}


def resolved(item):
    return API["components"][item["$ref"].split("/")[2]][item["$ref"].split("/")[3]] if "$ref" in item else item


def get(agent, url, status=200, **options):
    """Asserts the status, and that the API's description allows this reply."""
    response = agent.get(url, **options)
    assert response.status == status, response
    path, _, query = url.partition("?")
    operation, = (item["get"] for pattern, item in API["paths"].items()
                  if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", pattern), path))
    assert set(re.findall(r"(?:^|&)(\w+)", query)) <= {resolved(item)["name"]
                                                       for item in operation.get("parameters", ())}
    described = resolved(operation["responses"][str(status)])
    assert all(name in response.headers for name in described.get("headers", ()))
    if status != 304:
        media = response.headers.get_content_type()
        schema = closed(described["content"][media]["schema"] | {"components": API["components"]})
        jsonschema.validate(response.json() if media == "application/json" else response.text, schema)
    return response


@pytest.fixture(scope="module")
def node(module_lab):
    return module_lab.ceph(osds=1), module_lab.etcd()[0]


@pytest.fixture
def etcd(node):
    node[1].cluster.heal()
    return node[1]


@pytest.fixture
def agent(lab, node, etcd):
    agent = lab.agent(*node, config={"timeout": "10s", "hung_after": "1m", "ceph": {"counters": True}})
    agent.wait_for(lambda: set(agent.targets()) == {"mon.a", "osd.0", etcd.target}, "find the daemons")
    agent.wait_http("/readyz")
    return agent


def test_a_healthy_node_answers_every_route(agent):
    for unix in (False, True):
        for path in ("/livez", "/readyz", "/healthz"):
            assert get(agent, path, unix=unix).text == "ok"
            assert get(agent, f"{path}?verbose", unix=unix).text.endswith(f"{path[1:]} check passed\n")
            assert "Healthy" in get(agent, f"{path}/etcd", unix=unix).text
            assert "osd.9" in get(agent, f"{path}/osd.9", 404, unix=unix).text
    assert len(get(agent, "/v1/status").json()["targets"]) == 3
    get(agent, "/v1/events")
    page = get(agent, "/")
    assert "osd.0" in page.text and "default-src" in page.headers["Content-Security-Policy"]


def test_the_description_and_the_manual_name_every_route():
    table = re.findall(r'^ +\{"(/[^"]*)", render', (SOURCE / "agent/serve/routes.c").read_text(), re.M)
    assert {re.sub(r"\{\w+\}", "*", path) for path in API["paths"]} == set(table)
    manual = (SOURCE / "docs/http.md").read_text()
    assert not [path for path in table if f"| `{path.rstrip('*')}" not in manual]


def test_a_dead_daemon_fails_its_own_routes_and_the_nodes(agent, etcd):
    etcd.kill()
    agent.wait_http(f"/livez/{etcd.target}", 503)
    for path in ("/livez", "/readyz", "/healthz"):
        assert "Down" in get(agent, f"{path}/{etcd.target}", 503).text
        get(agent, f"{path}/osd.0")
    for path in ("/readyz", "/healthz"):
        assert f"[-]{etcd.target} failed: Down" in get(agent, path, 503).text
        get(agent, f"{path}?exclude=osd.0", 503)
        get(agent, f"{path}?exclude=osd.0&exclude={etcd.target}")
    get(agent, "/livez")
    get(agent, "/v1/status")
    assert agent.get("/readyz", method="OPTIONS").status == 503

    agent.cli("maintenance", "on", etcd.target, "--reason", ODD_TEXT, "--for", "1h", code=0)
    assert ODD_TEXT in agent.wait_http(f"/livez/{etcd.target}").text
    get(agent, f"/readyz/{etcd.target}", 503)
    get(agent, "/v1/status")
    metrics = agent.metrics()
    assert metrics.value("storvigil_target_maintenance", target=etcd.target) == 1
    assert metrics.value("storvigil_target_live", target=etcd.target) == 0
    assert metrics.value("storvigil_node_condition", condition="Available", status="false") == 1


def test_other_paths_and_methods_are_refused(agent):
    for path in ("/nothing", "/livez/", "/livez%00x", "/livez/osd.0%00x", "/metrics/", "/v1", "//", "/Metrics"):
        assert agent.get(path).status == 404, path
    for method, path, allowed in (("POST", "/livez", "GET, HEAD, OPTIONS"), ("OPTIONS", "/metrics", "GET, HEAD"),
                                  ("DELETE", "/v1/status", "GET, HEAD")):
        response = agent.get(path, method=method, body=b"x" * 1000)
        assert (response.status, response.headers["Allow"]) == (405, allowed)
    head = agent.get("/livez", method="HEAD")
    assert (head.status, head.headers["Content-Length"], head.body) == (200, "2", b"")

    echo = agent.get("/livez/%3Cb%3E%0d%0a%1b%ff")
    assert "<b>????" in echo.text and echo.headers["X-Content-Type-Options"] == "nosniff"
    assert agent.get("/livez", headers={"Cookie": "x" * 5000}).status == 200
    assert agent.get("/livez", headers={"Authorization": "x" * 10500}).status == 200
    assert agent.get("/livez", headers={"Authorization": "x" * 12500}).status == 431
    assert agent.get("/livez", body=b"x" * 65536).status == 200
    with pytest.raises(ConnectionError):
        agent.get("/livez", body=b"x" * 65537)


def test_haproxy_can_use_a_health_path(lab, agent, etcd):
    port = free_port()
    (lab.dir / "haproxy.cfg").write_text(f"""
defaults
    mode http
    timeout connect 10s
    timeout client 10s
    timeout server 10s
listen etcd
    bind 127.0.0.1:{port}
    monitor-uri /up
    monitor fail if {{ nbsrv(etcd) eq 0 }}
    option httpchk /readyz/etcd
    server member {etcd.url.partition("//")[2]} check port {agent.port} inter 100ms
""")
    lab.spawn("haproxy", "-db", "-f", lab.dir / "haproxy.cfg").wait_for(lambda: listening(port), "listen")
    for change, status in ((etcd.kill, 503), (etcd.start, 200)):
        change()
        wait_until(lambda: request(f"http://127.0.0.1:{port}/up").status == status, f"HAProxy to say {status}")


def test_metrics(lab, agent, etcd):
    agent.reload({"ignore": ["osd.0/daemon"], "directories": [{"name": "d", "path": lab.mkdir(), "owner": "0:0"}]})
    agent.wait_for(lambda: agent.metrics().value("storvigil_check_ignored", target="osd.0", check="daemon"), "ignore")
    metrics = agent.metrics()
    for name, labels, value in (("target_live", {"kind": "osd"}, 1), ("target_ready", {"kind": "osd"}, 1),
                                ("check_level", {"check": "daemon"}, 0),
                                ("check_info", {"check": "daemon", "reason": "Healthy"}, 1)):
        assert (f"storvigil_{name}", {"target": "osd.0", **labels}, value) in metrics.samples
    assert metrics.value("storvigil_check_ignored", target="mon.a", check="daemon") == 0
    assert metrics.value("storvigil_target_info", target="osd.0", version=agent.target("osd.0")["version"]) == 1
    assert metrics.value("storvigil_build_info", version=agent.status()["agentVersion"]) == 1
    assert metrics.value("storvigil_config_reloads_total") == 1
    assert metrics.value("storvigil_config_last_reload_successful") == 1

    def shows_every_measurement():
        page = agent.metrics()
        measured = [(target["name"], name) for target in agent.targets().values()
                    for part in (target, *target["checks"].values()) for name in part.get("measurements", ())]
        return measured and all(page.find(f"storvigil_{name}", target=target) for target, name in measured)

    agent.wait_for(shows_every_measurement, "show every measurement")
    agent.promtool()


def test_metrics_pages_are_compressed_on_request(agent):
    agent.wait_for(lambda: agent.metrics("/metrics/ceph").names, "collect counters")
    for path in ("/metrics", "/metrics/ceph"):
        packed, plain = agent.get(path, headers={"Accept-Encoding": "gzip"}), get(agent, path)
        assert (packed.headers["Content-Encoding"], plain.headers["Content-Encoding"]) == ("gzip", None)
        assert plain.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        assert gzip.decompress(packed.body).startswith(plain.body[:20]) and len(packed.body) < len(plain.body) / 2
    agent.reload({"ceph": {"counters": False}})
    assert "ceph.counters" in agent.wait_http("/metrics/ceph", 404).text


def test_endpoints(agent, etcd):
    agent.wait_for(lambda: get(agent, "/v1/endpoints/etcd").json()["urls"] == [etcd.url], "list the members")
    agent.wait_for(lambda: get(agent, "/v1/endpoints/ceph").json()["urls"], "list the mons")
    assert get(agent, f"/v1/endpoints/etcd?format=list&target={etcd.target}&local").text.strip() == etcd.url
    for family, name in (("etcd", "storage-config"), ("etcd", "apiserver-arguments"), ("ceph", "rook"),
                         ("ceph", "ceph.conf")):
        assert "127.0.0.1" in get(agent, f"/v1/endpoints/{family}?format={name}").text
    get(agent, "/v1/endpoints/etcd?format=xml", 400)
    get(agent, "/v1/endpoints/redis", 404)


def test_a_long_poll_ends_with_a_change_and_the_events_explain_it(lab, agent, etcd):
    tag = settled_tag(agent)
    latest = get(agent, "/v1/events").json()["latest"]
    assert tag.startswith('W/"')
    assert get(agent, "/v1/status", 304, headers={"If-None-Match": tag}).headers["ETag"] == tag
    get(agent, "/v1/status?wait=5m", headers={"If-None-Match": 'W/"1"'})
    get(agent, "/v1/status?wait=5m")
    get(agent, "/v1/status?wait=soon", 400)

    polls = [send(lab.enter_context(connect(agent, unix)), "/v1/status?wait=5m", tag) for unix in (False, True)]
    assert not readable(polls, 1.5)
    etcd.kill()
    for poll in polls:
        response = receive(poll)
        assert response.status == 200 and response.headers["ETag"] != tag
        assert receive(send(poll, "/livez")).status == 200

    agent.wait_reason(etcd.target, "daemon", "Down")
    news = get(agent, f"/v1/events?since={latest}").json()
    assert not news["missed"] and news["events"][-1]["sequence"] == news["latest"] > latest
    assert (etcd.target, "Down") in [(event.get("target"), event["reason"]) for event in news["events"]]
    get(agent, "/v1/events?since=x", 400)
    agent.restart()
    assert get(agent, f"/v1/events?since={news['latest']}").json()["missed"]


def test_a_304_leaves_the_connection_fit_for_the_next_request(agent):
    tag = settled_tag(agent)
    with connect(agent) as connection:
        for _ in range(2):
            assert receive(send(connection, "/v1/status", tag)).status == 304
        assert not readable([connection], 0.1) and not is_closed(connection)


def test_a_stuck_collector_makes_everything_stale_and_kills_nothing(lab, agent, etcd):
    etcd.kill()
    agent.wait_reason(etcd.target, "daemon", "Down")
    with agent.frozen():
        tag = agent.get("/v1/status").headers["ETag"]
        stale = get(agent, "/v1/status?wait=5m", headers={"If-None-Match": tag})
        assert {check["reason"] for target in stale.json()["targets"] for check in target["checks"].values()} == {
            "Stale"}
        assert {condition["status"] for condition in stale.json()["conditions"]} == {"Unknown"}
        for path in ("/livez", "/readyz", "/healthz", "/readyz/osd.0"):
            assert "Stale" in get(agent, path, 503).text
        get(agent, "/metrics/ceph", 503)
        agent.hook("live", etcd.target, code=0)
        assert agent.metrics().value("storvigil_snapshot_stale") == 1
        poll = send(lab.enter_context(connect(agent)), "/v1/status?wait=5m", stale.headers["ETag"])
    assert receive(poll).status == 200
    agent.wait_http(f"/livez/{etcd.target}", 503)
