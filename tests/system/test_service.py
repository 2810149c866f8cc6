"""The agent as a service: starting, refusing to start, its two processes, and what it tells systemd."""
import contextlib
import os
import signal
import socket
from pathlib import Path

import pytest
from lab import family, is_alive, osd_replies, proc_status, request, sanitizers, storvigil, wait_until
from lab.sandbox import ACCOUNTS


@pytest.fixture
def osd(lab):
    return lab.replay("ceph-osd.7.asok", osd_replies(7), argv=["ceph-osd", "-f", "--id", "7"])


def refusal(agent):
    """The one line with which `serve` gives up."""
    result = agent.cli("serve", timeout=60)
    assert result.returncode in (1, 2) and len(result.stderr.splitlines()) == 1, result
    return result.stderr


def test_a_node_with_nothing_is_healthy(lab):
    agent = lab.agent(config={"discover": None})
    for path in ("/livez", "/readyz", "/healthz"):
        agent.wait_http(path)
    assert agent.targets() == {}
    agent.promtool()


def test_no_configuration_file_is_needed(lab):
    lab.claim("/run/storvigil")
    lab.claim("/var/lib/storvigil")
    agent = lab.spawn("storvigil", "serve")
    agent.wait_for(lambda: request("http://127.0.0.1:19926/readyz").status == 200, "answer on its default port")
    storvigil("status", code=0)
    assert Path("/run/storvigil/agent.sock").is_socket()
    assert agent.stop() == 0
    sanitizers.assert_clean(agent.log())


def test_a_port_in_use_is_a_one_line_error(lab):
    agent = lab.agent(start=False)
    with socket.create_server(("127.0.0.1", agent.port)):
        line = refusal(agent)
    assert f"127.0.0.1:{agent.port}" in line and "in use" in line


@pytest.mark.parametrize("shared", [["state_dir"], ["socket"], ["state_dir", "socket", "listen"]], ids="+".join)
def test_a_second_agent_is_refused_and_leaves_the_first_alone(lab, shared):
    first = lab.agent()
    line = refusal(lab.agent(config={key: first.config[key] for key in shared}, start=False))
    assert str(first.config[shared[0]]) in line
    assert first.get("/livez", unix=True).status == first.get("/livez").status == 200


def test_it_starts_again_at_once_after_being_killed(lab, osd):
    agent = lab.agent(osd)
    agent.wait_reason("osd.7", "daemon", "Healthy")
    assert agent.get("/livez").status == 200  # leaves the port in TIME_WAIT
    processes = family(agent.pid)
    agent.kill()
    wait_until(lambda: not any(map(is_alive, processes)), "the server to die with the collector")
    agent.hook("live", "osd.7", code=0)
    agent.start().wait_reason("osd.7", "daemon", "Healthy")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_it_ends_cleanly_in_the_middle_of_a_probe(lab, osd, ending):
    agent = lab.agent(osd)
    agent.wait_reason("osd.7", "daemon", "Healthy")
    osd.freeze()
    agent.wait_reason("osd.7", "daemon", ("Unresponsive", "Hung"))
    processes = family(agent.pid)
    agent.signal(ending)
    assert agent.wait() == 0
    wait_until(lambda: not any(map(is_alive, processes)), "its children to go")
    assert agent.socket.parent.is_dir(), "pods mount the socket's directory"


def test_a_dead_server_is_replaced_and_no_verdict_is_lost(lab, osd):
    agent = lab.agent(osd)
    agent.wait_reason("osd.7", "daemon", "Healthy")
    osd.kill()
    down = agent.wait_reason("osd.7", "daemon", "Down")
    for _ in range(3):
        server = agent.server_pid()
        os.kill(server, signal.SIGKILL)
        wait_until(lambda: agent.server_pid() != server, "another server")
        assert agent.wait_reason("osd.7", "daemon", "Down")["since"] == down["since"]
        assert agent.get("/livez/osd.7").status == 503
        assert not Path(f"/proc/{server}").exists(), "the dead server should be reaped"


