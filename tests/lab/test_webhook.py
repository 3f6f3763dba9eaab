"""The alert that the manual shows."""

import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import yaml

from tools.lab.controller import Controller
from tools.lab.lab import ROOT


def test_the_webhook_example_posts_each_restart_and_the_end(tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/guides/supervision.md").read_text(), re.DOTALL)
    (example,) = [yaml.safe_load(block) for block in blocks if "WEBHOOK" in block]
    posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(204)
            self.end_headers()

    controller = Controller(
        f"all: {{hosts: {{here: {{ansible_connection: local, ansible_python_interpreter: {sys.executable}}}}}}}"
    )
    job = {
        "job_name": "run1",
        "job_command": "false",
        "job_launcher": "direct",
        "job_max_restarts": 1,
        "job_gpus": "none",
    }
    places = {"job_state_dir": str(tmp_path / "state"), "job_output_dir": str(tmp_path / "output")}
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        controller.environment.update(WEBHOOK=f"http://127.0.0.1:{server.server_port}/", no_proxy="*")
        try:
            controller.start("fsdp", [], {**example, **job, **places, "job_wait": True}).fails()
        finally:
            server.shutdown()
            controller.close()
    assert sorted(post.partition(",")[0] for post in posts) == ["run1: end", "run1: restart"]
    assert all("rank 0 exited with 1" in post for post in posts)
