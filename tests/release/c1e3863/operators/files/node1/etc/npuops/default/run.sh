#!/usr/bin/env bash
# Written by npuops.ascend for the job default; edits are overwritten.
# Starts torch on this server.

set -eo pipefail
npuops_directory=/etc/npuops/default
npuops_here=$(dirname -- "$(readlink -f -- "$0")")
# sbatch runs a copy, which may even be that of another server.
if [ ! -e "$npuops_here/env.sh" ] && [ ! "$0" -ef "$npuops_directory/run.sh" ]; then
    exec "$npuops_directory/run.sh" "$@"
fi
# shellcheck source=/dev/null
. "$npuops_here/env.sh"

# A sourced file sees the arguments and can change them, so they are put aside.
npuops_arguments=("$@")
set --
# Scripts such as set_env.sh and conda's activate are not written for these options.
set +e +o pipefail

# Sources the first set_env.sh that it finds in these subdirectories of an installation.
npuops_load() {
    local npuops_base npuops_part npuops_file npuops_name
    local -A npuops_before
    for npuops_base in "${npuops_bases[@]}"; do
        for npuops_part in "$@"; do
            npuops_file=$npuops_base/$npuops_part/set_env.sh
            [ -r "$npuops_file" ] || continue
            # It may add to search paths. Any other variable that has a value keeps it: ATB's resets its settings.
            for npuops_name in $(compgen -e -X '*PATH'); do
                npuops_before[$npuops_name]=${!npuops_name}
            done
            set --
            # shellcheck source=/dev/null
            . "$npuops_file"
            set +eu
            for npuops_name in "${!npuops_before[@]}"; do
                [ "${!npuops_name}" = "${npuops_before[$npuops_name]}" ] || export "$npuops_name=${npuops_before[$npuops_name]}"
            done
            return
        done
    done
}
npuops_bases=(
    /usr/local/Ascend
)
# Under ascend_root, the installation has the same prefix as this directory.
if [[ $npuops_here == ?*"$npuops_directory" ]]; then
    npuops_bases=("${npuops_bases[@]/#/"${npuops_here%"$npuops_directory"}"}" "${npuops_bases[@]}")
fi
npuops_bases+=(${HOME:+"$HOME/Ascend"})
[ -n "$ASCEND_HOME_PATH$ASCEND_TOOLKIT_HOME$ASCEND_OPP_PATH" ] || npuops_load cann ascend-toolkit nnae nnrt
[ -n "$ATB_HOME_PATH" ] || npuops_load nnal/atb

set -eo pipefail
set -- "${npuops_arguments[@]}"

IFS=, read -r -a visible <<<"$ASCEND_RT_VISIBLE_DEVICES"
if [ "${#visible[@]}" != "$NPUS_PER_NODE" ]; then
    echo "Only ${#visible[@]} of the job's $NPUS_PER_NODE NPUs are here. Start the container with docker.sh." >&2
    exit 1
fi

: "${1:?Set command in the job, or give the script and its arguments: run.sh train.py [ARGUMENT...]}"
# Without "--", the launcher refuses a script's option that starts like two of its own, such as --master.
if [[ $1 != -* && " $*" == *' --'* ]]; then
    set -- -- "$@"
fi
exec torchrun --nnodes="$NNODES" --node_rank="$NODE_RANK" --nproc_per_node="$NPUS_PER_NODE" \
    --master_addr="$MASTER_ADDR" --master_port="$MASTER_PORT" "$@"
