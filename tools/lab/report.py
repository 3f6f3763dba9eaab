"""A job's report, for the tests of each engine."""

import html
import re

from tools.lab.job import Job
from tools.lab.slurm import SlurmJob


def sections(job: Job | SlurmJob, **variables: object) -> dict[str, str]:
    """Run the report playbook. Returns the words of each of the page's sections, by its id."""
    path = job.controller.folder / "report.html"
    job.play("report", report_file=str(path), **variables).succeeds(f"Report: {path}")
    found = re.findall(r'<section [^>]*?id="(\w+)">(.*?)</section>', path.read_text(), re.DOTALL)
    return {name: " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split()) for name, body in found}
