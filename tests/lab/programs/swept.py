"""A run of a sweep. Its argument is what it does: a number is printed as the loss, `crash` fails, `stay` waits."""

import os
import sys
import time
from pathlib import Path

value = sys.argv[1]
Path(os.environ["MUSTER_OUTPUT"], f"value-{os.environ['MUSTER_ATTEMPT']}").write_text(value)
while value == "stay" and not Path(os.environ["MUSTER_OUTPUT"], "go").exists():
    time.sleep(0.1)
if value == "crash" and not Path("fixed").exists():
    sys.exit(3)
for step in range(1, 4):
    print(f"step {step} loss {(1 if value in ('crash', 'stay') else float(value)) / step}")
