"""The server's process, its listeners, and clients that misbehave."""
import contextlib
import os
import signal
import socket
import stat
from pathlib import Path

import pytest
from lab import MIB, as_user, free_port, holds, is_alive, listening, proc_status, request, wait_until
from lab.clients import connect, is_closed, readable, receive, send, settled_tag
from limits import capped

POOL = 1024


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def refusal(agent):
    result = agent.cli("serve")
    assert result.returncode != 0 and len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


@pytest.fixture
def agent(lab):
    """Its osd.1 is down, so a hook that fails has surely been answered."""
    agent = lab.agent(config={"expect": ["osd.1"]}, **capped(lab))
    agent.wait_http("/livez/osd.1", 503)
    return agent


def memory_holds(pid, secret):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
            # Only ASan's shadow is larger.
            if line.split()[1].startswith("rw") and end - start < 200 * MIB:
                if secret in os.pread(memory.fileno(), end - start, start):
                    return True
    return False


@pytest.mark.parametrize("which", ["first", "replacement"])
def test_the_server_has_no_privileges_and_none_of_the_collectors_secrets(lab, which):
    inherited = lab.mkdir("inherited")
    agent = lab.agent(config={"ceph": {"command": ["ceph", "--key=marlin"]}}, env={"ETCD_PASSWORD": "swordfish"},
                      wrapper=["sh", "-c", 'cd "$0" && exec "$@" 7<. <.', inherited])
    pid = agent.server_pid()
    if which == "replacement":
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: agent.server_pid() != pid and agent.ready(), "another server")
        pid = agent.server_pid()
    status = proc_status(pid)
    assert status["Uid"].split() == status["Gid"].split() == ["990"] * 4 and status["Groups"] == ""
    assert {int(status[f"Cap{name}"], 16) for name in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert status["NoNewPrivs"] == "1"
    assert memory_holds(agent.pid, b"marlin") and not memory_holds(pid, b"marlin")
    assert b"swordfish" not in Path(f"/proc/{pid}/environ").read_bytes()  # ASan keeps a copy of its own
    held = [os.readlink(entry) for entry in os.scandir(f"/proc/{pid}/fd") if entry.name not in ("1", "2")]
    assert [link for link in held if link.startswith("/")] == ["/dev/null"]
    assert os.readlink(f"/proc/{pid}/cwd") == "/"


def test_without_its_account_the_server_is_nobody(lab):
    accounts = Path("/etc/passwd")
    lab.callback(accounts.write_text, before := accounts.read_text())
    accounts.write_text(before.replace("storvigil", "other"))
    assert proc_status(lab.agent().server_pid())["Uid"].split() == ["65534"] * 4


def test_a_dead_server_is_replaced_and_no_connection_is_refused(agent):
    events = agent.get("/v1/events").json()["events"]
    for _ in range(3):
        pid = agent.server_pid()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not is_alive(pid), "the server to die", period=0.001)
        assert agent.get("/livez/osd.1").status == 503
    assert agent.get("/v1/events").json()["events"][:len(events)] == events
    agent.wait_log("ended with signal 9")


def test_the_server_dies_with_the_collector_even_if_stopped(agent):
    pid = agent.server_pid()
    os.kill(pid, signal.SIGSTOP)
    agent.kill()
    wait_until(lambda: not is_alive(pid), "the server to die")
    assert agent.socket.is_socket()
    assert agent.start().get("/livez").status == 200


def test_a_stopped_server_holds_up_neither_the_collector_nor_its_exit(agent):
    pid = agent.server_pid()
    os.kill(pid, signal.SIGSTOP)
    agent.configure({"expect": ["osd.1", "osd.2"]})
    agent.signal(signal.SIGHUP)
    agent.wait_log("osd.2")
    assert agent.stop() == 0 and not is_alive(pid)


@pytest.mark.slow
def test_a_stuck_server_is_replaced(agent):
    os.kill(agent.server_pid(), signal.SIGSTOP)
    assert agent.get("/livez").status == 200
    agent.wait_log("stuck")


def test_the_socket_is_open_to_all_and_its_directory_outlives_the_agent(lab):
    path = lab.dir / "made/here/agent.sock"
    agent = lab.agent(config={"socket": path}, wrapper=["sh", "-c", 'umask 077; exec "$@"', "sh"])
    assert [stat.S_IMODE(item.stat().st_mode) for item in (path, path.parent)] == [0o666, 0o755]
    with connect(agent, unix=True, uid=1000) as connection:
        assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED) == agent.pid
        assert receive(send(connection, "/livez")).status == 200
    agent.stop()
    assert not list(path.parent.iterdir())


