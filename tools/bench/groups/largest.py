"""The `scale` group on 128 nodes. One round takes minutes, so run it with REPEATS=1."""

from tools.bench.bench import Bench
from tools.bench.groups import scale
from tools.bench.table import Table


def measure(bench: Bench) -> Table:
    return scale.measure(bench, (128,))
