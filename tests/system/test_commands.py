"""Usage, and the commands that show or steer one node."""
import contextlib
import json
import os
import pty
import re
import stat
import subprocess

import pytest
from lab import SOURCE, as_user, binary, holds, osd_replies, storvigil, wait_until

USER = {"wrapper": as_user(1000)}


def replay_osd(lab, number, state="active", **options):
    return lab.replay(f"ceph-osd.{number}.asok", osd_replies(number, state),
                      argv=["ceph-osd", "-f", "--id", str(number)], **options)


def watched(lab, *osds, **options):
    agent = lab.agent(*osds, **options)
    agent.wait_for(lambda: agent.status()["firstPassOver"] and len(agent.targets()) >= len(osds), "find the OSDs")
    return agent


def background(lab, agent, *args, **options):
    return lab.spawn(binary(), *args, "--config", agent.config_file, **options)


def on_terminal(agent, **env):
    ours, theirs = pty.openpty()
    subprocess.run([binary(), "status", "--config", agent.config_file], stdout=theirs,
                   env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **env})
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while more := terminal.read(4096):
            output += more
    return output.decode()


def test_every_command_and_option_is_in_the_manual():
    manual = (SOURCE / "docs/commands.md").read_text()
    commands = re.findall(r"^  ([a-z][a-z-]+) ", storvigil("--help", code=0).stdout, re.M)
    assert len(commands) == 12
    for command in commands:
        text = storvigil(command, "--help", code=0).stdout
        assert text == storvigil("help", command, code=0).stdout and f"storvigil {command}" in text.split("\n", 1)[1]
        section = manual.split("\n## ")[0] + manual.split(f"\n## {command}\n")[1].split("\n## ")[0]
        for option in re.findall(r"^  (--[a-z-]+)", text, re.M):
            assert option in section, f"{command} {option}"
    assert re.fullmatch(r"storvigil \d+\.\d+\.\d+\n", storvigil("--version", code=0).stdout)


@pytest.mark.parametrize("args, cause", [
    ([], "name a command"), (["statsu"], 'no command "statsu"'), (["status", "--nope=secret"], "no option --nope;"),
    (["status", "a", "b"], '"b" is one argument too many'), (["forget"], "forget needs TARGET"),
    (["wait", "--timeout"], "--timeout needs a value"), (["wait", "--timeout", "5"], '"5" is not a duration'),
    (["status", "--watch=1"], "--watch takes no value"), (["serve", "--json"], "no option --json"),
    (["check", "--config", "/missing.yaml"], "/missing.yaml"), (["endpoints", "zk"], "etcd or ceph"),
    (["endpoints", "ceph", "--format", "x"], "rook, ceph.conf"), (["maintenance", "osd.1"], "on or off"),
    (["maintenance", "on", "--for", "0"], "at least 1ms"), (["maintenance", "on", "--reason", "x" * 256], "255"),
    (["maintenance", "off", "--for", "1h"], "go with"), (["safe-to-stop", "--timeout", "1m"], "goes with --wait"),
    (["fleet"], "no agent to ask"), (["fleet", "file:///etc/passwd"], "neither http nor https"),
    (["safe-to-stop", "--v"], "no option --v;"), (["safe-to-stop", "-hh"], "no option -hh;"),
    (["check", "--config", ""], "--config needs a value"), (["fleet", "--timeout", "0", "n1"], "at least 1ms"),
    (["safe-to-stop", "--ceph-timeout", "0"], "at least 1ms"), (["--watch", "check"], "no option --watch;"),
    (["\033[2Jx"], '"?[2Jx"')])
def test_bad_usage_exits_2_and_names_the_cause(args, cause):
    result = storvigil(*args, code=2)
    assert cause in result.stderr and result.stderr.count("\n") == 1 and not result.stdout


def test_options_go_before_or_after_the_command(lab):
    agent = lab.agent(replay_osd(lab, 1), start=False)
    for args in (["--json", "--config", agent.config_file, "--timeout", "1m", "wait", "osd.1"],
                 ["wait", "osd.1", f"--config={agent.config_file}", "--json"],
                 ["wait", "--json", "--config", agent.config_file, "--", "osd.1"]):
        assert json.loads(storvigil(*args, code=0).stdout) == {"ready": True, "message": "osd.1 is ready"}


