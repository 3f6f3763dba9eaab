"""For `-m package`."""

import runpy

runpy.run_module("report")
