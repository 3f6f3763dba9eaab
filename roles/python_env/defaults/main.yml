---
python_env_state: ""
python_env_requirements: ""
python_env_path: ~/.local/share/muster/venv
python_env_python: python3
python_env_pip_args: []