def test_what_is_in_use_is_a_one_line_error_and_is_left_alone(lab, agent):
    address, = agent.config["listen"]
    assert f"{address}: it is already in use" in refusal(lab.agent(config={"listen": [address]}, start=False))
    assert f"{agent.socket}: it is already in use" in refusal(lab.agent(config={"socket": agent.socket}, start=False))
    assert agent.ready()
    assert "not a socket" in refusal(lab.agent(config={"socket": agent.config_file}, start=False))
    assert agent.config_file.is_file()


def test_a_user_who_may_not_make_the_default_socket_serves_tcp_only(lab):
    assert "Permission denied" in refusal(lab.agent(config={"socket": "/run/mine.sock"}, uid=1000, start=False))
    agent = lab.agent(config={"socket": None}, uid=1000, start=False).start(wait=False)
    agent.wait_for(lambda: agent.get("/livez").status == 200, "answer")
    agent.wait_log("TCP only")


def test_a_reload_moves_the_listeners_or_leaves_them_all(lab, agent):
    kept, port = lab.enter_context(connect(agent, unix=True)), free_port()
    for addresses in ([f"0.0.0.0:{agent.port}"], [f"[::]:{agent.port}"],
                      [f"[::]:{agent.port}", f"0.0.0.0:{agent.port}"], [f"127.0.0.1:{agent.port}"]):
        agent.reload({"listen": addresses, "plaintext": True})
        assert agent.get("/livez").status == receive(send(kept, "/livez")).status == 200

    with socket.create_server(("127.0.0.1", taken := free_port())):
        agent.configure({"listen": [f"127.0.0.1:{port}", f"127.0.0.1:{taken}"]})
        assert "already in use" in agent.cli("reload").stderr
    assert agent.get("/livez").status == 200 and not listening(port)
    assert agent.metrics().value("storvigil_config_last_reload_successful") == 0

    old_socket, pid = agent.socket, agent.server_pid()
    poll = send(lab.enter_context(connect(agent)), "/v1/status?wait=5m", "*")
    assert not readable([poll], 0.2)
    agent.configure({"listen": [f"127.0.0.1:{port}"], "socket": lab.dir / "moved.sock"})
    agent.signal(signal.SIGHUP)
    wait_until(lambda: not listening(agent.port) and not old_socket.exists(), "the old listeners to close")
    assert receive(poll).status == 304
    assert request(f"http://127.0.0.1:{port}/livez").status == 200 and agent.server_pid() == pid


def gather_crowd(stack, agent, count, **options):
    """In turn silent, half-way through a request, and never reading."""
    for number in range(count):
        connection = stack.enter_context(connect(agent, **options))
        with contextlib.suppress(ConnectionError):
            connection.sendall((b"", b"GET /livez HT", b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n")[number % 3])


def test_a_crowd_costs_only_its_own_connections(agent):
    pid = agent.server_pid()
    at_rest = descriptors(pid)
    with contextlib.ExitStack() as stack:
        others = [stack.enter_context(connect(agent, **options))
                  for options in ({"unix": True}, {"unix": True, "uid": 167}, {"source": "127.0.0.2"})]
        for connection in others:
            assert receive(send(connection, "/livez")).status == 200
        gather_crowd(stack, agent, POOL + 300)
        gather_crowd(stack, agent, POOL + 300, unix=True, uid=1000)
        agent.hook("live", "osd.1", code=1)
        agent.hook("live", "osd.1", code=1, wrapper=as_user(1000))
        assert agent.get("/livez").status == 200
        for connection in others:
            assert receive(send(connection, "/livez")).status == 200
        wait_until(lambda: descriptors(pid) <= at_rest + 2 * POOL, "the pools to keep to their size")
    wait_until(lambda: descriptors(pid) <= at_rest, "the connections to close")


def test_few_connections_can_queue_ahead_of_a_hook(lab, agent):
    pid = agent.server_pid()
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: proc_status(pid)["State"].startswith("T"), "the server to stop")
    crowd = [lab.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK))
             for _ in range(200)]
    assert [connection.connect_ex(str(agent.socket)) for connection in crowd].count(0) == 129
    hook = lab.spawn("storvigil-probe", "--socket", agent.socket, "--timeout", "1m", "live", "osd.1")
    status = lab.spawn("storvigil", "status", "--config", agent.config_file)
    holds(lambda: hook.running and status.running, 0.5)
    os.kill(pid, signal.SIGCONT)
    hook.wait()
    status.wait()
    assert "Down" in hook.log() and "no process" in status.log()


