"""Run by the job's own Python: which folders of the source must lead its path, for it to import the shipped code?

It gets the source and a list of candidates, and prints its answer. It imports nothing of the job's.
"""

# A program of its own, which has no AnsibleModule to print or exit through.
# pylint: disable=ansible-bad-function

from __future__ import annotations

import sys

sys.path[:] = filter(None, sys.path)  # so that no file in the working directory stands in for these modules

import glob  # noqa: E402
import importlib.util  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402


class Candidate:
    """A package or module at `place` in one of the source's projects. `project` is that one's name, if it has any."""

    def __init__(self, source: str, folder: str, place: str, project: str) -> None:
        self.root = os.path.normpath(os.path.join(folder, os.path.dirname(place)))
        self.shipped = os.path.normpath(os.path.join(source, folder, place))
        self.name = os.path.splitext(os.path.basename(place))[0]
        found = self.found()
        # A project that the source only carries along may well be installed on purpose, in another version.
        copies = [
            each for each in found if _is_in_clone(each, place, project) or (not folder and _is_of(each, project))
        ]
        if _is_namespace(self.shipped) and not all(
            map(_is_namespace, copies)
        ):  # it cannot come first, as `tools/` cannot
            copies = []
        self.other = next((each for each in copies if each != self.shipped), "")
        """A copy that Python imports in place of the shipped one."""
        is_meant = bool(project) and (place.startswith("src/") or self.name.lower() == project)
        self.is_wanted = bool(copies) or (is_meant and not found)
        self.hides = not copies and any(map(_is_installed, found)) and not _is_namespace(self.shipped)
        """With its root on the path, it would take the place of somebody else's module."""

    def found(self) -> list[str]:
        """Where the module, or each part of the package, would be imported from."""
        try:
            spec = importlib.util.find_spec(self.name)
        except (ImportError, ValueError):
            return []
        places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
        return [os.path.realpath(each) for each in places if os.path.exists(each)]

    def lacks_compiled_parts(self) -> bool:
        return bool(self.other and _files(self.other, ".so") - _files(self.shipped, ".so"))

    def is_built(self) -> bool:
        """Whether the other copy is a build of this very code, and has files that only a build makes."""
        modules = _files(self.shipped, ".py")
        is_generated = _is_installed(self.other) and _files(self.other, ".py") - modules
        if not (is_generated or self.lacks_compiled_parts()):
            return False
        return all(_content(self.shipped + each) == _content(self.other + each) for each in modules)


def _is_namespace(path: str) -> bool:
    return os.path.isdir(path) and not os.path.exists(f"{path}/__init__.py")


def _is_installed(path: str) -> bool:
    standard = os.path.realpath(os.path.dirname(os.__file__))
    return "/site-packages/" in path or "/dist-packages/" in path or path.startswith(f"{standard}/")


def _is_in_clone(path: str, place: str, project: str) -> bool:
    """Other projects have a `tests` or a `utils` too. Their files do not have this project's name."""
    if _is_installed(path) or not path.endswith(f"/{place}"):
        return False
    top = path[: -len(place)]
    stated = b" ".join(_content(top + name) or b"" for name in ("pyproject.toml", "setup.py", "setup.cfg"))
    return not stated or project.encode() in stated.lower().replace(b"-", b"_").replace(b".", b"_")


def _is_of(path: str, project: str) -> bool:
    """Whether an installer has noted that the project brought this package."""
    site, name = os.path.split(path)
    records = glob.glob(f"{glob.escape(site)}/*.dist-info/RECORD") if project else []
    own = [each for each in records if each[len(site) + 1 :].lower().startswith(f"{project}-")]
    starts = (os.fsencode(f"{name}/"), os.fsencode(f"{name},"))
    return any(line.startswith(starts) for each in own for line in (_content(each) or b"").splitlines())


def _files(package: str, ending: str) -> set[str]:
    walked = ((parent[len(package) :], files) for parent, _folders, files in os.walk(package))
    return {f"{inside}/{name}" for inside, files in walked for name in files if name.endswith(ending)}


def _content(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def main(source: str, given: list[list[str]]) -> dict[str, object]:
    source = os.path.realpath(source)
    candidates = [Candidate(source, *each) for each in given]
    kept = {each.root for each in candidates if each.is_built()}
    crowded = {each.root for each in candidates if each.hides}
    wanted = [each for each in candidates if each.is_wanted and not each.is_built()]
    first = [each for each in wanted if each.other or each.root not in kept | crowded]
    roots = list(dict.fromkeys(each.root for each in first))
    sys.path[:0] = [os.path.join(source, root) for root in roots]
    # An import hook may still have the first word.
    stale = [each for each in first if each.other and (each.lacks_compiled_parts() or each.shipped not in each.found())]
    return {
        "roots": roots,
        "inherited": os.environ.get("PYTHONPATH", ""),
        "stale": {each.name: each.other for each in stale},
    }


if __name__ == "__main__":
    sys.stdout.write(f"\n{sys.argv[1]}{json.dumps(main(sys.argv[2], json.loads(sys.argv[3])))}\n")
