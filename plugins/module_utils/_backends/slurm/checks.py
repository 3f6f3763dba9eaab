"""What the login node can find wrong with a job before it spends hours in the queue."""

from __future__ import annotations

import contextlib
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Iterator, Mapping, Sequence

from ..._job.codec import encode
from ..._job.model import Refusal
from ..._job.placeholders import expand_path
from ..._job.plan import NodePlan, plan_node
from ..._launchers.registry import engine_for
from ..._node import mirror, storage
from ..._node.shell import prepare_site
from . import script
from .client import SlurmError
from .login import LOGIN
from .request import SlurmRequest, parse_time
from .submission import Submission

_AT_ONCE = 8
_FAULTS_SHOWN = 20


def check(
    submissions: Sequence[Submission], source: str, links: Mapping[str, str], *, check_mode: bool
) -> list[NodePlan]:
    """Each job's plan, as far as it is known without an allocation."""
    first = submissions[0]
    thorough = first.settings.value("sbatch_check")
    with _perhaps_only_here() if thorough else contextlib.nullcontext(), ThreadPoolExecutor(_AT_ONCE) as pool:
        plans = list(pool.map(lambda each: _plan(each, source, thorough=thorough), submissions))
    _require_files(plans)
    if thorough:
        with _perhaps_only_here():
            for source_dir in filter(None, (plan.stage_source for plan in plans)):
                mirror.require_source(source_dir)
            storage.require_room(plans[0].output_dir, "job_output_dir")
            storage.require_linked(links, plans[0])
            # The limits and the GPUs that count are the compute nodes'.
            env = {**plans[0].env, "CUDA_VISIBLE_DEVICES": ""}
            unlimited = replace(plans[0], settings=replace(plans[0].settings, ulimits={}), env=env)
            engine_for(unlimited, first.folder).check(check_mode=check_mode)
    done_files = [plan.installed(plan.done_file) for plan in plans if plan.done_file]
    if len(set(done_files)) < len(done_files):
        remedy = "Put @{MUSTER_OUTPUT} into job_done_file."
        raise Refusal(
            f"several {'folds' if first.settings.fold else 'runs'} would have the done file {done_files[0]}", remedy
        )
    return plans


def try_out(submission: Submission, lane: str) -> None:
    """A job that is too large or too long for its partition would be accepted, and wait for ever."""
    text, given = script.render(submission, lane), submission.settings.options
    remedy = "Correct the sbatch_ variables; sinfo shows what there is. job_force=true queues it untried."
    try:
        partition = LOGIN.slurm.try_out(text, *script.words(submission, lane))
    except SlurmError as error:
        raise Refusal(f"Slurm refuses the job: {error.said}", remedy, detail=text.partition("\n\n")[0]) from None
    wanted = SlurmRequest.of(submission.settings).time_limit
    # A QOS may lift the limit, and of several partitions another may allow more.
    if partition and wanted and "sbatch_qos" not in given and "," not in given.get("sbatch_partition", ""):
        longest = LOGIN.slurm.longest_time(partition)
        if wanted > (parse_time(longest) or wanted):
            summary = f"sbatch_time is {given['sbatch_time']}, and the partition {partition} allows {longest}"
            raise Refusal(summary, "Lower it: the job is requeued at the limit. job_force=true queues it untried.")


@contextlib.contextmanager
def _perhaps_only_here() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        remedy = f"{refusal.cause.remedy} If only the login node lacks it, set sbatch_check=false."
        raise Refusal(refusal.cause.summary, remedy, detail=refusal.cause.detail) from None


def _plan(submission: Submission, source: str, *, thorough: bool) -> NodePlan:
    """A placeholder that only a compute node can fill stays as it is."""
    settings, launch = submission.settings, submission.launch
    site = prepare_site(settings if thorough else replace(settings, setup=(), venv=""), launch.master.host, source)
    names = re.findall(r"@\{(\w+)\}", json.dumps(encode(settings)))
    later = {name: f"@{{{name}}}" for name in names if not thorough or name.startswith(("SLURM", "TMPDIR"))}
    site = replace(site, environ={**later, **site.environ}, snapshot=submission.source_dir)
    settings = replace(settings, options={**settings.options, "stage_dir": ""})  # only the compute nodes have it
    return plan_node(settings, launch, site, launch.first_attempt)


def _require_files(plans: Sequence[NodePlan]) -> None:
    missing = []
    for plan in plans:
        for text in plan.settings.options.get("folds_require", ()):
            path = expand_path(text, plan.environ, "folds_require", plan.site.home, plan.workdir)
            if not os.path.exists(path):
                shown = path.replace(f"{plan.site.source_dir}/", "", 1) if plan.site.source_dir else path
                missing.append(f"fold {plan.settings.fold} needs {shown}, which was not found")
    if missing:
        raise Refusal(
            missing[0] + (f" ({len(missing) - 1} more are missing)" if missing[1:] else ""),
            "Nothing was submitted. Create it, or correct folds_require or folds_list.",
            detail="\n".join(missing[1:_FAULTS_SHOWN]),
        )
