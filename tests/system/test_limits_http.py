"""The limits of the server and the hook. Those of time, and the long polls', are in test_server.py."""
import errno
import os
import signal
import socket
import threading

import pytest
from lab import KIB, hook, proc_status, wait_until
from lab.clients import connect, is_closed, receive, send
from limits import capped


def test_connections(lab):
    agent = lab.agent(**capped(lab))

    def client(**options):
        connection = lab.enter_context(connect(agent, **options))
        assert receive(send(connection, "/metrics")).status == 200
        return connection

    for options in ({}, {"unix": True, "uid": 1000}):
        pool = [client(**options) for _ in range(1024)]
        assert not any(map(is_closed, pool))
        pool.append(client(**options))
        assert wait_until(lambda: list(filter(is_closed, pool)), "one to be closed") == pool[:1]


def test_connections_that_wait_to_be_accepted(lab):
    agent = lab.agent(**capped(lab))
    server = agent.server_pid()

    def dial():
        connection = lab.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK))
        return connection.connect_ex(os.fspath(agent.socket))

    os.kill(server, signal.SIGSTOP)
    lab.callback(os.kill, server, signal.SIGCONT)
    wait_until(lambda: proc_status(server)["State"][0] == "T", "the server to stop")
    assert [dial() for _ in range(130)] == [0] * 129 + [errno.EAGAIN]  # Linux takes one more than it is asked to


def test_a_requests_line_and_headers(lab):
    agent = lab.agent(**capped(lab))
    for size, statuses in ((10 * KIB + 512, (200, 200)), (12 * KIB, (414, 431))):
        assert (agent.get("/livez?" + "x" * size).status,
                agent.get("/livez", headers={"X": "x" * size}).status) == statuses


def test_a_request_body(lab):
    agent = lab.agent(**capped(lab))
    assert agent.get("/livez", body=b"x" * 64 * KIB).status == 200
    with pytest.raises(ConnectionError):
        agent.get("/livez", body=b"x" * (64 * KIB + 1))


@pytest.mark.parametrize("size, code", [(16 * KIB, 1), (16 * KIB + 1, 0)])
def test_a_reply_to_the_hook(lab, size, code):
    head = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: %05d\r\n\r\n"
    listener = lab.enter_context(socket.create_server(str(lab.dir / "socket"), family=socket.AF_UNIX))

    def answer():
        with listener.accept()[0] as connection:
            connection.recv(KIB)
            connection.sendall((head % (size - len(head % 0))).ljust(size, b"x"))

    threading.Thread(target=answer, daemon=True).start()
    hook("--socket", lab.dir / "socket", "--timeout", "1m", "live", "osd.1", code=code, **capped(lab))
