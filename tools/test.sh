#!/usr/bin/env bash
# Usage: test.sh fast|slow
# Runs that half of the tests, on labs that it makes and removes.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p build

export MUSTER_LAB=${MUSTER_LAB:-test}
unset PYTHONDONTWRITEBYTECODE
suites=(tests/awx tests/lab tests/package tests/unit)
failed=()

run_pytest() {
    pytest --quiet --durations=10 "$@" || failed+=("pytest $*")
}

fast() {
    # These two use the processor time that the tests leave while they wait.
    nice make --keep-going lint >build/lint.log 2>&1 &
    local lint=$!
    tools/molecule.sh default >build/molecule.log 2>&1 &
    local molecule=$!
    run_pytest --numprocesses="${WORKERS:-4}" -m 'not slow' "${suites[@]}"
    wait "$lint" || { cat build/lint.log; failed+=("make lint"); }
    wait "$molecule" || { tail -n 60 build/molecule.log; failed+=("make molecule SCENARIOS=default"); }
}

slow() {
    run_pytest --numprocesses="${WORKERS:-2}" -m slow --ignore=tests/lab/test_chaos.py "${suites[@]}"
    # On an overloaded machine, chaos would meet lost leases and stalls that it did not inject.
    run_pytest tests/lab/test_chaos.py
    tools/molecule.sh guest || failed+=("make molecule SCENARIOS=guest")
}

python -m tools.lab down
trap 'python -m tools.lab down' EXIT
case ${1-} in
    fast) fast ;;
    slow) slow ;;
    *) echo "Usage: $0 fast|slow" >&2 && exit 2 ;;
esac

if ((${#failed[@]})); then
    printf 'Failed: %s\n' "${failed[@]}"
    exit 1
fi
echo "All passed in $((SECONDS / 60)) min $((SECONDS % 60)) s."
