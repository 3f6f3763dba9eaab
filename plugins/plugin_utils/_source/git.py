"""What git says about a folder: which files it tracks and ignores, and whether they differ from the commit."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ...module_utils._job.model import Refusal, Revision

# Git sets these for its hooks. They would name the hook's repository, whichever folder is asked about.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


class Repository:
    """A work tree. Every path is absolute, and has no link among its folders."""

    def __init__(self, top: str) -> None:
        self.top = top
        self._tracked: set[str] = set()
        for file in self._ask("ls-files", "-z"):
            name = file
            while name and name not in self._tracked:
                self._tracked.add(name)
                name = name.rpartition("/")[0]

    @classmethod
    def at(cls, top: str) -> Repository | None:
        """None where git fails on a `.git` that has no index, since that tracks nothing."""
        try:
            return cls(top)
        except Refusal:
            if (
                os.path.isdir(f"{top}/.git")
                and os.access(f"{top}/.git", os.X_OK)
                and not Path(top, ".git/index").exists()
            ):
                return None
            raise

    def tracks(self, path: str) -> bool:
        """True for a file, a submodule, and a folder that holds one of them."""
        return self._name(path) in self._tracked

    def ignored(self, paths: Sequence[str]) -> set[str]:
        """Those that the ignore files name, tracked or not."""
        asked = {f"./{self._name(path)}": path for path in paths}
        named = self._ask("check-ignore", "--no-index", "--stdin", "-z", given=list(asked)) if asked else []
        return {asked[name] for name in named}

    def revision(self, paths: Sequence[str], *, has_more: bool) -> Revision | None:
        """`has_more` says that files are shipped which the commit lacks. None before the first commit."""
        options = ("--porcelain=v2", "-z", "--branch", "--untracked-files=no", "--ignore-submodules=untracked")
        lines = self._ask("--literal-pathspecs", "status", *options, "--", *paths)
        commit = next((line.split()[-1] for line in lines if line.startswith("# branch.oid ")), "")
        is_edited = any(not line.startswith("#") for line in lines)
        return Revision(commit, has_more or is_edited) if commit.isalnum() else None

    def _name(self, path: str) -> str:
        return path.removeprefix(self.top).lstrip("/")

    def _ask(self, *words: str, given: Sequence[str] = ()) -> list[str]:
        summary = f"job_source has files of the git repository {self.top}, and git cannot say which of them to ship"
        try:
            done = _git(self.top, words, given)
        except OSError as error:
            raise Refusal(f"{summary}: {error}", "Install git on the controller.") from None
        if done.returncode not in ((0, 1) if words[0] == "check-ignore" else (0,)):
            said = os.fsdecode(done.stderr).strip() or f"it exited with {done.returncode}"
            first, _newline, rest = said.partition("\n")
            raise Refusal(f"{summary}: {first}", "Make `git status` work there.", detail=rest)
        return os.fsdecode(done.stdout).split("\0")[:-1]


def top_of(folder: str) -> str | None:
    """The nearest folder that has a `.git`, from this one upwards."""
    return next((str(each) for each in (Path(folder), *Path(folder).parents) if os.path.exists(each / ".git")), None)


def global_ignore_file() -> Path:
    """Where the user names what git is to ignore everywhere."""
    with contextlib.suppress(OSError):  # git is not installed
        if named := _git("/", ("config", "-z", "--path", "core.excludesFile")).stdout:
            return Path(os.fsdecode(named[:-1]))
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")


def _git(top: str, words: Sequence[str], given: Sequence[str] = ()) -> subprocess.CompletedProcess[bytes]:
    """The ceiling keeps git from taking an outer repository for one that is damaged."""
    environ = {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}
    return subprocess.run(
        ["git", "--no-optional-locks", "-C", top, *words],
        input=os.fsencode("".join(f"{name}\0" for name in given)),
        capture_output=True,
        env={**environ, "GIT_CEILING_DIRECTORIES": os.path.dirname(top), "GIT_FLUSH": "0"},
        check=False,
    )