def test_root_keeps_its_place_among_many_accounts(lab, agent):
    roots = [lab.enter_context(connect(agent, unix=True)) for _ in range(5)]
    for connection in roots:
        assert receive(send(connection, "/livez")).status == 200
    for uid in range(2000, 2100 + POOL):
        lab.enter_context(connect(agent, unix=True, uid=uid))
    agent.hook("live", "osd.1", code=1)
    assert not any(map(is_closed, roots))


def test_few_descriptors_make_the_pools_smaller(lab):
    agent = lab.agent(config={"expect": ["osd.1"]}, wrapper=["prlimit", "--nofile=256:256"])
    agent.wait_http("/livez/osd.1", 503)
    gather_crowd(lab, agent, 400)
    gather_crowd(lab, agent, 400, unix=True, uid=1000)
    agent.hook("live", "osd.1", code=1)


def test_memory_comes_back(lab):
    agent = lab.agent(env={"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") +
                           ":quarantine_size_mb=0:allocator_release_to_os_interval_ms=100"})
    pid = agent.server_pid()

    def used():
        return int(proc_status(pid)["RssAnon"].split()[0]) * 1024

    at_rest = used()
    with contextlib.ExitStack() as stack:
        for _ in range(POOL):
            assert receive(send(stack.enter_context(connect(agent)), "/livez")).status == 200
        growth = used() - at_rest
    assert growth > 4 * MIB
    wait_until(lambda: agent.ready() and used() - at_rest < growth / 2, "memory to come back")


def test_a_request_that_is_dripped_or_never_comes_is_cut_off(lab, agent):
    silent, dripping, idle = (lab.enter_context(connect(agent)) for _ in range(3))
    assert receive(send(idle, "/livez")).status == 200
    dripping.sendall(b"GET /livez HTTP/1.1\r\nX: ")
    wait_until(lambda: is_closed(dripping) or not dripping.send(b"x"), "the slow client to be cut off", period=0.2)
    wait_until(lambda: is_closed(silent), "the silent client to be cut off")
    assert receive(send(idle, "/livez")).status == 200


@pytest.mark.slow
@pytest.mark.timeout(500)
def test_no_client_holds_a_connection_for_good(lab, agent):
    deaf, idle, poll = (lab.enter_context(connect(agent)) for _ in range(3))
    send(poll, "/v1/status?wait=1d", "*")
    assert receive(send(idle, "/livez")).status == 200
    deaf.settimeout(None)
    with pytest.raises(ConnectionError):
        while True:
            send(deaf, "/metrics")
    assert not readable([idle, poll])
    wait_until(lambda: is_closed(idle), "the idle connection to end", timeout=150)
    assert not readable([poll])
    assert readable([poll], 240) and receive(poll).status == 304


def test_long_polls_are_capped_and_abandoned_ones_end(lab, agent):
    tag, pid = settled_tag(agent), agent.server_pid()
    at_rest = descriptors(pid)
    with contextlib.ExitStack() as stack:
        polls = [send(stack.enter_context(connect(agent)), "/v1/status?wait=5m", tag)
                 for _ in range(POOL * 3 // 4 + 1)]
        refused, = readable(polls, 60)
        response = receive(refused)
        assert (response.status, response.headers["Retry-After"]) == (429, "1")
        other = send(stack.enter_context(connect(agent, source="127.0.0.2")), "/v1/status?wait=5m", tag)
        holds(lambda: not readable([*polls, other]), 0.3, "the other polls' wait")
    wait_until(lambda: descriptors(pid) <= at_rest, "the abandoned polls to end")


def test_a_long_poll_that_loses_its_place_is_answered(lab, agent):
    poll = send(lab.enter_context(connect(agent)), "/v1/status?wait=5m", "*")
    assert not readable([poll], 0.2)
    gather_crowd(lab, agent, POOL)
    assert receive(poll).status == 304
