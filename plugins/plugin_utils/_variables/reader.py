"""One host's Ansible variables, templated and converted on demand."""

from __future__ import annotations

import difflib
import getpass
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible import context
from ansible.errors import AnsibleError

from ...module_utils._job.model import Refusal
from .._ansible.extra_vars import as_typed, written
from . import convert

COLLECTION = Path(__file__).resolve().parents[3]

_PREFIXES = (
    "job_", "torchrun_", "mpirun_", "shuffle_", "trials_", "docker_trials_", "sbatch_", "folds_", "stage_", "binder_",
    "pycache_", "mpi_ssh_", "infiniband_", "preflight_",
)  # fmt: skip
_NEAR = 0.8


class Variables:
    def __init__(self, raw: Mapping[str, Any], templar: Any = None) -> None:
        """Without a templar the values are taken as they are, as those of `hostvars` already are templated."""
        self._raw, self._templar = raw, templar

    def get(self, name: str, converter: convert.Converter, default: Any = None, *, secret: bool = False) -> Any:
        """An unset or empty variable gives the default."""
        value = self._templated(name, secret=secret)
        if "awx_job_id" in self._raw and name in self._raw:
            value = as_typed(value, written(context.CLIARGS.get("extra_vars", ())).get(name))
        if value is None or (isinstance(value, str) and not value.strip()):
            return default
        try:
            return converter(value)
        except ValueError as error:
            shown = "not valid" if secret or isinstance(value, dict) else repr(value)[:200]
            raise Refusal(f"{name} is {shown}", f"It must be {error}.") from None

    def given(self, converters: Mapping[str, convert.Converter]) -> dict[str, Any]:
        values = {name: self.get(name, converter) for name, converter in converters.items() if name in self._raw}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def owner(self) -> str:
        return str(self.get("job_owner", convert.text) or self.get("awx_user_name", convert.text) or getpass.getuser())

    @property
    def force(self) -> bool:
        return bool(self.get("job_force", convert.flag))

    def require_intact(self) -> None:
        if "_raw_params" in self._raw:
            raise Refusal(
                "an -e NAME=value option has words that belong to no variable, since Ansible splits it at spaces",
                """Quote the value inside the option: -e "job_command='train.py --lr 3e-4'".""",
            )

    def require_well_spelt(self, read: set[str]) -> list[str]:
        """Refuse a name that is close to one of ours. Returns those that only have our prefix."""
        ours = [name for name in self._raw if name.startswith(_PREFIXES) and not name.endswith("_result")]
        doubtful = set(ours) - read
        known = documented_variables() if doubtful else set()
        strange = sorted(doubtful - known)
        for name in strange:
            nearest = difflib.get_close_matches(name, known, 1, _NEAR) or sorted(
                (each for each in known if each.startswith(f"{name}_")), key=len
            )
            if nearest:
                raise Refusal(f"there is no variable {name}", f"Did you mean {nearest[0]}? If it is yours, rename it.")
        return strange

    def _templated(self, name: str, *, secret: bool) -> Any:
        try:
            value = self._raw.get(name)
            return _plain(self._templar.template(value) if self._templar and value is not None else value)
        except AnsibleError as error:
            why = "" if secret else f": {str(error).splitlines()[0][:300]}"
            remedy = "Define what it refers to. If it holds {{, {% or {# as plain text, tag it !unsafe."
            raise Refusal(f"Ansible cannot template {name}{why}", remedy) from None


def documented_variables() -> set[str]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    specs = (yaml.load(path.read_text(), loader) for path in COLLECTION.glob("roles/*/meta/argument_specs.yml"))  # noqa: S506 - a safe one
    return {name for spec in specs for entry in spec["argument_specs"].values() for name in entry.get("options", ())}


def _plain(value: Any) -> Any:
    """Without Ansible's tags, lazy containers and vault wrappers."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    return "".join(list(str(value)))
