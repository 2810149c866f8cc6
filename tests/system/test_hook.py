"""storvigil-probe, with an agent, without one, and with something else on the socket."""
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import threading

import pytest
from lab import as_user, binary, hook, run

DOWN = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 5\r\n\r\nDown\n"


@pytest.fixture
def alone(lab):
    """Runs a copy of the hook that has no storvigil beside it."""
    copy = shutil.copy(binary("storvigil-probe"), lab.mkdir("bin"))
    return lambda *args, path="/nowhere": run(copy, *args, check=False, env={"PATH": os.fspath(path)})


@pytest.fixture
def listener(lab):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(os.fspath(lab.dir / "fake.sock"))
        listener.listen(0)
        yield listener


def test_it_follows_the_agent_and_falls_back_to_a_check(lab, alone):
    etcd = lab.etcd()[0]
    agent = lab.agent(etcd, config={"timeout": "10s", "hung_after": "1m"})
    agent.wait_http("/readyz/etcd")
    for verb in ("live", "ready"):
        assert "Healthy" in agent.hook(verb, etcd.target, code=0, wrapper=as_user(1000)).stdout
    assert "unknown target osd.9 ?x" in agent.hook("live", "osd.9 ?x", code=0).stderr

    etcd.kill()
    agent.wait_http("/livez/etcd", 503)
    for verb in ("live", "ready"):
        assert "Down" in agent.hook(verb, "etcd", code=1).stdout
    os.kill(agent.server_pid(), signal.SIGSTOP)
    assert "within 200ms" in agent.hook("live", "etcd", timeout="0.2s", code=0).stderr
    os.kill(agent.server_pid(), signal.SIGCONT)
    agent.stop()
    assert "no agent" in agent.hook("live", "etcd", code=0).stderr

    (directory := lab.claim("/etc/storvigil")).mkdir()
    (directory / "storvigil.yaml").write_text(agent.config_file.read_text())
    assert "Down" in agent.hook("ready", "etcd", code=1).stdout
    etcd.start()
    agent.hook("ready", "etcd", code=0)
    agent.hook("ready", "osd.9", code=1)
    assert alone("ready", "etcd", path=binary().parent).returncode == 0
    result = alone("ready", "etcd")
    assert result.returncode == 1 and "storvigil cannot be run" in result.stderr


def test_it_finds_the_default_socket(lab):
    lab.claim("/run/storvigil")
    lab.agent(config={"socket": None, "expect": ["osd.1"]}).wait_http("/livez/osd.1", 503)
    hook("live", "osd.1", "--timeout=1m", code=1)


@pytest.mark.parametrize("ending, code", [("exit 0", 0), ("exit 2", 1), ("kill -9 $$", 1)])
def test_the_checks_status_becomes_0_or_1(lab, alone, ending, code):
    script = lab.dir / "bin/storvigil"
    script.write_text(f'#!/bin/sh\necho "$@"\n{ending}\n')
    script.chmod(0o755)
    result = alone("ready", "osd.1")
    assert (result.returncode, result.stdout) == (code, "check --daemon-only osd.1\n")


@pytest.mark.parametrize("reply, code", [
    (DOWN, 1), (DOWN[:-1], 0), (DOWN[:20], 0), (b"", 0), (b"503\r\n\r\n", 0), (b"\0" * 99, 0), (b"x" * (1 << 20), 0),
    (DOWN.replace(b"503", b"500"), 0)], ids=range(8))
def test_live_fails_only_on_a_whole_503(listener, reply, code):
    def answer():
        with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
            connection.recv(1000)
            connection.sendall(reply)

    threading.Thread(target=answer, daemon=True).start()
    hook("--socket", listener.getsockname(), "--timeout", "1m", "live", "osd.1", code=code)


def test_a_full_backlog_is_no_answer(lab, listener):
    lab.enter_context(socket.socket(socket.AF_UNIX)).connect(listener.getsockname())
    assert "no answer" in hook("--socket", listener.getsockname(), "--timeout=50ms", "live", "osd.1", code=0).stderr


@pytest.mark.parametrize("arguments, why", [
    ([], "takes one target"), (["a", "b"], "takes one target"), ([""], "takes one target"),
    (["a", "--timeout", "5"], "not a duration"), (["a", "--timeout=0"], "not a duration"),
    (["a", "--sock\x1bet"], "unknown option --sock?et"), (["a", "--socket"], "needs a value"),
    (["a", "--socket="], "needs a value")])
def test_bad_usage_says_so_and_kills_nothing(arguments, why):
    assert why in hook("live", *arguments, code=0).stderr
    assert why in hook("ready", *arguments, code=1).stderr


def test_help_and_no_command():
    assert "live|ready TARGET" in hook("--help", code=0).stdout
    assert "live or ready" in hook(code=1).stderr


def test_live_passes_when_nobody_reads_its_output():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as output:
        assert subprocess.run([binary("storvigil-probe"), "live", "osd.1"], stderr=output).returncode == 0


def test_it_runs_in_an_empty_root(lab):
    shutil.copy(binary("storvigil-probe"), root := lab.mkdir())
    assert "no agent" in run("chroot", root, "/storvigil-probe", "live", "osd.1").stderr
