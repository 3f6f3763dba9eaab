"""One seed, from an empty rack to the checker's findings."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from tools.chaos.checker import Finding, check
from tools.chaos.faults import Blow
from tools.chaos.seeds import NODES, Case, Kind, Way
from tools.chaos.slurm_subject import SlurmSubject
from tools.chaos.subject import StuckError, Subject
from tools.chaos.ways import Setup
from tools.lab.lab import Lab
from tools.lab.rack import Rack


@dataclass(frozen=True)
class Trial:
    case: Case
    injected: tuple[Kind, ...]
    judged: int
    """The faults whose cause was checked. A killed controller or a race has no host to blame."""
    attempts: int
    lines: int
    findings: list[Finding]


def run_case(lab: Lab, rack_number: int, case: Case, setup: Setup, folder: Path) -> Trial:
    """What happened, the evidence and the nodes' files are left in the folder."""
    injected = []
    with Rack(lab, rack_number, NODES + case.spares, at_boot=setup.at_boot) as rack:
        subject = (SlurmSubject if case.way is Way.SLURM else Subject)(case, setup, rack)
        evidence = subject.evidence
        try:
            for fault in case.faults:
                blow = Blow(subject, fault)
                injected.append(fault.kind)
                blow.strike()
            gang = subject.running()[0].gang
            if case.ending == "wait":
                subject.finish(gang)
            subject.end_with(case.ending)
        except StuckError as error:
            evidence.stuck = str(error)
            subject.note("\n         ".join([f"STUCK: {error}", *subject.processes()]))
        finally:
            subject.controller.close()
        evidence.lives, evidence.logs = subject.lives(), evidence.logs | subject.files()
    keep(subject, folder)
    attempts, lines = len({life.gang for life in evidence.lives}), sum(life.said for life in evidence.lives)
    return Trial(case, tuple(injected), len(evidence.strikes), attempts, lines, check(evidence))


def keep(subject: Subject, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    evidence = asdict(subject.evidence)
    diary = "\n".join([repr(subject.case), *subject.diary, ""])
    for name, text in {**evidence.pop("logs"), "diary.txt": diary, "evidence.json": json.dumps(evidence)}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
