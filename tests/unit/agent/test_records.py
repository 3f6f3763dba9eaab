"""The real files of a job that lost a node, shrank, grew again and succeeded. Every release must read them."""

from pathlib import Path

from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._operations.base import Target
from ansible_collections.muster.train.plugins.module_utils._operations.look import Look

STATE = Path(__file__).resolve().parents[2] / "fixtures/format-1-self-healed"


def test_they_open_whole():
    (job_folder,) = (STATE / "jobs").iterdir()
    job = merge([Look(Target(job_folder.name, f"node{number}", str(STATE))).perform() for number in (1, 2, 3, 4)])

    assert [past.state.value for past in job.history] == ["lost", "stopped", "succeeded"]
    assert (job.record.launch.hosts, job.record.launch.self_heals) == (("node1", "node3", "node4", "node2"), 2)
    assert {host: each.launch for host, each in job.standbys.items()} == dict.fromkeys(job.holders, job.record.launch)
