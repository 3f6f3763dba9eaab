---
_binder_file: "{{ binder_source | expanduser | realpath if binder_source else role_path ~ '/files/binder.sh' }}"
