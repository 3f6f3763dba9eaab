"""The steps of a fetch, which every host takes in turn: list the output, compare it, and copy it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ...module_utils._job.codec import decode, encode
from ...module_utils._job.merge import merge
from ...module_utils._job.model import Refusal, name_some
from ...module_utils._operations.output import Contents, HashOutput, ListOutput, shown
from .._fetch import choice, copying
from .._launch.answers import Answer
from .._launch.remote import UnreachableError
from .._output.verdict import views_of
from .task import Task


class Fetch:
    """What the hosts have said so far."""

    def __init__(self, answers: Sequence[Answer]) -> None:
        views = views_of(answers)
        job = merge(views)
        members = job.holders if job else ()
        listed = {answer.host: answer.notes["contents"] for answer in answers if "contents" in answer.notes}
        is_shared = bool(job and job.record.output_shared)
        heard = [host for host in members if listed.get(host, {}).get("folder")]
        self.listings = {host: decode(Contents, listed[host]) for host in (heard[:1] if is_shared else heard)}
        self.missing = [] if is_shared else [host for host in members if host not in heard]
        self._hashes = {answer.host: answer.notes["hashes"] for answer in answers if "hashes" in answer.notes}
        self.root = Path(next((answer.notes["root"] for answer in answers if "root" in answer.notes), ""))

    @cached_property
    def wanted(self) -> dict[str, list[choice.Wanted]]:
        return choice.choose(self.listings, self._hashes, self._is_kept)

    def _is_kept(self, each: choice.Wanted) -> bool:
        """What an earlier fetch has brought may be the last copy of a missing node's file."""
        return bool(self.missing) and os.path.lexists(self.root / each.name) and not copying.is_here(each, self.root)


def list_output(task: Task) -> dict[str, Any]:
    listed = task.remote.perform(ListOutput(task.target, task.variables.read("fetch_path") or "."))
    root = Path(task.variables.read("fetch_dest") or f"{task.job_name()}-output").expanduser().absolute()
    task.tell(view=listed.view, notes={"contents": encode(listed.contents), "root": str(root)})
    return {}


def compare(task: Task, fetch: Fetch) -> dict[str, Any]:
    files = choice.contested(fetch.listings, task.host) if task.host in fetch.listings else ()
    if files:
        with _needing_the_host():
            task.tell(notes={"hashes": task.remote.perform(HashOutput(fetch.listings[task.host].folder, files))})
    return {}


def copy(task: Task, fetch: Fetch, advance: Callable[[int], object] = lambda _size: None) -> dict[str, Any]:
    if task.host not in fetch.listings:
        return {}
    contents, wanted, root = fetch.listings[task.host], fetch.wanted[task.host], fetch.root
    copied = copying.Copy(root, advance)
    if wanted and not task.check_mode:
        try:
            with _needing_the_host():
                copying.make_folder(root)
                copied.run(task.remote, contents.folder, wanted)
        except OSError as error:
            summary = f"cannot write {error.filename or root} on the controller: {error.strerror}"
            raise Refusal(summary, "Correct fetch_dest, or free space there.") from None
    whole = [each for each in wanted if each not in copied.failures]
    task.tell(text=_describe(task.host, whole, contents, root, copied.sent))
    result = {"changed": bool(copied.sent), "files": [shown(str(root / each.name)) for each in whole]}
    failures = [*contents.failures, *(f"{shown(each.file.name)}: {why}" for each, why in copied.failures.items())]
    refusal = _shortfall(task, fetch, sorted(failures))
    return {**task.fail(refusal), **result} if refusal else result


def _shortfall(task: Task, fetch: Fetch, failures: Sequence[str]) -> Refusal | None:
    """The first host also speaks for the whole job."""
    is_first, detail = task.host == next(iter(fetch.listings)), "\n".join(failures)
    if is_first and fetch.missing:
        summary = f"the files of {name_some(fetch.missing)} are missing, and the nodes do not share the output folder"
        detail = detail and f"Not copied from {task.host}:\n{detail}"
        remedy = "Fetch again once every node of the job can be reached."
        return Refusal(summary, remedy, host=fetch.missing[0], detail=detail)
    if failures:
        remedy = "Fetch again once these are written and can be read, or name a path without them."
        return Refusal(f"all was copied from {task.host} except what is listed below", remedy, detail=detail)
    if is_first and not any(each.files or each.failures for each in fetch.listings.values()):
        place = Path(fetch.listings[task.host].folder, task.variables.read("fetch_path") or "")
        return Refusal(f"there is no file in {place}", "Correct the path; see the job's logs.")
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
