#!/usr/bin/env bash
# Runs the Molecule scenarios that are named, each with a log in build/.
set -euo pipefail
mkdir -p build

for scenario in "$@"; do
    log="build/molecule-$scenario.log"
    if ! molecule test --scenario-name "$scenario" </dev/null 2>&1 | tee "$log"; then
        # The lab's removal has pushed the failed tests off the screen.
        sed -n '/short test summary info/,/Return code/p' "$log" | grep -A2 -m4 '\.py::' || true
        echo "The scenario $scenario failed. Its whole output is in $log."
        exit 1
    fi
    # Molecule only warns when testinfra finds no test.
    if grep 'no tests found' "$log"; then
        exit 1
    fi
done
