"""What watching costs: the processor time of the probe's thread and of the keeper, and the delay of a training step.

Two runs of one program differ by several percent. So the delay is measured inside a run, in which the probe is held
still for every other block of steps. The run without a probe shows the noise that is left.
"""

from functools import partial

from tools.bench.bench import Bench
from tools.bench.table import Table, by_size

_TRAIN = """
import json, os, statistics, sys, threading, time, torch, torch.distributed as dist
probe = sys.modules.get("_muster_probe")
thread = sorted(map(int, os.listdir("/proc/self/task")))[1] if probe else None
keeper = open(f"/proc/{os.getppid()}/stat").read().rpartition(")")[2].split()[1]
def clocks():
    ticks = open(f"/proc/{keeper}/stat").read().rpartition(")")[2].split()[11:13]
    of_probe = int(open(f"/proc/self/task/{thread}/schedstat").read().split()[0]) / 1e9 if probe else 0
    return time.monotonic(), of_probe, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
def deep(levels, work):
    return deep(levels - 1, work) if levels else work()
def train(steps):
    began = time.monotonic()
    for _step in range(steps):
        deep(40, lambda: model(torch.ones(512, 512)).sum().backward())
    return time.monotonic() - began
torch.set_num_threads(1)
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(512, 512))
train(100)
before = clocks()
train(1000)
used = [end - start for start, end in zip(before, clocks())]
gate, ratios = threading.Lock(), []
if probe:
    quietly = probe.Probe._quietly
    def gated(*call):
        with gate:
            quietly(*call)
    probe.Probe._quietly = staticmethod(gated)
for _pair in range(80):
    watched = train(15)
    with gate:
        ratios.append(watched / train(15))
print("used", json.dumps([*used, statistics.median(ratios)]))
"""


def _sample(bench: Bench, *, watch: bool) -> dict[str, float]:
    with bench.job(2, job_launcher="direct", job_watch_ranks=watch) as job:
        job.launch(["python", "-c", _TRAIN]).succeeds()
        job.nodes[0].run('until grep -q "used \\|Error" "$1"; do sleep 1; done', f"{job.folder(job.nodes[0])}/node.log")
        wall, probe, keeper, ratio = map(float, job.log(job.nodes[0]).split("used [")[1].split("]")[0].split(","))
    return {
        "The probe's thread, % of a core": 100 * probe / wall,
        "The master's keeper, % of a core": 100 * keeper / wall,
        "Steps take longer than with the probe held still, %": 100 * (ratio - 1),
    }


def measure(bench: Bench) -> Table:
    contenders = {name: partial(_sample, bench, watch=watch) for name, watch in {"Off": False, "On": True}.items()}
    return by_size("`job_watch_ranks` in a busy DDP job on two nodes", bench.compare(contenders))
