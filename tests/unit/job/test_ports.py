"""Free ports, as hosts and jobs that share a machine draw them."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._node import network


def test_ports_that_are_drawn_together_differ_although_none_is_bound_yet():
    with ThreadPoolExecutor(16) as pool:
        ports = list(pool.map(lambda _number: network.free_port(), range(300)))

    assert len(set(ports)) == len(ports)


def test_a_port_in_use_or_taken_is_passed_over(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        used, taken, free = server.getsockname()[1], network.free_port(), network.free_port()
        monkeypatch.setattr(network, "_PORTS", [used, taken, free])
        assert {network.free_port([taken]) for _time in range(6)} == {free}

        monkeypatch.setattr(network, "_MOST_TURNS", 6)
        with pytest.raises(Refusal, match="no free port"):
            network.free_port([taken, free])


def test_every_port_has_a_turn_and_those_of_one_second_are_no_neighbours():
    count, turns = len(network._PORTS), int(1 / network._TURN_SECONDS)
    places = [turn * network._STRIDE % count for turn in range(count)]

    assert len(set(places)) == count
    assert min(min(place, count - place) for place in places[1:turns]) > 16
