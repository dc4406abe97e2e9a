#!/usr/bin/env bash
# Written by npuops.ascend for the job replicas; edits are overwritten.
# Starts vllm on this server.

set -eo pipefail
npuops_directory=/etc/npuops/replicas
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

# shellcheck disable=SC2317
serve() {
python=$(dirname -- "$(readlink -f -- "$(command -v vllm)")")/python3
[ -x "$python" ] || python=python3

# The command line beats --config FILE, so ours leaves out what that file sets.
configured='' previous=''
for word in "$@"; do
    if [ "$previous" = --config ] && ! configured=$("$python" - "$word" '{}' <<'PYTHON'
import sys
sys.path = list(filter(None, sys.path))
import json
try:
    import yaml
    with open(sys.argv[1], "rb") as file:
        config = yaml.safe_load(file) or {}
    for key, value in config.items():
        name = key.replace("_", "-")
        print("--%s=%s" % (json.loads(sys.argv[2]).get(name, name), json.dumps(value, default=str)), end=" ")
except Exception as problem:
    sys.exit(str(problem))
PYTHON
    ); then
        echo "The options in $word cannot be read. Give --config a YAML mapping of options to values." >&2
        exit 1
    fi
    previous=$word
done
drop_configured() {
    local word is_dropped='' kept=()
    for word in "${arguments[@]}"; do
        if [[ $word == --* ]]; then
            is_dropped=''
            [[ " $configured" != *" $word="* ]] || is_dropped=yes
        fi
        [ -n "$is_dropped" ] || kept+=("$word")
    done
    arguments=("${kept[@]}")
}

# The model is the first argument, unless an option or the --config file names it.
model=()
if [[ ${1:?Give the model and any further options: run.sh MODEL [OPTION...]} != -* ]]; then
    model=("$1")
    shift
fi
given=" ${configured//_/-} ${*//_/-} ${last[*]//_/-} "
if [[ $given =~ .*\ (--data-parallel-size-local|-dpl)[\ =]([0-9]+) ]]; then
    replicas=${BASH_REMATCH[2]}
fi
if [ "$place_in_group" != 0 ] && [ "$replicas" != 0 ]; then
    arguments+=(--data-parallel-start-rank $((place_in_group * replicas)))
fi
arguments+=("${addresses[@]}")

# Only one CPU binder may be active. vLLM's stays on if a later --additional-config leaves it on, and if a server
# may hold several data-parallel ranks: each of those numbers its NPUs from 0, so all would take the same CPUs.
case $given in
*' --data-parallel-size'* | *' -dp'*) unset CPU_AFFINITY_CONF ;;
*enable-cpu-binding\":\ false* | *enable-cpu-binding\":false*) ;;
*' --additional-config'*) unset CPU_AFFINITY_CONF ;;
*) arguments+=(${CPU_AFFINITY_CONF:+--additional-config '{"enable_cpu_binding": false}'}) ;;
esac
# vllm-ascend puts its own operators before the installed ones, unless they are on the path already.
if [ -n "${ASCEND_CUSTOM_OPP_PATH:-}" ]; then
    find='import sys; sys.path = list(filter(None, sys.path))
import importlib.util; print(importlib.util.find_spec("vllm_ascend").origin)'
    if found=$("$python" -c "$find" 2>/dev/null) && [ -f "$found" ]; then
        bundled=${found%/*}/_cann_ops_custom/vendors/custom_transformer
        [ ! -d "$bundled" ] || ASCEND_CUSTOM_OPP_PATH+=:$bundled
    else
        echo "$python cannot find vllm_ascend, so its own operators may outrank the installed ones." >&2
    fi
fi
drop_configured
# All servers get the same options, but vLLM refuses this one where it is headless.
if [[ " ${arguments[*]} " == *' --headless '* && $given =~ \ (--api-server-count|-asc)[\ =] ]]; then
    set -- "$@" --api-server-count 0
fi
# Of two values for an option the last counts, so the caller's win.
exec vllm serve "${model[@]}" "${arguments[@]}" "$@" "${last[@]}"
}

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
addresses=(
)
last=(
)
place_in_group=0
replicas=4
serve "$@"
