"""Prints each Xid error of the GPUs whose UUIDs are its arguments, as the UUID and the number.

NVML gives them to any user. It runs as a process of its own, since a call into a sick driver may never return.
"""

# A program of its own, which has no AnsibleModule to print or exit through.
# pylint: disable=ansible-bad-function

from __future__ import annotations

import contextlib
import ctypes
import os
import sys

_XID_EVENTS, _TIMEOUT = 0x8, 10


class _Event(ctypes.Structure):
    _fields_ = (
        ("device", ctypes.c_void_p),
        ("type", ctypes.c_ulonglong),
        ("data", ctypes.c_ulonglong),
        ("instances", ctypes.c_uint * 2),
    )


def main() -> None:
    keeper, nvml = os.getppid(), ctypes.CDLL("libnvidia-ml.so.1")
    events, event, uuids = ctypes.c_void_p(), _Event(), {}
    if nvml.nvmlInit_v2() or nvml.nvmlEventSetCreate(ctypes.byref(events)):
        return
    for uuid in sys.argv[1:]:
        device = ctypes.c_void_p()
        if not nvml.nvmlDeviceGetHandleByUUID(uuid.encode(), ctypes.byref(device)):
            nvml.nvmlDeviceRegisterEvents(device, ctypes.c_ulonglong(_XID_EVENTS), events)
            uuids[device.value] = uuid
    while uuids and os.getppid() == keeper:
        status = nvml.nvmlEventSetWait_v2(events, ctypes.byref(event), 2000)
        if status not in (0, _TIMEOUT):
            return
        if not status and event.device in uuids:
            print(uuids[event.device], event.data, flush=True)


if __name__ == "__main__":
    with contextlib.suppress(OSError, AttributeError):
        main()
