---
efa_nv_peermem_state: ""
efa_nv_peermem_module: efa_nv_peermem
