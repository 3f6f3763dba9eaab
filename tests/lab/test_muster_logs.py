"""`muster logs`, `nodes` and `top`, from the installed wheel."""

import re

from tools.lab import puppets
from tools.lab.command import Command
from tools.lab.job import PROGRAMS
from tools.lab.waiting import until

BAR = r"""
import os, time
print("\033[31mred\033[0m \033]0;title\007 \033[2J")
for done in range(5):
    print(f"\r{done * 20:3}%|##| {done}/5 [00:01<00:02, 1it/s]", end="", flush=True)
print("\r", end="")
print(" 80%|##| 4/5 [00:01<00:02, 1it/s]\r", end="", flush=True)
while not os.path.exists(os.environ["MUSTER_OUTPUT"] + "/go"):
    time.sleep(0.05)
print("100%|##| 5/5 [00:01<00:00, 1it/s]\r100%|##| 5/5 [00:01<00:00, 1it/s]")
"""


def test_following_loses_and_repeats_no_line_across_a_restart_and_a_dropped_connection(make_job, command_for):
    job = make_job(2, job_launcher="direct", job_max_restarts=1)
    job.launch("puppet.py").succeeds()
    following = command_for(job).start("logs", "-f")
    until(lambda: "rank 0 is up" in following.output and "rank 1 is up" in following.output)

    worker = job.nodes[1]
    rule = "type filter hook input priority 0; tcp dport 22 reject with tcp reset;"
    worker.run("nft -f -", user="root", stdin=f"table inet lab_faults {{ chain input {{ {rule} }}; }}\n")
    puppets.tell(job, "*/* count 30000", "*/* meet", "1/1 exit 3")
    until(lambda: "node2: the connection is lost" in following.output)
    job.await_log("line 30000 of", attempt=2)
    worker.restore()
    until(lambda: "node2: connected again" in following.output)
    puppets.tell(job, "2/* say the end", "2/* exit 0")

    output = following.succeeds("--- attempt 2, after node2: rank 1 exited with 3", "has succeeded").output
    for rank in (0, 1):
        seen = re.findall(rf"(?m)^\[rank {rank}\] line (\d+) of rank {rank} in attempt (\d)\.$", output)
        assert seen == [(str(number), attempt) for attempt in "12" for number in range(1, 30001)]


def test_logs_folds_the_ranks_and_can_be_narrowed(make_job, command_for):
    job = make_job(2, job_launcher="direct", job_procs_per_node=2, job_wait=True)
    job.launch(["puppet.py", "*/* say everybody", "*/[023] say some", "*/* count 2", "*/* exit 0"]).succeeds()
    muster = command_for(job)

    lines = muster("logs").succeeds("[rank 0-3] everybody", "[rank 0,2-3] some").output.splitlines()
    assert lines.index("[rank 3] rank 3 is up in attempt 1") < lines.index("[rank 0-3] everybody")
    assert muster("logs", "--rank=2", "-n1").output == "[rank 2] line 2 of rank 2 in attempt 1.\n"
    assert re.search(r"(?m)^20\S+Z \[rank 2-3\] some$", muster("logs", "--host=node2", "--times").output)
    muster("logs", "--rank=9").fails("no such output")
    muster("logs", "--dest=all").succeeds("3 logs in")


def test_a_terminal_gets_colours_and_one_line_for_a_bar_and_no_other_escape(make_job, command_for, tmp_path):
    (tmp_path / "bar.py").write_text(BAR)
    job = make_job(1, job_launcher="direct", job_source=str(tmp_path))
    muster = command_for(job)
    with muster.on_a_terminal("run", "bar.py") as terminal:
        terminal.await_text("4/5")
        job.nodes[0].write(f"{job.output_dir}/go", "")
        assert terminal.wait() == 0
        assert "\x1b[31mred\x1b[0m \\x1b]0;title\\x07 \\x1b[2J" in terminal.output
        kept = [line.rpartition("\r")[2] for line in terminal.output.split("\r\n")]
        assert [line.rpartition("| ")[2][:3] for line in kept if "%|" in line] == ["5/5"]
    with muster.on_a_terminal("logs", NO_COLOR="1") as terminal:
        assert terminal.wait() == 0
        assert "\x1b" not in terminal.output
    assert muster("logs").output.splitlines()[0] == "[rank 0] red \\x1b]0;title\\x07 \\x1b[2J"


def test_without_an_inventory_jobs_run_here_and_the_views_name_who_holds_a_gpu(make_job, installed_command, tmp_path):
    """nvidia-smi is a stand-in."""
    muster = Command(installed_command, make_job(1).controller)
    muster.environment |= {"HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path), "GPU_USER": str(tmp_path / "pid")}
    muster.environment["PATH"] = f"{PROGRAMS}/stand_in:{muster.environment['PATH']}"
    (muster.folder / "hold.sh").write_text('echo $$ >"$GPU_USER"; echo step 12 loss 0.5; exec sleep 600\n')
    muster("run", "-d", "--name=holder", "--launcher=direct", "--gpus=1", "sh", "hold.sh").succeeds("on localhost")
    try:
        until(lambda: "loss" in muster("logs", "holder").output)
        (node,) = muster.json("nodes", "--timeout=120")["nodes"]
        assert [[each["job"] for each in gpu["processes"]] for gpu in node["gpus"]] == [[], ["holder"]]
        assert [(gpu["busy_percent"], gpu["total_mib"]) for gpu in node["gpus"]] == [(0, 81559), (0, 81559)]
        with muster.on_a_terminal("top", "--timeout=120", columns=160) as terminal:
            terminal.await_text("job holder")
            (tmp_path / "pid").write_text("1")
            terminal.await_text("(pid 1)")
            terminal.type("\x03")
            assert terminal.wait() == 0
            assert re.search(r"holder .*running.* 12 +0\.5", terminal.output)
        with muster.on_a_terminal("ps", "--timeout=120", columns=40, NO_COLOR="1") as terminal:
            assert terminal.wait() == 0
            lines = re.sub(r"\x1b\[[01]m", "", terminal.output).splitlines()
            assert (len(lines), max(map(len, lines)) <= 40, lines[1].split()[:2]) == (2, True, ["holder", "running"])
    finally:
        muster("stop", "holder").succeeds()


def test_the_nodes_playbook_shows_jobs_and_marks_a_node_that_is_down(make_job):
    job = make_job(1, spares=1, job_launcher="direct")
    job.launch("puppet.py").succeeds()
    job.spares[0].stop()
    nodes = job.play("nodes").succeeds("HELD BY").result["nodes"]
    assert [(node["state"], node["jobs"]) for node in nodes] == [("up", [job.name]), ("unreachable", [])]
