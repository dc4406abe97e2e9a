#!/usr/bin/env bash
# Written by npuops.ascend for the job spore; edits are overwritten.
# Starts mindspore on this server.

set -eo pipefail
# shellcheck source=/dev/null
. "$(dirname -- "$(readlink -f -- "$0")")/env.sh"

IFS=, read -r -a visible <<<"$ASCEND_RT_VISIBLE_DEVICES"
if [ "${#visible[@]}" != "$NPUS_PER_NODE" ]; then
    echo "Only ${#visible[@]} of the job's $NPUS_PER_NODE NPUs are here. Start the container with docker.sh." >&2
    exit 1
fi

# shellcheck disable=SC1003,SC1110,SC1111,SC1112,SC2016,SC2088,SC2089,SC2090
cpus=(
    '["80-89"]'
    '["90-99"]'
    '["100-109"]'
    '["110-119"]'
)

: "${1:?Give the script and its arguments: run.sh train.py [ARGUMENT...]}"
# msrun matches the entries by position, and wants each named by the NPU's logic id.
entries=''
for index in "${!cpus[@]}"; do
    entries+=$(printf '%s"device%s":%s' "${entries:+,}" "${visible[index]}" "${cpus[index]}")
done
exec msrun --worker_num="$WORLD_SIZE" --local_worker_num="$NPUS_PER_NODE" --node_rank="$NODE_RANK" \
    --master_addr="$MASTER_ADDR" --master_port="$MASTER_PORT" --rank_table_file="$RANK_TABLE_FILE" \
    ${entries:+"--bind_core={$entries}"} "$@"
