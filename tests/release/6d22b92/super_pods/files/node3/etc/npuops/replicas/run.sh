#!/usr/bin/env bash
# Written by npuops.ascend for the job replicas; edits are overwritten.
# Starts vllm on this server.

set -eo pipefail
# shellcheck source=/dev/null
. "$(dirname -- "$(readlink -f -- "$0")")/env.sh"

IFS=, read -r -a visible <<<"$ASCEND_RT_VISIBLE_DEVICES"
if [ "${#visible[@]}" != "$NPUS_PER_NODE" ]; then
    echo "Only ${#visible[@]} of the job's $NPUS_PER_NODE NPUs are here. Start the container with docker.sh." >&2
    exit 1
fi

arguments=(
    --tensor-parallel-size
    2
    --pipeline-parallel-size
    1
    --data-parallel-size
    4
    --max-model-len
    4096
    --max-num-seqs
    2
    --gpu-memory-utilization
    0.9
    --dtype
    bfloat16
    --port
    8008
)
replicas=4

model=${1:?Give the model and any further options: run.sh MODEL [OPTION...]}
shift
if [[ " ${*//_/-} " =~ .*\ (--data-parallel-size-local|-dpl)[\ =]([0-9]+) ]]; then
    replicas=${BASH_REMATCH[2]}
fi
if [ "$NODE_RANK" != 0 ] && [ "$replicas" != 0 ]; then
    arguments+=(--data-parallel-start-rank $((NODE_RANK * replicas)))
fi
if [ "$NNODES" != 1 ]; then
    arguments+=(--data-parallel-address "$MASTER_ADDR" --data-parallel-rpc-port "$NPUOPS_RPC_PORT")
fi

# Only one CPU binder may be active. vLLM's stays on if the caller's own configuration leaves it on, and if a server
# may hold several data-parallel ranks: each of those numbers its NPUs from 0, so all would take the same CPUs.
case " ${*//_/-} " in
*' --data-parallel-size'* | *' -dp'*) unset CPU_AFFINITY_CONF ;;
*enable-cpu-binding\":\ false* | *enable-cpu-binding\":false*) ;;
*' --additional-config'*) unset CPU_AFFINITY_CONF ;;
*) arguments+=(${CPU_AFFINITY_CONF:+--additional-config '{"enable_cpu_binding": false}'}) ;;
esac
# Of two values for an option the last counts, so the caller's win.
exec vllm serve "$model" "${arguments[@]}" "$@"