def assert_powerless(agent, uid):
    status = proc_status(agent.server_pid())
    assert status["Uid"].split() == status["Gid"].split() == [str(uid)] * 4
    assert set(status["Groups"].split()) <= {str(uid)}
    assert [int(status[key], 16) for key in ("CapInh", "CapPrm", "CapEff", "CapAmb")] == [0] * 4
    assert status["NoNewPrivs"] == "1"


def test_the_server_runs_as_storvigil_with_no_capabilities(lab):
    # Extra groups and ambient capabilities, as a unit file may give the collector.
    agent = lab.agent(wrapper=["setpriv", "--groups=6", "--inh-caps=+chown", "--ambient-caps=+chown"])
    assert_powerless(agent, ACCOUNTS["storvigil"])


def test_the_server_runs_as_nobody_where_that_account_is_missing(lab):
    passwd = Path("/etc/passwd")
    accounts = passwd.read_text()
    lab.callback(passwd.write_text, accounts)
    passwd.write_text("".join(line for line in accounts.splitlines(True) if not line.startswith("storvigil:")))
    assert_powerless(lab.agent(), ACCOUNTS["nobody"])


def test_the_server_holds_nothing_of_the_collectors(lab, osd):
    agent = lab.agent(osd)
    agent.wait_reason("osd.7", "daemon", "Healthy")
    first = agent.server_pid()
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: agent.server_pid() != first and agent.ready(), "a server started while the collector works")

    def held():
        return [os.readlink(entry.path) for entry in os.scandir(f"/proc/{agent.server_pid()}/fd")]

    assert not [name for name in wait_until(held) if any(
        word in name for word in (str(agent.state_dir), "pidfd", "inotify", "/proc/"))]


class Manager:
    """systemd's end of sd_notify."""

    def __init__(self, path):
        self.path, self._fields = path, []
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._socket.bind(str(path))

    def values(self, key):
        with contextlib.suppress(BlockingIOError):
            while True:
                self._fields += [line.partition("=")[::2] for line in self._socket.recv(4096).decode().splitlines()]
        return [value for name, value in self._fields if name == key]

    def status(self):
        lines = self.values("STATUS")
        assert lines, "no STATUS yet"
        return lines[-1]

    def close(self):
        self._socket.close()


@pytest.fixture
def manager(lab):
    return lab.own(Manager(lab.dir / "notify"))


def test_systemd_hears_ready_status_and_stopping(lab, osd, manager):
    agent = lab.agent(osd, env={"NOTIFY_SOCKET": manager.path}, start=False).start(wait=False)
    agent.wait_for(lambda: manager.values("READY") == ["1"], "send READY=1")
    assert agent.get("/livez", unix=True).status == 200, "units ordered after ours may use the socket at once"
    agent.wait_reason("osd.7", "daemon", "Healthy")
    agent.wait_for(lambda: "1 target ready" in manager.status(), "say that all is well")
    osd.kill()
    agent.wait_for(lambda: "not ready" in manager.status(), "say that something is not")
    assert agent.stop() == 0
    assert manager.values("STOPPING") == ["1"]


def test_the_watchdog_is_fed_whatever_the_targets_do(lab, osd, manager):
    osd.freeze()
    agent = lab.agent(osd, env={"NOTIFY_SOCKET": manager.path, "WATCHDOG_USEC": 400_000},
                      config={"interval": "1m", "timeout": "10m", "hung_after": "1h"})
    agent.wait_for(lambda: len(manager.values("WATCHDOG")) >= 8, "feed the watchdog", timeout=30)


def test_a_refused_start_never_says_ready(lab, manager):
    agent = lab.agent(start=False)
    with socket.create_server(("127.0.0.1", agent.port)):
        assert agent.cli("serve", env={"NOTIFY_SOCKET": str(manager.path)}).returncode != 0
    assert manager.values("READY") == []
