"""An operation is a dataclass that the controller fills in and a node performs."""

from __future__ import annotations

import importlib
import json
import select
import signal
import typing
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, Mapping, TypeVar

from .._job.codec import decode, encode
from .._job.folder import JobFolder
from .._job.model import Refusal, refusal_for
from .._job.source import SourceNeededError
from .._node.code import NODE_CODE

R = TypeVar("R")
_LINGER_SECONDS = 60


class Operation(ABC, Generic[R]):
    @property
    def lasts(self) -> float | None:
        """How long it may wait or work, beyond a look at the job's files. None where that depends on the data."""
        return None

    @abstractmethod
    def perform(self) -> R:
        """Runs on the node. Raises Refusal for what the user can put right."""

    def request(self) -> dict[str, Any]:
        module = type(self).__module__.rpartition("._operations.")[2]
        return {"module": module, "class": type(self).__name__, "fields": encode(self)}

    def read_reply(self, data: Any) -> R:
        reply: R = decode(typing.get_type_hints(self.perform)["return"], data)
        return reply


@dataclass(frozen=True)
class Target:
    """One job on one host."""

    name: str
    host: str
    state_dir: str = ""

    @property
    def folder(self) -> JobFolder:
        return JobFolder.locate(self.name, self.host, self.state_dir)


def serve(code: Mapping[str, bytes | memoryview], request: Mapping[str, Any]) -> str:
    NODE_CODE.update(code)
    if request.get("seconds"):  # the controller has given up by then, and the signal also ends a wait for NFS
        signal.alarm(int(request["seconds"]) + _LINGER_SECONDS)
    try:
        kind = getattr(importlib.import_module(f".{request['module']}", __package__), request["class"])
        return json.dumps({"reply": encode(decode(kind, request["fields"]).perform())})
    except Refusal as refusal:
        return json.dumps({"cause": encode(refusal.cause)})
    except SourceNeededError as needed:
        return json.dumps({"held": needed.held})
    except OSError as error:
        return json.dumps({"cause": encode(refusal_for(error).cause)})


def controller_left() -> bool:
    """Whether the reply would find no reader."""
    poll = select.poll()
    poll.register(1, select.POLLERR)
    return bool(poll.poll(0))
