---
# The five-node lab of tools/lab, under a name of its own so that a lab kept by `make lab-up` is left alone.
ansible:
  env:
    MUSTER_LAB: molecule
verifier:
  additional_files_or_dirs:
    # Molecule sorts the paths. An absolute one comes after tests/, which must see the nodes before any is stopped.
    - ${MOLECULE_PROJECT_DIRECTORY}/tests/lab/test_*.py
  options:
    durations: "10"
    # See "Second tries" in docs/contributing.md.
    reruns: "1"
    max-suite-reruns: "2"
    rerun-show-tracebacks: true
