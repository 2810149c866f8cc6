"""The limits on what etcd says, and on its certificates."""
from pathlib import Path

import pytest
from cryptography import x509
from etcd_tools import HEADER, OWN_ID, ScriptedEtcd, endpoints
from lab import KIB, MIB
from lab.pki import Authority
from limits import at_and_past, capped, padded


@pytest.fixture
def etcd(lab):
    return lab.own(ScriptedEtcd())


def test_an_etcd_reply(lab, etcd):
    status = etcd.replies["/v3/maintenance/status"]
    etcd.replies["/v3/maintenance/status"] = padded(status, 256 * KIB)
    agent = lab.agent(etcd, **capped(lab))
    agent.wait_reason(etcd.target, "daemon", "Healthy")
    etcd.replies["/v3/maintenance/status"] = padded(status, 256 * KIB + 1)
    agent.wait_reason(etcd.target, "daemon", "BadReply")
    errors = [f"memberID:{member} alarm:NOSPACE " for member in range(0xa1, 0xaa)]
    etcd.replies["/v3/maintenance/status"] = status | {"errors": errors}
    message = agent.wait_reason(etcd.target, "daemon", "Alarm")["message"]
    assert "a8" in message and "a9" not in message


def test_etcds_metrics(lab, etcd):
    page = b"etcd_server_has_leader 1\netcd_server_is_leader 1\netcd_server_is_learner 0\n"
    del etcd.replies["/v3/maintenance/status"]
    etcd.replies["/metrics"] = page.ljust(8 * MIB, b"\n")
    agent = lab.agent(etcd, config={"interval": "300ms", "timeout": "3s"}, **capped(lab))
    agent.wait_reason(etcd.target, "daemon", "Healthy")
    etcd.replies["/metrics"] += b"\n"
    agent.wait_reason(etcd.target, "daemon", "BadReply")


def test_headers_without_end(lab, etcd):
    def chatter(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n")
        while True:
            handler.wfile.write(b"X: " + b"x" * 32 * KIB + b"\r\n")

    etcd.replies = dict.fromkeys(etcd.replies, chatter)
    status = lab.agent(etcd, config={"timeout": "12s"}, start=False).cli_json("check", code=1, **capped(lab))
    assert status["targets"][0]["checks"]["daemon"]["level"] == "unknown"


@at_and_past
def test_a_token(lab, etcd, extra):
    token = "t" * (8 * KIB + extra)
    (lab.dir / "password").write_text("open-sesame")
    etcd.replies["/v3/auth/authenticate"] = {"header": HEADER, "token": token}
    agent = lab.agent(config=etcd.agent_config(user="watcher", password_file=lab.dir / "password"), **capped(lab))
    assert "tttt" not in agent.wait_reason(etcd.target, "daemon", "BadReply" if extra else "Healthy")["message"]
    assert (token in etcd.tokens) == (not extra)


def test_members_and_their_urls(lab, etcd):
    def advertise(count, urls):
        etcd.replies["/v3/cluster/member/list"] = {"header": HEADER, "members": [
            {"ID": str(OWN_ID - member), "name": f"m{member}",
             "clientURLs": [f"http://127.0.{member}.{url + 2}:2379" for url in range(urls)]}
            for member in range(count)]}

    advertise(64, 17)
    agent = lab.agent(config=etcd.agent_config(retries=0), **capped(lab))
    agent.wait_for(lambda: len(endpoints(agent)["urls"]) == 64 * 16, "list 16 URLs of each")
    assert "one URL too many" in agent.get("/v1/status").text
    advertise(65, 1)
    agent.wait_for(lambda: endpoints(agent)["stale"], "refuse the list")
    agent.wait_for(lambda: "more than 64 members" in agent.get("/v1/status").text, "say why")
    assert len(endpoints(agent)["urls"]) == 64 * 16 and agent.target(etcd.target)["live"]


def test_a_members_name_and_a_version_are_cut(lab, etcd):
    etcd.replies["/v3/cluster/member/list"]["members"][0]["name"] = "n" * 128
    etcd.replies["/v3/maintenance/status"]["version"] = version = "3.6.1-".ljust(64, "v")
    target, = lab.agent(etcd, config={"timeout": "20s"}, start=False).cli_json("check", **capped(lab))["targets"]
    assert (target["membership"]["members"][0]["name"], target["version"]) == ("n" * 127, version[:63])


def test_certificate_files(lab):
    member = lab.etcd(tls=True)[0]
    bundle = lab.dir / "bundle.crt"

    def write(size):
        bundle.with_suffix(".new").write_bytes(Path(member.cluster.ca.cert).read_bytes().ljust(size, b"\n"))
        bundle.with_suffix(".new").rename(bundle)

    write(MIB)
    agent = lab.agent(config={"etcd": [member.entry(ca_file=bundle)], "timeout": "20s"}, **capped(lab))
    agent.wait_reason(member.target, "certificates", "Valid")
    write(MIB + 1)
    agent.wait_reason(member.target, "certificates", "Unreadable", message="larger than 1.0 MiB")
    write(4 * MIB)
    agent.cli("check", "--daemon-only", member.target, code=0)
    write(4 * MIB + 1)
    agent.wait_reason(member.target, "daemon", "ProbeRejected", message=str(bundle))


class Intermediate(Authority):
    def __init__(self, parent, name, days):
        super().__init__(parent.directory, name)
        self.cert = parent._sign(name, self._name, self._key, days, [x509.BasicConstraints(True, None)], 0).cert


@pytest.mark.parametrize("links, reason", [(8, "Expired"), (9, "Unreadable")])
def test_the_links_of_a_chain(lab, etcd, links, reason):
    """The last link has expired."""
    chain = [Intermediate(lab.ca(), "last", (-2, -1))]
    while len(chain) < links - 1:
        chain.append(Intermediate(chain[-1], f"link{len(chain)}", (-1, 3650)))
    pair = chain[-1].issue("client")
    pair.cert.write_text("".join(each.cert.read_text() for each in (pair, *reversed(chain))))
    agent = lab.agent(config=etcd.agent_config(url=etcd.url.replace("http", "https"), cert_file=pair.cert,
                                               key_file=pair.key), **capped(lab))
    agent.wait_reason(etcd.target, "certificates", reason)