def test_status_shows_the_worst_first_to_any_user(lab):
    osds = [replay_osd(lab, 1), replay_osd(lab, 2, "booting"), replay_osd(lab, 12)]
    agent = watched(lab, *osds)
    agent.wait_reason("osd.12", "daemon", "Healthy")
    osds[2].kill()
    agent.wait_reason("osd.12", "daemon", "Down")
    lines = agent.cli("status", code=1, **USER).stdout.splitlines()
    assert lines[0] == "n1: 2 of 3 targets not ready" and lines[-1] == "1 more target is healthy"
    assert [line.split()[:3] for line in lines[2:-1]] == [
        ["TARGET", "CHECK", "LEVEL"], ["osd.12", "daemon", "critical"], ["osd.2", "daemon", "warning"]]

    assert re.search(rf"^pid +{osds[0].pid}$", agent.cli("status", "osd.1", code=0, **USER).stdout, re.M)
    assert [target["name"] for target in agent.cli_json("status", "osd.2", code=1)["targets"]] == ["osd.2"]
    assert re.search(r"^Available +False", agent.cli("status", "--all").stdout, re.M)
    assert "which has osd.1, osd.12, osd.2" in agent.cli("status", "osd.3", code=1).stderr
    assert "\033[1;31mcritical\033[0m" in on_terminal(agent)
    assert "critical" in (plain := on_terminal(agent, NO_COLOR="1")) and "\033" not in plain


def test_status_needs_no_access_to_the_default_configuration(lab):
    etc = lab.claim("/etc/storvigil")
    lab.claim("/run/storvigil")
    etc.mkdir(0o700)
    assert "no agent is running at /run/storvigil/agent.sock" in storvigil("status", code=1, **USER).stderr
    watched(lab, replay_osd(lab, 1), config={"socket": None}).wait_reason("osd.1", "daemon", "Healthy")
    assert "osd.1" in storvigil("status", code=0, **USER).stdout
    storvigil("wait", "osd.1", code=0, **USER)


def test_watch_prints_each_change_and_outlasts_the_agent(lab):
    osd = replay_osd(lab, 1, "booting")
    agent = watched(lab, osd)
    watcher = background(lab, agent, "status", "--watch")
    watcher.wait_for(lambda: "Starting" in watcher.log(), "show the first state")
    agent.stop()
    watcher.wait_for(lambda: "no agent is running" in watcher.log(), "miss the agent")
    osd.set_replies(osd_replies(1))
    agent.start()
    watcher.wait_for(lambda: "1 target ready" in watcher.log(), "show the change")
    assert watcher.log().count("no agent is running") == 1


def test_check_as_a_nagios_plugin(lab):
    osd = replay_osd(lab, 1)
    agent = lab.agent(osd, start=False)
    assert agent.cli("check", "--nagios", code=0).stdout.startswith("STORVIGIL OK - 1 target ready | targets=1;")
    osd.set_replies(osd_replies(1, "boo|ting\n\033"))
    output = agent.cli("check", "--nagios").stdout
    assert output.count("|") == 1 and output.count("\n") == 2 and "\033" not in output
    osd.set_replies(osd_replies(1, "booting"))
    agent.cli("check", "--nagios", code=1)
    agent.cli("check", "--daemon-only", "osd.1", code=1)
    with osd.frozen():
        assert "osd.1 Unresponsive" in agent.cli("check", "--nagios", code=2).stdout
    assert "which has osd.1" in agent.cli("check", "--nagios", "osd.2", code=3).stdout
    agent.configure({"colour": 1})
    assert "colour" in agent.cli("check", "--nagios", code=3).stdout
    assert not os.listdir(agent.state_dir)


def test_wait_outlasts_a_missing_agent_and_a_missing_target(lab):
    osd = replay_osd(lab, 1, "booting", start=False)
    agent = lab.agent(osd, start=False)
    waiter = background(lab, agent, "wait", "osd.1", **USER)
    agent.start()
    osd.start()
    agent.wait_reason("osd.1", "daemon", "Starting")
    agent.restart()
    assert "osd.1 is Starting" in agent.cli("wait", "--timeout", "1s", code=1).stderr
    assert waiter.running
    osd.set_replies(osd_replies(1))
    assert waiter.wait() == 0 and waiter.log() == "osd.1 is ready\n"
    assert "will ever be called" in agent.cli("wait", "ods.1", code=1).stderr


def test_wait_works_with_no_agent(lab):
    osd = replay_osd(lab, 1, "booting")
    agent = lab.agent(osd, start=False)
    assert agent.cli_json("wait", "--timeout", "0", code=1)["ready"] is False
    waiter = background(lab, agent, "wait")
    holds(lambda: waiter.running, 0.5)
    osd.set_replies(osd_replies(1))
    assert waiter.wait() == 0


@pytest.mark.parametrize("options", [{}, USER], ids=["root", "user"])
def test_wait_disbelieves_a_verdict_on_the_old_process(lab, options):
    osd = replay_osd(lab, 1)
    agent = watched(lab, osd)
    agent.wait_reason("osd.1", "daemon", "Healthy")
    with agent.frozen():  # only the collector: the server goes on with the last snapshot
        osd.set_replies(osd_replies(1, "booting"))
        osd.restart()
        agent.cli("wait", "osd.1", "--timeout", "300ms", code=1, **options)


