"""Reaching etcd: TLS, logins and transports, and leaving no trace there."""
import shutil
import time

import pytest
from etcd_tools import ScriptedEtcd, checked, enable_auth, health_of, use_config_file, wait_condition, wait_endpoints
from host_faults import hanging
from lab import etcd_version, free_port, holds, proc_status, wait_until
from limits import capped


@pytest.fixture(scope="module")
def secure(module_lab):
    return module_lab.etcd(3, tls=True)


def agent_for(lab, member, config=None, **entry):
    return lab.agent(config={"etcd": [member.entry(**entry)], "timeout": "3s", **(config or {})}, **capped(lab))


def assert_rejected(agent, member, words):
    agent.wait_reason(member.target, "daemon", "ProbeRejected", message=words)
    agent.hook("live", member.target, code=0)
    assert "Down" not in agent.log()


def test_bad_tls_settings_are_rejected_and_named(lab, secure):
    member, stranger = secure[0], lab.ca()
    foreign = stranger.issue("client", usages=["client"])
    plain = {"ca_file": None, "cert_file": None, "key_file": None}
    for entry, words in [({"ca_file": stranger.cert}, "ca_file"),
                         ({"cert_file": None, "key_file": None}, "cert_file"),
                         ({"cert_file": foreign.cert, "key_file": foreign.key}, "cert_file"),
                         ({"key_file": foreign.key}, "key_file"),
                         ({"url": member.url.replace("https:", "http:"), **plain}, "https://")]:
        agent = agent_for(lab, member, **entry)
        assert_rejected(agent, member, words)
        assert checked(agent, member, code=1)["checks"]["daemon"]["reason"] == "ProbeRejected"
        agent.stop()


def test_https_to_a_plain_port_is_rejected(lab):
    member = lab.etcd()[0]
    assert_rejected(agent_for(lab, member, url=member.url.replace("http:", "https:")), member, "url")


def test_an_expired_certificate_is_tried_again_only_when_it_changes(lab, secure):
    member = secure[0]
    pair = secure.ca.issue("rotating", usages=["client"], days=(-10, -1))
    agent = agent_for(lab, member, cert_file=pair.cert, key_file=pair.key)
    assert_rejected(agent, member, str(pair.cert))
    assert str(pair.cert) in agent.wait_reason(member.target, "certificates", "Expired")["message"]
    wait_condition(agent, member, "EtcdCertificatesAvailable", "False", "Expired")
    time.sleep(0.3)
    log = member.log()
    holds(lambda: member.log() == log, 1.5, "etcd's log")

    secure.ca.issue("rotating", usages=["client"])
    agent.wait_reason(member.target, "daemon", "Healthy", timeout=30)
    wait_condition(agent, member, "Ready", "True")
    # The open connection would go on working; only a new one shows that the file is used.
    secure.ca.issue("rotating", usages=["client"], days=(-10, -1))
    assert_rejected(agent, member, str(pair.cert))


def test_a_ca_added_to_etcds_bundle_awaits_a_restart(lab):
    cluster = lab.etcd(tls=True, start=False)
    member, bundle = cluster[0], lab.dir / "bundle.crt"
    member.flags["trusted-ca-file"] = shutil.copy(cluster.ca.cert, bundle)
    time.sleep(1.1)  # start times are known only to the second
    cluster.start()
    agent = agent_for(lab, member)
    agent.wait_reason(member.target, "drift", "Current")
    time.sleep(1.1)
    bundle.write_text(bundle.read_text() + lab.ca().cert.read_text())
    agent.wait_reason(member.target, "drift", "RestartPending")
    assert agent.check(member.target)["reason"] == "Healthy"


def test_the_agent_may_start_before_its_certificates(lab, secure):
    member, later = secure[1], lab.dir / "later"
    agent = agent_for(lab, member, ca_file=later / "ca.crt", cert_file=later / "client.crt",
                      key_file=later / "client.key")
    assert_rejected(agent, member, str(later / "ca.crt"))
    shutil.copytree(secure.ca.directory, later)
    agent.wait_reason(member.target, "daemon", "Healthy", timeout=30)


def test_proxy_variables_are_ignored(lab, secure):
    proxy = f"http://127.0.0.1:{free_port()}"
    agent = lab.agent(secure[0], env={name: proxy for name in ("http_proxy", "https_proxy", "all_proxy", "ALL_PROXY")})
    wait_condition(agent, secure[0], "Ready", "True")


def test_ipv6_urls_are_canonical(lab):
    member = lab.etcd(start=False)[0]
    member.url = f"http://[::1]:{member.port}"
    member.flags |= {"listen-client-urls": f"http://[::]:{member.port}",
                     "advertise-client-urls": "https://[FD00:0::1]:2379"}
    member.start()
    agent = lab.agent(member)
    agent.wait_reason(member.target, "daemon", "Healthy")
    member.url = "https://[fd00::1]:2379"
    wait_endpoints(agent, [member])


def on_a_unix_socket(lab):
    member, home = lab.etcd(start=False, uid=0)[0], lab.mkdir("home")
    member.flags |= {"listen-client-urls": "unix://etcd:1", "advertise-client-urls": "unix://etcd:1"}
    member.wrapper = ["env", f"--chdir={home}"]
    return member.start(wait=False), home


