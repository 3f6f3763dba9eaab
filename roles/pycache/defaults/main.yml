---
pycache_state: ""
pycache_dir: ""
