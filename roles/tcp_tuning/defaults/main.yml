---
tcp_tuning_state: ""
tcp_tuning_buffer_max: 134217728
tcp_tuning_sysctls: {}
tcp_tuning_persist: false
tcp_tuning_optional: false
tcp_tuning_name: default
