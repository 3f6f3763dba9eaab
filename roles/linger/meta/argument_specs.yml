---
argument_specs:
  main:
    short_description: Keep a user's jobs alive after logout under systemd
    description: Values may be given as text. An empty one means the default.
    options:
      linger_state:
        description: V(absent) undoes the role. By default C(prepare_state), else V(present).
        type: str
        choices: ["", present, absent]
      linger_user:
        description: Whose jobs to keep. By default, the login user.
        type: str
      prepare_become:
        description: Whether to become root for a change that needs it. V(auto) does where sudo needs no password.
        type: raw
        default: auto
      prepare_state:
        description: V(absent) undoes every role of the C(prepare) playbook.
        type: str
        choices: ["", present, absent]
