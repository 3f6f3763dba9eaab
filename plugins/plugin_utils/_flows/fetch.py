"""Copying a job's output to the controller: each host lists its part, compares it with the others', and sends it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ...module_utils._job.model import Refusal, name_some
from ...module_utils._job.result import Job
from ...module_utils._node.storage import shown
from ...module_utils._operations.output import Contents, HashOutput, ListOutput, Part
from ...module_utils._operations.places import OUTPUT
from .._fetch import choice, copying
from .._launch.remote import UnreachableError
from .._output.meter import Meter
from .._output.verdict import Verdict
from .crew import Crew
from .files import about_files
from .task import Task


def fetch(crew: Crew) -> Verdict:
    crew.on_stage("Listing and comparing the files")
    listed, first = crew.ask(_list_output), crew.first
    root = Path(first.variables.read("fetch_dest") or f"{first.job_name()}-output").expanduser().absolute()
    is_earlier = first.variables.read("fetch_earlier")
    known = _Listings(None if is_earlier else crew.job, listed, root, crew.hosts if is_earlier else ())
    known.hashes = crew.ask(lambda task: _compare(task, known), known.listings)
    meter = Meter("Fetching", crew.on_stage, sum(each.file.size for own in known.wanted.values() for each in own))
    copied = crew.ask(lambda task: _copy(task, known, meter), known.listings).values()
    if not first.check_mode:
        copying.tidy(root)
    first.show("\n".join(answer.text for answer in crew.answers if answer.text))
    verdict, files = about_files(crew, is_earlier=is_earlier), [path for paths, _sent in copied for path in paths]
    unseen = [f"{name_some(known.unseen)} cannot be reached, and may have more."] if known.unseen else []
    verdict = replace(verdict, text=verdict.text if verdict.error else "", warnings=unseen)
    return replace(verdict, changed=any(sent for _paths, sent in copied), returned={"files": files})


class _Listings:
    """The files of the hosts that are copied from."""

    def __init__(self, job: Job | None, listed: Mapping[str, Sequence[Part]], root: Path, hosts: Sequence[str]) -> None:
        """`hosts` stand in for the job's, where earlier files are wanted."""
        members = job.holders if job else hosts
        needs_no_part = job is None or job.runs is not None or bool(job.record.waiting)
        heard = {host: listed[host] for host in members if host in listed and (listed[host] or needs_no_part)}
        self.listings = choice.as_one_tree(heard)
        self.folders = [*dict.fromkeys(part.place.folder for parts in heard.values() for part in parts)]
        kinds = {part.place.kind for parts in heard.values() for part in parts if part.contents.files}
        # Only a working folder can be missing then, and nothing shows that the job writes there.
        is_whole = job is None or (job.record.output_shared and kinds == {OUTPUT})
        absent = [host for host in members if host not in heard]
        self.missing = [] if is_whole else absent
        self.unseen = absent if is_whole and (job is None or job.record.settings.source) else []
        self.hashes: dict[str, dict[str, str]] = {}
        self.root = root

    @cached_property
    def wanted(self) -> dict[str, list[choice.Wanted]]:
        return choice.choose(self.listings, self.hashes, self._is_kept)

    def _is_kept(self, each: choice.Wanted) -> bool:
        """What an earlier fetch has brought may be the last copy of a missing node's file."""
        return bool(self.missing) and os.path.lexists(self.root / each.name) and not copying.is_here(each, self.root)


def _list_output(task: Task) -> tuple[Part, ...]:
    read = task.variables.read
    listed = task.remote.perform(ListOutput(task.target, read("fetch_path") or ".", read("fetch_earlier")))
    task.tell(view=listed.view)
    return listed.parts


def _compare(task: Task, known: _Listings) -> dict[str, str]:
    files = choice.contested(known.listings, task.host)
    with _needing_the_host():
        return task.remote.perform(HashOutput(files)) if files else {}


def _copy(task: Task, known: _Listings, meter: Meter) -> tuple[list[str], int]:
    """Returns the files that are whole on the controller, and the bytes that were sent."""
    contents, wanted, root = known.listings[task.host], known.wanted[task.host], known.root
    copied = copying.Copy(root, meter)
    if wanted and not task.check_mode:
        try:
            with _needing_the_host():
                copying.make_folder(root)
                copied.run(task.remote, wanted)
        except OSError as error:
            summary = f"cannot write {error.filename or root} on the controller: {error.strerror}"
            raise Refusal(summary, "Correct fetch_dest, or free space there.") from None
    whole = [each for each in wanted if each not in copied.failures]
    task.tell(text=_describe(task.host, whole, contents, root, copied.sent))
    failures = [*contents.failures, *(f"{shown(each.file.name)}: {why}" for each, why in copied.failures.items())]
    if refusal := _shortfall(task, known, sorted(failures)):
        task.fail(refusal)
    return [shown(str(root / each.name)) for each in whole], copied.sent


def _shortfall(task: Task, known: _Listings, failures: Sequence[str]) -> Refusal | None:
    """The first host also speaks for the whole job."""
    is_first, detail = task.host == next(iter(known.listings)), "\n".join(failures)
    if is_first and known.missing:
        summary = f"the files of {name_some(known.missing)} are missing, and no other node has them"
        detail = detail and f"Not copied from {task.host}:\n{detail}"
        remedy = "Fetch again once every node of the job can be reached."
        return Refusal(summary, remedy, host=known.missing[0], detail=detail)
    if failures:
        remedy = "Fetch again once these are written and can be read, or name a path without them."
        return Refusal(f"all was copied from {task.host} except what is listed below", remedy, detail=detail)
    if is_first and not any(each.files or each.failures for each in known.listings.values()):
        path = task.variables.read("fetch_path") or ""
        places = name_some([*dict.fromkeys(shown(str(Path(folder, path))) for folder in known.folders)], 2)
        summary = f"there is no file in {places}" if places else f"{task.target.name} has no such files"
        return Refusal(summary, "The ls playbook shows what the job has written.")
    return None


@contextlib.contextmanager
def _needing_the_host() -> Iterator[None]:
    """To the verdict, an unreachable host is only a part of the job's state."""
    try:
        yield
    except UnreachableError as error:
        raise Refusal(error.cause.summary, "Fetch again: it goes on where it stopped.") from None


def _describe(host: str, wanted: Sequence[choice.Wanted], contents: Contents, root: Path, sent: int) -> str:
    size, renamed = sum(each.file.size for each in wanted), [shown(e.name) for e in wanted if e.name != e.file.name]
    files = f"{len(wanted)} file{'s' * (len(wanted) != 1)}"
    lines = [f"{files}, {size / 1e6:.1f} MB ({sent / 1e6:.1f} MB sent), in {root}"] if wanted else []
    lines += [f"another node has other content under the same name, so see {name_some(renamed)}"] if renamed else []
    lines += [f"left out, as no plain file: {name_some(contents.left_out)}"] if contents.left_out else []
    return "\n".join(f"{host}: {line}" for line in lines)
