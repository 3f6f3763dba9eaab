"""Prints where the kernel runs this process and keeps its memory."""

import json
import os
import re
from pathlib import Path

ballast = b"x" * (16 << 20)
maps = [line for line in Path("/proc/self/numa_maps").read_text().splitlines() if re.search(r"anon=\d{4}", line)]
placement = {
    "cores": sorted(os.sched_getaffinity(0)),
    "pages_on": sorted({int(node) for line in maps for node in re.findall(r" N(\d)=", line)}),
    "policy": maps[0].split()[1],
    "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
}
print(json.dumps(placement))
