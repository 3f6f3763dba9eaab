"""The parts of a rank's command line, which `job_preload` must tell apart. Pure."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Sequence

from .._job.model import Refusal
from . import nested

_SHORT_OPTIONS = re.compile(r"-([^cmWX]*)([cmWX]?)(.*)", re.DOTALL)
_WITHOUT_SITECUSTOMIZE = ("-E", "-I", "-S")


@dataclass(frozen=True)
class PythonCommand:
    binder: tuple[str, ...]
    head: tuple[str, ...]
    """The interpreter, its options, and the script, module or code. The program's own arguments follow."""
    interpreter: tuple[str, ...]
    """With its options."""
    module: str
    """The name by which the program could be imported."""

    @classmethod
    def parse(cls, argv: Sequence[str], binder: Sequence[str] = ()) -> PythonCommand:
        options, words = [], list(argv[1:])
        taking = value = ""
        while words and words[0].startswith("-") and words[0] != "-" and taking not in ("c", "m"):
            word = words.pop(0)
            short = None if word.startswith("--") else _SHORT_OPTIONS.fullmatch(word)
            if short:
                flags, taking, value = short.groups()
                value = words.pop(0) if taking and not value and words else value
                options += [f"-{flag}" for flag in flags] + ([f"-{taking}{value}"] if taking in ("W", "X") else [])
            elif word == "--":
                break
            else:
                options += [word, words.pop(0)] if word == "--check-hash-based-pycs" and words else [word]
        module = value if taking == "m" else ""
        if taking not in ("c", "m") and words:
            module = os.path.splitext(os.path.basename(words.pop(0)))[0]
        return cls(tuple(binder), tuple(argv[: len(argv) - len(words)]), (argv[0], *options), module)

    def require_forkable(self, modules: Sequence[str]) -> None:
        program, launcher = os.path.basename(self.head[0]), nested.launcher_in([*self.head, "launch"])[0]
        if launcher:
            summary = f"job_preload is set, but job_command starts {launcher}, which would start its ranks cold"
            raise Refusal(summary, "Name the training script alone in job_command, or unset job_preload.")
        if not program.startswith("python"):
            remedy = "Start job_command with a .py file, -m or python, and move a wrapper's steps to job_setup."
            raise Refusal(f"job_preload is set, but job_command starts {program}, which is not Python", remedy)
        for option in _WITHOUT_SITECUSTOMIZE:
            if option in self.interpreter:
                summary = f"job_preload does not work with Python's option {option}"
                raise Refusal(summary, "Take it out of job_command, or unset job_preload.")
        if self.module in modules:
            summary = f"job_preload has {self.module}, which is the job's own program"
            raise Refusal(summary, "List the modules that it imports instead.")
