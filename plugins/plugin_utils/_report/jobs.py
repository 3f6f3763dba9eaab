"""One page that compares several jobs, or launches of one."""

from __future__ import annotations

import difflib
import itertools
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...module_utils._job import sweep
from ...module_utils._job.model import name_some
from ...module_utils._job.result import Job
from ...module_utils._job.settings import Settings
from ...module_utils._job.source import Listing, content_of, is_file
from ...module_utils._node.launches import LaunchRecord
from ...module_utils._operations.digest import Digested
from . import attempts, chart, setup
from .page import LARGEST, environment_for, quantity_of
from .privacy import Redactor, without_literals

MOST_JOBS = 24
_MOST_FILES = 50
_LONGEST_TEXT, _MOST_LINES, _MOST_ROWS = 500, 2000, 500


@dataclass(frozen=True)
class Compared:
    label: str
    """`NAME`, or `NAME:N`."""
    job: Job | None
    """As it is now. None once it is cleaned."""
    digests: Mapping[str, Digested]
    records: Mapping[str, LaunchRecord]
    """By host. Empty for a launch by a release that kept none."""
    files: Listing

    @property
    def record(self) -> LaunchRecord | None:
        return next(iter(self.records.values()), None)

    @property
    def settings(self) -> Settings:
        if self.job and (":" not in self.label or not self.record):
            return self.job.record.settings
        whole = next(iter(self.records.values())).settings
        run = self.label.partition(":")[0][len(whole.name) + 1 :]
        return sweep.settings_of(whole, run) if run else whole


@dataclass(frozen=True)
class _Column:
    name: str
    state: str
    cause: str
    nodes: int | None
    attempts: int
    wall: float
    series: list[chart.Series]
    drawn: chart.Chart | None
    silent: str


def changed_files(first: Compared, other: Compared) -> list[str]:
    """Empty unless both have their files on record."""
    names = sorted({*first.files, *other.files}) if first.files and other.files else []
    return [name for name in names if first.files.get(name) != other.files.get(name)]


def wanted_texts(compared: Sequence[Compared]) -> list[set[str]]:
    """For each, the fingerprints of the files whose lines the page shows."""
    pairs = [(at, name) for at, each in enumerate(compared) for name in changed_files(compared[0], each)[:_MOST_FILES]]
    files = [{each.files.get(name, "") for at, name in pairs if own in (0, at)} for own, each in enumerate(compared)]
    return [set(filter(is_file, each)) for each in files]


def render(compared: Sequence[Compared], texts: Mapping[str, str], pattern: str, secrets: Iterable[str]) -> bytes:
    """`texts` has the contents of files by their hashes."""
    columns, first = [_column(number, each) for number, each in enumerate(compared)], compared[0]
    has_packages = all(any(record.packages for record in each.records.values()) for each in compared)
    facts = {
        "columns": columns,
        "chart": chart.draw([series for column in columns for series in column.series]),
        "quantity": quantity_of(pattern).replace("_", " "),
        "differences": _differing([_variables(each) for each in compared]),
        "packages": _differing([_packages(each.records) for each in compared]) if has_packages else None,
        "code": [(each.label, _code(first, each, texts)) for each in compared[1:]],
        "now": time.time(),
    }
    censor = Redactor(secrets, (each.settings for each in compared))
    template = environment_for(censor, _LONGEST_TEXT).get_template("jobs.html.j2")
    for squeeze in (1, 4, 16, 64, 256):
        page = template.render(**facts, most_lines=_MOST_LINES // squeeze, rows=_MOST_ROWS // squeeze).encode()
        if len(page) <= LARGEST:
            break
    return page


def _differing(given: Sequence[Mapping[str, str]]) -> list[tuple[str, list[str | None]]]:
    rows = {name: [each.get(name) for each in given] for own in given for name in own}
    return [(name, values) for name, values in rows.items() if len(set(values)) > 1]


def _variables(compared: Compared) -> dict[str, str]:
    settings, record, job = compared.settings, compared.record, compared.job
    revision = record.revision if record else job and job.record.launch.revision
    return {
        **{f"@{{{name}}}": value for name, value in settings.values.items()},
        "engine": settings.engine,
        **setup.variables(settings),
        **({"job_sweep": name_some(list(settings.runs), 20)} if settings.runs else {}),
        **({"job_after": " ".join(record.after)} if record and record.after else {}),
        "hosts": name_some(record.hosts if record else job.holders if job else (), 8),
        **({"commit": revision.commit[:12] + " with uncommitted changes" * revision.dirty} if revision else {}),
    }


def _packages(records: Mapping[str, LaunchRecord]) -> dict[str, str]:
    """Where the nodes disagree, each version has its hosts."""
    known, shown = {host: each.packages for host, each in records.items() if each.packages}, {}
    for name in sorted({name for packages in known.values() for name in packages}):
        hosts: dict[str, list[str]] = {}
        for host, packages in known.items():
            hosts.setdefault(packages.get(name, "none"), []).append(host)
        shown[name] = ", ".join(f"{it} ({name_some(hosts[it], 3)})" if len(hosts) > 1 else it for it in hosts)
    return shown


def _code(first: Compared, other: Compared, texts: Mapping[str, str]) -> list[str] | None:
    """The lines of a unified diff. None where that takes files which are not on record."""
    names, lines = changed_files(first, other), []
    for name in names:
        prints = [each.files.get(name, "") for each in (first, other)]
        old, new = (texts.get(content_of(each)) if each else "" for each in prints)
        lines.append(f"=== {name} ({'changed' if all(prints) else 'new' if prints[1] else 'removed'})")
        if old is not None and new is not None:
            diff = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")
            lines += map(without_literals, itertools.islice(diff, 2, 2 + _MOST_LINES))
    return lines if names or first.settings.source == other.settings.source != "" else None


def _column(number: int, compared: Compared) -> _Column:
    """A name alone stands for the job's latest run, which may have taken several launches with the same settings."""
    job, label, record = compared.job, compared.label, compared.record
    run = attempts.summarise(job, compared.digests) if job else []
    is_numbered = record is not None and ":" in label
    if record and is_numbered:
        run = [each for each in run if any(it.past.origin.startswith(record.origin) for it in each.runs.values())]
    else:
        run = [each for each in run if each.run_number == run[-1].run_number]
    is_latest = job and not (record and is_numbered and record.number != job.record.launch.number)
    end = job if job and is_latest else run[-1] if run else None
    series = [chart.Series(f"{label} {it.part}".strip(), it.traced.curves, number) for it in run if it.traced]
    return _Column(
        label,
        end.state.value if end else "unknown",
        end.cause.summary if end and end.cause else "",
        len(run[-1].runs) if run else None,
        len(run),
        attempts.wall_seconds(run),
        series,
        chart.draw(series),
        name_some([host for host in (job.holders if job else ()) if host not in compared.digests]),
    )
