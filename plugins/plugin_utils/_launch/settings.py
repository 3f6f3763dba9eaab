"""From a host's variables to the settings of its part of a job."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...module_utils._job import credentials
from ...module_utils._job.model import Refusal
from ...module_utils._job.settings import ENGINES, Settings
from ...module_utils._launchers import nested
from .._settings import arguments, shuffle, slurm, trials
from .._settings.sweeps import with_runs
from .._source import env_file
from .._source.source import Source, locate
from .._variables import convert
from .._variables.combinations import require_compatible
from .._variables.definitions import COLLECTION, stored_by
from .._variables.reader import Variables

# Half of the 2 MiB that Linux gives a process for both by default; the node's own environment needs room too.
LARGEST_COMMAND_AND_ENVIRONMENT = 1 << 20

_EXAMPLES = {
    "torchrun": ("fsdp", "train.py"),
    "mpirun": ("mpi", "all_to_all.py"),
    "shuffle_bench": ("shuffle", shuffle.BUNDLED),
    "trials": ("trials", trials.BUNDLED),
}
"""What an engine runs when no command is given: a folder under `examples/`, and a script in it."""
_COMPLETIONS = {"slurm": slurm.complete, "shuffle_bench": shuffle.complete, "trials": trials.complete}
"""What a backend or a workload works out from its own variables."""
_RESERVED = {
    "MASTER_ADDR": "job_network",
    "MASTER_PORT": "job_port",
    "WORLD_SIZE": "job_hosts and job_procs_per_node",
    "RANK": "job_hosts and job_procs_per_node",
    "LOCAL_RANK": "job_procs_per_node",
    "MUSTER_JOB": "job_name",
    "MUSTER_OUTPUT": "job_output_dir",
    "MUSTER_SOURCE": "job_source",
    "MUSTER_NODES": "job_hosts",
    "MUSTER_NODE_RANK": "job_hosts",
    "MUSTER_DATA": "stage_source",
    "MUSTER_CHECKPOINT": "job_checkpoints",
    "MUSTER_AFTER": "job_after",
    "MUSTER_FOLD": "folds_list",
    "MUSTER_RUN": "job_sweep",
    "MUSTER_ATTEMPT": "another name",
}
_APPTAINER_IMAGE = re.compile(r"[/~.].*|.*\.(sif|simg)|[a-z]+://.*|(docker|oci)-(archive|daemon):.*")
_SHELL_OPERATORS = ("&&", "||", "|", ";", ">", ">>", "2>&1", "&")
# A word of its own or an option's value. One with spaces may be a script for a shell.
_AS_IN_A_SHELL = re.compile(r"(?:\S*=)?\$\{?((?:MUSTER|MASTER)_[A-Z_]+)\S*")


def read_secrets(variables: Variables) -> dict[str, str]:
    """Those of `job_secret_env`, and the credentials that the user has put among the other variables."""
    from_files = _from_env_files(variables)
    plain = {**(variables.read("job_cluster_env") or {}), **from_files.plain, **(variables.read("job_env") or {})}
    return {**credentials.written_in(plain), **from_files.secret, **(variables.read("job_secret_env") or {})}


def _env_files(variables: Variables) -> list[Path]:
    playbook_dir = variables.get("playbook_dir", convert.text, ".")
    return [locate(path, playbook_dir, "job_env_file") for path in variables.read("job_env_file") or ()]


def _from_env_files(variables: Variables) -> env_file.Values:
    """Less the names that `job_env` or `job_secret_env` has, since those win."""
    taken = {*(variables.read("job_env") or ()), *(variables.read("job_secret_env") or ())}
    layers = env_file.read(_env_files(variables))
    return env_file.Values(*({name: value for name, value in it.items() if name not in taken} for it in layers))


def read_settings(
    variables: Variables, name: str, engine: str, *, runs_command: bool = True
) -> tuple[Settings, Source | None]:
    """Settings that run no command, as in a preflight, need none, and do not ship the bundled example."""
    example, script = _EXAMPLES.get(engine, _EXAMPLES["torchrun"])
    options = variables.given(stored_by(engine))
    with_field = options.keys() & Settings(name).variables().keys()
    fields = {key.removeprefix("job_"): options.pop(key) for key in with_field}
    source = _read_source(variables, has_command=bool(fields.get("command")) or not runs_command, example=example)
    fields["command"] = fields.get("command") or (script,)
    if ENGINES[engine].get("workload") != "trials" and nested.launcher_in(fields["command"])[0]:
        fields.setdefault("launcher", "node")
    fields["runtime"] = _choose_runtime(fields)
    fields["env"] = {**_from_env_files(variables).plain, **fields.get("env", {})}
    secrets = read_secrets(variables)
    settings = Settings(
        name=name,
        source=source.digest if source else "",
        left_out=source.left_out if source else {},
        secret_env=tuple(sorted(secrets)),
        options={key: list(value) if isinstance(value, tuple) else value for key, value in options.items()},
        **{**fields, **ENGINES[engine]},
    )
    require_compatible(settings, variables)
    settings = with_runs(settings, variables) if runs_command else settings
    for complete in filter(None, map(_COMPLETIONS.get, (settings.backend, settings.workload))):
        settings = complete(settings, variables)
    _require_sound(settings, secrets, variables.read("job_secret_env") or {})
    settings = settings.without_credentials()
    if isinstance(variables.get("job_command", lambda value: value), str):
        _require_no_shell(variables.get("job_command", convert.verbatim), settings.command)
    _require_no_shell_variable((*settings.command, *settings.args))
    arguments.require_passable(settings)
    return settings, source if settings.source else None


def _choose_runtime(fields: Mapping[str, Any]) -> str:
    """Empty for the plain host. `job_runtime` alone is harmless: an inventory may say what its nodes have."""
    image = fields.get("image")
    if not image:
        return ""
    runtime: str = fields.get("runtime") or ("apptainer" if _APPTAINER_IMAGE.fullmatch(image) else "docker")
    if runtime == "docker" and _APPTAINER_IMAGE.fullmatch(image):
        raise Refusal(f"Docker cannot run {image}", "Give job_image as NAME:TAG, or set job_runtime=apptainer.")
    return runtime


def _read_source(variables: Variables, *, has_command: bool, example: str) -> Source | None:
    if not has_command:
        if variables.read("job_source"):
            raise Refusal("job_source is set, but job_command is not", "Name what to run, such as train.py.")
        return Source.of(COLLECTION / "examples" / example, ("__pycache__",), is_bundled=True)
    return local_source(variables)


def local_source(variables: Variables) -> Source | None:
    if not (path := variables.read("job_source")):
        return None
    excluded, result_file = variables.read("job_source_exclude") or (), variables.read("job_result_file")
    own_files = [os.path.realpath(os.path.expanduser(result_file))] if result_file else []
    own_files += map(str, _env_files(variables))
    return Source.of(locate(path, variables.get("playbook_dir", convert.text, ".")), excluded, own_files)


def _require_sound(settings: Settings, secrets: Mapping[str, str], marked: Mapping[str, str]) -> None:
    for name in (*settings.env, *secrets, *settings.options.get("job_cluster_env", ())):
        if name in _RESERVED:
            raise Refusal(f"{name} cannot be given in the environment: the launch sets it", f"Use {_RESERVED[name]}.")
    both = sorted({*settings.env} & {*marked})
    if both:
        raise Refusal(f"{both[0]} is in both job_env and job_secret_env", "Take it out of job_env.")
    if settings.port and settings.port == settings.link_port:
        raise Refusal(f"job_port and job_link_port are both {settings.port}", "Give each its own port.")
    if settings.gpus is not None and len(settings.gpus) < settings.options.get("job_gpus_per_node", 0):
        summary = f"job_gpus_per_node is {settings.options['job_gpus_per_node']}, and job_gpus has {len(settings.gpus)}"
        raise Refusal(summary, "Lower the one, or widen the other.")
    if not settings.command[0]:
        raise Refusal("job_command starts with an empty word", "Start it with the program.")
    texts = (*settings.command, *settings.args, *settings.env, *settings.env.values(), *secrets.values())
    size = sum(len(text.encode(errors="replace")) + 9 for text in texts)
    if size > LARGEST_COMMAND_AND_ENVIRONMENT:
        raise Refusal(
            f"command and environment take {size} bytes, and {LARGEST_COMMAND_AND_ENVIRONMENT} is the most",
            "Put the data in a file, and ship it with job_source.",
        )


def _require_no_shell(written: str, command: tuple[str, ...]) -> None:
    """An unquoted `&&` would reach the program as an argument, and what follows it would never run."""
    for operator in _SHELL_OPERATORS:
        if operator in command and operator in written.split():
            raise Refusal(
                f"job_command has {operator}, but no shell runs it",
                "Move earlier steps to job_setup, use bash -c '...', or quote it if it is an argument.",
            )


def _require_no_shell_variable(words: tuple[str, ...]) -> None:
    """The program would write to a folder named `$MUSTER_OUTPUT`. A shell's script is the word after its `-c`."""
    for before, word in zip(("", *words), words, strict=False):
        if (found := _AS_IN_A_SHELL.fullmatch(word)) and not re.fullmatch(r"-[a-z]*c", before):
            summary = f"the command has ${found[1]}, but no shell runs it, so the program would get that text"
            raise Refusal(summary, f"Write @{{{found[1]}}}.")
