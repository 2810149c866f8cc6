"""The manual's limits, at their edge and just past it, with the agent under a memory cap."""
import json
import os
import socket
import threading
from pathlib import Path

import pytest
from cryptography import x509
from etcd_tools import HEADER, OWN_ID, ScriptedEtcd, endpoints
from host_faults import BlockedLog, asan
from lab import KIB, MIB, binary, hook, osd_replies, storvigil, wait_until
from lab.pki import Authority

TARGETS = 2048
COUNTERS = {"ceph": {"counters": True}}


@pytest.fixture
def cap(lab):
    """Options that put a command in 128 MiB. ASan needs several times that for its own books."""
    sanitized = b"libasan" in binary().read_bytes()
    cgroup = lab.cgroup((512 if sanitized else 128) * MIB)
    yield {"wrapper": cgroup.wrapper, "env": asan("quarantine_size_mb=4")}
    counts = "".join(path.read_text() for name in ("memory.events", "memory.oom_control") for path in
                     cgroup.path.glob(name))
    assert "oom_kill 0" in counts


def padded(document, size):
    return json.dumps(document).encode().ljust(size)


def osds(count):
    return [f"osd.{number}" for number in range(count)]


def test_targets(lab, cap):
    agent = lab.agent(config={"expect": osds(TARGETS + 1), "interval": "1s", "host_interval": "10s"}, **cap)
    agent.wait_log(f"more than {TARGETS} targets")
    agent.wait_for(lambda: agent.status()["firstPassOver"], "end its first pass")
    assert len(agent.targets()) == len(agent.metrics().find("storvigil_target_live")) == TARGETS
    assert str(TARGETS) in agent.status()["discoveryProblem"]
    assert str(TARGETS) in agent.cli_json("check", "--daemon-only", code=1, **cap)["discoveryProblem"]
    agent.reload({"expect": osds(TARGETS)})
    agent.wait_for(lambda: "discoveryProblem" not in agent.status(), "have room")


def test_lines_that_wait_for_the_log(lab, cap):
    log = BlockedLog(lab)
    agent = lab.agent(config={"interval": "1s", "host_interval": "10s"}, env=cap["env"],
                      wrapper=[*cap["wrapper"], *log.wrapper])
    for _ in range(6):  # 800 lines each
        agent.reload({"expect": osds(400)})
        agent.wait_reason("osd.399", "daemon", "Down")
        agent.reload({"expect": []})
    text = log.read_until(b"were dropped")
    assert 4096 <= sum(map(bool, text.splitlines())) < 4096 + 500


def test_a_name_and_a_message_are_cut(lab, cap):
    directory = lab.dir.joinpath(*["d" * 200] * 3, "missing")
    root = lab.mkdir("lib")
    (root / "mgr" / ("ceph-" + "x" * 250)).mkdir(parents=True)
    (root / "mgr" / ("ceph-" + "x" * 250) / "keyring").touch()
    agent = lab.agent(config={"ceph": {"data_roots": [root]},
                              "directories": [{"name": "long", "path": directory, "owner": "1000:1000"}]}, **cap)
    assert len(agent.wait_reason("dir.long", "ownership", "PathMissing")["message"].encode()) <= 511
    agent.wait_reason(("mgr." + "x" * 250)[:187], "daemon", "Dormant")


@pytest.mark.parametrize("extra", [0, 1])
def test_the_state_file(lab, cap, extra):
    osd = lab.replay("ceph-osd.4.asok", osd_replies(4))
    agent = lab.agent(osd, **cap)
    agent.wait_reason("osd.4", "daemon", "Healthy")
    agent.stop()
    osd.kill()
    osd.path.unlink()
    state = agent.state_dir / "state.json"
    state.write_bytes(state.read_bytes().ljust(32 * MIB + extra))
    agent.start()
    if extra:
        wait_until(lambda: list(agent.state_dir.glob("state.json.unreadable-*")), "the file to be set aside")
    else:
        agent.wait_reason("osd.4", "daemon", "Down")


def test_files_in_conf_d(lab):
    agent = lab.agent(start=False)
    (agent.directory / "conf.d").mkdir()
    for number in range(1024):
        (agent.directory / f"conf.d/{number}.yaml").write_text("repair: false\n")
    agent.cli("config", code=0)
    (agent.directory / "conf.d/last.yaml").touch()
    assert "more than 1024 files" in agent.cli("config", code=2).stderr


def test_a_ceph_reply(lab, cap):
    status = osd_replies(7)["status"]
    osd = lab.socket("ceph-osd.7.asok", osd_replies(7) | {"status": padded(status, MIB)})
    agent = lab.agent(osd, **cap)
    agent.wait_reason("osd.7", "daemon", "Healthy")
    osd.replies["status"] = padded(status, MIB + 1)
    agent.wait_reason("osd.7", "daemon", "BadReply", message="1.0 MiB")
    osd.replies["status"] = b"[" + b"0," * 500_000 + b"0]"
    agent.wait_reason("osd.7", "daemon", "BadReply", message="values")


