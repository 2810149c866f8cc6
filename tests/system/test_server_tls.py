"""TLS on the agent's own listeners."""
import ssl

import pytest
from lab import run, wait_until
from lab.clients import connect, receive, send


@pytest.fixture
def ca(lab):
    return lab.ca()


@pytest.fixture
def settings(ca):
    server = ca.issue("server", usages=["server"])
    return {"cert_file": server.cert, "key_file": server.key, "client_ca_file": ca.cert}


def is_served(agent, context):
    try:
        return agent.get("/livez", tls=context).status == 200
    except (ssl.SSLError, ConnectionError):
        return False


def handshake(agent, context):
    return context.wrap_socket(connect(agent), server_hostname="localhost")


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=lambda version: version.name)
def test_only_a_valid_client_certificate_of_our_ca_is_served(lab, ca, settings, version):
    agent = lab.agent(config={"tls": settings})
    pairs = {"good": ca.issue("good", usages=["client"]), "absent": None, "foreign": lab.ca().issue("foreign"),
             "expired": ca.issue("expired", days=(-9, -1)), "early": ca.issue("early", days=(1, 9)),
             "for a server": ca.issue("other", usages=["server"])}
    for name, pair in pairs.items():
        context = ca.client_context(pair)
        context.minimum_version = context.maximum_version = version
        assert is_served(agent, context) == (name == "good"), name
    with pytest.raises(ConnectionError):
        agent.get("/livez")


def test_without_a_client_ca_no_certificate_is_needed(lab, ca, settings):
    del settings["client_ca_file"]
    assert is_served(lab.agent(config={"tls": settings}), ca.client_context())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_old_versions_of_tls_are_refused(lab, ca, settings):
    agent, context = lab.agent(config={"tls": settings}), ca.client_context(ca.issue("client"))
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.minimum_version = ssl.TLSVersion.TLSv1
    assert is_served(agent, context)
    context.maximum_version = ssl.TLSVersion.TLSv1_1
    assert not is_served(agent, context)


def test_rotated_files_are_taken_up_and_bad_ones_are_not(lab, ca, settings):
    agent, old = lab.agent(config={"tls": settings}), ca.client_context(ca.issue("client"))
    key, pid = settings["key_file"], agent.server_pid()
    key.write_bytes(ca.issue("stranger").key.read_bytes())
    agent.wait_log("still serving with the old TLS files")
    assert is_served(agent, old) and key.read_text().splitlines()[1] not in agent.log()

    kept = lab.enter_context(handshake(agent, old))
    assert receive(send(kept, "/livez")).status == 200
    successor = lab.ca(ca.directory)
    successor.issue("server", usages=["server"])
    wait_until(lambda: is_served(agent, successor.client_context(successor.issue("new"))), "the new files")
    old.load_verify_locations(successor.cert)
    assert not is_served(agent, old)
    with pytest.raises((ssl.SSLError, ConnectionError)):
        receive(send(kept, "/livez"))
    assert agent.server_pid() == pid


def test_a_reload_turns_tls_on_and_off(lab, ca, settings):
    agent = lab.agent()
    agent.configure({"tls": settings | {"key_file": ca.issue("stranger").key}})
    assert "tls.key_file" in agent.cli("reload").stderr
    assert agent.get("/livez").status == 200
    agent.reload({"tls": settings})
    assert is_served(agent, ca.client_context(ca.issue("client"))) and not is_served(agent, ca.client_context())
    agent.reload({"tls": None})
    assert agent.get("/livez").status == 200


def test_files_as_windows_saves_them_work(lab, ca, settings):
    context = ca.client_context(ca.issue("client"))
    for path in settings.values():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert is_served(lab.agent(config={"tls": settings}), context)


@pytest.mark.parametrize("setting", ["cert_file", "key_file", "client_ca_file"])
def test_a_bad_file_stops_the_start_and_is_named(lab, settings, setting):
    agent, path = lab.agent(config={"tls": settings}, start=False), settings[setting]
    whole = path.read_text()
    for spoil in (lambda: path.write_text(""), lambda: path.write_text(whole[:100]),
                  lambda: path.write_text(whole + "#" * (1 << 20)), path.unlink, lambda: run("mkfifo", path)):
        spoil()
        result = agent.cli("serve")
        assert result.returncode != 0 and setting in result.stderr, result.stderr
