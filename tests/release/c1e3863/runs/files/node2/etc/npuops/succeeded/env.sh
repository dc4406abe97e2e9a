# shellcheck shell=sh
# Written by npuops.ascend for the job succeeded; edits are overwritten.
# For `source`.

# Undo the env.sh that was sourced last. A variable that has changed since then is the user's, and stays.
npuops_names=${NPUOPS_SAVED:+$NPUOPS_SAVED }
while [ -n "$npuops_names" ]; do
    npuops_name=${npuops_names%% *} npuops_names=${npuops_names#* }
    case $npuops_name in '' | *[!A-Za-z0-9_]*) continue ;; esac
    if eval "[ \"\${$npuops_name+=}\${$npuops_name-}\" = \"=\${NPUOPS_AFTER_$npuops_name-}\" ]"; then
        unset "$npuops_name"
        eval "[ -z \"\${NPUOPS_BEFORE_$npuops_name+set}\" ] || export $npuops_name=\"\$NPUOPS_BEFORE_$npuops_name\""
    fi
    unset "NPUOPS_BEFORE_$npuops_name" "NPUOPS_AFTER_$npuops_name"
done
unset npuops_names npuops_name

npuops_folder=/etc/npuops/succeeded
npuops_server_npus='0 1 2 3'
npuops_job_npus=1

export ASCEND_RT_VISIBLE_DEVICES=1

# Only bash tells a sourced file where it is.
# shellcheck disable=SC2128,SC3028
NPUOPS_JOB_DIR=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE:-$npuops_folder/env.sh}")" && pwd)
export NPUOPS_JOB_DIR

# In a container that sees only some NPUs, logic ids restart at 0.
npuops_seen=0 npuops_hidden=0 npuops_ids=''
for npuops_npu in $npuops_server_npus; do
    if [ -e "/dev/davinci$npuops_npu" ]; then
        case " $npuops_job_npus " in *" $npuops_npu "*) npuops_ids=${npuops_ids:+$npuops_ids,}$npuops_seen ;; esac
        npuops_seen=$((npuops_seen + 1))
    else
        npuops_hidden=1
    fi
done
if [ "$npuops_seen" != 0 ] && [ "$npuops_hidden" = 1 ]; then
    ASCEND_RT_VISIBLE_DEVICES=$npuops_ids
fi
unset npuops_folder npuops_server_npus npuops_job_npus npuops_seen npuops_hidden npuops_ids npuops_npu

if [ -r "$NPUOPS_JOB_DIR/../operators.sh" ]; then
    # shellcheck source=/dev/null
    . "$NPUOPS_JOB_DIR/../operators.sh"
fi

# What another job's env.sh set must not apply to this one.
# shellcheck disable=SC2086
unset npuops_none ${NPUOPS_SET:-}

export RANK_TABLE_FILE="$NPUOPS_JOB_DIR/hccl.json"

unset RANKTABLEFILE RESOURCE_CONFIG_PATH

# Save the values that this job replaces, for the next env.sh.
unset NPUOPS_SET
export NPUOPS_SAVED='NPUOPS_SET MASTER_ADDR MASTER_PORT NNODES NODE_RANK NPUS_PER_NODE WORLD_SIZE HCCL_IF_IP HCCL_IF_BASE_PORT HCCL_CONNECT_TIMEOUT HCCL_NPU_SOCKET_PORT_RANGE HCCL_HOST_SOCKET_PORT_RANGE HCCL_SOCKET_IFNAME GLOO_SOCKET_IFNAME TP_SOCKET_IFNAME CPU_AFFINITY_CONF'
for npuops_name in NPUOPS_SET MASTER_ADDR MASTER_PORT NNODES NODE_RANK NPUS_PER_NODE WORLD_SIZE HCCL_IF_IP HCCL_IF_BASE_PORT HCCL_CONNECT_TIMEOUT HCCL_NPU_SOCKET_PORT_RANGE HCCL_HOST_SOCKET_PORT_RANGE HCCL_SOCKET_IFNAME GLOO_SOCKET_IFNAME TP_SOCKET_IFNAME CPU_AFFINITY_CONF; do
    eval "[ -z \"\${$npuops_name+set}\" ] || export NPUOPS_BEFORE_$npuops_name=\"\$$npuops_name\""
done

export NPUOPS_SET='MASTER_ADDR MASTER_PORT NNODES NODE_RANK NPUS_PER_NODE WORLD_SIZE HCCL_IF_IP HCCL_IF_BASE_PORT HCCL_CONNECT_TIMEOUT HCCL_NPU_SOCKET_PORT_RANGE HCCL_HOST_SOCKET_PORT_RANGE HCCL_SOCKET_IFNAME GLOO_SOCKET_IFNAME TP_SOCKET_IFNAME CPU_AFFINITY_CONF'
export MASTER_ADDR=10.0.0.11
export MASTER_PORT=29501
export NNODES=2
export NODE_RANK=1
export NPUS_PER_NODE=1
export WORLD_SIZE=2
export HCCL_IF_IP=10.0.0.12
export HCCL_IF_BASE_PORT=60032
export HCCL_CONNECT_TIMEOUT=600
export HCCL_NPU_SOCKET_PORT_RANGE=16698-16729
export HCCL_HOST_SOCKET_PORT_RANGE=60032-60063
export HCCL_SOCKET_IFNAME='=eth0'
export GLOO_SOCKET_IFNAME=eth0
export TP_SOCKET_IFNAME=eth0
export CPU_AFFINITY_CONF=1,npu0:0-5

# These are only defaults, so a value that the shell had comes back.
HCCL_CONNECT_TIMEOUT=${NPUOPS_BEFORE_HCCL_CONNECT_TIMEOUT:-$HCCL_CONNECT_TIMEOUT}
HCCL_NPU_SOCKET_PORT_RANGE=${NPUOPS_BEFORE_HCCL_NPU_SOCKET_PORT_RANGE:-$HCCL_NPU_SOCKET_PORT_RANGE}
HCCL_HOST_SOCKET_PORT_RANGE=${NPUOPS_BEFORE_HCCL_HOST_SOCKET_PORT_RANGE:-$HCCL_HOST_SOCKET_PORT_RANGE}

# Save this job's values, so that the next env.sh can tell them from the user's.
for npuops_name in NPUOPS_SET MASTER_ADDR MASTER_PORT NNODES NODE_RANK NPUS_PER_NODE WORLD_SIZE HCCL_IF_IP HCCL_IF_BASE_PORT HCCL_CONNECT_TIMEOUT HCCL_NPU_SOCKET_PORT_RANGE HCCL_HOST_SOCKET_PORT_RANGE HCCL_SOCKET_IFNAME GLOO_SOCKET_IFNAME TP_SOCKET_IFNAME CPU_AFFINITY_CONF; do
    eval "export NPUOPS_AFTER_$npuops_name=\"\$$npuops_name\""
done
unset npuops_name
