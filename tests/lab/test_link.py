"""The link's port is open to anything on the job's network."""

from tools.lab import puppets
from tools.lab.job import PROGRAMS, STATE
from tools.lab.waiting import until

PORT = "20418"


def test_a_stranger_with_silence_rubbish_or_a_wrong_secret_changes_nothing_and_blocks_nothing(make_job, launcher):
    job = make_job(2, job_link_port=PORT, job_max_restarts=1, job_launcher=launcher)
    master, notes = job.nodes[0], f"/tmp/{job.name}.stranger"
    master.write(f"{notes}.py", (PROGRAMS / "stranger.py").read_text())
    code = f"{STATE}/jobs/{job.name}/{master.name}/code"
    master.run('setsid -f python3 "$1.py" "${@:2}" >"$1" 2>&1 </dev/null', notes, master.address, PORT, code)

    job.launch(["puppet.py", "2/* exit 0"]).succeeds()
    assert master.run('ss -Hltn "sport = :$1"', PORT).split()[3::5] == [f"{master.address}:{PORT}"]
    until(lambda: master.read(notes).count("\n") > 15)
    assert set(master.read(notes).splitlines()) == {"turned away"}
    puppets.tell(job, "1/1 exit 3")

    history = job.play("wait").succeeds().result["history"]
    assert [(past["state"], past["cause"] and past["cause"]["exit_code"]) for past in history] == [
        ("failed", 3),
        ("succeeded", None),
    ]
