---
argument_specs:
  main:
    short_description: Load the GPU peer-memory module, now and at boot
    description: Values may be given as text. An empty one means the default.
    options:
      efa_nv_peermem_state:
        description: V(absent) undoes the role. By default C(prepare_state), else V(present).
        type: str
        choices: ["", present, absent]
      efa_nv_peermem_module:
        description: The kernel module. Use V(nvidia_peermem) for InfiniBand.
        type: str
        default: efa_nv_peermem
      prepare_become:
        description: Whether to become root for a change that needs it. V(auto) does where sudo needs no password.
        type: raw
        default: auto
      prepare_state:
        description: V(absent) undoes every role of the C(prepare) playbook.
        type: str
        choices: ["", present, absent]
