"""The versions that a job would meet. They are read from files, since importing torch takes seconds."""

from __future__ import annotations

import ast
import contextlib
import glob
import os
import re
import shutil
from typing import Mapping, NamedTuple, Optional, Sequence

from .._job.model import Refusal
from .._job.plan import NodePlan
from .asking import call, printed_by, text_of

_TIMEOUT = 30
_MARK = "muster-python "
# The working directory is taken off the path first, so that no module of the user's stands in for these. It imports
# only what Python has loaded already: json or glob would double its time.
ASK_PYTHON = f"""
import sys
sys.path[:] = filter(None, sys.path)
import os
specs = (each.find_spec("torch", None) for each in sys.meta_path if hasattr(each, "find_spec"))
torch = next(filter(None, specs), None)
folders = [each for each in sys.path if os.path.isdir(each) and os.access(each, os.R_OK)]
installed = [name for each in folders for name in os.listdir(each) if name.endswith((".dist-info", ".egg-info"))]
print("\\n{_MARK}" + ascii([sys.version.split()[0], torch and torch.origin, list(map(str, sys.path)), installed]))
"""
_WITH_TORCH: dict[tuple[str, str | None], Python] = {}
_SYSTEM_LIBRARIES = (
    "/usr/local/lib",
    "/usr/local/cuda/lib64",
    f"/usr/lib/{os.uname().machine}-linux-gnu",
    "/usr/lib64",
)


class Python(NamedTuple):
    """The answer to ASK_PYTHON."""

    version: str = ""
    torch: Optional[str] = None
    """Its file."""
    path: Sequence[str] = ()
    installed: Sequence[str] = ()
    """The names of the packages' metadata, such as `torch-2.5.1.dist-info`, in the order of the path."""

    @classmethod
    def parse(cls, said: str) -> Python:
        try:
            return cls(*ast.literal_eval(said.rpartition(_MARK)[2].partition("\n")[0]))
        except (SyntaxError, ValueError, TypeError):
            return cls()

    @property
    def packages(self) -> dict[str, str]:
        """Their versions, and Python's own. Of two copies, the first on the path counts."""
        parts = (each.rpartition(".")[0].split("-") for each in reversed(self.installed))
        return _known(
            **{**{re.sub(r"[_.]+", "-", it[0]).lower(): it[1] for it in parts if it[1:]}, "python": self.version}
        )


def of_host() -> dict[str, str]:
    return _known(kernel=os.uname().release, driver=text_of("/sys/module/nvidia/version").strip())


def find_python(environ: Mapping[str, str]) -> str | None:
    return shutil.which("python3", path=environ.get("PATH")) or shutil.which("python", path=environ.get("PATH"))


def of_python(python: str | None, environ: Mapping[str, str]) -> dict[str, str]:
    """Python's own version, and those of the torch that it would import. What cannot be found is left out."""
    version, origin, path, _installed = ask_python(python, environ) if python else Python()
    built = text_of(f"{os.path.dirname(origin)}/version.py") if origin else ""
    cuda = _assigned("cuda", built)
    nccl = _nccl(path, environ) if cuda else ""
    return _known(python=version, torch=_assigned("__version__", built), cuda=cuda, nccl=nccl)


def packages(plan: NodePlan) -> dict[str, str]:
    """Of the Python that the command names, else of the first on the job's PATH. Empty if that is not known."""
    if plan.settings.image:
        return plan.site.image.packages if plan.site.image else {}
    program, environ = plan.command[0], plan.environ
    named = shutil.which(os.path.join(plan.workdir, program) if "/" in program else program, path=environ.get("PATH"))
    python = named if os.path.basename(program).startswith("python") else find_python(environ)
    return ask_python(python, environ).packages if python else {}


def has_torch(python: str, environ: Mapping[str, str]) -> bool:
    return bool(ask_python(python, environ).torch)


def ask_python(python: str, environ: Mapping[str, str]) -> Python:
    """A launch asks several times, so a Python that has torch is remembered."""
    key = (python, environ.get("PYTHONPATH"))
    if key in _WITH_TORCH:
        return _WITH_TORCH[key]
    answer = Python.parse(_output([python, "-B", "-c", ASK_PYTHON], environ))
    if answer.torch:
        _WITH_TORCH[key] = answer
    return answer


def of_mpi(environ: Mapping[str, str]) -> dict[str, str]:
    mpirun = shutil.which("mpirun", path=environ.get("PATH"))
    return _known(mpi=parse_mpi(_output([mpirun, "--version"], environ)) if mpirun else "")


def parse_mpi(said: str) -> str:
    forms = (
        ("Open MPI", r"\((?:Open MPI|OpenRTE)\) (\S+)"),
        ("Intel MPI", r"Intel\(R\) MPI Library.*Version (\S+)"),
        ("MPICH", r"HYDRA build details:\s+Version:\s+(\S+)"),
    )
    for name, pattern in forms:
        match = re.search(pattern, said)
        if match:
            return f"{name} {match.group(1)}"
    return ""


def _nccl(python_path: Sequence[str], environ: Mapping[str, str]) -> str:
    """The wheel that torch's own wheel loads, else the first library on the loader's path."""
    prefix = [f"{environ['CONDA_PREFIX']}/lib"] if "CONDA_PREFIX" in environ else []
    libraries = [*prefix, *filter(None, environ.get("LD_LIBRARY_PATH", "").split(":")), *_SYSTEM_LIBRARIES]
    patterns = [f"{glob.escape(folder)}/nvidia_nccl_cu*.dist-info" for folder in python_path]
    patterns += [f"{glob.escape(folder)}/libnccl.so.*.*.*" for folder in libraries]
    for pattern in patterns:
        for path in sorted(glob.glob(pattern)):
            match = re.search(r"[0-9]+\.[0-9]+\.[0-9]+", os.path.basename(path))
            if match:
                return match.group()
    return ""


def _assigned(name: str, source: str) -> str:
    match = re.search(rf"""^{name}\s*(?::[^=\n]*)?=\s*['"]([^'"\n]*)""", source, re.MULTILINE)
    return match.group(1) if match else ""


def _known(**versions: str) -> dict[str, str]:
    return {name: version for name, version in versions.items() if version}


def _output(argv: Sequence[str], environ: Mapping[str, str]) -> str:
    with contextlib.suppress(Refusal):
        return printed_by(call(argv, environ, _TIMEOUT))
    return ""
