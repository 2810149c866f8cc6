"""One machine for all the tests. Each fixture brings it to a state, whatever an earlier run left."""
import os
from pathlib import Path

import pytest

from .machine import Machine

DEB = "/root/storvigil.deb"
CONFIG = "/etc/storvigil/conf.d/test.yaml"


@pytest.fixture(scope="session")
def machine():
    with Machine().running() as running:
        running.write(DEB, Path(os.environ["LAB_PACKAGE"]).read_bytes())
        running.run("dpkg --purge storvigil; rm -rf /etc/storvigil")
        yield running


@pytest.fixture
def vm(machine):
    """The machine with the package installed, as it is shipped."""
    machine.run(f"test -e /usr/bin/storvigil || apt-get install -y {DEB}")
    yield machine
    machine.run(f"if [ -e {CONFIG} ]; then rm {CONFIG}; systemctl reload storvigil; fi")


@pytest.fixture
def configure(vm):
    def reload_with(text):
        vm.write(CONFIG, text)
        vm.run("systemctl reload storvigil")

    return reload_with


@pytest.fixture
def etcd(vm):
    vm.run("systemctl enable --now etcd")
    vm.wait_reason("etcd.n1", "daemon", "Healthy")


@pytest.fixture
def ceph(vm):
    if not vm.succeeds("test -e /etc/ceph/ceph.conf"):
        vm.run("bash", input=Path(__file__).with_name("make-ceph.sh").read_bytes())
    vm.run("systemctl reset-failed; systemctl start ceph-mon@n1 ceph-osd@0")
    vm.wait_reason("mon.n1", "daemon", "Healthy")
    vm.wait_reason("osd.0", "daemon", "Healthy")


@pytest.fixture
def limit(vm):
    """Sets a unit's properties until the test ends."""
    units = set()

    def set_property(unit, *properties):
        units.add(unit)
        vm.run(f"systemctl set-property --runtime {unit} {' '.join(properties)}")

    yield set_property
    for unit in units:
        vm.run(f"systemctl set-property --runtime {unit} MemoryMax=infinity MemoryHigh=infinity")
