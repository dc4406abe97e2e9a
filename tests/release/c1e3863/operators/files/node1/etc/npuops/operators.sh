# Written by npuops.ascend; the next run undoes any edit. Use it with: source
# shellcheck shell=sh disable=SC1003,SC1112,SC2016
# Prints the list $2 with $1 at its front, and nowhere else. An empty entry would mean the current folder.
_npuops_first() {
    _list=":$2:"
    while [ "${_list#*:"$1":}" != "$_list" ]; do _list="${_list%%:"$1":*}:${_list#*:"$1":}"; done
    _list=${_list#:}
    _list=${_list%:}
    printf '%s\n' "$1${_list:+:$_list}"
}
ASCEND_CUSTOM_OPP_PATH=$(_npuops_first /usr/local/npuops/operators/custom_transformer/b52a233da17eda4e/vendors/custom_transformer "${ASCEND_CUSTOM_OPP_PATH-}")
LD_LIBRARY_PATH=$(_npuops_first /usr/local/npuops/operators/custom_transformer/b52a233da17eda4e/vendors/custom_transformer/op_api/lib "${LD_LIBRARY_PATH-}")
ASCEND_CUSTOM_OPP_PATH=$(_npuops_first /usr/local/npuops/operators/partner/8047843571a89e76/vendors/partner "${ASCEND_CUSTOM_OPP_PATH-}")
LD_LIBRARY_PATH=$(_npuops_first /usr/local/npuops/operators/partner/8047843571a89e76/vendors/partner/op_api/lib "${LD_LIBRARY_PATH-}")
export ASCEND_CUSTOM_OPP_PATH LD_LIBRARY_PATH
unset -f _npuops_first
