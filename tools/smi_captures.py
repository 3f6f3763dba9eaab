"""Runs the node's readers of nvidia-smi over captures of real machines: python -m tools.smi_captures FILE...

The files are those in internal/captures of utkuozdemir/nvidia_gpu_exporter. The readers get their answers from a
capture's tables. What they make of them is compared with its `nvidia-smi -q`, which they never see.
"""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from unittest import mock

from ansible_collections.muster.train.plugins.module_utils._keeper.health import gpu_history
from ansible_collections.muster.train.plugins.module_utils._node import gpus, nvidia_smi

_SECTION = re.compile(r"^#{80}\n# (\w+) :: (\S+).*\n(?:# .*\n)*#{80}\n", re.MULTILINE)
_DESKTOPS = re.compile(r"kwin|gnome|Xorg")


class Capture:
    """A machine in one state, such as `idle`."""

    def __init__(self, sections: Mapping[tuple[str, str], str], state: str) -> None:
        self._sections, self._state = sections, state

    def _table(self, name: str, fields: Sequence[str]) -> str:
        """Raises KeyError for a field that this driver does not have."""
        head, *lines = self._sections[self._state, name].strip().splitlines()
        names = [cell.partition(" [")[0] for cell in head.split(", ")]
        aliases = dict(
            re.findall(r'^"(\S+)" or "(\S+)"', self._sections["capabilities", "help-query-gpu"], re.MULTILINE)
        )
        rows = [dict(zip(names, line.split(", "), strict=True)) for line in lines]
        rows = [{**{aliases.get(name, name): cell for name, cell in row.items()}, **row} for row in rows]
        return "\n".join(", ".join(re.sub(r" (MiB|W|%)$", "", row[field]) for field in fields) for row in rows)

    def run(self, arguments: Sequence[str], _environ: object = None) -> str:
        if not arguments:
            return self._sections[self._state, "nvidia-smi"]
        if arguments[0] == "-L":
            return self._sections["capabilities", "list"]
        name, _sign, fields = arguments[0].removeprefix("--").partition("=")
        return self._table(name, fields.split(","))

    def differences(self) -> list[str]:
        with mock.patch.object(nvidia_smi, "run", self.run):
            gpu, *slices = gpus.discover({})
        history = gpu_history.GpuHistory([gpu], 15)
        history.add(0, self.run(nvidia_smi.query("gpu", gpu_history.FIELDS)), has_failed=False)
        samples, long = history.samples(), self._sections[self._state, "query"]

        def said(label: str) -> list[str]:
            return re.findall(rf"^ *{label} +: (.*)", long, re.MULTILINE)

        processes = re.findall(r"instance ID +: (\S+)\n.*: (\S+)\n +Process ID +: (\d+)\n.*: (\S+)\n.*: (.*)", long)
        busy = [each for each in processes if "C" in each[3] and not _DESKTOPS.search(each[4])]
        places = map("/".join, zip(said("GPU Instance ID"), said("Compute Instance ID"), strict=True))
        total = re.findall(r"^    FB Memory Usage\n +Total +: (\d+)", long, re.MULTILINE)
        pairs = {
            "identity": ([gpu.model, gpu.uuid], [*said("Product Name"), *said("GPU UUID")]),
            "address": (gpu.bus, said("Bus Id")[0][4:]),
            "memory": (gpu.total_mib, int(total[0]) if total else None),
            "faults": ((gpu.fault, samples.events), ("", ())),
            "holders": ({each.pid for each in gpu.holders}, {int(each[2]) for each in busy}),
            "MIG": (
                [{it.pid for it in each.holders} for each in slices],
                [{int(each[2]) for each in busy if "/".join(each[:2]) == place} for place in places],
            ),
            "sample": (None in (*samples.series[0].celsius, *samples.series[0].throttled), False),
        }
        return [f"{name}: {ours} for {theirs}" for name, (ours, theirs) in pairs.items() if ours != theirs]


def main(paths: Sequence[str]) -> int:
    results = []
    for path in map(Path, paths):
        _head, *parts = _SECTION.split(path.read_text(errors="replace"))
        sections = dict(zip(zip(parts[::3], parts[1::3], strict=True), parts[2::3], strict=True))
        for state in (state for state, name in sections if name == "query-compute-apps"):
            results.append(Capture(sections, state).differences())
            print(f"{path.stem}, {state}: {'; '.join(results[-1]) or 'right'}")
    print(f"{results.count([])} of {len(results)} are read right")
    return int(any(results) or not results)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
