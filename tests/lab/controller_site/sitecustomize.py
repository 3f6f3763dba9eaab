"""On the PYTHONPATH of the lab tests' plays. A play is too short to need the cycle collector, which slows it down."""

import atexit
import gc

gc.disable()
atexit.register(gc.freeze)  # Python collects once more at exit, even when the collector is off.
