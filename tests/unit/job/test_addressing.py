"""Interfaces with several addresses."""

import pytest

from ansible_collections.muster.train.plugins.module_utils._job import roster
from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address, Candidate


def members(*lines, network=""):
    """Each line is an interface and an address, in which N is the node's number. SSH arrives at the one with a star."""

    def address(line, node):
        interface, written = line.rstrip("*").replace("N", node).split()
        return Address(interface, written.partition("/")[0], int(written.partition("/")[2]), ssh=line.endswith("*"))

    nodes = [Candidate(node, tuple(address(line, node) for line in lines), node, network) for node in "12"]
    return roster.make(list(map(roster.Hello, nodes))).members


@pytest.mark.parametrize(
    ("lines", "address", "first"),
    [
        (["eth0 10.0.0.N/24*", "eth0 10.1.0.N/24"], "10.0.0.2", ""),
        (["eth0 10.0.0.N/24", "eth0 10.0.0.10N/24*"], "10.0.0.102", "10.0.0.2"),
        (["eth0 169.254.N.1/24", "eth0 10.0.0.N/24*"], "10.0.0.2", "169.254.2.1"),
        (["eth0 10.9.9.N/32", "eth0:job 10.0.0.N/24*"], "10.0.0.2", "10.9.9.2"),
        (["eth0 10.N.0.1/24", "eth0 fd00::N/64*"], "fd00::2", "10.2.0.1"),
        (["eth0 10.N.0.1/24", "eth0 10.0.0.N/24*", "eth1 10.7.0.N/24"], "10.7.0.2", ""),
    ],
    ids=["first", "same subnet", "link-local first", "label", "IPv6", "another interface serves"],
)
def test_a_member_knows_the_address_that_the_libraries_will_use(lines, address, first):
    worker = members(*lines)[1]
    assert (worker.address, worker.first_address) == (address, first)
