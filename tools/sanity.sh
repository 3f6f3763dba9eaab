#!/usr/bin/env bash
# Runs `ansible-test sanity` on a copy of the collection, since it insists on a real folder named after it.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
copy=$scratch/ansible_collections/muster/train
mkdir -p "$copy"
git ls-files -z --cached --others --exclude-standard -- \
    galaxy.yml README.md COPYING changelogs docs meta playbooks plugins roles tests/sanity ':!playbooks/collections' |
    xargs -0 cp --parents --target-directory "$copy"

cd "$copy"
ansible-test sanity --python "$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])')" "$@" </dev/null
