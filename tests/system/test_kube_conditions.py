"""The agent's conditions are valid metav1.Conditions, by kube-apiserver's own validation.

A PodDisruptionBudget's status is a built-in list of them, so no schema of ours stands in for the real one.
"""
import json

import pytest
from lab import kube

pytestmark = pytest.mark.kube


@pytest.fixture(scope="module")
def store(module_lab):
    server = kube.apiserver(module_lab, module_lab.etcd()[0].url)
    server.wait_for(lambda: server.kubectl("create", "poddisruptionbudget", "n1", "--selector=a=b",
                                           "--min-available=1"), "have its default namespace")

    def patch(conditions, **options):
        return server.kubectl("patch", "poddisruptionbudget", "n1", "--subresource=status", "--type=merge", "-o",
                              "json", "--patch", json.dumps({"status": {"conditions": conditions}}), **options)

    return patch


def assert_stored(store, agent):
    """Returns the statuses seen. What comes back is compared, because the server drops fields that it does not know."""
    status = agent.status()
    (target,) = status["targets"]
    for conditions in (status["conditions"], target["conditions"]):
        assert len(conditions) >= 4
        assert json.loads(store(conditions).stdout)["status"]["conditions"] == conditions
    return {condition["status"] for condition in status["conditions"] + target["conditions"]}


def test_good_bad_and_unknown_conditions_are_accepted(lab, store):
    cluster = lab.etcd(2, tls=True, start=False)
    agent = lab.agent(cluster[0])
    agent.wait_condition("Initialized", "False", "etcd.m0")
    seen = assert_stored(store, agent)

    cluster.start()
    agent.wait_condition("Ready", "True", "etcd.m0")
    agent.wait_condition("Available", "True")
    seen |= assert_stored(store, agent)

    agent.reload({"etcd": [cluster[0].entry(desired_members=3, desired_version="3.9.9")]})
    agent.wait_condition("EtcdMachinesSpecUpToDate", "False", "etcd.m0")
    cluster[1].kill()
    agent.wait_condition("Available", "False")
    seen |= assert_stored(store, agent)

    with agent.frozen():
        agent.wait_condition("Available", "Unknown")
        seen |= assert_stored(store, agent)
    assert seen == {"True", "False", "Unknown"}


def test_malformed_conditions_are_refused(lab, store):
    good = lab.agent().wait_condition("Available", "True")
    store([good])
    for field, value in (("reason", "Not ready"), ("reason", ""), ("status", "true"), ("lastTransitionTime", None)):
        refused = store([good | {field: value}], check=False)
        assert refused.returncode and f"conditions[0].{field}" in refused.stderr
    assert "Duplicate" in store([good, good], check=False).stderr
