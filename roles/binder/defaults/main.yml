---
binder_state: ""
binder_path: ~/.local/share/muster/binder.sh
binder_source: ""
