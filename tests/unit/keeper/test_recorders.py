"""What the probe asks of torch's flight recorders, and what it makes of the answers."""

import json
import os
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from ansible_collections.muster.train.plugins.module_utils._keeper.health.in_rank import _muster_torch
from ansible_collections.muster.train.plugins.module_utils._keeper.health.traces import Trace


@pytest.fixture
def read(monkeypatch):
    """Groups are (backend, count), and a recorder is a list of (enqueued, completed). All have stood for long."""

    def read(groups, recorders, *, hip=None, entries=()):
        def dump(backend, with_entries):
            asked.add((backend, with_entries))
            status = {
                str(number): {"last_completed_collective": str(completed), "last_enqueued_collective": str(enqueued)}
                for number, (enqueued, completed) in enumerate(recorders.get(backend, ()))
            }
            return json.dumps({"entries": entries, "pg_status": status, "version": "2.10"}, sort_keys=True).encode()

        asked, world = set(), SimpleNamespace(pg_names={}, pg_group_ranks={})
        for name, (backend, count) in enumerate(groups):
            group = Mock(_device_types=["cuda"], _get_sequence_number_for_group=Mock(side_effect=[count]))
            group._get_backend.return_value = SimpleNamespace(name=backend.lower)
            world.pg_names[group], world.pg_group_ranks[group] = str(name), {0: 0, 1: 1}
        native = SimpleNamespace(
            _dump_nccl_trace_json=lambda entries, _active: dump("nccl", entries),
            _dump_fr_trace_json=lambda entries, _active, backend="gloo": dump(backend, entries),
        )
        monkeypatch.setitem(sys.modules, "torch._C._distributed_c10d", native)
        monkeypatch.setitem(sys.modules, "torch.distributed.distributed_c10d", SimpleNamespace(_world=world))
        monkeypatch.setitem(sys.modules, "torch.version", SimpleNamespace(hip=hip))
        monkeypatch.setattr(_muster_torch, "_READ_ENTRIES_AFTER", -1)
        seen = _muster_torch.Collectives()
        seen.count()
        seen.read_counters()
        seen.find_oldest()
        return seen, asked

    return read


@pytest.mark.parametrize(("backend", "counters"), [("nccl", (40, 37)), ("nccl2", (39, 36))])
def test_each_nccl_backend_is_asked_for_its_counters_and_never_for_its_entries(read, backend, counters):
    seen, asked = read([(backend, 40)], {backend: [counters]})
    assert asked == {(backend, False)}
    assert (seen.is_recorded, seen.pending, seen.finished()) == (True, True, {"0": 37})


def test_counters_go_to_groups_in_order_and_those_of_sends_to_none(read):
    groups = [("nccl", 0), *[("nccl", 7)] * 11, ("nccl", 3)]
    seen, _asked = read(groups, {"nccl": [*[(7, 7)] * 10, (7, 5), (900, 898)]})
    assert seen.finished() == {**{str(name): 7 for name in range(1, 11)}, "11": 5}


def test_a_backend_that_does_not_count_still_shows_progress(read):
    seen, _asked = read([("nccl-lazy", RuntimeError()), ("gloo", 2)], {"nccl-lazy": [(39, 36)]})
    assert (seen.recorded, seen.pending, list(seen.groups)) == (40, True, ["1"])


def test_rocm_is_not_asked_for_the_dump_that_logs(read):
    seen, asked = read([("nccl", 40)], {"nccl": [(40, 37)]}, hip="6.4")
    assert (asked, seen.is_recorded, seen.groups) == (set(), False, {"0": (0, 2, 40)})


@pytest.mark.parametrize("counters", [[], [(-1, -1)]], ids=["off", "blocking wait"])
def test_gloos_recorder_does_not_speak_for_one_of_nccl_that_is_blind(read, counters):
    seen, _asked = read([("nccl", 40), ("gloo", 2)], {"nccl": counters, "gloo": [(2, 2)]})
    assert not seen.is_recorded


def test_a_send_that_is_never_retired_is_no_wait(read):
    seen, _asked = read([("gloo", 4)], {"gloo": [(4, 3)]}, entries=[{"retired": False, "is_p2p": True}])
    assert (seen.pending, seen.oldest) == (False, ())


@pytest.mark.parametrize(
    ("held", "cpu", "stack", "waits"),
    [
        (True, 30, "train (a.py:1)", True),
        (True, 0, "train (a.py:1)", False),
        (False, 30, "train (a.py:1)", False),
        (True, 0, "_verify_param_shape_across_processes (/venv/torch/distributed/utils.py:1)", True),
    ],
)
def test_pending_counters_are_a_wait_only_in_a_rank_that_spins(held, cpu, stack, waits):
    told = dict.fromkeys(("ended", "where", "occupation", "moved", "computed", "work", "oldest"), "")
    told |= {"rank": 0, "world": 2, "groups": {}, "finished": {}, "recorded": 9, "pending": True}
    trace = Trace({**told, "cpu": 0}, 0)
    trace.add({**told, "held": held, "cpu": cpu, "stack": stack}, 30)
    seen = trace.sighting(30, "R", "")
    assert (seen.wait is not None, seen.has_recorder) == (waits, waits)


@pytest.mark.parametrize(
    ("version", "given", "added"),
    [
        ("2.4.1+cu121", {}, {}),
        ("2.7.1+cu126", {}, {"TORCH_NCCL_TRACE_BUFFER_SIZE": "2000"}),
        ("2.10.0a0+git1", {}, {"TORCH_FR_BUFFER_SIZE": "2000"}),
        ("2.10.0", {"TORCH_NCCL_TRACE_BUFFER_SIZE": "0"}, {}),
        ("2.11.0", {}, {}),
    ],
)
def test_the_recorder_is_switched_on_where_torch_leaves_it_off(monkeypatch, tmp_path, version, given, added):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/version.py").write_text(f"__all__ = ['__version__']\n__version__ = '{version}'\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(os, "environ", dict(given))
    _muster_torch.switch_recorder_on()
    assert os.environ == {**given, **added}
