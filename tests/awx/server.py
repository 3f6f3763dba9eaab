"""A stand-in for AWX's API on the loopback address: enough for the real awx.awx modules that awx/setup.yml uses."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.awx import rules

TOKEN = "stand-in-token"
EDGES = ("success_nodes", "failure_nodes", "always_nodes")
_TEMPLATE = {"survey": {}, "survey_enabled": False, "ask_variables_on_launch": False, "allow_simultaneous": False}

# For each kind: the fields that it needs, and the defaults of those that are read.
KINDS = {
    "organizations": ({"name"}, {}),
    "credentials": ({"name"}, {}),
    "credential_types": ({"name", "kind"}, {}),
    "execution_environments": ({"name", "image"}, {}),
    "projects": ({"name", "organization", "scm_url"}, {"scm_revision": "", "summary_fields": {}, "playbooks": []}),
    "project_updates": (set(), {"status": "successful", "failed": False, "finished": True, "scm_revision": "1"}),
    "inventories": ({"name", "organization"}, {"kind": ""}),
    "inventory_sources": ({"name", "inventory", "source", "source_project"}, {}),
    "job_templates": ({"name", "project", "playbook", "inventory"}, _TEMPLATE),
    "workflow_job_templates": ({"name"}, _TEMPLATE),
    "workflow_job_template_nodes": ({"workflow_job_template"}, {}),
    "schedules": ({"name", "unified_job_template", "rrule"}, {"extra_data": {}}),
}


class Awx:
    """Every project is a clone of the folder `project`."""

    def __init__(self, project):
        self.project, self.objects, self.links = project, {}, {}
        self._http = HTTPServer(("127.0.0.1", 0), _Handler)
        self._http.awx = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def find(self, kind, /, **fields):
        kinds = ("job_templates", "workflow_job_templates") if kind == "unified_job_templates" else (kind,)
        either = {key.removeprefix("or__"): value for key, value in fields.items() if key.startswith("or__")}
        return [
            each
            for each in self.objects.values()
            if each["endpoint"] in kinds
            and all(str(each.get(key)) == str(value) for key, value in fields.items() if not key.startswith("or__"))
            and (not either or any(str(each.get(key)) == value for key, value in either.items()))
        ]

    def one(self, kind, /, **fields):
        (found,) = self.find(kind, **fields)
        return found

    def linked(self, parent, relation):
        return [self.objects[number] for number in self.links.get((parent["id"], relation), [])]

    def create(self, kind, /, **fields):
        needed, defaults = KINDS[kind]
        rules.require(all(fields.get(key) for key in needed), f"{kind} need {sorted(needed)}")
        number = len(self.objects) + 1
        url = f"/api/v2/{kind}/{number}/"
        related = {"survey_spec": f"{url}survey_spec/", "update": f"{url}update/"}
        made = {"id": number, "endpoint": kind, "type": kind[:-1], "url": url, "related": related, **defaults}
        return self._save({**made, **fields})

    def answer(self, method, path, query, body):
        kind, number, relation = [*path.removeprefix("/api/v2/").strip("/").split("/"), "", ""][:3]
        if not number:
            return (200, _page(self.find(kind, **query))) if method == "GET" else (201, self.create(kind, **body))
        target = self.objects[int(number)]
        if not relation:
            return 200, target if method == "GET" else self._save({**target, **body})
        if relation == "update":
            self._save(target)
            return 202, self.create("project_updates")
        if relation == "survey_spec":
            if method == "POST":
                rules.check_survey(body)
                target["survey"] = body
            return 200, target["survey"]
        if method == "GET":
            return 200, _page(self.linked(target, relation))
        self._link(target, relation, body)
        return 204, None

    def _save(self, made):
        kind = made["endpoint"]
        if kind == "projects":
            made.update(scm_revision="1", playbooks=rules.playbooks_in(self.project))
        elif kind == "job_templates":
            known = self.objects[made["project"]]["playbooks"]
            rules.require(made["playbook"] in known, f"the project has no playbook {made['playbook']}")
        elif kind == "credential_types":
            rules.check_credential_type(made)
        elif kind == "schedules":
            rules.check_rrule(made["rrule"])
            rules.launch_variables(self.objects[made["unified_job_template"]], made["extra_data"])
        self.objects[made["id"]] = made
        return made

    def _link(self, parent, relation, body):
        child, children = self.objects[body["id"]], self.links.setdefault((parent["id"], relation), [])
        if body.get("disassociate"):
            children.remove(child["id"])
            return
        if relation in EDGES:  # api/views/__init__.py: WorkflowJobTemplateNodeChildrenBaseList
            rules.require(not any(child in self.linked(parent, edge) for edge in EDGES), "the nodes have an edge")
            rules.require(not self._leads_to(child, parent), "the edge closes a cycle")
        children.append(child["id"])

    def _leads_to(self, node, goal):
        return node is goal or any(self._leads_to(each, goal) for edge in EDGES for each in self.linked(node, edge))


def _page(results):
    return {"count": len(results), "next": None, "results": results}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            if self.headers.get("Authorization") == f"Bearer {TOKEN}":
                request = (self.command, url.path, dict(parse_qsl(url.query)), json.loads(sent or "{}"))
                status, reply = self.server.awx.answer(*request)
            else:
                status, reply = 401, {}
        except rules.RefusedError as refusal:
            status, reply = 400, {"error": str(refusal)}
        self.send_response(status)
        self.send_header("X-API-Product-Name", "AWX")
        self.send_header("X-API-Product-Version", "24.6.1")
        self.end_headers()
        self.wfile.write(b"" if reply is None else json.dumps(reply).encode())

    do_GET = do_POST = do_PATCH = _serve  # noqa: N815 - http.server's names

    def log_message(self, *_words):
        """Quiet."""