def test_a_unix_socket_is_found_in_etcds_directory(lab):
    member, home = on_a_unix_socket(lab)
    agent = agent_for(lab, member, url=None)
    agent.wait_reason(member.target, "daemon", "Healthy")
    assert f"unix://{home}/etcd:1" in agent.get("/v1/status").text


def test_a_dead_mount_over_the_socket_stalls_no_other_target(lab):
    (member, home), other = on_a_unix_socket(lab), lab.own(ScriptedEtcd())
    entries = [{"name": "m0", "url": f"unix://{home}/etcd:1"}, *other.agent_config()["etcd"]]
    with hanging(home):
        agent = lab.agent(config={"etcd": entries, "hung_after": "1s"})
        agent.wait_reason(other.target, "daemon", "Healthy")
        agent.wait_reason(member.target, "daemon", "Stale", message="mount")
        threads = int(proc_status(agent.pid)["Threads"])
        assert not agent.reasons_during(4, member.target) & {"Hung", "Down"}
        wait_until(lambda: int(proc_status(agent.pid)["Threads"]) <= threads + 2, "no pile of threads", timeout=10)
    agent.wait_reason(member.target, "daemon", "Healthy")


def split_ports(cluster):
    """As k3s does it. Only 3.5 has the flag; on 3.4 the same port goes without its gateway."""
    for member in cluster:
        if etcd_version() >= (3, 4, 25):
            member.flags["listen-client-http-urls"] = member.url.replace(str(member.port), str(free_port()))
        elif member is not cluster[0]:
            use_config_file(member)
    return cluster.start()


@pytest.mark.parametrize("tls", [True, False])
def test_members_that_speak_only_grpc_are_asked(lab, tls):
    cluster = split_ports(lab.etcd(3, tls=tls, metrics=True, start=False))
    member, version = cluster[0], ".".join(map(str, etcd_version()))
    agent = agent_for(lab, member, url=None, desired_version=version, retries=2)
    assert "linearizable" in agent.wait_reason(member.target, "daemon", "Healthy")["message"]
    wait_condition(agent, member, "EtcdMachinesSpecUpToDate", "True")
    assert_no_trace(agent, cluster, 2)
    assert health_of(checked(agent, member, code=0)) == {"m0": True, "m1": True, "m2": True}
    cluster[2].kill()
    assert wait_condition(agent, member, "EtcdEndpointsAvailable", "False")["message"].endswith("m2")
    cluster.heal()
    wait_condition(agent, member, "EtcdEndpointsAvailable", "True")


def test_a_server_certificate_unfit_for_the_gateway_falls_back(lab):
    cluster = lab.etcd(tls=True, start=False)
    cluster.ca.issue("m0-server", usages=["server"], uid=cluster.uid)
    agent_for(lab, cluster.start()[0]).wait_reason("etcd.m0", "daemon", "Healthy", message="clientAuth")


def raft_indexes(cluster):
    return [member.metrics().value("etcd_server_proposals_committed_total") for member in cluster]


def assert_no_trace(agent, cluster, seconds, endpoints="True"):
    """Once the cluster has stopped talking about its own start, nothing is added to raft or to a log."""
    member = cluster[0]
    agent.wait_reason(member.target, "daemon", "Healthy")
    wait_condition(agent, member, "EtcdEndpointsAvailable", endpoints)
    wait_until(lambda: all(f"{'.'.join(map(str, etcd_version()[:2]))}" in each.log().rpartition("capabilities")[2]
                           for each in cluster), "the cluster version to be set")

    def trace():
        return raft_indexes(cluster), [each.log() for each in cluster]

    # etcd itself logs now and then in its first seconds. Whatever the agent caused would recur in every span.
    for _ in range(4):
        before = trace()
        assert agent.reasons_during(seconds, member.target) == {"Healthy"}
        after = trace()
        if before == after:
            return
    assert (before[0], [new[len(old):] for old, new in zip(before[1], after[1])]) == (after[0], [""] * len(after[1]))


@pytest.mark.parametrize("seconds", [2, pytest.param(61, marks=pytest.mark.slow)])
@pytest.mark.parametrize("gateway", [True, False])
def test_watching_leaves_no_trace(lab, gateway, seconds):
    cluster = lab.etcd(3, tls=True, start=False)
    for member in cluster:
        use_config_file(member, **{"enable-grpc-gateway": gateway})
    cluster.start()
    assert_no_trace(agent_for(lab, cluster[0]), cluster, seconds, "True" if gateway else "Unknown")


@pytest.mark.parametrize("cn", [None, "watcher"])
def test_not_even_the_first_calls_are_logged(lab, secure, cn):
    pair = secure.ca.issue("first", cn=cn, usages=["client"])
    before = [len(member.log()) for member in secure]
    agent = agent_for(lab, secure[0], cert_file=pair.cert, key_file=pair.key)
    wait_condition(agent, secure[0], "Ready", "True")
    assert not any("common name" in member.log()[length:] for member, length in zip(secure, before))