def test_maintenance_is_shown_on_return_and_outlasts_the_agent(lab):
    osd = replay_osd(lab, 1)
    agent = watched(lab, osd)
    agent.wait_reason("osd.1", "daemon", "Healthy")
    agent.cli("maintenance", "on", "osd.1", "--reason", 'disk "swap"\n\033', "--for", "2h", code=0)
    shown = agent.target("osd.1")["maintenance"]
    assert shown["reason"] == 'disk "swap"??' and shown["until"] > shown["since"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (agent.state_dir / "control").iterdir()] == [0o600]
    osd.kill()
    agent.wait_reason("osd.1", "daemon", "Down")
    agent.hook("live", "osd.1", code=0)

    agent.stop()
    assert "no agent is running" in agent.cli("maintenance", "on", "--reason", "kernel", code=0).stderr
    agent.start()
    agent.wait_for(lambda: agent.target("osd.1").get("maintenance") == shown, "show it again")
    assert re.search(r"^the node is in maintenance .*\(kernel\)$", agent.cli("status").stdout, re.M)
    assert "osd.1 still is" in agent.cli("maintenance", "off", code=0).stdout
    assert agent.cli_json("maintenance", "off", "osd.1", code=0) == {"target": "osd.1", "on": False}
    assert "maintenance" not in agent.target("osd.1") and "maintenance" not in agent.status()


def test_maintenance_ends_by_itself_and_refuses_mistakes(lab):
    agent = watched(lab, replay_osd(lab, 1))
    for name in ("osd.2", "", "../../x"):
        assert "no target" in agent.cli("maintenance", "on", name, code=1).stderr
    agent.cli("maintenance", "on", "--for", "2s", code=0)
    assert "as root" in agent.cli("maintenance", "off", code=1, **USER).stderr
    agent.wait_for(lambda: "maintenance" not in agent.status(), "end the maintenance")


@pytest.mark.parametrize("running", [True, False], ids=["agent", "no-agent"])
def test_forget_drops_only_what_is_gone(lab, running):
    osd = replay_osd(lab, 1)
    agent = watched(lab, osd, config={"expect": ["osd.9"]})
    agent.wait_reason("osd.1", "daemon", "Healthy")
    if not running:
        agent.stop()
    assert "osd.1 is running" in agent.cli("forget", "osd.1", code=1).stderr
    assert "take it out of `expect`" in agent.cli("forget", "osd.9", code=1).stderr
    assert "no target" in agent.cli("forget", "osd.2", code=1).stderr
    osd.kill()
    agent.cli("forget", "osd.1", code=0)
    if running:
        assert "osd.1" not in agent.targets()
    assert [target["name"] for target in agent.cli_json("check")["targets"]] == ["osd.9"]
    agent.restart()
    agent.wait_for(lambda: agent.status()["firstPassOver"], "look around")
    assert list(agent.targets()) == ["osd.9"]
    wait_until(lambda: not os.listdir(agent.state_dir / "control"), "the request to be used up")
    osd.start()
    agent.wait_reason("osd.1", "daemon", "Healthy")


def test_reload_waits_for_the_outcome(lab):
    agent, other = lab.agent(), lab.agent()
    agent.reload({"expect": ["osd.4"]})
    assert list(agent.targets()) == ["osd.4"]
    assert "as root" in agent.cli("reload", code=1, **USER).stderr

    agent.configure({"listen": [f"127.0.0.1:{other.port}"], "expect": []})
    assert str(other.port) in agent.cli("reload", code=2).stderr
    assert "the last reload was refused" in agent.cli("status").stdout
    agent.configure({"interval": "soon"})
    assert re.match(rf"{agent.config_file}:\d+: interval: ", agent.cli("reload", code=2).stderr)
    assert list(agent.targets()) == ["osd.4"]
    other.stop()
    assert "no agent is running" in other.cli("reload", code=1).stderr


def test_etcd_endpoints_outlast_the_member_and_the_agent(lab):
    cluster = lab.etcd(3)
    urls = sorted(member.url for member in cluster)
    local = cluster[0].url.replace("127.0.0.1", "localhost")
    agent = lab.agent(config={"etcd": [cluster[0].entry(url=local)]}, start=False)
    assert agent.cli("endpoints", "etcd", code=0).stdout == ",".join(urls) + "\n"
    agent.start().wait_for(lambda: agent.get("/v1/endpoints/etcd").json()["urls"], "list the members")
    assert agent.cli_json("endpoints", "etcd", "--format", "apiserver-arguments", "--local", code=0, **USER) == {
        "apiServerArguments": {"etcd-servers": [*urls, local]}}
    assert not agent.cli("endpoints", "ceph", code=1).stdout
    assert agent.cli_json("endpoints", "ceph", code=1)["urls"] == []

    agent.stop()
    cluster[0].kill()
    result = agent.cli("endpoints", "etcd", code=0)
    assert result.stdout == ",".join(urls) + "\n" and "last good list" in result.stderr
