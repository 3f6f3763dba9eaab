"""Print what torch and numpy are like in this rank, after work in their thread pools, a loader and an all-reduce.

With --stay, the ranks of the first attempt then wait to be killed.
"""

import json
import os
import random
import signal
import sys

import numpy as np
import torch
import torch.distributed as dist

drawn = [random.random(), np.random.rand(), torch.rand(1, dtype=torch.float64).item()]
dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
report = {
    "drawn": drawn,
    "is_fork": "muster.train shim" in open(f"/proc/{os.getppid()}/cmdline").read(),  # noqa: SIM115
    "state": {
        "sum": total.item(),
        "threads": [torch.get_num_threads(), torch.get_num_interop_threads()],
        "product": (torch.ones(300, 300) @ torch.ones(300, 300)).sum().item(),
        "loaded": [batch.item() for batch in torch.utils.data.DataLoader(range(3), num_workers=1)],
        "argv": sys.argv,
        "path": sys.path,
        "env": {name: value for name, value in os.environ.items() if name not in ("MASTER_PORT", "MUSTER_ATTEMPT")},
    },
}
print("report", json.dumps(report))
dist.barrier()
if "--stay" in sys.argv and os.environ["MUSTER_ATTEMPT"] == "1":
    signal.pause()
dist.destroy_process_group()
