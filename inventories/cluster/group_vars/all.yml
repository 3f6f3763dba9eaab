---
# What holds for every job on this cluster. An empty value means the default.

# A venv or conda prefix with torch, on every node, such as ~/venv. Empty: the torchrun on the PATH.
job_venv: ""

# The subnet or interface for the job's traffic, such as 10.0.0.0/24 or ib0. Empty: worked out.
job_network: ""

# Such as [infiniband] or [efa].
job_env_profiles: []
