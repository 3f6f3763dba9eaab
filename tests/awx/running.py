"""The stand-in with awx/setup.yml loaded into it, and its templates run through ansible-runner as AWX runs them."""

import json
import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.awx import rules
from tests.awx.server import EDGES, TOKEN, Awx
from tools import cached, checkout

LARGEST_RESULT = 700_000
SECRET = "hunter2-{{ 7 * 7 }}"
SETTINGS = {"awx_project_url": "/muster.git", "awx_machine_credential": "nodes"}


@contextmanager
def empty_awx(project):
    awx = Awx(project)
    try:
        awx.create("organizations", name="Default")
        awx.create("credentials", name="nodes")
        yield awx
    finally:
        awx.close()


def set_up(awx, *options, **settings):
    environment = {
        **checkout.default_settings(awx.project.parent),
        "ANSIBLE_COLLECTIONS_PATH": f"playbooks/collections:{cached.awx_collection()}",
        "CONTROLLER_HOST": awx.url,
        "CONTROLLER_OAUTH_TOKEN": TOKEN,
        "no_proxy": "127.0.0.1",
    }
    argv = ["ansible-playbook", "awx/setup.yml", "-e", json.dumps({**SETTINGS, **settings}), *options]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(argv, cwd=awx.project, env=environment, check=False, timeout=600, **streams)


@contextmanager
def loaded_awx(folder):
    """As docs/guides/awx.md has it: set up, make a credential of the new type, and set up again to attach it."""
    with empty_awx(checkout.copy(folder / "project")) as awx:
        # The credential is there from the start, to spare a run. It gets its type afterwards.
        tokens = awx.create("credentials", name="tokens", inputs={"variables": f"TOKEN='{SECRET}'\nOTHER=also-secret"})
        done = set_up(awx, awx_job_credentials=["tokens"])
        assert done.returncode == 0, done.stdout
        tokens["credential_type"] = awx.one("credential_types", name="muster job secrets")["id"]
        yield awx


class Run:
    """One AWX job."""

    def __init__(self, process, folder):
        self._process, self._artifacts = process, folder / "artifacts/1"

    def cancel(self):
        self._process.terminate()
        self._process.wait(60)

    @property
    def status(self):
        self._process.wait(300)
        return (self._artifacts / "status").read_text()

    @property
    def output(self):
        path = self._artifacts / "stdout"
        return path.read_text() if path.exists() else ""

    @property
    def events(self):
        return [json.loads(path.read_text()) for path in self._artifacts.glob("job_events/*.json")]

    @property
    def artifacts(self):
        recaps = (event["event_data"] for event in self.events if event["event"] == "playbook_on_stats")
        return next(recaps, {}).get("artifact_data", {})

    @property
    def job(self):
        return self.artifacts["muster_job"]

    def ends(self, status, *saying):
        assert self.status == status, self.output
        assert not [text for text in saying if text not in self.output], self.output
        ended = (event for event in self.events if event["event"] in ("runner_on_ok", "runner_on_failed"))
        dropped = [event["event_data"]["task"] for event in ended if not event["event_data"]["res"]]
        assert not dropped, f"These results were over {LARGEST_RESULT} bytes: {dropped}"
        return self

    def succeeds(self, *saying):
        return self.ends("successful", *saying)

    def fails(self, *saying):
        return self.ends("failed", *saying)


class Site(ExitStack):
    """Launches the stand-in's templates on one inventory, whose text is given."""

    def __init__(self, awx, inventory):
        super().__init__()
        self.awx = awx
        # In /tmp and briefly named, because a socket's path has 108 bytes at most.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="muster-", dir="/tmp")))
        self.inventory = self.folder / "inventory.yml"
        self.inventory.write_text(inventory)

    def launch(self, playbook, *, user="alice", **answers):
        """Fill in a template's form, which leaves blank answers out."""
        template = self.awx.one("job_templates", name=f"muster {playbook}")
        return self.start(template, rules.launch_variables(template, _filled(answers)), user)

    def scheduled(self, name):
        schedule = self.awx.one("schedules", name=name)
        return self.start(self.awx.objects[schedule["unified_job_template"]], schedule["extra_data"], None)

    def workflow(self, playbook, **answers):
        """Returns whether it succeeded, and its runs by node.

        Follows get_job_kwargs in main/models/workflow.py and has_workflow_failed in main/scheduler/dag_workflow.py.
        """
        awx = self.awx
        workflow = awx.one("workflow_job_templates", name=f"muster {playbook} workflow")
        variables = rules.launch_variables(workflow, _filled(answers))
        nodes = awx.find("workflow_job_template_nodes", workflow_job_template=workflow["id"])
        children = [child for node in nodes for edge in EDGES for child in awx.linked(node, edge)]
        due, runs, succeeded = [(node, {}) for node in nodes if node not in children], {}, True
        for node, artifacts in due:
            run = self.start(awx.objects[node["unified_job_template"]], {**artifacts, **variables}, "alice")
            runs[node["identifier"]], failed = run, run.status != "successful"
            edges = ("failure_nodes" if failed else "success_nodes", "always_nodes")
            following = [child for edge in edges for child in awx.linked(node, edge)]
            due += [(child, {**artifacts, **run.artifacts}) for child in following]
            succeeded &= bool(following) or not failed
        return succeeded, runs

    def start(self, template, variables, user):
        """Follows RunJob in main/tasks/jobs.py."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        variables = {
            **json.loads(template.get("extra_vars", "{}")),
            **variables,
            "awx_job_id": 1,
            **({"awx_user_name": user} if user else {}),
        }
        for credential in self.awx.linked(template, "credentials"):
            if "credential_type" in credential:
                variables |= rules.injected(self.awx.objects[credential["credential_type"]], credential["inputs"])
        (folder / "env").mkdir()
        (folder / "env/extravars").write_text(_unsafe(variables))
        environment = {
            **checkout.default_settings(folder, cached.ansible_tools()),
            "HOME": os.environ["HOME"],
            "MAX_EVENT_RES": str(LARGEST_RESULT),
            "ANSIBLE_COLLECTIONS_PATH": str(folder / "requirements_collections"),
            "ANSIBLE_SSH_CONTROL_PATH_DIR": str(folder / "cp"),
        }
        argv = [
            *("ansible-runner", "run", folder, "--ident=1", "--quiet", f"--playbook={template['playbook']}"),
            *(f"--project-dir={self.awx.project}", f"--inventory={self.inventory}"),
        ]
        run = Run(subprocess.Popen(argv, env=environment, stdin=subprocess.DEVNULL), folder)
        self.callback(run.cancel)
        return run


def _filled(answers):
    return {name: answer for name, answer in answers.items() if answer != ""}


def _unsafe(value):
    """YAML in which no text is a template, as main/utils/safe_yaml.py writes it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_unsafe(key)}: {_unsafe(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_unsafe, value))}]"
    return ("!unsafe " if isinstance(value, str) else "") + json.dumps(value, ensure_ascii=False)
