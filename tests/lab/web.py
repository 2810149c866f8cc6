"""An HTTP client for TCP, TLS and unix sockets, and a reader of Prometheus's text format."""
import dataclasses
import http.client
import json
import os
import re
import socket
import urllib.parse

from .util import PATIENCE

SAMPLE = re.compile(r"([a-zA-Z_:][\w:]*)(?:\{(.*)\})? (\S+)(?: -?\d+)?")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


@dataclasses.dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage = dataclasses.field(repr=False)
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.text)


def request(url, method="GET", headers=None, body=None, unix=None, tls=None, timeout=PATIENCE):
    """One request on a connection of its own. `tls` is an SSLContext; `unix` a socket to dial instead of the host."""
    parts = urllib.parse.urlsplit(url)
    if parts.scheme == "https":
        connection = http.client.HTTPSConnection(parts.netloc, timeout=timeout, context=tls)
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=timeout)
    try:
        if unix:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(timeout)
            connection.sock.connect(os.fspath(unix))
        connection.request(method, url.split(parts.netloc, 1)[1] or "/", body, headers or {})
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())
    finally:
        connection.close()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Metrics:
    """`samples` is a list of (name, labels, value); whole numbers stay exact."""

    def __init__(self, text):
        self.text, self.samples = text, []
        for line in text.split("\n"):
            if line and not line.startswith("#"):
                match = SAMPLE.fullmatch(line)
                assert match, f"not a sample: {line!r}"
                name, labels, value = match.groups("")
                labels = {key: re.sub(r"\\(.)", lambda escape: escape[1].replace("n", "\n"), text)
                          for key, text in LABEL.findall(labels)}
                self.samples.append((name, labels, int(value) if value.lstrip("-").isdigit() else float(value)))

    @property
    def names(self):
        return {name for name, _, _ in self.samples}

    def find(self, name, /, **labels):
        """(labels, value) of each series that has at least these labels."""
        return [(have, value) for found, have, value in self.samples
                if found == name and labels.items() <= have.items()]

    def value(self, name, /, **labels):
        """The value of the one matching series, or None if there is none."""
        found = self.find(name, **labels)
        assert len(found) <= 1, f"{name}{labels} matches {found}"
        return found[0][1] if found else None
