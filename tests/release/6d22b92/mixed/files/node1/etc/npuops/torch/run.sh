#!/usr/bin/env bash
# Written by npuops.ascend for the job torch; edits are overwritten.
# Starts torch on this server.

set -eo pipefail
# shellcheck source=/dev/null
. "$(dirname -- "$(readlink -f -- "$0")")/env.sh"

IFS=, read -r -a visible <<<"$ASCEND_RT_VISIBLE_DEVICES"
if [ "${#visible[@]}" != "$NPUS_PER_NODE" ]; then
    echo "Only ${#visible[@]} of the job's $NPUS_PER_NODE NPUs are here. Start the container with docker.sh." >&2
    exit 1
fi

: "${1:?Give the script and its arguments: run.sh train.py [ARGUMENT...]}"
exec torchrun --nnodes="$NNODES" --node_rank="$NODE_RANK" --nproc_per_node="$NPUS_PER_NODE" \
    --master_addr="$MASTER_ADDR" --master_port="$MASTER_PORT" "$@"