def counter_replies(names, labels=({},)):
    schema = {name: {"type": 10, "description": "", "priority": 5} for name in names}
    return {"counter schema": {"g": [{"labels": labels[0], "counters": schema}]},
            "counter dump": {"g": [{"labels": each, "counters": dict.fromkeys(names, 1)} for each in labels]}}


def counted(lab, cap, replies):
    osd = lab.socket("ceph-osd.7.asok", osd_replies(7) | replies)
    agent = lab.agent(osd, config={**COUNTERS, "interval": "500ms", "timeout": "20s"}, **cap)
    agent.wait_for(lambda: "ceph_g_" in agent.get("/metrics/ceph").text, "collect")
    return osd, agent


def test_a_reply_with_counters(lab, cap):
    replies = counter_replies(["n"])
    dump = replies["counter dump"] | {"ballast": [0] * 499_900}
    osd, agent = counted(lab, cap, replies | {"counter dump": padded(dump, 8 * MIB)})
    osd.replies["counter dump"] = padded(dump, 8 * MIB + 1)
    agent.wait_for(lambda: "ceph_g_" not in agent.get("/metrics/ceph").text, "leave the counters out")
    assert agent.check("osd.7")["reason"] == "Healthy"


def test_the_number_of_counters(lab, cap):
    _, agent = counted(lab, cap, counter_replies([f"n{number}" for number in range(16_385)]))
    assert agent.get("/metrics/ceph").text.count("\nceph_g_") == 16_384


def test_the_name_of_a_counter(lab, cap):
    _, agent = counted(lab, cap, counter_replies(["a" * 253, "b" * 254]))
    assert {name for name in agent.metrics("/metrics/ceph").names if name.startswith("ceph_g_")} == {
        "ceph_g_" + "a" * 253}


def test_the_labels_of_a_counter_and_the_size_of_the_page(lab, cap):
    labels = [{f"l{label}": f"{number:0300}" for label in range(31)} for number in range(50)]
    _, agent = counted(lab, cap, counter_replies([f"n{number}" for number in range(50)], labels))
    page = agent.get("/metrics/ceph").text
    assert 16 * MIB - 64 * KIB < len(page) < 16 * MIB + 64 * KIB
    assert next(line for line in page.splitlines() if line.startswith("ceph_g_")).count(",l") == 30


@pytest.mark.slow
def test_crash_reports(lab, cap):
    root = lab.mkdir("lib")
    (root / "osd/ceph-7").mkdir(parents=True)
    (root / "osd/ceph-7/whoami").write_text("7\n")
    (root / "crash").mkdir()
    for number in range(100_000):
        os.mknod(root / f"crash/2099-01-01T00:00:00.000000Z_{number}")
    agent = lab.agent(config={"ceph": {"data_roots": [root]}, "host_interval": "1s", "walk_interval": "1h"}, **cap)
    agent.wait_for(lambda: agent.metrics().value("storvigil_recent_crash_reports") == 100_000, "count them")
    (root / "crash/one-more").touch()
    agent.wait_for(lambda: agent.metrics().value("storvigil_recent_crash_reports") is None, "give up counting")


@pytest.fixture
def etcd(lab):
    return lab.own(ScriptedEtcd())


def test_an_etcd_reply(lab, cap, etcd):
    status = etcd.replies["/v3/maintenance/status"]
    etcd.replies["/v3/maintenance/status"] = padded(status, 256 * KIB)
    agent = lab.agent(etcd, **cap)
    agent.wait_reason(etcd.target, "daemon", "Healthy")
    etcd.replies["/v3/maintenance/status"] = padded(status, 256 * KIB + 1)
    agent.wait_reason(etcd.target, "daemon", "BadReply")
    errors = [f"memberID:{member} alarm:NOSPACE " for member in range(0xa1, 0xaa)]
    etcd.replies["/v3/maintenance/status"] = status | {"errors": errors}
    message = agent.wait_reason(etcd.target, "daemon", "Alarm")["message"]
    assert "a8" in message and "a9" not in message


def test_etcds_metrics(lab, cap, etcd):
    page = b"etcd_server_has_leader 1\netcd_server_is_leader 1\netcd_server_is_learner 0\n"
    del etcd.replies["/v3/maintenance/status"]
    etcd.replies["/metrics"] = page.ljust(8 * MIB, b"\n")
    agent = lab.agent(etcd, config={"interval": "300ms", "timeout": "3s"}, **cap)
    agent.wait_reason(etcd.target, "daemon", "Healthy")
    etcd.replies["/metrics"] += b"\n"
    agent.wait_reason(etcd.target, "daemon", "BadReply")


