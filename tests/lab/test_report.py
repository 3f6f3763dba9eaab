"""Reports of real jobs, read in a real browser."""

import pytest

from tools.lab import report
from tools.lab.browser import chromium

HOSTILE = (
    """</pre></details><script>document.title='taken'</script><img src=x.png onerror="document.title='taken'">"""
    "<link rel=stylesheet href=x.css><!-- &lt;"
)
SECRET = "hf_Ab3<dEf&9"
COLOURS = "(s => [s.color, s.backgroundColor].map(c => +c.match(/\\d+/g)[1]))(getComputedStyle(document.body))"


@pytest.fixture
def browser():
    with chromium() as browser:
        yield browser


def test_a_restarted_job_reads_the_same_in_light_and_dark_and_its_log_stays_text(make_job, browser, tmp_path):
    job = make_job(2, job_launcher="direct", job_max_restarts=1, job_secret_env={"HF_TOKEN": SECRET})
    job.nodes[1].write(f"/tmp/{job.name}", f"1/1 say key {SECRET}\n1/1 meet\n1/1 raise {HOSTILE}\n")
    first, second = ([f"{n}/0 say step {step} loss {9 - step}" for step in range(n, n + 3)] for n in (1, 2))
    setup = [f"[ ! -e /tmp/{job.name} ] || (mkdir -p {job.output_dir}; cp /tmp/{job.name} {job.output_dir}/orders)"]
    command = ["puppet.py", *first, "1/0 meet", *second, f"0/0 say {HOSTILE}", "2/* exit 0"]
    job.launch(command, job_wait=True, job_setup=setup, job_env={"WANDB_API_KEY": "0123abcd"}).succeeds()

    play = job.play("report", report_file=f"{tmp_path}/new/").succeeds()
    page = tmp_path / f"new/{job.name}-report.html"
    assert (play.result["state"], play.result["attempt"]) == ("succeeded", 2)
    assert not any(text in page.read_text() for text in ("hf_Ab3", "0123abcd"))
    for scheme, width in (("light", 1100), ("dark", 380)):
        browser.open(page, scheme=scheme, width=width)
        ink, paper = browser.evaluate(COLOURS)
        assert (paper - ink if scheme == "light" else ink - paper) > 180
        browser.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert browser.evaluate("document.documentElement.scrollWidth") == width
        assert [url for url in browser.requests if url != "data:,"] == [page.as_uri()]

    assert browser.evaluate("document.title") == f"{job.name}: succeeded"
    assert browser.texts("script, img, body link") == []
    assert f"RuntimeError: {HOSTILE}" in browser.texts("#logs pre")[1]
    assert "key ********" in browser.texts("#logs pre")[1]
    assert "Attempt 1: node2: rank 1" in browser.texts("#cause")[0]
    assert browser.texts("#timeline .lane:nth-of-type(2) .failed") == ["1"]
    assert browser.texts("#goodput .figure") == [f"{int(play.result['goodput'] * 1000) / 10}%"]
    assert browser.texts("#last .figure") == ["5"]
    lines = "[...document.querySelectorAll('polyline')].map(line => [...line.points].map(p => Math.round(p.x)))"
    assert browser.evaluate(lines) == [[0, 33, 67], [33, 67, 100]]
    assert browser.texts("#setup pre")[0].startswith("/opt/venv/bin/python3 puppet.py '1/0 say step 1 loss 8'")
    assert {"Python", "torch", "Kernel"} <= set(browser.texts(".versions dt"))


def test_a_running_job_with_a_dead_node_is_reported_with_any_number_and_bad_input_is_refused(make_job):
    job = make_job(2, job_launcher="direct")
    job.play("report").fails(f"there is no job named {job.name}")
    job.launch(["puppet.py", "*/1 say acc=0.5", "*/1 say acc=nan"]).succeeds()
    job.await_log("acc=nan", job.nodes[1])
    job.play("report", report_pattern="acc=").fails("report_pattern", "a group around the number")
    job.play("report", report_file="/dev/null/page.html").fails("cannot write", "Correct report_file")

    shown = report.sections(job, report_pattern=r"acc=(?P<accuracy>\S+)")
    assert shown["curve"].startswith("accuracy by order of printing 2 values from rank 1 1 NaN or infinite")
    assert shown["timeline"].startswith("Timeline waiting running node1")
    job.nodes[0].stop()
    copy = f"{job.output_dir}/{job.name}-report.html"
    job.play("report", "--timeout=5", report_to_node=True).succeeds(f"Report: node2:{copy}")
    assert "No answer from node1" in job.nodes[1].read(copy)
