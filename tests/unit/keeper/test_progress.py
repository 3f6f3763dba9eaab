"""From the ranks' output, through real keepers, to the records, the log and the alerts."""

import json
import os
from dataclasses import replace
from pathlib import Path

from ansible_collections.muster.train.plugins.module_utils._job.checkpoint import Checkpoint, CheckpointStatus
from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._keeper.news import News
from ansible_collections.muster.train.plugins.module_utils._node.records import recorded_view
from ansible_collections.muster.train.plugins.module_utils._operations.look import with_progress
from tools.lab.waiting import until


def train(cluster, node, attempt, steps):
    for step in steps:
        os.write(node.ranks[attempt].output, b"iter %d: loss 2.5\n" % step)
        logs = node.keeper._attempt.logs
        ticket = logs.catch_up()
        until(lambda logs=logs, ticket=ticket: logs.has_read(ticket))
        cluster.pass_time(0.5)


def status(*nodes):
    for node in nodes:
        node.loop.await_records()
    return merge([with_progress(recorded_view(node.folder, node.host)) for node in nodes]).as_result()


def spans(result):
    return [(each["first_step"], each["last_step"]) for each in result["history"]]


def test_alerts_and_status_agree_on_steps_and_goodput_also_when_the_master_dies(cluster, tmp_path):
    alerts = tmp_path / "alerts"
    master, worker = cluster.start(max_restarts=1, on_event=("sh", "-c", f"cat >> {alerts}"))
    cluster.await_run(1)
    train(cluster, master, 1, range(11))
    worker.ranks[1].exit(1)
    cluster.await_run(2)
    train(cluster, master, 2, range(6, 15))
    master.loop.frozen = True
    assert cluster.pass_time(30, lambda: worker.ended) is not None

    restart, end = map(json.loads, alerts.read_text().splitlines())
    assert (spans(restart), restart["progress"]["step"], restart["progress"]["loss"]) == ([(0, 10)], 10, 2.5)
    assert (spans(end), end["progress"]["step"]) == ([(0, 10), (6, 14)], 14)
    assert 4 <= end["time_spent"]["redone"] <= 6
    seen = status(worker)
    assert (spans(seen), seen["time_spent"], seen["goodput"]) == (spans(end), end["time_spent"], end["goodput"])
    assert 6 < worker.record().ended_at - worker.record().lost_at < 12
    assert not Path(master.record().node.log).read_text().count("[muster]")


def test_each_new_checkpoint_is_one_event_if_the_user_asks_for_them(cluster):
    (node,) = cluster.start(1, options={"job_on_event_checkpoint": True})
    cluster.await_run(1)
    given, record, news = Checkpoint("/out/a", 1, 10, ("n0",), "file", "output/a"), node.record(), News()
    rewritten = replace(given, time=20)
    seen = [given, rewritten, replace(rewritten, hosts=("n0", "n1")), replace(rewritten, name="output/b")]
    records = [replace(record, checkpoints=CheckpointStatus(each, given)) for each in seen]
    assert [news.events(each) for each in records] == [[], ["checkpoint"], [], ["checkpoint"]]
    assert News().events(replace(records[1], settings=replace(record.settings, options={}))) == []
