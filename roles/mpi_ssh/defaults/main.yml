---
mpi_ssh_state: ""
