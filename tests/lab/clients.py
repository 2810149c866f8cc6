"""HTTP clients that hold their connections: long polls, and crowds that say little or nothing."""
import contextlib
import http.client
import os
import resource
import select
import socket

from .util import PATIENCE
from .web import Response


def connect(agent, unix=False, source="127.0.0.1", uid=0):
    """A connection to the agent, from that loopback address or as that user."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if not unix:
        return socket.create_connection(("127.0.0.1", agent.port), PATIENCE, (source, 0))
    connection = socket.socket(socket.AF_UNIX)
    os.seteuid(uid)
    try:
        connection.connect(os.fspath(agent.socket))
    finally:
        os.seteuid(0)
    connection.settimeout(PATIENCE)
    return connection


def send(connection, path, tag=None):
    condition = f"If-None-Match: {tag}\r\n" if tag else ""
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: agent\r\n{condition}\r\n".encode())
    return connection


def receive(connection):
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return Response(response.status, response.headers, response.read())


def readable(connections, timeout=0):
    """Those that have been answered or closed."""
    poller, by_number = select.poll(), {connection.fileno(): connection for connection in connections}
    for number in by_number:
        poller.register(number, select.POLLIN)
    return [by_number[number] for number, _ in poller.poll(timeout * 1000)]


def is_closed(connection):
    with contextlib.suppress(ConnectionError):
        return bool(readable([connection])) and connection.recv(1, socket.MSG_PEEK) == b""
    return True


def settled_tag(agent):
    """The ETag, once it has stood for a second."""
    def attempt():
        tag = agent.get("/v1/status", unix=True).headers["ETag"]
        return agent.get("/v1/status?wait=1s", unix=True, headers={"If-None-Match": tag}).status == 304 and tag

    return agent.wait_for(attempt, "settle")
