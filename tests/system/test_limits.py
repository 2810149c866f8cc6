"""The limits on targets, on what the agent says of them, and on what it keeps."""
import json
from pathlib import Path

import pytest
from host_faults import BlockedLog, hanging
from lab import KIB, MIB, osd_replies, wait_until
from limits import at_and_past, capped, crowd, reasons

TARGETS = 2048


def osds(count):
    return [f"osd.{number}" for number in range(count)]


def test_targets(lab):
    cap = capped(lab)
    agent = lab.agent(config={"expect": osds(TARGETS + 1), "interval": "1s", "host_interval": "10s"}, **cap)
    agent.wait_log(f"more than {TARGETS} targets")
    agent.wait_for(lambda: agent.status()["firstPassOver"], "end its first pass")
    assert len(agent.targets()) == len(agent.metrics().find("storvigil_target_live")) == TARGETS
    assert str(TARGETS) in agent.status()["discoveryProblem"]
    assert str(TARGETS) in agent.cli_json("check", "--daemon-only", code=1, **cap)["discoveryProblem"]
    agent.reload({"expect": osds(TARGETS)})
    agent.wait_for(lambda: "discoveryProblem" not in agent.status(), "have room")


def test_lines_that_wait_for_the_log(lab):
    cap = capped(lab)
    log = BlockedLog(lab)
    agent = lab.agent(config={"interval": "1s", "host_interval": "10s"}, env=cap["env"],
                      wrapper=[*cap["wrapper"], *log.wrapper])
    agent.wait_for(lambda: agent.status()["firstPassOver"], "end its first pass")
    agent.reload()
    log.read_until(b"is in force")
    log.block()
    agent.reload()  # its line is being written, and so does not wait
    threads = Path(f"/proc/{agent.pid}/task")
    wait_until(lambda: any("pipe_write" in path.read_text() for path in threads.glob("*/wchan")), "the log to block")
    for _ in range(6):  # 800 lines each
        agent.reload({"expect": osds(400)})
        agent.wait_reason("osd.399", "daemon", "Down")
        agent.reload({"expect": []})
    agent.wait_for(lambda: not agent.targets(), "forget them")
    lines = list(filter(None, log.read_until(b"were dropped").splitlines()))
    assert [b"were dropped" in line for line in lines].index(True) == 1 + 4096


def test_events(lab):
    agent = lab.agent(config={"expect": osds(257), "interval": "1s", "host_interval": "10s"}, **capped(lab))
    agent.wait_for(lambda: agent.status()["firstPassOver"], "end its first pass")
    reply = agent.get("/v1/events").json()
    assert [event["sequence"] - reply["latest"] for event in reply["events"]] == list(range(-255, 1))
    assert agent.get(f"/v1/events?since={reply['latest'] - 257}").json()["missed"]


def test_a_name_and_a_message_are_cut(lab):
    directory = lab.dir.joinpath(*["d" * 200] * 3, "missing")
    root = lab.mkdir("lib")
    (root / "mgr" / ("ceph-" + "x" * 250)).mkdir(parents=True)
    (root / "mgr" / ("ceph-" + "x" * 250) / "keyring").touch()
    entry = {"name": "long", "path": directory, "owner": "1000:1000"}
    agent = lab.agent(config={"ceph": {"data_roots": [root]}, "directories": [entry]}, **capped(lab))
    assert len(agent.wait_reason("dir.long", "ownership", "PathMissing")["message"].encode()) <= 511
    agent.wait_reason(("mgr." + "x" * 250)[:187], "daemon", "Dormant")


@at_and_past
def test_the_state_file(lab, extra):
    osd = lab.replay("ceph-osd.4.asok", osd_replies(4))
    agent = lab.agent(osd, **capped(lab))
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


@at_and_past
def test_the_levels_of_the_state_file(lab, extra):
    agent, nest = lab.agent(start=False, **capped(lab)), "[" * (63 + extra) + "]" * (63 + extra)
    (agent.state_dir / "state.json").write_text(f'{{"version": 1, "targets": [], "x": {nest}}}')
    agent.start().wait_for(lambda: agent.status()["firstPassOver"], "end its first pass")
    agent.stop()
    assert ("more than 64 levels" in agent.log()) == ("cannot use" in agent.log()) == bool(extra)


@at_and_past
def test_the_size_of_a_request(lab, extra):
    agent = lab.agent(start=False, **capped(lab))
    agent.cli("maintenance", "on", "--reason", "x" * 255, code=0)
    request, = (agent.state_dir / "control").iterdir()
    request.write_bytes(request.read_bytes().ljust(16 * KIB + extra))
    agent.start()
    if extra:
        agent.wait_log(f"{request} is passed over")
    else:
        agent.wait_for(lambda: agent.status().get("maintenance", {}).get("reason") == "x" * 255, "take the request")


def test_the_number_of_requests(lab):
    cap = capped(lab)
    agent = lab.agent(start=False)
    control = agent.state_dir / "control"
    crowd(control, 9_999, ".{}")
    agent.cli("maintenance", "on", code=0, **cap)
    assert "maintenance" in agent.cli_json("check", **cap)
    crowd(control, 10_001, ".{}")
    assert str(agent.state_dir) in agent.cli("maintenance", "off", code=1, **cap).stderr
    lab.agent(config={"state_dir": agent.state_dir}, **cap).wait_log(f"{control}: it has over 10000 files")


@at_and_past
def test_forgotten_targets(lab, extra):
    root = lab.mkdir("lib")
    for number in (0, 9999):
        (root / f"osd/ceph-{number}").mkdir(parents=True)
        (root / f"osd/ceph-{number}/whoami").write_text(f"{number}\n")
    agent = lab.agent(config={"ceph": {"data_roots": [root]}}, start=False, **capped(lab))
    state = {"version": 1, "targets": [], "gone": osds(TARGETS - 1 + extra)}
    (agent.state_dir / "state.json").write_text(json.dumps(state))
    agent.start().wait_reason("osd.9999", "daemon", "Dormant")
    agent.cli("forget", "osd.9999", code=0)
    agent.stop()
    assert reasons(agent.cli_json("check", "--daemon-only")) == ({"osd.0": "Dormant"} if extra else {})


@pytest.mark.slow
def test_the_walk_of_a_single_check(lab):
    data, cap = lab.mkdir("data"), capped(lab)
    agent = lab.agent(config={"directories": [{"name": "data", "path": data, "owner": "0:0"}]}, start=False)
    cap["env"]["ASAN_OPTIONS"] += ":detect_leaks=0"  # that check waits for every thread to stop
    with hanging(data):
        check = agent.cli_json("check", code=1, **cap)["targets"][0]["checks"]["ownership"]
    assert check["reason"] == "Stale" and "1m" in check["message"]
