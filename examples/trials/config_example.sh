#!/bin/bash
# In the manner of an MLPerf config: defaults that job_env can override, and a system name from the file's own.

export BATCHSIZE=${BATCHSIZE:-64}
export LR=${LR:-0.01}
export NUMEPOCHS=${NUMEPOCHS:-100}

export DGXNNODES=1
DGXSYSTEM=$(basename "${BASH_SOURCE[0]}" .sh)
export DGXSYSTEM=${DGXSYSTEM#config_}
