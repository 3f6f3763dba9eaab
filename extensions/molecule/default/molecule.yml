---
# The five-node lab of tools/lab, under a name of its own so that a lab kept by `make lab-up` is left alone.
ansible:
  env:
    MUSTER_LAB: molecule
