"""The batch script. Pure."""

from __future__ import annotations

import re
import shlex
from typing import Sequence

from ..._job import credentials
from ..._job.model import Refusal
from .request import PLAIN_OPTIONS, SlurmRequest, ranks_per_node
from .submission import Submission

_BARE = re.compile(r"[\w@%+=:,./\[\]-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_LONGEST_COMMENT = 300

_SCRIPT = """\
#!/bin/bash
{directives}

# {name}, submitted by muster.train. Its settings are in submission.json, beside this file.
# Each rank runs: {command}

job={job}
muster=({muster})

ulimit -S -c 0

# `batch` takes this shell's place and its signals. It runs the srun line once for each attempt, has
# the ranks warned with {warning} when USR1 arrives, records how the attempt ended, and {goes_on}.
exec "${{muster[@]}}" batch "$job" {launch} \\
    {srun} \\
    "${{muster[@]}}" node "$job"
"""


def options(submission: Submission, lane: str = "") -> list[list[str]]:
    """The words of each directive. Jobs of one lane have its name and run one at a time."""
    settings = submission.settings
    given, request = settings.options, SlurmRequest.of(settings)
    exclusive = given.get("sbatch_exclusive", False)
    after = f"afterok:{':'.join(submission.after)}" if submission.after else ""
    own = [
        f"--job-name={lane or settings.name}",
        *([f"--comment={settings.name}"] if lane else []),
        *(
            f"--{name.replace('_', '-')}={given[f'sbatch_{name}']}"
            for name in PLAIN_OPTIONS
            if f"sbatch_{name}" in given
        ),
        *([] if not exclusive else ["--exclusive"] if exclusive is True else [f"--exclusive={exclusive}"]),
        *dependency(",".join(filter(None, (given.get("sbatch_dependency"), after))), in_lane=bool(lane)),
        *(["--kill-on-invalid-dep=yes"] if after else []),
        "--ntasks-per-node=1",
        *([] if "sbatch_cpus_per_task" in given else _cpus_per_task(submission)),
        f"--signal=B:USR1@{request.notice}",
        "--requeue" if request.requeue else "--no-requeue",
        f"--output={_file_pattern(submission.slurm_log)}",
        "--open-mode=append",
    ]
    lines = [[word] for word in own]
    for word in given.get("sbatch_args", ()):
        if word.startswith("-"):
            lines.append([])
        lines[-1].append(word)
    return lines


def words(submission: Submission, lane: str = "") -> list[str]:
    """The directives once more for sbatch's command line, since an SBATCH_ variable would beat them in the script."""
    return [word for line in options(submission, lane) for word in line]


def _cpus_per_task(submission: Submission) -> list[str]:
    """Left to itself, Slurm gives all ranks of a node one CPU. It ignores --mincpus in a job with GPUs."""
    ranks, given = ranks_per_node(submission.settings), submission.settings.options
    if "sbatch_cpus_per_task" in given:
        return [f"--cpus-per-task={given['sbatch_cpus_per_task']}"]
    by_gpu = submission.has_cpus_per_gpu or any("cpus-per-gpu" in word for word in given.get("sbatch_args", ()))
    return (
        [f"--cpus-per-task={ranks}"] if ranks > 1 and not by_gpu and given.get("sbatch_exclusive") is not True else []
    )


def dependency(condition: str, *, in_lane: bool) -> list[str]:
    conditions = ",".join(filter(None, (condition, "singleton" if in_lane else "")))
    return [f"--dependency={conditions}"] if conditions else []


def render(submission: Submission, lane: str = "") -> str:
    settings = submission.settings
    request = SlurmRequest.of(settings)
    # The tasks must outlive one another, to end their ranks gracefully and say what happened.
    srun = ["srun", "--ntasks-per-node=1", "--cpu-bind=none", "--export=ALL", "--kill-on-bad-exit=0", "--wait=0"]
    srun += _cpus_per_task(submission)  # Slurm 22.05's srun does not inherit it
    return _SCRIPT.format(
        directives="\n".join(f"#SBATCH {' '.join(map(_quoted, line))}" for line in options(submission, lane)),
        name=settings.name,
        command=_comment(shlex.join(credentials.hidden_words((*settings.command, *settings.args)))),
        job=_shell_words([submission.folder.root]),
        muster=_shell_words(
            [submission.python, "-IS", "-Xutf8", f"{submission.code}/muster_node/_backends/slurm/main.py"]
        ),
        warning=request.warning.name[3:],
        goes_on="requeues" if request.requeue else "hands over",
        launch=submission.launch.id,
        srun=_shell_words([*srun, *settings.options.get("sbatch_srun_args", ())]),
    )


def _one_line(text: str) -> str:
    if _CONTROL.search(text):
        raise Refusal(
            f"{text[:200]!r} has a line break or a control character, which a batch script cannot carry",
            "Take it out of the sbatch_ variables, job_state_dir and job_log_dir.",
        )
    return text


def _quoted(word: str) -> str:
    """sbatch splits a directive by rules of its own, in which a backslash escapes inside any quotes."""
    if _BARE.fullmatch(word):
        return word
    option, sign, value = word.partition("=")
    if not (word.startswith("--") and value and _BARE.fullmatch(option)):
        option, sign, value = "", "", word
    escaped = re.sub(r'["\\]', r"\\\g<0>", _one_line(value))
    return f'{option}{sign}"{escaped}"'


def _file_pattern(path: str) -> str:
    """Slurm replaces no % in a name that has a backslash."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")


def _shell_words(words: Sequence[str]) -> str:
    return shlex.join(map(_one_line, words))


def _comment(text: str) -> str:
    line = _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)
    return line if len(line) <= _LONGEST_COMMENT else f"{line[:_LONGEST_COMMENT]} ..."
