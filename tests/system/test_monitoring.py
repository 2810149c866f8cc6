"""The files in monitoring/, on a real promtool and Prometheus."""
import json
import re
import shutil
import urllib.parse

import pytest
import yaml
from lab import GIB, SOURCE, free_port, request, run

MONITORING = SOURCE / "monitoring"
RULES = [rule for group in yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"] for rule in group["rules"]]
ALERTS = [rule for rule in RULES if "alert" in rule]
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
LEVELS = {"OK": 0, "WARNING": 1, "CRITICAL": 2, "UNKNOWN": 3}


def test_promtool_accepts_the_files_and_passes_the_rule_tests():
    run("promtool", "check", "config", MONITORING / "prometheus.yml")
    run("promtool", "test", "rules", MONITORING / "alerts_test.yml")


def test_every_alert_has_a_runbook_and_a_rule_test():
    names = [rule["alert"] for rule in ALERTS]
    assert re.findall(r"^## (\w+)$", (SOURCE / "docs/runbooks.md").read_text(), re.M) == names
    for name, rule in zip(names, ALERTS):
        assert rule["annotations"]["runbook_url"].endswith(f"/docs/runbooks.md#{name.lower()}")
        assert f'alertname="{name}"' in (MONITORING / "alerts_test.yml").read_text()


def verdicts():
    """(check, reason, level, live) for every reason in the source, at each level that it can have."""
    table = re.findall(r'/\* ([\w ]+) \*/ +\\|X\(\w+, "(\w+)", ([A-Z]+), (\w+),',
                       (SOURCE / "probes/verdict.h").read_text())
    check = None
    for heading, reason, level, live in table:
        check = heading.replace(" ", "_") or check
        if reason:
            yield check, reason, LEVELS[level], live == "true"
        if reason in ("Starting", "Recovering", "Defragmenting", "LowSpace", "NearQuota"):
            yield check, reason, LEVELS["CRITICAL"], True


def test_every_lasting_fault_has_one_alert_unless_it_is_silenced(lab):
    left_to_the_mixins = ("NoQuorum", "NearQuota", "SlowOps")
    series, expected = {'up{job="storvigil"}': 1}, []
    for check, reason, level, live in verdicts():
        for node in ("watched", "ignored", "maintenance"):
            target = f'instance="{node}",target="{reason}.{level}"'
            series |= {f'storvigil_check_level{{{target},check="{check}"}}': level,
                       f'storvigil_check_info{{{target},check="{check}",reason="{reason}"}}': 1,
                       f'storvigil_check_ignored{{{target},check="{check}"}}': int(node == "ignored"),
                       f'storvigil_target_live{{{target},kind="osd"}}': int(live),
                       f'storvigil_target_maintenance{{{target}}}': int(node == "maintenance")}
        if reason not in left_to_the_mixins and level >= (2 if check in ("daemon", "drift") else 1):
            severity = "critical" if level == 2 else "warning"
            expected.append({"labels": f'{{instance="watched",target="{reason}.{level}",severity="{severity}"}}',
                             "value": 1})
    assert len(expected) > 40
    (lab.dir / "test.yml").write_text(yaml.safe_dump({
        "rule_files": [str(MONITORING / "alerts.yml")], "evaluation_interval": "2m",
        "tests": [{"interval": "1m",
                   "input_series": [{"series": name, "values": f"{value}x32"} for name, value in series.items()],
                   "promql_expr_test": [{"expr": 'count by (instance, target, severity) (ALERTS{alertstate="firing"})',
                                         "eval_time": "32m", "exp_samples": expected}]}]}))
    run("promtool", "test", "rules", lab.dir / "test.yml")


class Prometheus:
    """On the shipped configuration and rules. Unless `shipped_timings`, nothing in them waits more than a second."""

    def __init__(self, lab, agent, shipped_timings=False):
        directory = lab.mkdir("prometheus")
        config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
        (job,) = config["scrape_configs"]
        self.job, self.instance = job["job_name"], f"127.0.0.1:{agent.port}"
        job["static_configs"] = [{"targets": [self.instance]}]
        rules = shutil.copyfile(MONITORING / "alerts.yml", directory / "alerts.yml")
        if not shipped_timings:
            job["scrape_interval"] = "1s"
            config["global"] = {"evaluation_interval": "500ms"}
            rules.write_text(re.sub(r"(?m)^( +for:) \w+$", r"\1 1s", rules.read_text()))
        (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        self.address = f"127.0.0.1:{free_port()}"
        self.process = lab.spawn("prometheus", f"--config.file={directory}/prometheus.yml",
                                 f"--storage.tsdb.path={directory}/data", f"--web.listen-address={self.address}")
        self.process.wait_for(lambda: self.query("up == 1"), "scrape the agent")

    def get(self, path, **parameters):
        response = request(f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        assert response.status == 200, response
        return response.json()["data"]

    def query(self, expression):
        """Takes the dashboard's variables."""
        expression = expression.replace("$job", self.job).replace("$instance", self.instance)
        return self.get("query", query=expression)["result"]

    def firing(self, target):
        return [alert for alert in self.get("alerts")["alerts"] if alert["state"] == "firing"
                and (alert["labels"].get("target"), alert["labels"].get("check")) == (target, "daemon")]

    def wait_alert(self, target, name, timeout=60):
        return self.process.wait_for(
            lambda: next((alert for alert in self.firing(target) if alert["labels"]["alertname"] == name), None),
            f"fire {name}", timeout)

    def wait_clear(self, target, timeout=60):
        self.process.wait_for(lambda: not self.firing(target), "clear its alerts", timeout)


@pytest.fixture(scope="module")
def ceph(module_lab):
    return module_lab.ceph(wrappers={"osd.0": module_lab.cgroup(8 * GIB).wrapper})


@pytest.fixture(scope="module")
def agent(module_lab, ceph):
    return module_lab.agent(ceph, module_lab.etcd(tls=True)[0])


@pytest.fixture(scope="module")
def prometheus(module_lab, agent):
    return Prometheus(module_lab, agent)


@pytest.fixture
def osd(ceph, agent):
    ceph.heal()
    agent.cli("maintenance", "off", code=0)
    agent.wait_reason("osd.0", "daemon", "Healthy")
    return ceph["osd.0"]


def test_the_alert_for_a_killed_osd_fires_is_silent_in_maintenance_and_clears(prometheus, agent, osd):
    prometheus.wait_clear("osd.0")
    osd.kill()
    alert = prometheus.wait_alert("osd.0", "StorvigilDaemonNotLive")
    assert alert["annotations"]["description"].startswith(f"osd.0 on {prometheus.instance}: daemon is Down.")
    agent.cli("maintenance", "on", code=0)
    prometheus.wait_clear("osd.0")
    agent.cli("maintenance", "off", code=0)
    prometheus.wait_alert("osd.0", "StorvigilDaemonNotLive")
    osd.start()
    prometheus.wait_clear("osd.0")
    assert {rule["health"] for group in prometheus.get("rules")["groups"] for rule in group["rules"]} == {"ok"}


def test_every_dashboard_query_returns_data(prometheus, osd):
    queries = [(panel["title"], target["expr"]) for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
    assert len(queries) > 15
    # `or vector(0)` would hide a query that matches nothing.
    for title, expression in queries:
        if title != "What needs attention":
            prometheus.process.wait_for(lambda: prometheus.query(expression.removesuffix(" or vector(0)")),
                                        f"have data for {title}")
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert [series["metric"][label] for series in prometheus.query(selector)] == [getattr(prometheus, label)]

    osd.kill()
    down = {"instance": prometheus.instance, "target": "osd.0", "check": "daemon", "reason": "Down"}
    prometheus.process.wait_for(
        lambda: down in [series["metric"] for series in prometheus.query(dict(queries)["What needs attention"])],
        "list the OSD")
    assert prometheus.query(dict(queries)["Daemons not live"])[0]["value"][1] == "1"


def test_the_rules_name_only_series_that_exist(prometheus):
    names = {name for rule in RULES for name in re.findall(r"[\w:]*storvigil_[\w:]+", rule["expr"])}
    assert len(names) > 10
    for name in names:
        prometheus.process.wait_for(lambda: prometheus.query(name), f"have {name}")


@pytest.mark.slow
def test_the_alert_fires_and_clears_with_the_shipped_timings(lab, agent, osd):
    prometheus = Prometheus(lab, agent, shipped_timings=True)
    osd.kill()
    prometheus.wait_alert("osd.0", "StorvigilDaemonNotLive", timeout=400)
    osd.start()
    prometheus.wait_clear("osd.0", timeout=200)
