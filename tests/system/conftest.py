import pytest


@pytest.fixture
def node(shared_node):
    """The file's own `shared_node`, with every daemon running."""
    shared_node.ceph.heal()
    shared_node.etcd.heal()
    return shared_node
