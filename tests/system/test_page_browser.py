"""The status page in a real browser, on real daemons."""
import pytest
from lab import GIB, wait_until
from lab.browser import Browser

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser(module_lab):
    return module_lab.own(Browser(module_lab))


def test_the_page_follows_a_node_from_good_to_bad_to_unreachable(lab, browser):
    limits = {name: lab.cgroup(6 * GIB) for name in ("osd.0", "osd.1")}
    ceph = lab.ceph(osds=2, conf={"osd": {"osd_memory_target": 4 * GIB}},
                    wrappers={name: cgroup.wrapper for name, cgroup in limits.items()})
    etcd = lab.etcd(tls=True)
    agent = lab.agent(ceph, etcd, config={"timeout": "10s"})
    agent.wait_http("/readyz")
    browser.open(agent.url)
    browser.wait_text("h1", "4 targets ready")
    browser.wait_text("[id='target-osd.0'] .memory", "limit 6.0 GiB")
    browser.screenshot("good")
    assert browser.texts(".check") == []
    browser.click("[id='target-mon.a'] summary")

    ceph["osd.1"].kill()
    limits["osd.0"].set_limit(3 * GIB)
    etcd.ca.issue("m0-server", days=(-337, 28.5), uid=etcd.uid)
    for reason in ("Down", "BelowTarget", "Expiring"):
        browser.wait_text(".check", reason)
    assert browser.texts("h3") == ["osd.1", "osd.0", "etcd.m0", "mon.a"]
    assert "1 of 4 targets not ready" in browser.value("document.title")
    browser.wait_text("#timeline li", "Healthy → Down")
    assert any("Healthy" in text for text in browser.texts("[id='target-mon.a'] .check")), "the card was closed"
    limit, target = (browser.value(f"document.querySelector(\"[id='target-osd.0'] rect.{mark}\").getBBox().x")
                     for mark in ("limit", "goal"))
    assert limit / target == pytest.approx(3 / 4, abs=0.01)
    assert browser.complaints() == []
    assert {url.rstrip("/") for url in browser.value("performance.getEntriesByType('resource').map(e => e.name)")} == {
        agent.url}
    browser.screenshot("unfolded")

    backgrounds = set()
    for name, options in {"bad": {}, "dark": {"dark": True}, "phone": {"width": 360, "height": 1100},
                          "no-scripts": {"scripts": False}}.items():
        browser.open(agent.url, **options)
        browser.screenshot(name)
        assert any(agent.check("osd.0", "memory")["reason"] in text for text in browser.texts(".check"))
        assert browser.value("document.documentElement.scrollWidth") <= options.get("width", 1100)
        backgrounds.add(browser.value("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2

    browser.open(agent.url)
    agent.stop()
    browser.wait_text("#lost", "cannot be reached")
    browser.screenshot("unreachable")
    agent.start()
    wait_until(lambda: browser.texts("#lost") == [], "the warning to go")


def test_markup_stays_text_and_targets_come_and_go(lab, browser):
    markup = "<img src=x onerror=alert(1)>'\"&amp;" + "long" * 40
    agent = lab.agent()
    browser.open(agent.url, width=360)
    browser.wait_text("h1", "no etcd or Ceph found")
    browser.screenshot("empty")
    agent.reload({"directories": [{"name": "odd", "path": f"/srv/{markup}", "owner": "etcd"}]})
    agent.cli("maintenance", "on", "--reason", markup, code=0)
    browser.wait_text(".notice", markup)
    browser.wait_text(".check", markup)
    browser.screenshot("markup")
    assert browser.value("document.images.length") == 0 and browser.complaints() == []
    assert browser.value("document.documentElement.scrollWidth") <= 360
    agent.reload({"directories": []})
    wait_until(lambda: browser.texts("h3") == [], "the card to go")


def test_without_scripts_the_page_reloads_itself(lab, browser):
    agent = lab.agent()
    browser.open(agent.url, scripts=False)
    agent.cli("maintenance", "on", "--reason", "new disks", code=0)
    browser.wait_text(".notice", "new disks")
