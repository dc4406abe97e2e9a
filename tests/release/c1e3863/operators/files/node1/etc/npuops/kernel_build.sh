# Written by npuops.ascend; the next run undoes any edit. Use it with: source
# shellcheck shell=sh disable=SC1003,SC1112,SC2016
# CANN would follow either of these, and ignore TILINGKEY_PARALLEL_JOB.
unset TILINGKEY_PAR_COMPILE ASCENDC_PAR_COMPILE_JOB
export TILINGKEY_PARALLEL_JOB=5
export MAX_JOBS=5
export ASCENDC_BUILD_LOG_DIR=/data/kernel-logs
