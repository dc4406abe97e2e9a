#!/usr/bin/env bash
# Written by npuops.ascend for the job mindspore; edits are overwritten.
# Starts a container: docker.sh [OPTION...] IMAGE [COMMAND...]

folder=/etc/npuops/mindspore
config_dir=/etc/npuops
devices=(
    --device=/dev/davinci4
    --device=/dev/davinci5
    --device=/dev/davinci_manager
    --device=/dev/devmm_svm
    --device=/dev/hisi_hdc
)
mounts=(
    --volume=/usr/local/Ascend/driver:/usr/local/Ascend/driver:ro
    --volume=/usr/local/bin/npu-smi:/usr/local/bin/npu-smi:ro
    --volume=/etc/ascend_install.info:/etc/ascend_install.info:ro
    --volume=/etc/hccn.conf:/etc/hccn.conf:ro
)

set -eo pipefail
: "${1:?Give the image: docker.sh [OPTION...] IMAGE [COMMAND...]}"
here=$(dirname -- "$(readlink -f -- "$0")")
operators=${here%/*}/operators.sh
# The directory, not its files: they are replaced, and a mounted file would keep its old content.
mounts+=("--volume=$here:$folder:ro")
if [ -r "$operators" ]; then
    mounts+=("--volume=$operators:$config_dir/operators.sh:ro")
    # shellcheck source=/dev/null
    IFS=: read -r -a vendors < <(unset ASCEND_CUSTOM_OPP_PATH && . "$operators" && echo "$ASCEND_CUSTOM_OPP_PATH")
    for vendor in "${vendors[@]}"; do
        mounts+=("--volume=$vendor:$vendor:ro")
    done
fi

# Only a limit: it takes no memory until it is used. A later --shm-size wins.
shared_memory=(--shm-size=512g)
# podman refuses a size for a /dev/shm that is not the container's own.
if [[ " $* " =~ \ --ipc[\ =](host|none|container:|ns:) ]]; then
    shared_memory=()
fi
exec "${DOCKER:-docker}" run --net=host "${shared_memory[@]}" "${devices[@]}" "${mounts[@]}" "$@"