@pytest.fixture(scope="module")
def guarded(module_lab):
    cluster = module_lab.etcd(3, tls=True, flags={"bcrypt-cost": 4})
    cluster.password = enable_auth(module_lab, cluster)
    return cluster


@pytest.mark.parametrize("user", ["root", "watcher", None])
def test_with_auth_on_only_the_login_writes(lab, guarded, user):
    member, before = guarded[0], raft_indexes(guarded)[0]
    agent = agent_for(lab, member, **({"user": user, "password_file": guarded.password} if user else {}))
    assert_no_trace(agent, guarded, 2, "True" if user or etcd_version() < (3, 5, 28) else "Unknown")
    assert raft_indexes(guarded)[0] - before == (1 if user else 0)
    blind = not user and member.request("/readyz").status == 404
    assert ("cannot be seen" in agent.check(member.target)["message"]) == blind
    assert "sesame" not in agent.log() + agent.get("/v1/status").text + agent.metrics().text


@pytest.mark.parametrize("auth_first", [True, False])
def test_etcds_own_identity_is_never_borrowed(lab, auth_first):
    cluster = lab.etcd(tls=True, start=False, flags={"bcrypt-cost": 4})
    cluster.ca.issue("m0-server", cn="root", uid=cluster.uid)
    member = cluster.start()[0]
    if auth_first:
        enable_auth(lab, cluster)
    agent = agent_for(lab, member)
    agent.wait_reason(member.target, "daemon", "Healthy")
    if not auth_first:
        assert "common name" not in member.log()
        enable_auth(lab, cluster)
    wait_until(lambda: "ignoring common name" in member.log(), "a call that etcd takes for nobody's")

    def reads():
        return member.metrics().value("grpc_server_handled_total", grpc_method="Range", grpc_code="OK")

    allowed = 0 if auth_first else reads()
    assert_no_trace(agent, cluster, 1, "Unknown" if auth_first and etcd_version() >= (3, 5, 28) else "True")
    assert reads() == allowed


def test_a_wrong_password_is_rejected_until_it_is_mended(lab, guarded):
    member, password = guarded[0], lab.dir / "password"
    password.write_text("guess\n")
    agent = agent_for(lab, member, user="root", password_file=password)
    assert_rejected(agent, member, "password_file")
    assert "guess" not in agent.log()
    password.write_text("\ufeffopen-sesame")
    agent.wait_reason(member.target, "daemon", "Healthy", timeout=30)


def logins(member):
    return member.metrics().value("grpc_server_handled_total", grpc_method="Authenticate", grpc_code="OK")


def test_whoever_takes_a_discovered_port_gets_no_password(lab):
    member, password = lab.etcd()[0], lab.dir / "password"
    password.write_text("open-sesame\n")
    agent = agent_for(lab, member, url=None, user="root", password_file=password)
    agent.wait_reason(member.target, "daemon", "Healthy")
    member.kill()
    squatter = lab.own(ScriptedEtcd(member.port))
    wait_until(lambda: len(squatter.requests) > 5, "the port to be asked")
    assert "/v3/auth/authenticate" not in squatter.requests


def test_a_process_cannot_vouch_for_itself_to_get_the_password(lab, guarded):
    member = guarded[0]
    before, login = logins(member), {"url": None, "user": "root", "password_file": guarded.password}
    agent = agent_for(lab, member, ca_file=None, **login)
    agent.wait_for(lambda: logins(member) > before or "set url" in agent.check(member.target)["message"], "decide")
    assert (agent.check(member.target)["reason"], logins(member)) == ("Healthy", before)
    agent.reload({"etcd": [member.entry(**login)]})
    wait_until(lambda: logins(member) > before, "a login")
    agent.wait_for(lambda: "set url" not in agent.check(member.target)["message"], "drop the advice")


def test_a_common_name_with_auth_on_falls_back(lab, guarded):
    pair = guarded.ca.issue("named", cn="watcher", usages=["client"])
    agent = agent_for(lab, guarded[0], cert_file=pair.cert, key_file=pair.key)
    agent.wait_reason("etcd.m0", "daemon", "Healthy", message="common name")
    assert_no_trace(agent, guarded, 1, "Unknown")


def test_auth_may_be_switched_on_and_a_token_withdrawn(lab):
    cluster, password = lab.etcd(flags={"bcrypt-cost": 4}), lab.dir / "password"
    password.write_text("open-sesame\n")
    agent = agent_for(lab, cluster[0], user="root", password_file=password)
    agent.wait_reason("etcd.m0", "daemon", "Healthy")
    enable_auth(lab, cluster)
    wait_until(lambda: logins(cluster[0]), "a login")
    # Setting a password ends that user's tokens.
    cluster.etcdctl("user", "passwd", "root", "--interactive=false", input="open-sesame\n")
    wait_until(lambda: cluster[0].metrics().value("grpc_server_handled_total", grpc_code="Unauthenticated",
                                                  grpc_method="Range") or "invalid auth token" in cluster[0].log())
    assert agent.reasons_during(1, "etcd.m0") == {"Healthy"}
    assert "BadReply" not in agent.log()
