"""One host's Ansible variables, templated and converted on demand."""

from __future__ import annotations

import copy
import difflib
import getpass
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ansible.errors import AnsibleError

from ...module_utils._job.model import Refusal
from .._ansible.as_written import Sources
from . import convert
from .definitions import DEFINITIONS
from .extent import require_bounded
from .specs import documented_variables

_PREFIXES = (
    "job_", "torchrun_", "mpirun_", "shuffle_", "trials_", "docker_trials_", "sbatch_", "folds_", "stage_", "binder_",
    "pycache_", "mpi_ssh_", "infiniband_", "preflight_",
)  # fmt: skip
_NEAR = 0.8


class Variables:
    def __init__(
        self, raw: Mapping[str, Any], templar: Any = None, options: Mapping[str, tuple[str, Any]] | None = None
    ) -> None:
        """Without a templar the values are taken as they are, since those of `hostvars` are already templated.

        `options` maps a variable to the name and value of the task's option that takes its place.
        """
        self._raw, self._template = raw, templar.template if templar else None
        self._fixed: Mapping[str, Any] = {}
        self._sources = Sources.of(templar, raw) if templar else None
        self._options = {name: option for name, option in (options or {}).items() if not _is_empty(option[1])}

    def having(self, fixed: Mapping[str, Any]) -> Variables:
        """With converted values that `read` gives, whatever the user has set."""
        variables = copy.copy(self)
        variables._fixed = fixed
        return variables

    def read(self, name: str) -> Any:
        """A variable of `meta/variables.yml`. Unset or empty, it gives its default, or None if it has none."""
        definition = DEFINITIONS[name]
        return (
            self._fixed[name] if name in self._fixed else self.get(name, definition.convert, definition.default_value)
        )

    def given(self, names: Iterable[str]) -> dict[str, Any]:
        """The values of those variables that are set."""
        present = (name for name in names if name in self._options or name in self._raw)
        values = {name: self.get(name, DEFINITIONS[name].convert) for name in present}
        return {name: value for name, value in values.items() if value is not None}

    def get(self, name: str, converter: convert.Converter, default: Any = None) -> Any:
        """Any variable, such as one of Ansible's own. Unset or empty, it gives the default."""
        secret = name in DEFINITIONS and DEFINITIONS[name].secret
        try:
            value = _plain(self._as_given(name, secret=secret))
        except ValueError as error:
            raise Refusal(f"{name} is not valid", f"It must be {error}.") from None
        if _is_empty(value):
            return default
        try:
            return converter(value)
        except ValueError as error:
            shown = "not valid" if secret or isinstance(value, dict) else repr(value)[:200]
            raise Refusal(f"{name} is {shown}", f"It must be {error}.") from None

    def as_written(self, message: str) -> str:
        """The message, with the option's name in place of each variable that the task gave as an option."""
        names = {name: f"the option {option}" for name, (option, _value) in self._options.items()}
        return re.sub(r"""(?<![\w/.'"=-])\w+(?![\w/=-]|\.\w)""", lambda word: names.get(word[0], word[0]), message)

    @property
    def owner(self) -> str:
        return str(self.read("job_owner") or self.get("awx_user_name", convert.text) or getpass.getuser())

    @property
    def force(self) -> bool:
        return bool(self.read("job_force"))

    def require_intact(self) -> None:
        if "_raw_params" in self._raw:
            raise Refusal(
                "an -e NAME=value option has words that belong to no variable, since Ansible splits it at spaces",
                """Quote the value inside the option: -e "job_command='train.py --lr 3e-4'".""",
            )

    def require_well_spelt(self) -> list[str]:
        """Refuse a name that is close to one of ours. Returns those that only have our prefix."""
        ours = {name for name in self._raw if name.startswith(_PREFIXES) and not name.endswith("_result")}
        doubtful = ours - DEFINITIONS.keys()
        known = documented_variables() if doubtful else set()
        strange = sorted(doubtful - known)
        for name in strange:
            nearest = difflib.get_close_matches(name, known, 1, _NEAR) or sorted(
                (each for each in known if each.startswith(f"{name}_")), key=len
            )
            if nearest:
                raise Refusal(f"there is no variable {name}", f"Did you mean {nearest[0]}? If it is yours, rename it.")
        return strange

    def without_prefix(self, names: Iterable[str]) -> list[str]:
        """Those of the names that would be ours with `job_` before them, where that variable is not set."""
        unset = DEFINITIONS.keys() - self._raw.keys() - self._options.keys()
        return sorted(name for name in names if f"job_{name}" in unset and name not in DEFINITIONS)

    def _as_given(self, name: str, *, secret: bool) -> Any:
        """Templated, and with the user's own spelling of what YAML has taken for a number or a boolean."""
        option, raw = self._options.get(name) or (name, self._raw.get(name))
        require_bounded(raw)
        if self._sources is None or not (name in self._options or name in self._raw):
            return raw
        value = raw if name in self._options else self._templated(name, raw, secret=secret)
        if name in DEFINITIONS and DEFINITIONS[name].type in ("flag", "flag_or"):
            return value
        keys = [] if name in self._options else [key for key in self._raw if key == name]
        return self._sources.as_written(value, [option], [raw, *keys])

    def _templated(self, name: str, raw: Any, *, secret: bool) -> Any:
        try:
            return self._template(raw) if self._template and raw is not None else raw
        except AnsibleError as error:
            why = "" if secret else f": {str(error).splitlines()[0][:300]}"
            remedy = "Define what it refers to. If it holds {{, {% or {# as plain text, tag it !unsafe."
            raise Refusal(f"Ansible cannot template {name}{why}", remedy) from None


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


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
