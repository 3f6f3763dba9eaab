"""Debian's Chromium, headless, driven over the DevTools pipe."""

import base64
import contextlib
import itertools
import json
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_OPTIONS = (
    *("--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-dev-shm-usage", "--hide-scrollbars"),
    "--no-sandbox",  # it refuses to start as root otherwise
    *("--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"),
)


class Browser:
    def __init__(self, pipe: socket.socket) -> None:
        self._pipe, self._unread, self._numbers = pipe, b"", itertools.count(1)
        self._events: list[Any] = []
        self._session: dict[str, str] = {}
        target = self._call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self._call("Target.attachToTarget", targetId=target, flatten=True)
        self._call("Page.enable")
        self._call("Network.enable")
        # So that a page which is safe only by its policy does not pass.
        self._call("Page.setBypassCSP", enabled=True)

    def open(self, page: Path, *, scheme: str = "light", width: int = 1100) -> None:
        self._call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self._events.clear()
        self._call("Page.navigate", url=page.as_uri())
        while not any(event.get("method") == "Page.loadEventFired" for event in self._events):
            self._events.append(self._receive())

    @property
    def requests(self) -> list[str]:
        """All that the open page has asked for, itself included."""
        sent = (event for event in self._events if event.get("method") == "Network.requestWillBeSent")
        return [event["params"]["request"]["url"] for event in sent]

    def evaluate(self, expression: str) -> Any:
        reply = self._call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        return list(self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)"))

    def screenshot(self, path: Path, height: int | None = None) -> None:
        width, whole = self.evaluate("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height or whole, "scale": 1}
        picture = self._call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(picture["data"]))

    def _call(self, method: str, **params: Any) -> Any:
        number = next(self._numbers)
        self._pipe.sendall(json.dumps({"id": number, "method": method, "params": params, **self._session}).encode())
        self._pipe.sendall(b"\0")
        while (message := self._receive()).get("id") != number:
            self._events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _receive(self) -> Any:
        while b"\0" not in self._unread:
            data = self._pipe.recv(1 << 20)
            assert data, "Chromium has ended. Is it installed? See requirements-apt.txt."
            self._unread += data
        message, _end, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    ours, theirs = socket.socketpair()
    ours.settimeout(120)
    with ours, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Chromium reads descriptor 3 and writes to 4.
        argv = ["bash", "-c", 'exec chromium "$@" 3<&0 4<&0 </dev/null', "bash", f"--user-data-dir={profile}"]
        with theirs:
            process = subprocess.Popen([*argv, *_OPTIONS], stdin=theirs.fileno(), start_new_session=True)
        try:
            yield Browser(ours)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
