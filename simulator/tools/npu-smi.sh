# The queries about health are answered here. Every other query that the server answers has a reply file.
refuse() {
    printf '%s\n' "$@" 'Usage: npu-smi info <watch|proc|-h|-m|-l|-t type> [Options...]'
    exit 215
}

unsupported() {
    echo "This device does not support querying $type."
    exit 0
}

# list KEY VALUES
list() {
    printf '\t%-30s : [' "$1"
    # shellcheck disable=SC2086
    printf '%-20s ' $2
    echo ']'
}

print_ecc() {
    if [ "$layout" = 310 ] && [ "$product" != 310P3 ]; then
        printf '\t%-40s : %s\n' 'Single-bit Error Count' "${ecc_single:-0}" 'Double-bit Error Count' "${ecc_double:-0}"
        return
    fi
    [ "$layout" = 310 ] && kind=DDR || kind=HBM
    printf "\t$kind %-36s : %s\n" 'Single Bit Error Count' "${ecc_single:-0}" 'Double Bit Error Count' "${ecc_double:-0}" \
        'Single Bit Aggregate Total Err Cnt' "${ecc_single:-0}" \
        'Double Bit Aggregate Total Err Cnt' "${ecc_double_total:-${ecc_double:-0}}" \
        'Single Bit Isolated Pages Count' 0 'Double Bit Isolated Pages Count' "${isolated_pages:-0}"
    [ "$product" = 910A ] || printf "\t$kind %-36s : %s\n" 'Single Bit Next-Isolated Pages Count' 0 \
        'Double Bit Next-Isolated Pages Count' "${pending_pages:-0}"
}

print_hccs() {
    speeds='' bits='' zeros=''
    for lanes in ${hccs_lanes:=4 4 4 4 4 4 4}; do
        case $lanes in 4) used=1111 ;; 2) used=1100 ;; 1) used=1000 ;; *) used=0000 ;; esac
        speeds="$speeds $((56 * lanes))" bits="$bits $used" zeros="$zeros 0"
    done
    printf '\t%-30s : %s\n' 'hccs health status' "${hccs_status:-OK}"
    list 'hccs lane mode' "$hccs_lanes"
    list 'hccs link lane list' "$bits"
    list 'hccs link speed' "$speeds"
    for name in 'tx packets' 'tx bytes' 'rx packets' 'rx bytes'; do list "hccs $name" "$zeros"; done
    list 'hccs retry count' "${hccs_errors:-$zeros}"
    list 'hccs error count' "${hccs_errors:-$zeros}"
    printf '\t%-30s : %s\n' 'hccs first error lane' NA
}

print_health() {
    [ "$layout" = 950 ] && key=Health || key='Health Status'
    printf '\t%-30s : %s\n' "$key" "$health" 'Error Code' "${fault_codes:-NA}"
    key='Error Information'
    [ -n "$fault_codes" ] || printf '\t%-30s : NA\n' "$key"
    for code in $fault_codes; do
        [ -n "$key" ] || echo
        printf '\t%-30s : %s\n' "$key" "simulated event $code"
        key=
    done
}

# A chip has a board id of its own, which tells the product.
print_board() {
    if [ -n "$chip" ]; then
        printf '\t%-30s : %s\n' 'NPU ID' "$card" 'Chip ID' "$chip" 'Board ID' "${chip_board_id:-0x30}"
        return
    fi
    case $layout:$product in a3:*) usual=NA ;; *) usual=SIM${number}C$card ;; esac
    printf '\t%-30s : %s\n' 'NPU ID' "$card"
    [ "$product" = 910A ] || printf '\t%-30s : %s\n' Manufacturer Huawei 'Serial Number' "${serial:-$usual}"
    printf '\t%-30s : %s\n' Compatibility "${compatibility:-OK}" 'Board ID' "${board_id:-0x60}"
    [ "$layout" != a3 ] || printf '\t%-30s : %s\n' 'Main Board ID' "${main_board_id:-0x18}"
}

type=$3 card=$5 chip=$7 id=
case "$1 $2 $3 $4" in
'info -t spod-info -i') refuse 'Invalid card id.' 'Error parameter of -i' ;;
'info -t '*' -i') ;;
*) refuse 'Error parameter of -t' ;;
esac
! lacks "$type" || refuse 'Error parameter of -t'
# shellcheck source=/dev/null
. "$state/chips"
[ -n "$id" ] || refuse 'Invalid card id.' 'Error parameter of -i'
[ "$layout:$6" != 950:-c ] || refuse 'This device does not support input parameter of -c.'
load_readings

# Of the A3, only the x86 one has PCIe counters.
[ "$type:$main_board_id" != pcie-err:0x15 ] || product=x86

case $type:$layout:$product in
health:*) print_health ;;
board:*) print_board ;;
ecc:*) print_ecc ;;
hccs:910:910B* | hccs:a3:*) print_hccs ;;
pcie-err:910:910B* | pcie-err:a3:x86 | pcie-err:950:*)
    printf '\t%-30s : %s\n' 'TX Error Count' 0 'RX Error Count' 0 'Lcrc Error Count' "${pcie_errors:-0}" \
        'Ecrc Error Count' 0 'Retry Count' "${pcie_errors:-0}"
    ;;
sio-info:a3:* | sio-info:950:*) printf '\t%s : %s\n' 'TX Error Count' 0 'RX Error Count' "${sio_errors:-0}" ;;
hccs:* | pcie-err:* | sio-info:*) unsupported ;;
*) refuse 'Error parameter of -t' ;;
esac
