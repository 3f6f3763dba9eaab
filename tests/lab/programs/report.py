"""Print one line with all that this rank was started with."""

import json
import os
import resource
import sys

report = {
    "argv": sys.argv[1:],
    "env": dict(os.environ),
    "cwd": os.getcwd(),
    "in_image": os.path.exists("/etc/lab-image"),
    "prefix": sys.prefix,
    "umask": os.umask(0),
    "nofile": resource.getrlimit(resource.RLIMIT_NOFILE),
}
print("report", json.dumps(report))
