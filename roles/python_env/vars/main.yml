---
_python_env_file: "{{ python_env_requirements | expanduser | realpath if python_env_requirements else '' }}"
