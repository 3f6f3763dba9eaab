"""Files of environment variables: reading those of `job_env_file`, and telling which must not be shipped."""

from __future__ import annotations

import functools
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ...module_utils._job import credentials
from ...module_utils._job.model import Refusal
from .._variables import convert

# Such a file is where people keep credentials, so more names count here than in job_env.
_SUSPECT_NAME = re.compile(r"(?i)(?:.*_)?(?:key|pass|pwd|pw|auth|dsn|cookie|salt|bearer|jwt|secret_\w+|token_\w+)")
_PATH_OR_NUMBER = re.compile(r"[~.]*(?:/[\w.-]+)+/?|[0-9.]+")
_SHORTEST = 8
_PRIVATE_NAME = re.compile(r"\.env(?:\..+)?")
_ENV_NAME = re.compile(r"\.env(?:\..+|rc)?|.+\.env")
_TEMPLATES = (".example", ".sample", ".template", ".dist")
_ASSIGNMENT = re.compile(r"""(?m)^\W*(?:export\s+)?(\w+)[ \t]*=[ \t]*['"]?([^\s'"$][^\s'"]*)""")


class Values(NamedTuple):
    plain: dict[str, str]
    secret: dict[str, str]


def read(paths: Iterable[Path]) -> Values:
    """A later file wins. A value that `${NAME}` has made from a credential is one too."""
    values = {name: value for path in paths for name, value in _values_in(path).items()}
    own = {name for name, value in values.items() if _is_credential(name, value)}
    known = [
        each for each in (*map(values.__getitem__, own), *credentials.to_mask({}, os.environ)) if each[_SHORTEST - 1 :]
    ]
    secret = {name: value for name, value in values.items() if name in own or any(each in value for each in known)}
    return Values({name: value for name, value in values.items() if name not in secret}, secret)


def _is_credential(name: str, value: str) -> bool:
    is_suspect = _SUSPECT_NAME.fullmatch(name) and len(value) >= _SHORTEST and not _PATH_OR_NUMBER.fullmatch(value)
    is_placeholder = value.startswith("@{") and value.endswith("}")
    return not is_placeholder and bool(credentials.is_credential(name, value) or is_suspect)


@functools.cache
def _values_in(path: Path) -> dict[str, str]:
    """No message quotes the file, since any line may hold a secret."""
    try:
        import dotenv.parser  # noqa: PLC0415 - only job_env_file needs it

        text = path.read_text(encoding="utf-8-sig")
    except ImportError:
        raise Refusal("job_env_file needs python-dotenv on the controller", "Run pip install python-dotenv.") from None
    except OSError as error:
        raise Refusal(f"job_env_file {path} cannot be read: {error.strerror}", "Correct job_env_file.") from None
    except UnicodeDecodeError:
        raise Refusal(f"job_env_file {path} is not UTF-8 text", "Save it as UTF-8.") from None
    for binding in dotenv.parser.parse_stream(io.StringIO(text)):
        if binding.error or (binding.key is not None and not _is_assignment(binding.key, binding.value)):
            written, line = binding.original
            line += written.count("\n", 0, len(written) - len(written.lstrip()))
            remedy = "Write NAME=value, with letters, digits and _ in the name, and close each quote."
            raise Refusal(f"line {line} of job_env_file {path} is not valid", remedy)
    values = dotenv.dotenv_values(stream=io.StringIO(text))
    return {name: os.environ[name] if value is None else value for name, value in values.items()}


def _is_assignment(name: str, value: str | None) -> bool:
    """A name alone takes the controller's value, as it does for Docker."""
    try:
        convert.environment({name: os.environ[name] if value is None else value})
    except (KeyError, ValueError):
        return False
    return True


def may_hold_secrets(entry: os.DirEntry[str], *, is_tracked: bool) -> bool:
    """An untracked `.env` always may. A tracked one, or a `NAME.env`, may be configuration, so its content decides."""
    if not _ENV_NAME.fullmatch(entry.name) or entry.name.endswith(_TEMPLATES) or not os.path.isfile(entry.path):
        return False
    if _PRIVATE_NAME.fullmatch(entry.name) and not is_tracked:
        return True
    with open(entry.path, encoding="utf-8", errors="replace") as file:
        return any(_is_credential(*found) for found in _ASSIGNMENT.findall(file.read(1 << 20)))
