#!/usr/bin/env bash
# Usage: binder.sh COMMAND [ARGUMENT...]
# Runs one rank of an Open MPI, torchrun or Slurm job on its own GPU, with the cores and memory near that GPU.
#   MUSTER_BIND_NIC=1            also choose the nearest RDMA adapters, for UCX and NCCL
#   MUSTER_BIND_GPU=narrow|keep  hide the other GPUs or not. Default: keep where LOCAL_RANK is set, as programs
#                                then pick their device by it
# What cannot be bound is reported on standard error, and the command runs all the same.
# Variables are local or start with _muster_, so that none of the job's own is overwritten.

_muster_sysfs=${_MUSTER_SYSFS:-/sys}
_muster_prefix=()
_muster_report=()

note() { _muster_report+=("$*"); }

# Prints the numbers that two lists such as 0-3,8 share, with commas between them.
intersect() {
    local range number shared='' allowed=()
    for range in ${2//,/ }; do
        for ((number = ${range%-*}; number <= ${range#*-}; number++)); do allowed[number]=1; done
    done
    for range in ${1//,/ }; do
        for ((number = ${range%-*}; number <= ${range#*-}; number++)); do shared+=${allowed[number]:+,$number}; done
    done
    echo "${shared#,}"
}

# Prints what the kernel lets this process use: Cpus or Mems.
permitted() {
    local key value
    while read -r key value; do
        [[ $key != "$1_allowed_list:" ]] || echo "$value"
    done </proc/self/status
}

# Prints "ID PCI-ADDRESS" for each GPU that the job may use, in CUDA's order. A MIG slice has no address.
list_gpus() {
    local index uuid bus id ids table
    table=$(nvidia-smi --query-gpu=index,uuid,pci.bus_id --format=csv,noheader 2>/dev/null) || return
    IFS=', ' read -ra ids <<<"${CUDA_VISIBLE_DEVICES-$(cut -d, -f1 <<<"$table" | tr '\n' ' ')}"
    for id in "${ids[@]}"; do
        if [[ $id == MIG-* ]]; then
            echo "$id"
            continue
        fi
        while IFS=', ' read -r index uuid bus; do
            if [[ $bus == *:*:* && ($id == "$index" || ($id == GPU-* && $uuid == "$id"*)) ]]; then
                bus=${bus,,} # 00000000:1B:00.0 is 0000:1b:00.0 to the kernel.
                printf '%s %04x:%s\n' "$id" "0x${bus%%:*}" "${bus#*:}"
                continue 2
            fi
        done <<<"$table"
        return # CUDA, too, stops at the first entry that names no device.
    done
}

bind_cores() {
    local device=$1 node=$2 cores memory
    cores=$(intersect "$(<"$device/local_cpulist")" "$(permitted Cpus)")
    if [[ -z $cores ]]; then
        note "cores and memory not bound: the job may use no core of NUMA node $node (mpirun needs --bind-to none)"
        return
    fi
    # Preferred and not strict, so that a rank that outgrows its NUMA node slows down rather than dies.
    memory=$(intersect "$node" "$(permitted Mems)")
    if [[ -n $memory ]] && numactl "--physcpubind=$cores" "--preferred=$node" true 2>/dev/null; then
        _muster_prefix=(numactl "--physcpubind=$cores" "--preferred=$node" --)
        note "cores $cores; memory of NUMA node $node"
    elif taskset -c "$cores" true 2>/dev/null; then
        _muster_prefix=(taskset -c "$cores")
        note "cores $cores; memory not bound: numactl is missing, or may not use NUMA node $node"
    else
        note "cores and memory not bound: neither numactl nor taskset works here"
    fi
}

# Whether a list of adapters admits NAME:PORT. A leading ^ turns the list round, and = makes its names exact.
admits() {
    local list=$1 name=${2%:*} match=$3 found=0 entry
    [[ -n $list && $list != all ]] || return 0
    [[ $list != ^* ]] || found=1 list=${list#^}
    [[ $list != =* ]] || match=exact list=${list#=}
    for entry in ${list//,/ }; do
        [[ $entry != *:* || ${entry#*:} == "${2#*:}" ]] || continue
        entry=${entry%%:*}
        [[ $name != "$entry" && ($match == exact || $name != "$entry"*) ]] || return "$found"
    done
    return $((!found))
}

# The nearest adapters share the most PCI bridges with the GPU or, failing that, its NUMA node.
bind_nic() {
    local node=$2 gpu_path port adapter path score best=-1 nearest=''
    gpu_path=$(readlink -f "$1")
    for port in "$_muster_sysfs"/class/infiniband/*/ports/*; do
        adapter=${port%/ports/*}
        [[ -r $adapter/device/numa_node && $(<"$port/state") == *': ACTIVE' ]] || continue
        port=${adapter##*/}:${port##*/}
        admits "${NCCL_IB_HCA-}" "$port" prefix || continue
        admits "${UCX_NET_DEVICES-}" "$port" exact || continue
        path=$(readlink -f "$adapter/device")
        while [[ -n $path && $gpu_path != "$path"/* ]]; do path=${path%/*}; done
        path=${path//[^\/]/}
        score=$((2 * ${#path} + ($(<"$adapter/device/numa_node") == node)))
        ((score <= best)) || nearest='' best=$score
        ((score < best)) || nearest+=${nearest:+,}$port
    done
    if [[ -z $nearest ]]; then
        note "NIC not bound: no active RDMA port that NCCL_IB_HCA and UCX_NET_DEVICES admit"
        return
    fi
    export UCX_NET_DEVICES=$nearest NCCL_IB_HCA="=$nearest"
    note "NIC $nearest"
}

bind_rank() {
    local rank=$1 gpus id bus device node=-1 default=narrow
    if [[ ! $rank =~ ^[0-9]+$ ]]; then
        note "nothing bound: LOCAL_RANK, OMPI_COMM_WORLD_LOCAL_RANK and SLURM_LOCALID give no rank"
        return
    fi
    mapfile -t gpus < <(list_gpus)
    if ((${#gpus[@]} == 0)); then
        note "nothing bound: no GPU"
        return
    fi
    read -r id bus <<<"${gpus[10#$rank % ${#gpus[@]}]}"
    export CUDA_DEVICE_ORDER=PCI_BUS_ID # Makes CUDA count as nvidia-smi does.
    [[ -z ${LOCAL_RANK-} ]] || default=keep
    [[ ${MUSTER_BIND_GPU:-$default} == keep ]] || export CUDA_VISIBLE_DEVICES=$id
    note "GPU $id"
    ((10#$rank < ${#gpus[@]})) || note "more ranks than visible GPUs"

    device=$_muster_sysfs/bus/pci/devices/${bus:-unknown}
    [[ ! -r $device/numa_node ]] || node=$(<"$device/numa_node")
    if ((node < 0)); then
        note "cores and memory not bound: the GPU has no NUMA node"
    else
        bind_cores "$device" "$node"
    fi
    [[ ${MUSTER_BIND_NIC-} != 1 ]] || bind_nic "$device" "$node"
}

if (($# == 0)) || [[ ! ${MUSTER_BIND_GPU-} =~ ^(narrow|keep|)$ ]]; then
    echo "usage: [MUSTER_BIND_GPU=narrow|keep] [MUSTER_BIND_NIC=1] binder.sh COMMAND [ARGUMENT...]" >&2
    exit 2
fi
# The innermost launcher counts: torchrun may run under mpirun, and either under Slurm.
_muster_rank=${LOCAL_RANK:-${OMPI_COMM_WORLD_LOCAL_RANK:-${SLURM_LOCALID-}}}
bind_rank "$_muster_rank"
printf -v _muster_line '; %s' "${_muster_report[@]}"
# Slurm hands on the HOSTNAME of the node that submitted the job.
echo "binder: $(</proc/sys/kernel/hostname), local rank ${_muster_rank:-unknown}: ${_muster_line#; }" >&2
exec -- "${_muster_prefix[@]}" "$@"
