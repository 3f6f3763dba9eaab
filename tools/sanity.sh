#!/usr/bin/env bash
# Runs `ansible-test sanity` on a copy of the collection, since it insists on a real folder named after it.
set -euo pipefail
cd "$(dirname "$0")/.."

# ansible-test keeps its venvs and its get-pip.py in the home. It gets a home of its own, so that the package index is
# all that it needs to reach and the user's other collections never meet our get_pip.py.
home=$PWD/.cache/sanity
pip=$(python -c 'from ansible_test._internal.python_requirements import get_venv_packages as pins
from ansible_test._internal.host_configs import NativePythonConfig
print(pins(NativePythonConfig(version="3"))["pip"].replace(".", "_"))')
install -D --mode=644 tools/get_pip.py "$home/.ansible/test/cache/get_pip_$pip.py"
for settings in .config .pip .netrc; do
    ln -sfn "$HOME/$settings" "$home/$settings"
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
copy=$scratch/ansible_collections/muster/train
mkdir -p "$copy"
git ls-files -z --cached --others --exclude-standard -- \
    galaxy.yml README.md COPYING CHANGELOG.md awx docs meta playbooks plugins roles tests/sanity ':!playbooks/collections' |
    xargs -0 cp --parents --target-directory "$copy"

cd "$copy"
HOME=$home ansible-test sanity --python "$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])')" "$@" </dev/null
