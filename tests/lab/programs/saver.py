"""A rank without torch. Rank 0 rewrites FOLDER/ckpt.pt. Once the file GO exists, it ends with CODE in a save."""

import io
import os
import pickle
import sys
import time
import zipfile
from pathlib import Path

folder, code, go, *resume = sys.argv[1:]
if resume:
    with zipfile.ZipFile(resume[0]) as saved:
        print("resumed", pickle.loads(saved.read("a/data.pkl")), "from", resume[0])  # noqa: S301 - its own file
elif os.environ.get("RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) != "0":
    time.sleep(600)
else:
    data, path = io.BytesIO(), Path(folder, "ckpt.pt")
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps({"step": 7}))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data.getvalue())
    while not Path(go).exists():
        time.sleep(0.1)
    path.write_bytes(data.getvalue()[:40])
    sys.exit(int(code))
