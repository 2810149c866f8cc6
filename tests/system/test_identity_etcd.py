"""One etcd is one target, through leftovers, links, renames and reloads."""
from identity import DISCOVER, enable, settles_on, wait_past
from lab import wait_until


def etcd_in(lab, data_dir, port=None, start=True, **options):
    member = lab.etcd(start=False, **options)[0]
    member.data_dir = data_dir
    if port:
        member.url = f"http://127.0.0.1:{port}"
        member.flags |= {"listen-client-urls": member.url, "advertise-client-urls": member.url}
    return member.start() if start else member


def test_a_dead_etcd_is_down_although_our_certificate_is_missing(lab):
    member = lab.etcd(tls=True)[0]
    agent = lab.agent(config={"etcd": [member.entry(cert_file=lab.dir / "missing.crt")]})
    wait_until(lambda: agent.target("etcd.m0").get("pid") == member.pid, "its process")
    member.kill()
    settles_on(agent, {"etcd.m0": "Down"})


def test_a_leftover_on_the_same_port_stays_dormant_across_a_restart(lab):
    (lab.claim("/var/lib/etcd") / "default/member").mkdir(parents=True)
    etcd_in(lab, lab.dir / "data", port=2379)
    agent = lab.agent(config=DISCOVER)
    agent.wait_reason("etcd.m0", "daemon", "Healthy")
    agent.wait_reason("etcd.n1", "daemon", "Dormant")
    for _ in range(3):
        agent.restart()
        settles_on(agent, {"etcd.m0": "Healthy", "etcd.n1": "Dormant"})


def test_a_leftover_on_the_same_port_stays_dormant_when_etcd_restarts(lab):
    (lab.claim("/var/lib/etcd") / "default/member").mkdir(parents=True)
    member = etcd_in(lab, lab.dir / "data", port=2379)
    agent = lab.agent(config=DISCOVER, fast=False)
    settles_on(agent, {"etcd.m0": "Healthy", "etcd.n1": "Dormant"})
    for _ in range(2):
        member.kill()
        agent.wait_reason("etcd.m0", "daemon", "Down")
        member.start()
        settles_on(agent, {"etcd.m0": "Healthy", "etcd.n1": "Dormant"})


def test_a_configured_data_dir_may_be_a_link(lab):
    member = etcd_in(lab, lab.dir / "data")
    (link := lab.dir / "link").symlink_to(member.data_dir)
    agent = lab.agent(config=DISCOVER | {"etcd": [{"name": "main", "data_dir": link}]})
    settles_on(agent, {"etcd.main": "Healthy"})


def test_a_configured_data_dir_that_is_a_link_has_no_twin(lab):
    member = etcd_in(lab, lab.dir / "data")
    (link := lab.claim("/var/lib/etcd")).symlink_to(member.data_dir)
    agent = lab.agent(config=DISCOVER | {"etcd": [{"name": "main", "url": member.url, "data_dir": link}]})
    settles_on(agent, {"etcd.main": "Healthy"})


def test_a_forgotten_etcd_does_not_return_under_the_hosts_name(lab):
    member = etcd_in(lab, lab.claim("/var/lib/etcd"))
    agent = lab.agent(config=DISCOVER)
    agent.wait_reason("etcd.m0", "daemon", "Healthy")
    member.kill()
    agent.wait_reason("etcd.m0", "daemon", "Down")
    agent.cli("forget", "etcd.m0", code=0)
    settles_on(agent, {})


def test_a_voter_under_a_strange_account_is_no_yes(lab):
    etcd_in(lab, lab.claim("/var/lib/etcd"), uid=1000)
    answer = lab.agent(config=DISCOVER | {"ignore": ["*/space"]}, start=False).cli_json("safe-to-stop")
    assert answer["verdict"] == "unknown", answer


def test_a_reload_does_not_follow_an_edit_that_etcd_has_not_read(lab):
    member = lab.etcd(start=False)[0]
    text = "".join(f"{key}: {value}\n" for key, value in member.flags.items()) + f"data-dir: {member.data_dir}\n"
    (file := lab.dir / "etcd.yaml").write_text(text)
    member.flags = {"config-file": file}
    member.start()
    agent = lab.agent(config=DISCOVER)
    agent.wait_reason("etcd.m0", "daemon", "Healthy")
    file.write_text(text.replace(member.url, "http://127.0.0.1:1"))
    settles_on(agent, {"etcd.m0": "Healthy"})
    agent.reload()
    settles_on(agent, {"etcd.m0": "Healthy"})


def test_a_linked_data_dir_with_an_enabled_unit_is_quiet(lab):
    enable(lab, "etcd.service")
    (lab.dir / "disk").mkdir()
    lab.claim("/var/lib/etcd").symlink_to(lab.dir / "disk")
    member = etcd_in(lab, lab.dir / "disk/default", port=2379)
    entry = {"name": "main", "url": member.url, "data_dir": "/var/lib/etcd/default"}
    settles_on(lab.agent(config=DISCOVER | {"etcd": [entry]}), {"etcd.main": "Healthy"})


def test_expecting_etcd_does_not_wake_a_leftover(lab):
    member = etcd_in(lab, lab.dir / "data")
    (lab.claim("/var/lib/etcd") / "member").mkdir(parents=True)
    agent = lab.agent(config=DISCOVER | {"expect": ["etcd"]})
    settles_on(agent, {"etcd.m0": "Healthy", "etcd.n1": "Dormant"})
    member.kill()
    settles_on(agent, {"etcd.m0": "Down", "etcd.n1": "Dormant"})
    agent.hook("live", "etcd", code=1)


def test_maintenance_follows_a_rename(lab):
    member = etcd_in(lab, lab.dir / "data")
    agent = lab.agent(config=DISCOVER)
    agent.wait_reason("etcd.m0", "daemon", "Healthy")
    agent.cli("maintenance", "on", "etcd", code=0)
    agent.reload({"etcd": [member.entry(name="main")]})
    member.kill()
    agent.wait_reason("etcd.main", "daemon", "Down")
    agent.hook("live", "etcd", code=0)
    agent.cli("maintenance", "off", "etcd.main", code=0)
    agent.hook("live", "etcd", code=1)


def test_a_url_that_is_down_stays_down_across_a_restart(lab):
    agent = lab.agent(config={"etcd": [{"name": "far", "url": "http://127.0.0.1:1"}]})
    since = agent.wait_reason("etcd.far", "daemon", "Down")["since"]
    wait_past(since)
    agent.restart()
    assert agent.wait_reason("etcd.far", "daemon", "Down")["since"] == since


def test_a_voter_behind_a_linked_data_dir_is_no_yes(lab):
    member = etcd_in(lab, lab.dir / "data")
    (link := lab.dir / "link").symlink_to(member.data_dir)
    agent = lab.agent(config={"etcd": [{"name": "main", "data_dir": link}], "ignore": ["*/space"]}, start=False)
    answer = agent.cli_json("safe-to-stop")
    assert answer["verdict"] == "no", answer
