"""The memory of the playbooks that read a job, when there is very much to read."""

from functools import partial

from tools.bench.bench import Bench
from tools.bench.table import Table, by_size
from tools.lab.job import STATE
from tools.lab.rack import COMMON

_PLAYBOOKS = ("status", "logs", "report")
_MEASURING_PYTHON = f"""#!/usr/bin/python3 -IS
import os, resource, sys
code = os.spawnv(os.P_WAIT, sys.executable, [sys.executable, *sys.argv[1:]])
with open("{COMMON}/kibibytes", "a") as file:
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=file)
sys.exit(code)
"""
_LOGS = "for log in bulk/*/attempt-1/*.log; do {}; done"
_COPY = """python3 -c 'import pathlib
(record,) = pathlib.Path("bulk").glob("*/attempt-1/record.json")
for number in range(1000):
    copy = pathlib.Path(f"past-{number}", *record.parts[1:])
    copy.parent.mkdir(parents=True)
    copy.write_text(record.read_text().replace("bulk", f"past-{number}"))'"""
_CASES = {
    "One short log": ":",
    "10 GB log": _LOGS.format("truncate --size=10G $log; seq 100000 >>$log"),
    "10 GB with no newline": _LOGS.format(": >$log; truncate --size=10G $log"),
    "1,000 past jobs": _COPY,
}


def sample(bench: Bench, preparation: str) -> dict[str, float]:
    figures = {}
    with bench.rack(1) as (rack, controller):
        job = {"job_name": "bulk", "job_launcher": "direct", "job_command": "echo hello", "job_wait": True}
        controller.start("fsdp", (), job).succeeds()
        rack.write(f"{COMMON}/python", _MEASURING_PYTHON)
        rack.run(f"chmod +x {COMMON}/python; cd {rack.blades[0].home}/{STATE}/jobs && {preparation}")
        for label, playbook, name in (*((f"`{p}`", p, "bulk") for p in _PLAYBOOKS), ("`status` of all", "status", "")):
            play = controller.start(playbook, (), {"job_name": name, "ansible_python_interpreter": f"{COMMON}/python"})
            usage = play.usage()
            play.succeeds("bulk" if name else "succeeded")
            kibibytes = max(map(int, rack.run(f"cat {COMMON}/kibibytes; rm {COMMON}/kibibytes").split()))
            figures[f"{label}, node's MB"] = kibibytes * 1024 / 1e6
            figures[f"{label}, controller's MB"] = usage.megabytes
            figures[f"{label}, s"] = usage.seconds
    return figures


def measure(bench: Bench) -> Table:
    figures = bench.compare({name: partial(sample, bench, preparation) for name, preparation in _CASES.items()})
    return by_size("Reading much", figures)
