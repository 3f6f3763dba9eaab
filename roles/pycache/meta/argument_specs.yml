---
argument_specs:
  main:
    short_description: Make the private folder in which jobs share Python bytecode
    description: Values may be given as text. An empty one means the default.
    options:
      pycache_state:
        description: V(absent) undoes the role. By default C(prepare_state), else V(present).
        type: str
        choices: ["", present, absent]
      pycache_dir:
        description: The folder, on a local disk. By default C(/var/tmp/muster-pycache-UID).
        type: str
      prepare_state:
        description: V(absent) undoes every role of the C(prepare) playbook.
        type: str
        choices: ["", present, absent]
