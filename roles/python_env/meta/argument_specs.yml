---
argument_specs:
  main:
    short_description: Build the same venv on every node
    description: Values may be given as text. An empty one means the default.
    options:
      python_env_state:
        description: V(absent) undoes the role. By default C(prepare_state), else V(present).
        type: str
        choices: ["", present, absent]
      python_env_requirements:
        description: A requirements file on the controller.
        type: str
      python_env_path:
        description: The venv on the nodes.
        type: str
        default: ~/.local/share/muster/venv
      python_env_python:
        description: The interpreter that makes the venv.
        type: str
        default: python3
      python_env_pip_args:
        description: More arguments for C(pip install), as a list or as text.
        type: raw
        default: []
      prepare_state:
        description: V(absent) undoes every role of the C(prepare) playbook.
        type: str
        choices: ["", present, absent]