def test_members_and_their_urls(lab, cap, etcd):
    def advertise(count, urls):
        etcd.replies["/v3/cluster/member/list"] = {"header": HEADER, "members": [
            {"ID": str(OWN_ID - member), "name": f"m{member}",
             "clientURLs": [f"http://127.0.{member}.{url + 2}:2379" for url in range(urls)]}
            for member in range(count)]}

    advertise(64, 17)
    agent = lab.agent(config=etcd.agent_config(retries=0), **cap)
    agent.wait_for(lambda: len(endpoints(agent)["urls"]) == 64 * 16, "list 16 URLs of each")
    assert "one URL too many" in agent.get("/v1/status").text
    advertise(65, 1)
    agent.wait_for(lambda: endpoints(agent)["stale"], "refuse the list")
    assert len(endpoints(agent)["urls"]) == 64 * 16 and agent.target(etcd.target)["live"]


def test_certificate_files(lab, cap):
    member = lab.etcd(tls=True)[0]
    bundle = lab.dir / "bundle.crt"

    def write(size):
        bundle.with_suffix(".new").write_bytes(Path(member.cluster.ca.cert).read_bytes().ljust(size, b"\n"))
        bundle.with_suffix(".new").rename(bundle)

    write(MIB)
    agent = lab.agent(config={"etcd": [member.entry(ca_file=bundle)], "timeout": "20s"}, **cap)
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


@pytest.mark.parametrize("links, reason", [(8, "Expired"), (9, "Valid")])
def test_the_links_of_a_chain(lab, etcd, links, reason):
    """The last link has expired."""
    chain = [Intermediate(lab.ca(), "last", (-2, -1))]
    while len(chain) < links - 1:
        chain.append(Intermediate(chain[-1], f"link{len(chain)}", (-1, 3650)))
    pair = chain[-1].issue("client")
    pair.cert.write_text("".join(each.cert.read_text() for each in (pair, *reversed(chain))))
    agent = lab.agent(config=etcd.agent_config(url=etcd.url.replace("http", "https"), cert_file=pair.cert,
                                               key_file=pair.key))
    agent.wait_reason(etcd.target, "certificates", reason)


@pytest.mark.parametrize("extra", [0, 1])
def test_etcds_settings_file(lab, cap, etcd, extra):
    settings = lab.dir / "etcd.yaml"
    settings.write_bytes(padded({"name": "scripted", "listen-client-urls": etcd.url}, MIB + extra))
    lab.replay("unused", {}, argv=["etcd", f"--config-file={settings}"])
    targets = lab.agent(config={"discover": None}, start=False).cli_json("check", "--daemon-only", **cap)["targets"]
    assert [(target["live"], target["ready"]) for target in targets] == [(True, not extra)]


def test_a_request_body(lab, cap):
    agent = lab.agent(**cap)
    assert agent.get("/livez", body=b"x" * 64 * KIB).status == 200
    with pytest.raises(ConnectionError):
        agent.get("/livez", body=b"x" * (64 * KIB + 1))


@pytest.mark.slow
def test_the_longest_wait(lab):
    agent = lab.agent()
    agent.wait_http("/readyz")
    tag = agent.get("/v1/status").headers["ETag"]
    assert agent.get("/v1/status?wait=1h", headers={"If-None-Match": tag}, timeout=360).status == 304


@pytest.mark.parametrize("size, code", [(16 * KIB - 1, 1), (16 * KIB + 1, 0)])
def test_a_reply_to_the_hook(lab, size, code):
    head = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: %05d\r\n\r\n"
    listener = lab.enter_context(socket.create_server(str(lab.dir / "socket"), family=socket.AF_UNIX))

    def answer():
        with listener.accept()[0] as connection:
            connection.recv(KIB)
            connection.sendall((head % (size - len(head % 0))).ljust(size, b"x"))

    threading.Thread(target=answer, daemon=True).start()
    hook("--socket", lab.dir / "socket", "--timeout", "1m", "live", "osd.1", code=code)


def test_a_fleets_list(lab, cap):
    urls = lab.dir / "urls"
    urls.write_text("".join(f"http://127.0.0.1:1/{number}\n" for number in range(20_001)))
    assert "more than 20000 URLs" in storvigil("fleet", "--file", urls, code=2, **cap).stderr
    urls.write_text("http://127.0.0.1:1\n".ljust(4 * MIB, "\n"))
    storvigil("fleet", "--file", urls, code=1, **cap)
    urls.write_text(urls.read_text() + "\n")
    assert "larger than 4.0 MiB" in storvigil("fleet", "--file", urls, code=2, **cap).stderr
