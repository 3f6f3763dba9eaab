"""Whom the health check blames, given flight recorder dumps of real hangs.

Each folder holds one hang: `_dump_RANK` for each rank, and `fault_injection.log`, as in the folder
`tests/attribution/unit/fr_traces` of NVIDIA's nvidia-resiliency-ext. The probe gets to see only their counters.
"""

import argparse
import json
import pickle
import re
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn
from unittest.mock import Mock, patch

from ansible_collections.muster.train.plugins.module_utils._keeper.coordinator import hangs
from ansible_collections.muster.train.plugins.module_utils._keeper.health.in_rank._muster_torch import Collectives
from ansible_collections.muster.train.plugins.module_utils._keeper.health.traces import Trace
from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import Sighting


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"a dump must not name code, but has {module}.{name}")


def _torch(dump: Any) -> dict[str, object]:
    """The modules of a torch whose groups and counters are as in the dump."""
    names, numbers = sorted(dump["pg_config"], key=int), sorted(dump["pg_status"], key=int)
    counts = {
        name: dump["pg_status"][number]["last_enqueued_collective"] for name, number in zip(names, numbers, strict=True)
    }
    counts |= {entry["process_group"][0]: entry["collective_seq_id"] for entry in dump["entries"]}
    world = SimpleNamespace(pg_names={}, pg_group_ranks={})
    for name in names:
        group = Mock(_device_types=["cuda"])
        group._get_backend.return_value = SimpleNamespace(name=lambda: "nccl")
        group._get_sequence_number_for_group.return_value = counts[name]
        world.pg_names[group], world.pg_group_ranks[group] = name, json.loads(dump["pg_config"][name]["ranks"])
    counters = json.dumps({"pg_status": dump["pg_status"]}).encode()
    return {
        "torch.version": SimpleNamespace(hip=None),
        "torch._C._distributed_c10d": SimpleNamespace(_dump_nccl_trace_json=lambda *_: counters),
        "torch.distributed.distributed_c10d": SimpleNamespace(_world=world),
    }


def _sighting(path: Path) -> Sighting:
    """A dump has no stack and no processor time. So every rank spins, in a place that tells nothing."""
    seen = Collectives()
    with path.open("rb") as file, patch.dict(sys.modules, _torch(_DataOnly(file).load())):
        seen.count()
        seen.read_counters()
    told = {
        **dict.fromkeys(("ended", "stack", "where", "occupation", "moved", "computed", "work"), ""),
        "rank": int(path.name.rpartition("_")[2]),
        "world": 0,
        "held": True,
        "cpu": 0,
        **{key: getattr(seen, key) for key in ("groups", "pending", "oldest", "recorded")},
        "finished": seen.finished(),
    }
    trace = Trace(told, 0)
    trace.add({**told, "cpu": 30}, 30)
    return trace.sighting(30, "R", "")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.dumps", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    for folder in parser.parse_args().folders:
        finding = hangs.find([_sighting(path) for path in folder.glob("_dump_*")])
        named = sorted(each.rank for each, _why in finding.suspects) if finding else []
        injected = sorted(map(int, re.findall(r"(?m)^Rank (\d+)", (folder / "fault_injection.log").read_text())))
        print(f"{folder.name}: {'right' if named == injected else 'WRONG'}: injected {injected}, named {named}")


if __name__ == "__main__":
    main()
