"""`fleet` on real agents, and on servers that are none."""
import http.server
import json
import socket
import threading

import pytest
from lab import MIB, free_port, osd_replies, storvigil


def fleet(*args, code, **options):
    __tracebackhide__ = True
    return json.loads(storvigil("fleet", "--json", *args, code=code, **options).stdout)


def node(lab, number, state="active", version="16.2.15", **config):
    replies = osd_replies(number, state)
    replies["version"] = {**replies["version"], "version": version}
    agent = lab.agent(lab.socket(lab.mkdir("node") / f"ceph-osd.{number}.asok", replies), config=config)
    agent.wait_reason(f"osd.{number}", "daemon", "Healthy" if state == "active" else "Starting")
    agent.wait_for(lambda: agent.status()["firstPassOver"], "end its first pass")
    return agent


@pytest.fixture
def impostor(lab):
    """Starts a server with one reply, and gives its URL."""
    def start(body, status=200, headers=()):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

        server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        lab.callback(server.server_close)
        lab.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    return start


def test_nodes_come_worst_first_with_the_skew(lab):
    good, newer, booting = node(lab, 1), node(lab, 2, version="18.2.7"), node(lab, 3, "booting")
    down = node(lab, 4, expect=["osd.9"])
    down.wait_reason("osd.9", "daemon", "Down")
    dead = f"http://127.0.0.1:{free_port()}"
    nodes = fleet(good.url, dead, f"{booting.url}/v1/status", f"127.0.0.1:{down.port}", f"{good.url}/", code=1)["nodes"]
    assert [(item["url"], item["level"], item["reachable"]) for item in nodes] == [
        (down.url, "critical", True), (dead, "unknown", False), (booting.url, "warning", True), (good.url, "ok", True)]
    assert nodes[0]["message"].startswith("osd.9 Down") and nodes[1]["message"] == "Connection refused"
    assert "Available" in [condition["type"] for condition in nodes[0]["conditions"]]

    skew, = fleet(good.url, newer.url, code=0, env={"http_proxy": dead})["versionSkew"]
    assert skew["versions"] == {"16.2.15": ["n1"], "18.2.7": ["n1"]}
    text = storvigil("fleet", good.url, newer.url, dead, code=1).stdout
    assert text.startswith("3 nodes: 2 ok, 1 unreachable\n") and "  18.2.7 on n1\n" in text


def test_the_list_is_read_as_people_save_it(lab):
    agent, listing = node(lab, 1), lab.dir / "nodes"
    listing.write_bytes(f"\ufeff# rack 1\r\n\r\n  {agent.url.upper()}  # n1\r\n".encode())
    assert len(fleet("--file", listing, code=0)["nodes"]) == 1
    listing.write_text(f"127.0.0.9 # rack 1\r{agent.url}\r")
    assert len(fleet("--file", listing, code=1)["nodes"]) == 2
    assert fleet("--file", "-", input="127.0.0.9", code=1)["nodes"][0]["url"] == "http://127.0.0.9:19926"
    listing.write_text(f"{agent.url}\r\nhttp://me:hush@127.0.0.1\n")
    error = storvigil("fleet", "--file", listing, code=2).stderr
    assert f"{listing}:2: " in error and "hush" not in error


def test_silent_and_surplus_nodes_cost_the_others_nothing(lab):
    agent = node(lab, 1)
    silent = lab.enter_context(socket.create_server(("127.0.0.1", 0), backlog=512))
    urls = [f"http://127.0.0.1:{silent.getsockname()[1]}/{number}" for number in range(300)]
    # Were they asked in turn, the run would outlast the test.
    nodes = fleet("--timeout", "3s", agent.url, *urls, code=1, wrapper=["prlimit", "--nofile=64:4096"])["nodes"]
    assert len(nodes) == 301 and [item["url"] for item in nodes if item["reachable"]] == [agent.url]
    urls = [f"{agent.url}/{number}" for number in range(100)]
    nodes = fleet(*urls, code=1, wrapper=["prlimit", "--nofile=64"])["nodes"]
    assert [item["message"] for item in nodes] == ["it answered with HTTP status 404"] * 100


def test_what_another_server_says_stays_text(lab, impostor):
    nasty = "x\033[2J\n\x9b<b>"
    document = {"apiVersion": "storvigil/v1", "node": nasty, "firstPassOver": True, "targets": [
        {"name": f"osd.{nasty}", "checks": {"daemon": {"level": "critical", "reason": nasty, "message": nasty}}}]}
    elsewhere = impostor(json.dumps(document).encode())
    urls = {elsewhere: "x?[2J?", impostor(b"<html>"): "not a storvigil/v1", impostor(b"[" * MIB): "not a storvigil/v1",
            impostor(b" " * 17 * MIB): "larger than 16.0 MiB",
            impostor(b"", 302, [("Location", elsewhere)]): "status 302"}
    for item in fleet(*urls, code=1)["nodes"]:
        assert urls[item["url"]] in item["message"]
    lines = storvigil("fleet", *urls, code=1).stdout.split("\n")
    assert len(lines) == 3 + len(urls) + 1 and all(line.isprintable() for line in lines)


def test_mutual_tls(lab):
    ca, other = lab.ca(), lab.ca()
    server, client = ca.issue("server"), ca.issue("client", usages=["client"])
    agent = node(lab, 1, tls={"cert_file": server.cert, "key_file": server.key, "client_ca_file": ca.cert},
                 listen=[f"0.0.0.0:{(port := free_port())}"])
    identity = ["--cert-file", client.cert, "--key-file", client.key]
    address = f"127.0.0.1:{port}"
    assert fleet(address, "--ca-file", ca.cert, *identity, code=0)["nodes"][0]["node"] == agent.status()["node"]
    assert not fleet(address, "--ca-file", ca.cert, code=1)["nodes"][0]["reachable"]
    assert "certificate" in fleet(address, "--ca-file", other.cert, *identity, code=1)["nodes"][0]["message"]
