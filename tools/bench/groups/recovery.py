"""From a rank's death to the gang's teardown, and to the next attempt's first all-reduce."""

from functools import partial

from tools.bench.bench import Bench, Contender
from tools.bench.death import recover
from tools.bench.launchers import BASELINE, first_all_reduce, parallel_ssh
from tools.bench.table import Table, against_first


def measure(bench: Bench) -> Table:
    contenders: dict[str, Contender] = {
        f"{BASELINE}: command to all-reduce": partial(first_all_reduce, bench, parallel_ssh(bench)),
        "torchrun": partial(recover, bench, job_launcher="torchrun"),
        "`direct`": partial(recover, bench, job_launcher="direct"),
    }
    return against_first("Recovery from a killed rank on four nodes", "Seconds", bench.compare(contenders))
