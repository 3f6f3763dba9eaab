---
argument_specs:
  main:
    short_description: Deploy the script that binds each rank to its GPU, cores and memory
    description: Values may be given as text. An empty one means the default.
    options:
      binder_state:
        description: V(absent) undoes the role. By default C(prepare_state), else V(present).
        type: str
        choices: ["", present, absent]
      binder_path:
        description: Where the script goes on the nodes.
        type: str
        default: ~/.local/share/muster/binder.sh
      binder_source:
        description: Your own script, on the controller. By default, the collection's.
        type: str
      prepare_state:
        description: V(absent) undoes every role of the C(prepare) playbook.
        type: str
        choices: ["", present, absent]
