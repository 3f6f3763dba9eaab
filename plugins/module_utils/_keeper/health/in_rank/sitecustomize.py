"""Python imports this as it starts in a rank. It starts the probe, and then leaves no trace on the search path.

Any Python may read it, so it keeps to syntax that all of them know.
"""

import os
import sys

if __name__ == "sitecustomize":
    _here = os.path.dirname(os.path.abspath(__file__))
    try:  # noqa: SIM105 - no import that the program has not asked for
        __import__("_muster_probe").start(_here)
    except Exception:  # noqa: BLE001 - the program must not notice
        pass
    if "_MUSTER_AGENT_PORTS" in os.environ and sys.version_info >= (3, 8):
        __import__("_muster_changes").install(__import__("_muster_store"))
    sys.path[:] = [_entry for _entry in sys.path if _entry != _here]
    # This finds the program's own. If there is none, Python takes the ImportError to mean just that.
    _this = sys.modules.pop("sitecustomize")
    __import__("sitecustomize")
