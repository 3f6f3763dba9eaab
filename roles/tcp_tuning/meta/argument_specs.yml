---
argument_specs:
  main:
    short_description: Raise the socket buffer limits and set other sysctls, reversibly
    description: Values may be given as text. An empty one means the default.
    options:
      tcp_tuning_state:
        description: V(absent) undoes the role. By default C(prepare_state), else V(present).
        type: str
        choices: ["", present, absent, query]
      tcp_tuning_buffer_max:
        description: Bytes for C(net.core.rmem_max) and C(net.core.wmem_max).
        type: raw
        default: 134217728
      tcp_tuning_sysctls:
        description: More keys with their values, as a dictionary or JSON text.
        type: raw
        default: {}
      tcp_tuning_persist:
        description: Whether the values also apply at every boot.
        type: raw
        default: false
      tcp_tuning_optional:
        description: Whether values that cannot be set are a reported skip, and no error.
        type: raw
        default: false
      tcp_tuning_name:
        description: Names this set of changes. Sets of different names are undone separately.
        type: str
        default: default
      prepare_become:
        description: Whether to become root for a change that needs it. V(auto) does where sudo needs no password.
        type: raw
        default: auto
      prepare_state:
        description: V(absent) undoes every role of the C(prepare) playbook.
        type: str
        choices: ["", present, absent]
      tcp_tuning_enabled:
        description: "Whether the C(prepare) playbook runs this role. Default: V(false)."
        type: raw
