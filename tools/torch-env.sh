#!/usr/bin/env bash
# Usage: torch-env.sh PYTHON DEST REQUIREMENTS cpu|gpu
# Makes DEST anew: an environment with torch and the requirements.
#
# A plain `torch` from pip is the CUDA build, of several GB, so the CPU build is asked for by its own version. Where
# pip's sources lack it for PYTHON, or there is no such PYTHON, DEST is a Python 3.11 prefix from conda-forge instead.
set -euo pipefail
python=$1 dest=$2 requirements=$3 build=$4
version=2.13.0

from_pip() {
    "$python" -m venv "$dest" && "$dest/bin/python" -m pip install --quiet --only-binary torch "$1"
}

from_conda_forge() {
    installer=$(mktemp -d)
    trap 'rm -rf "$installer"' EXIT
    python3 -m venv "$installer"
    "$installer/bin/pip" install --quiet 'py-rattler==0.28.*'
    rm -rf "$dest"
    "$installer/bin/python" "$(dirname "$0")/conda_prefix.py" "$dest" python=3.11 pip "pytorch-cpu=$version"
}

if [[ -e $dest && ! -e $dest/pyvenv.cfg && ! -e $dest/conda-meta ]]; then
    echo "$dest is not a Python environment, so it is not replaced. Move it away." >&2
    exit 1
fi
rm -rf "$dest"
echo "Installing torch $version ($build) in $dest"
if [[ $build == gpu ]]; then
    from_pip "torch==$version"
elif ! from_pip "torch==$version+cpu"; then
    echo "pip has no CPU build of torch $version for $python: taking conda-forge's."
    from_conda_forge
fi
"$dest/bin/python" -m pip install --quiet --requirement "$requirements"
