---
# An MPI program from this checkout, with two ranks on each node. The nodes need Open MPI and mpi4py.
#
#   ansible-playbook playbooks/mpirun.yml -i inventories/cluster -e @examples/jobs/mpi-all-to-all.yml
#
# For the Open MPI of a conda environment, add -e job_venv=~/miniforge3/envs/NAME.
job_name: all-to-all
job_source: examples/mpi
job_command: all_to_all.py --bytes 1048576
job_procs_per_node: 2
job_wait: true
