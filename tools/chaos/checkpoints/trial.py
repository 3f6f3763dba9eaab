"""One seed of a job that saves, from an empty rack to the checkers' findings."""

import json
from dataclasses import replace
from pathlib import Path

from tools.chaos import checker as of_processes
from tools.chaos.checkpoints.cases import SavingCase
from tools.chaos.checkpoints.checker import NOT_WHILE_SAVING, check
from tools.chaos.checkpoints.faults import Blow, events_of
from tools.chaos.checkpoints.layouts import Layout
from tools.chaos.seeds import NODES
from tools.chaos.subject import StuckError, Subject
from tools.chaos.trial import Trial, keep
from tools.chaos.ways import Setup
from tools.lab.lab import ROOT, Lab
from tools.lab.rack import COMMON, Rack

_PROGRAM = ("tools/chaos/rank.py", "tools/chaos/checkpoints/layouts.py", "tools/chaos/checkpoints/saver.py")
_RESUME_ARGS = {Layout.DCP: "--resume @{MUSTER_CHECKPOINT}", Layout.TRAINER: None, Layout.ZIP: "--resume"}
_DISK_MEGABYTES = 8192
"""A tmpfs takes memory only for what it holds."""


def _subject(case: SavingCase, setup: Setup, rack: Rack) -> Subject:
    rack.run(f"mkdir -p {COMMON}/tools/chaos/checkpoints && install -o trainer /dev/null {COMMON}/events")
    for path in _PROGRAM:
        rack.write(f"{COMMON}/{path}", (ROOT / path).read_text())
    settings = {
        "job_command": [f"{COMMON}/{_PROGRAM[-1]}", case.layout],
        "job_resume_args": _RESUME_ARGS[case.layout],
        "job_env": {"PYTHONPATH": COMMON, "CHAOS_FOLDER": COMMON},
        "job_output_dir": "~/output",
        "job_stall_timeout": 600,
        "job_max_heals": len(case.faults),
        "job_min_nodes": NODES - case.shrinks,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    return Subject(case, replace(setup, settings={**setup.settings, **given}), rack)


def run_saving_case(lab: Lab, rack_number: int, case: SavingCase, setup: Setup, folder: Path) -> Trial:
    losses = []
    with Rack(lab, rack_number, NODES + case.spares, _DISK_MEGABYTES, setup.at_boot) as rack:
        subject = _subject(case, setup, rack)
        evidence = subject.evidence
        try:
            for fault, moment in zip(case.faults, case.moments, strict=True):
                losses.append(Blow(subject, case, fault, moment).strike())
            subject.finish(subject.running()[0].gang)
            subject.await_no_process("after the ranks had finished")
        except StuckError as error:
            evidence.stuck = str(error)
            subject.note("\n         ".join([f"STUCK: {error}", *subject.processes()]))
        finally:
            subject.controller.close()
        evidence.lives, evidence.logs, events = subject.lives(), subject.files(), events_of(subject)
        evidence.logs["disks.txt"] = rack.run("find /mnt/blade*/ -name code -prune -o -type f -printf '%s %p\\n'")
    evidence.logs["events.txt"] = "".join(f"{json.dumps(vars(each))}\n" for each in (*events, *losses))
    keep(subject, folder)
    findings = [each for each in of_processes.check(evidence) if each.count not in NOT_WHILE_SAVING]
    findings += check(events, losses, in_place=case.layout is Layout.ZIP)
    injected = tuple(fault.kind for fault in case.faults[: len(losses)])
    return Trial(case, injected, 0, len({life.gang for life in evidence.lives}), 0, findings)
