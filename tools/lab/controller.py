"""Running playbooks as a user would: from this work tree, with nothing set but an inventory and variables."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import psutil

from tools.lab.lab import ROOT
from tools.lab.warm_plays import PlayServer, WarmPlay


@dataclass(frozen=True)
class Usage:
    seconds: float
    processor_seconds: float
    megabytes: float
    """The most that any one of the play's processes had resident."""


class Play:
    """One run of ansible-playbook, or of the command."""

    def __init__(
        self,
        argv: list[str],
        folder: Path,
        environment: Mapping[str, str],
        workdir: Path,
        server: PlayServer | None = None,
    ) -> None:
        self._folder, self._began = folder, time.monotonic()
        self._process: WarmPlay | subprocess.Popen[bytes]
        with (folder / "output").open("w") as output:
            if server:
                self._process = WarmPlay(server, argv, environment, folder / "output")
                return
            self._process = subprocess.Popen(
                argv,
                cwd=workdir,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def rc(self) -> int | None:
        return self._process.poll()

    @property
    def output(self) -> str:
        return (self._folder / "output").read_text(errors="replace")

    @property
    def result(self) -> Any:
        """What was written to job_result_file."""
        return json.loads((self._folder / "result.json").read_text())

    @property
    def changed(self) -> bool:
        recap = self.output.rsplit("PLAY RECAP", 1)[1]
        return recap.count("changed=") != recap.count("changed=0 ")

    def wait(self, seconds: float = 180) -> Self:
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            self.kill()
            raise TimeoutError(f"The play still ran after {seconds} s:\n{self.output}") from None
        return self

    def usage(self) -> Usage:
        """Wait for the play's end, and say what it cost the controller."""
        _pid, status, usage = os.wait4(self._process.pid, 0)
        self._process.returncode = os.waitstatus_to_exitcode(status)
        return Usage(time.monotonic() - self._began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)

    def kill(self) -> None:
        """End the play as a cancel in AWX does."""
        if self.rc is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """As on a laptop that sleeps."""
        with contextlib.ExitStack() as thaw:
            # Not by process group: from 2.19 on, each of Ansible's workers has a session of its own.
            running = [psutil.Process(self._process.pid)]
            while running:
                process = running.pop()
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
                    thaw.callback(_resume, process)
                    running += process.children()
            yield

    def succeeds(self, *saying: str) -> Self:
        """Assert that the play ends green, with each of these texts in its output."""
        assert self.wait().rc == 0, f"The play failed:\n{self.output}"
        return self._says(saying)

    def fails(self, *saying: str) -> Self:
        assert self.wait().rc != 0, f"The play should have failed:\n{self.output}"
        return self._says(saying)

    def _says(self, texts: Sequence[str]) -> Self:
        missing = [text for text in texts if text not in self.output]
        assert not missing, f"The play did not say {missing}:\n{self.output}"
        return self


def _resume(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        process.resume()


class Controller:
    """A user's machine, with SSH connections of its own."""

    warms_up = False
    """Whether plays with the usual environment and folder are `warm_plays`. Never for a measurement."""
    _server: ClassVar[PlayServer | None] = None

    def __init__(self, inventory: str) -> None:
        # In /tmp and briefly named, because a socket's path has 108 bytes at most.
        self._scratch = tempfile.TemporaryDirectory(prefix="muster-", dir="/tmp")
        self.folder = Path(self._scratch.name)
        self.inventory = self.folder / "inventory.yml"
        self.inventory.write_text(inventory)
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "MOLECULE_"))},
            "ANSIBLE_SSH_CONTROL_PATH_DIR": str(self.folder / "ssh"),
            "ANSIBLE_NOCOLOR": "true",
            "LC_ALL": "C.UTF-8",
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        self.workdir = ROOT
        self._usual = dict(self.environment), self.workdir
        self._plays: list[Play] = []

    def start(self, playbook: str | Path, options: Sequence[str], variables: Mapping[str, Any]) -> Play:
        """Start one of the collection's playbooks, by name, or any other, by path or full name."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        extra = folder / "variables.json"
        extra.write_text(json.dumps({"job_result_file": str(folder / "result.json"), **variables}, ensure_ascii=False))
        path = playbook if "." in str(playbook) else f"playbooks/{playbook}.yml"
        argv = ["ansible-playbook", str(path), "-i", str(self.inventory), "-e", f"@{extra}", *options]
        return self.watch(Play(argv, folder, self.environment, self.workdir, self._warm()))

    def _warm(self) -> PlayServer | None:
        if not (self.warms_up and self._usual == (self.environment, self.workdir)):
            return None
        Controller._server = Controller._server or PlayServer(*self._usual)
        return Controller._server

    def watch(self, play: Play) -> Play:
        """It ends when the controller hangs up."""
        self._plays.append(play)
        return play

    def hang_up(self) -> None:
        """Close the lid: end every play and every kept SSH connection."""
        for play in self._plays:
            play.kill()
        for socket in self.folder.glob("ssh/*"):
            subprocess.run(["ssh", "-O", "exit", "-S", socket, "localhost"], capture_output=True, check=False)

    def close(self) -> None:
        self.hang_up()
        self._scratch.cleanup()
