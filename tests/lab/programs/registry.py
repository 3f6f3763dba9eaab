"""Usage: registry.py ARCHIVE  Serves the image of a `docker save` archive on loopback, and prints its port."""

import gzip
import hashlib
import json
import sys
import tarfile
from http.server import BaseHTTPRequestHandler, HTTPServer

MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
BLOBS = {}


def offer(kind, data):
    digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
    BLOBS[digest] = data
    return {"mediaType": f"application/vnd.docker.{kind}", "size": len(data), "digest": digest}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = manifest if "/manifests/" in self.path else BLOBS.get(self.path.rpartition("/")[2], b"{}")
        self.send_response(404 if "/missing/" in self.path else 200)
        self.send_header("Content-Type", MANIFEST)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()


with tarfile.open(sys.argv[1]) as archive:
    (saved,) = json.load(archive.extractfile("manifest.json"))
    config = offer("container.image.v1+json", archive.extractfile(saved["Config"]).read())
    layers = [
        offer("image.rootfs.diff.tar.gzip", gzip.compress(archive.extractfile(n).read())) for n in saved["Layers"]
    ]
manifest = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers}).encode()
server = HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
