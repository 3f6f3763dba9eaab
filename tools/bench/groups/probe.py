"""What watching costs: the processor time of the probe's thread, of the keeper, and of a training step."""

from functools import partial

from tools.bench.bench import Bench
from tools.bench.table import Table, by_size

_TRAIN = """
import json, os, time, torch, torch.distributed as dist
def used(path):
    return int(open(f"{path}/schedstat").read().split()[0]) / 1e9
def deep(levels, work):
    return deep(levels - 1, work) if levels else work()
threads = sorted(map(int, os.listdir("/proc/self/task")))
probe = f"/proc/self/task/{threads[1]}" if "_muster_probe" in __import__("sys").modules else None
keeper = open(f"/proc/{os.getppid()}/stat").read().rpartition(")")[2].split()[1]
def of_keeper():
    ticks = open(f"/proc/{keeper}/stat").read().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
torch.set_num_threads(1)
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(512, 512))
def read():
    return time.monotonic(), used(probe) if probe else 0, of_keeper(), time.thread_time()
for step in range(1600):
    before = read() if step == 100 else before if step else None
    deep(40, lambda: model(torch.ones(512, 512)).sum().backward())
print("used", json.dumps([end - start for start, end in zip(before, read())]))
"""


def _sample(bench: Bench, *, watch: bool) -> dict[str, float]:
    with bench.job(2, job_launcher="direct", job_watch_ranks=watch) as job:
        job.launch(["python", "-c", _TRAIN]).succeeds()
        job.nodes[0].run('until grep -q "used \\|Error" "$1"; do sleep 1; done', f"{job.folder(job.nodes[0])}/node.log")
        wall, probe, keeper, main = map(float, job.log(job.nodes[0]).split("used [")[1].split("]")[0].split(","))
    return {
        "The probe's thread, % of a core": 100 * probe / wall,
        "The master's keeper, % of a core": 100 * keeper / wall,
        "The main thread's processor time for a step, ms": main / 1.5,
        "Steps a second": 1500 / wall,
    }


def measure(bench: Bench) -> Table:
    contenders = {name: partial(_sample, bench, watch=watch) for name, watch in {"Off": False, "On": True}.items()}
    return by_size("`job_watch_ranks` in a busy DDP job on two nodes", bench.compare(contenders))
