"""Gives a venv of ansible-test its pip from the package index, with the options of the get-pip.py that it stands for.

ansible-test downloads that script from a host of its own, unless its cache has one. See sanity.sh.
"""

import subprocess
import sys

if __name__ == "__main__":
    wanted = [word for word in sys.argv[1:] if word not in ("--no-setuptools", "--no-wheel")]
    # The pip on the PATH is the development venv's.
    sys.exit(subprocess.call(["pip", "--python", sys.executable, "install", "--quiet", *wanted]))
