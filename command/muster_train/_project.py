"""The inventory and the job file of the working directory."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.common.yaml import SafeLoader

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.plugin_utils._ansible import session
from ansible_collections.muster.train.plugins.plugin_utils._variables.extent import require_bounded_text

JOB_FILE, INVENTORY = "job.yml", "inventory.yml"
_INVENTORIES = (INVENTORY, "inventory.yaml", "inventory.ini", "inventory")
_HOST = re.compile(r"(?:(?P<user>[\w.-]+)@)?(?P<host>\w(?:[\w.-]|\[\w+:\w+\])*)(?::(?P<port>[0-9]{1,5}))?")
# The stall timeout is four times the longest default wait in a collective (30 minutes, in gloo and Trainer). So torch
# itself ends a job sooner whose ranks wait for one that evaluates or prepares data.
_JOB = """\
# The job. `muster run --help-all` lists every variable, as a flag.
{given}
job_max_restarts: 3
job_stall_timeout: 2h  # restart after this long without output or a finished collective
# job_command: train.py --out @{{MUSTER_OUTPUT}}  # or after `muster run --`
# job_resume_args: --resume @{{MUSTER_CHECKPOINT}}  # added to the command once there is a whole checkpoint
"""


def default_name() -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", Path.cwd().name).strip("._-")[:64] or "job"


def ansible_options(
    inventories: Sequence[str], job: str | None, extra: Sequence[str], flags: Mapping[str, Any]
) -> list[str]:
    """Later ones win: the job file, then -e, then the flags."""
    for inventory in inventories:
        if "," not in inventory and not Path(inventory).expanduser().exists():
            raise Refusal(
                f"there is no inventory {inventory}", "Correct -i. For one host, write -i HOST, with the comma."
            )
    chosen = list(inventories) or [name for name in _INVENTORIES if Path(name).exists()][:1]
    words = [*([f"@{job or JOB_FILE}"] if job or Path(JOB_FILE).exists() else []), *extra]
    given = [word if word.startswith("@") else _as_option(_assignment(word)) for word in words]
    given = [word for word in given if not word.startswith("@") or _has_variables(Path(word[1:]).expanduser())]
    if not (chosen or session.has_inventory()):
        chosen = ["localhost,"]
        given.insert(0, _as_option({"ansible_connection": "local", "ansible_python_interpreter": sys.executable}))
    return [*(f"--inventory={each}" for each in chosen), *(f"--extra-vars={e}" for e in (*given, _as_option(flags)))]


def _has_variables(path: Path) -> bool:
    """Ansible would report a fault in this file as one of the inventory, several times over."""
    try:
        text = path.read_bytes()
        require_bounded_text(text)
        root = yaml.compose(text, SafeLoader)
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}", "Correct its name.") from None
    except ValueError as error:
        raise Refusal(f"{path} is too large", f"It must be {error}.") from None
    except yaml.YAMLError as error:
        where = (
            f", line {error.problem_mark.line + 1}"
            if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark
            else ""
        )
        raise Refusal(
            f"{path}{where} is not YAML ({getattr(error, 'problem', 'it is no UTF-8 text')})", "Correct it."
        ) from None
    if not (root is None or isinstance(root, yaml.MappingNode) or text.startswith(b"$ANSIBLE_VAULT")):
        raise Refusal(f"{path} holds no variables", "Write one on each line, as job_name: run1.")
    return root is not None


def _assignment(word: str) -> dict[str, str]:
    """Unlike Ansible, it does not split the value at spaces."""
    name, sign, value = word.partition("=")
    if not (sign and name.isidentifier()):
        raise Refusal("an -e option is neither NAME=VALUE nor @FILE", "Give each variable an -e of its own.")
    return {name: value}


def _as_option(variables: Mapping[str, Any]) -> str:
    return json.dumps(session.as_text(variables))


def create(hosts: Sequence[str], venv: str | None, *, slurm: bool) -> list[str]:
    """Writes the files that are missing, and says what it has done."""
    files = {JOB_FILE: _job_text(None if hosts else venv)}
    if hosts:
        files[INVENTORY] = _inventory_text(hosts, venv, slurm=slurm)
        if Path(INVENTORY).exists() and Path(INVENTORY).read_text() != files[INVENTORY]:
            raise Refusal(f"there is already another {INVENTORY} here", "Edit it, or remove it first.")
    said = [f"{'Kept' if Path(name).exists() else 'Wrote'} {name}" for name in files]
    for name in (name for name in files if not Path(name).exists()):
        Path(name).write_text(files[name])
    return said


def _job_text(venv: str | None) -> str:
    given = {"job_name": default_name(), "job_source": ".", "job_source_exclude": [f"/{INVENTORY}", f"/{JOB_FILE}"]}
    text = yaml.safe_dump({**given, **({"job_venv": venv} if venv else {})}, sort_keys=False, default_flow_style=None)
    return _JOB.format(given=text.rstrip())


def _inventory_text(hosts: Sequence[str], venv: str | None, *, slurm: bool) -> str:
    entries: dict[str, dict[str, Any]] = {}
    for written in hosts:
        parts = _HOST.fullmatch(written)
        if not parts or parts["host"] in entries:
            why = "is named twice" if parts else "is no host"
            raise Refusal(f"{written!r} {why}", "Write each as [USER@]HOST[:PORT], such as ada@node1 or node[1:4].")
        own = {"ansible_user": parts["user"], "ansible_port": parts["port"] and int(parts["port"])}
        entries[parts["host"]] = {name: value for name, value in own.items() if value}
    group = {"hosts": entries, **({"vars": {"job_venv": venv}} if venv else {})}
    first = "Jobs are submitted on the first host." if slurm else "The first host is the master."
    hint = "" if venv else "  # vars:\n  #   job_venv: ~/venv  # the environment that has torch\n"
    return f"# {first}\n{yaml.safe_dump({'slurm_login' if slurm else 'all': group}, sort_keys=False)}{hint}"
