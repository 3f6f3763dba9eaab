"""From records and logs on disk, through the nodes' digests, to the page."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.checkpoint import Checkpoint, CheckpointStatus
from ansible_collections.muster.train.plugins.module_utils._job.health import Health, Watched
from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._job.model import (
    Cause,
    Kind,
    Launch,
    Member,
    NodeStatus,
    Outcome,
    State,
)
from ansible_collections.muster.train.plugins.module_utils._job.record import Invocation, Machine, Record
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._job.steps import Steps
from ansible_collections.muster.train.plugins.module_utils._node.metrics import LOSS
from ansible_collections.muster.train.plugins.module_utils._operations.base import Target
from ansible_collections.muster.train.plugins.module_utils._operations.digest import Digest
from ansible_collections.muster.train.plugins.module_utils._trials.score import Series, Trial
from ansible_collections.muster.train.plugins.plugin_utils._report import attempts, page, timeline
from ansible_collections.muster.train.plugins.plugin_utils._report.privacy import Redactor

START = 1_700_000_000


class Cluster:
    def __init__(self, folder):
        self._folder = str(folder)
        self.hosts = ["a", "b"]

    def attempt(self, number, times, cause=None, log="", launch=("one", "one"), **fields):
        """`times` are those of its creation, its start and its end."""
        created, started, ended = (START + time for time in times)
        members = tuple(Member(host, "127.0.0.1", "lo", 1) for host in self.hosts)
        state = State.FAILED if cause else State.SUCCEEDED
        for rank, host in enumerate(self.hosts):
            folder = Target("job", host, self._folder).folder
            record = Record(
                *(1, number, Launch(*launch, "ada", 1, members, 1, 2), Settings("job"), Machine("", "")),
                *(NodeStatus(host, rank, state, log=folder.node_log(number)), created, state),
                outcome=Outcome(state, cause),
                started_at=started,
                ended_at=ended,
            )
            Path(folder.attempt_dir(number)).mkdir(parents=True)
            Path(folder.record_path(number)).write_text(replace(record, **fields).dumps())
            for path in (folder.node_log(number), folder.rank_log(number, rank)):
                Path(path).write_text(log)

    def ask(self):
        replies = {host: Digest(Target("job", host, self._folder), LOSS).perform() for host in self.hosts}
        return [each.view for each in replies.values()], {host: each.digested for host, each in replies.items()}

    def summaries(self):
        views, digests = self.ask()
        return attempts.summarise(merge(views), digests)

    def page(self):
        views, digests = self.ask()
        return page.render(merge(views), views, digests, LOSS, ()).decode()


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path)


def crash(summary="rank 1 exited with 1"):
    return Cause(Kind.EXIT, summary, "b", 1)


def test_restarts_heals_and_launches_are_told_apart_and_the_pauses_count_against_the_share(cluster):
    cluster.attempt(1, (0, 10, 40), crash())
    cluster.attempt(2, (40, 45, 65), crash())
    cluster.attempt(3, (100, 105, 155), crash(), launch=("two", "one"))
    cluster.attempt(4, (160, 170, 200), launch=("three", "three"))
    summaries = cluster.summaries()
    assert [summary.began_by for summary in summaries] == ["launch", "restart", "heal", "launch"]
    assert attempts.running_share(summaries) == (30 + 20 + 50 + 30) / 200


def test_a_failure_comes_first_and_shows_the_log_of_the_rank_at_fault(cluster):
    cluster.attempt(1, (0, 1, 2), crash(), log="last words\n")
    html = cluster.page()
    assert html.index("b: rank 1 exited with 1") < html.index('id="timeline"')
    assert re.search(r"b:\S+/b/attempt-1/rank-1.log.*last words", html, re.DOTALL)


def test_a_damaged_record_costs_only_its_own_bar(cluster, tmp_path):
    cluster.attempt(1, (0, 1, 2), crash())
    cluster.attempt(2, (2, 3, 4))
    (tmp_path / "jobs/job/a/attempt-1/record.json").write_text("{")
    assert [list(summary.runs) for summary in cluster.summaries()] == [["b"], ["a", "b"]]


def test_many_attempts_with_the_longest_escapes_stay_under_two_megabytes(cluster):
    noise, losses = '"' * 500, "".join(f"step {step} loss {step % 7}\n" for step in range(20))
    for number in range(1, 251):
        cluster.attempt(number, (number, number + 0.1, number + 1), crash(noise * 4), losses + f"{noise}\n" * 40)
    words = Invocation(tuple((f"{number}{noise * 20}",) for number in range(50)), (noise * 2000,))
    cluster.attempt(251, (251, 252, 253), invocation=words)
    html = cluster.page()
    assert len(html.encode()) < 2_000_000
    assert "older ones left out" in html
    assert html.count("<polyline") == 199


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Bearer given-again", "Bearer ********"),
        ("logged in as in-job-env", "logged in as ********"),
        ("export HF_TOKEN='a b'; x", "export HF_TOKEN=********; x"),
        ("train.py --wandb-api-key abc --max-tokens 9", "train.py --wandb-api-key ******** --max-tokens 9"),
        ("git clone https://ada:pw@localhost/x", "git clone https://ada:********@localhost/x"),
        ("MAX_TOKENS=4096 token budget 5", "MAX_TOKENS=4096 token budget 5"),
    ],
)
def test_what_looks_like_a_secret_is_masked_too(text, shown):
    settings = Settings("job", env={"WANDB_API_KEY": "in-job-env", "MAX_TOKENS": "4096"})
    assert Redactor(["given-again"], [settings])(text) == shown


def test_trials_show_their_times_their_score_and_the_log_of_one_that_failed(cluster, tmp_path):
    (tmp_path / "trial.log").write_text("out of luck\n")
    failed = Trial(State.FAILED, log=str(tmp_path / "trial.log"), reason="it exited with 3")
    series = Series("ssd", "a", (Trial(State.SUCCEEDED, 10), failed, Trial(State.SUCCEEDED, 40)))
    cluster.attempt(1, (0, 1, 60), settings=Settings("job", workload="trials"), extra=series.as_result())
    html = cluster.page()
    assert re.search(r'Score</dt><dd class="figure">40.000 s.*10.000 s.*width:25.0%.*exited with 3', html, re.DOTALL)
    assert re.search(r"<details open>\s*<summary>Trial 2 .*out of luck", html, re.DOTALL)


def test_a_node_whose_clock_is_ahead_does_not_lengthen_the_attempt(cluster):
    cluster.attempt(1, (0, 10, 110))
    views, digests = cluster.ask()
    ahead = digests["b"].shifted(3600)

    assert attempts.wall_seconds(attempts.summarise(merge(views), {**digests, "b": ahead})) == 3710
    assert attempts.wall_seconds(attempts.summarise(merge(views), {**digests, "b": ahead.shifted(-3600)})) == 110


@pytest.mark.parametrize("has_record", [True, False])
def test_a_lost_node_is_drawn_as_running_until_it_was_last_heard_from(cluster, tmp_path, has_record):
    cluster.attempt(1, (0, 10, 100), Cause(Kind.LOST, "the node was silent", "b"), lost_at=START + 40)
    if not has_record:
        (tmp_path / "jobs/job/b/attempt-1/record.json").unlink()
    lane = timeline.draw(cluster.summaries(), cluster.hosts, 9).lanes["b"]
    assert [(bar.look, bar.left, bar.width) for bar in lane] == [
        ("pending", 0, 10),
        ("running", 10, 30),
        ("failed", 40, 60),
    ]


def test_the_page_shows_the_checkpoint_each_attempts_steps_and_a_restart_that_has_not_resumed(cluster):
    saved = Checkpoint("/out/<b>", 1200, START, ("a",), "file")
    watched = Watched(Health(), {"training": 5}, steps=Steps("c", 1, 1234))
    cluster.attempt(1, (0, 1, 2), crash(), watched=watched)
    cluster.attempt(2, (2, 3, 4), watched=watched, checkpoints=CheckpointStatus(saved, saved))
    html = cluster.page()
    for words in (">1,200<", "Checkpoint: /out/&lt;b&gt;, step 1200", "<td>1-1234</td>", "job_resume_args"):
        assert words in html
