# An NPU's state is a file of assignments, to which each change adds a line.
conf=$root/etc/hccn.conf
locked=
silent=

fail() {
    echo "$2" >&2
    exit "$1"
}

# remember VARIABLE VALUE [FILE]
remember() {
    echo "$1='$2'" >>"${3:-$npu}"
}

# drop GREP-ARGUMENTS: removes the lines that match.
drop() {
    [ -w "$conf" ] || fail 29 "The hccn.conf can't access"
    # One lock for the whole call, which ends with the process.
    if [ -z "$locked" ]; then
        exec 9<"$conf"
        flock 9
        locked=yes
    fi
    # grep ends an unfinished last line, which the real tool does not. So a mark goes after the file's last byte.
    kept=$({ cat "$conf" && echo '<end>'; } | grep -av "$@")
    kept=${kept%<end>}
    printf %s "$kept" >"$conf"
}

# save KEY VALUE: removes the key's line and appends the new one, even to an unfinished last line.
save() {
    drop "^$1_$id="
    echo "$1_$id=$2" >>"$conf"
}

# forget_gateway NPU: the real tool looks for the key anywhere in a line, and so removes IPv6gateway_N too.
forget_gateway() {
    remember gateway '' "$state/npus/$1"
    drop -F "gateway_$1="
}

# store VARIABLE KEY VALUE: the device changes before the file does.
store() {
    remember "$1" "$3"
    save "$2" "$3"
}

# same_subnet ADDRESS ADDRESS MASK
same_subnet() {
    IFS=.
    # shellcheck disable=SC2086
    set -- $1 $2 $3
    unset IFS
    [ $(((($1 ^ $5) & $9) + (($2 ^ $6) & ${10}) + (($3 ^ $7) & ${11}) + (($4 ^ $8) & ${12}))) = 0 ]
}

# Duplicates are looked for only nearby: on the other die of an A3 card, and elsewhere in the same half.
refuse_conflict() {
    case $kind:$1 in
    *:192.168.1.* | a2:192.168.2.* | 910a:192.168.2.* | a3:192.168.[0-7].* | pod:192.*) conflict=yes ;;
    esac
    for other in "$state"/npus/*; do
        n=${other##*/}
        case $kind in a3 | pod) near=$((n / 2 == id / 2)) ;; *) near=$(((n < 4) == (id < 4))) ;; esac
        # shellcheck source=/dev/null
        [ "$near" = 0 ] || [ "$n" = "$id" ] || (. "$other" && [ "$ipv4" != "$1" ] && [ "$ipv6" != "$1" ]) || conflict=yes
    done
    [ -z "$conflict" ] || fail 7 'The ip address configured is conflicted!'
    read -r book <"$state/addresses"
    read -r name <"$state/name"
    ln -sfn "${book%/*}/servers/$name/usr/local/simulator/npus/$id" "$book/$1"
}

set_ipv4() {
    case "$1$2" in *[!0-9.]*) fail 6 'The ip address you configured is invalid!' ;; esac
    refuse_conflict "$1"
    remember mask "$2"
    remember ipv4 "$1"
    [ -z "$gateway" ] || same_subnet "$1" "$gateway" "$2" || remember gateway ''
    # The saved gateway and routes are applied again if their next hop is in the new subnet, and deleted if not.
    saved=$(grep -aE "^(gateway|ip_route|route_address_.*)_$id=" "$conf")
    while IFS= read -r line; do
        case $line in
        '') continue ;;
        gateway_*) hop=${line#*=} ;;
        ip_route_*) hop=${line#* via } hop=${hop%% *} ;;
        *) hop=${line#*=gateway_} ;;
        esac
        fits=no
        case $hop in '' | *[!0-9.]*) ;; *) ! same_subnet "$1" "$hop" "$2" || fits=yes ;; esac
        case $fits:$line in
        yes:gateway_*) remember gateway "$hop" ;;
        no:gateway_*) forget_gateway "$id" ;;
        no:*) drop -F "$line" ;;
        esac
    done <<END
$saved
END
    save address "$1"
    save netmask "$2"
}

set_gateway() {
    [ -n "$ipv4" ] || fail 26 'Unable to configure gateway, because ip is not configured!'
    same_subnet "$ipv4" "$1" "$mask" || fail 8 "The segment of configured gateway doesn't match"
    for n in 0 1 2 3; do
        n=$((id / 4 * 4 + n))
        if [ "$kind" != 910a ] || [ ! -f "$state/npus/$n" ]; then continue; fi
        # shellcheck source=/dev/null
        [ "$n" = "$id" ] || (. "$state/npus/$n" && [ -z "$gateway" ]) || forget_gateway "$n"
    done
    [ "${gateway:-$1}" = "$1" ] || forget_gateway "$id"
    store gateway gateway "$1"
}

# A real link is down for 5 s or more. This one is down for $relink_ms, though its history shows 5 s.
drop_link() {
    [ "$link" = UP ] || return 0
    read_clock
    remember up_at $((clock + relink_ms))
    remember pfc_drops $((${pfc_drops:-0} + 1))
}

read_clock() {
    read -r clock _ </proc/uptime
    clock=${clock%.*}${clock#*.}0
}

# No packet is sent. The target answers if an NPU has its address, both links are up in one segment, and a route exists.
count_answers() {
    received=0
    read -r book <"$state/addresses"
    own_link=$link own_segment=$segment own_lossy=$lossy own_ipv4=$ipv4 own_mask=$mask own_gateway=$gateway
    [ -f "$book/$1" ] || return 0
    # shellcheck source=/dev/null
    . "$book/$1"
    case $1 in
    *-*-*) ;;
    *:*) [ "$ipv6 $own_link $link $own_segment" = "$1 UP UP $segment" ] || return 0 ;;
    *)
        [ "$ipv4 $own_link $link $own_segment" = "$1 UP UP $segment" ] && [ -n "$own_ipv4" ] || return 0
        same_subnet "$own_ipv4" "$1" "$own_mask" || [ -n "$own_gateway" ] || return 0
        same_subnet "$own_ipv4" "$1" "$mask" || [ -n "$gateway" ] || return 0
        ;;
    esac
    received=$((3 - (lossy | own_lossy)))
}

# print_ping ADDRESS ANSWERED-LINE LOST-LINE WORD
print_ping() {
    echo "device $id PING $1"
    for seq in 0 1 2; do
        # shellcheck disable=SC2059
        if [ $seq -lt "$received" ]; then printf "$2\n" $seq; else printf "$3\n" $seq; fi
    done
    case $received in 3) loss=0.00 ;; 2) loss=33.33 ;; *) loss=100.00 ;; esac
    echo "3 packets transmitted, $received received, $loss% $4 loss"
}

# lanes KEY UNIT VALUES
lanes() {
    lane=0
    for value in $3; do
        case $value in NA) ;; -) value='not supported' ;; *) value="$value $2" ;; esac
        printf '%-21s: %s\n' "$1$lane" "$value"
        lane=$((lane + 1))
    done
}

print_optics() {
    echo 'optical info:'
    if [ "$optics" != present ]; then
        printf '%-21s: %s\n' present "$optics" temperature NA 'high power enable reg' 'not enabled' Vcc NA 'Tx Power' NA 'Rx Power' NA
        return
    fi
    [ "$link" = UP ] || : "${rx_power:=0.0000 0.0000 0.0000 0.0000}" "${rx_los:=0xf}" "${snr:=0.0000 0.0000 0.0000 0.0000}"
    # A latched flag is shown once.
    if [ -n "$rx_los_latched" ]; then
        rx_los=$rx_los_latched
        remember rx_los_latched '' "$state/readings/$id"
    fi
    printf '%-21s: %s\n' present present temperature "${temperature:-47} C" 'high power enable reg' enabled \
        'vendor serial number' "${module_serial:-SIMM$id}" Vcc '3290.00 mV'
    lanes 'Tx Power' mW "${tx_power:-1.2100 1.2600 1.1800 1.2400}"
    lanes 'Rx Power' mW "${rx_power:-0.9400 1.0500 0.9800 0.9100}"
    printf '%-21s: %s\n' 'Vcc High Thres' '3465.00 mV' 'Vcc Low Thres' '3135.00 mV' 'Temp High Thres' '70 C' 'Temp Low Thres' '0 C' \
        'TxPower High Thres' '3.5481 mW' 'TxPower Low Thres' '0.2818 mW' 'RxPower High Thres' '3.5481 mW' 'RxPower Low Thres' '0.1445 mW' \
        'Tx Los Flag' 0x0 'Rx Los Flag' "${rx_los:-0x0}" 'Tx LoL Flag' 0x0 'Rx LoL Flag' 0x0
    lanes 'Host SNR Lane' dB '- - - -'
    lanes 'Media SNR Lane' dB "${snr:-22.9000 23.4000 22.5000 23.1000}"
}

# A healthy link flaps once as it first comes up. Driver 23.0, which the 910A has here, prints no down count.
# Each drop that a change of PFC caused moves the NPU's clock on by a minute.
print_link_history() {
    day='Tue Feb 24 12:00'
    : "${records:=$day:16 2026    LINK UP,$day:15 2026    LINK DOWN,$day:00 2026    LINK UP}"
    downs=$((${downs:-1} + ${pfc_drops:-0})) n=0 minute='Mon Mar 16 12:00'
    while [ "$n" -lt "${pfc_drops:-0}" ]; do
        records="$minute:15 2026    LINK UP,$minute:10 2026    LINK DOWN,$records"
        n=$((n + 1))
        minute="Mon Mar 16 $((12 + n / 60)):$((n % 60 / 10))$((n % 10))"
    done
    printf "[devid $id]%-20s: %s\n" 'current time' "$minute:00 2026" 'link up count' $((downs + 1))
    [ "$kind" = 910a ] || printf "[devid $id]%-20s: %s\n" 'link down count' "$downs"
    echo "[devid $id]link change records :"
    IFS=, n=0
    for record in $records; do
        [ $((n += 1)) -gt 10 ] || echo "[devid $id]    $record"
    done
}

# print_counters SEPARATOR NAMES
print_counters() {
    separator=$1
    shift
    for name; do eval "echo \"$name$separator\${$name:-0}\""; done
}

[ "$1" = -i ] || fail 1 'Command execute failed!'
id=$2
npu=$state/npus/$id
shift 2
case "$id" in '' | *[!0-9]*) fail 4 'Get invalid device id.' ;; esac
[ -f "$npu" ] || fail 4 'The device is not exist!'
# shellcheck source=/dev/null
. "$npu"
load_readings
if [ -n "$up_at" ]; then
    read_clock
    [ "$clock" -ge "$up_at" ] || link=DOWN
fi
no_command='Get invalid major cmd.
Enter [ hccn_tool -h ] for more details.'
! lacks "$1" || fail 3 "$no_command"
no_ip='Get ipconf failed, because no ip was preset there!'
no_gateway='Get gateway failed, because no gateway was preset there!'

case "$*" in
'-ip -g') [ -n "$ipv4" ] || fail 13 "$no_ip" && printf 'ipaddr:%s\nnetmask:%s\n' "$ipv4" "$mask" ;;
'-ip -inet6 -g') [ -n "$ipv6" ] || fail 13 "$no_ip" && printf 'ipv6_address:%s\nprefix_length:%s\n' "$ipv6" "$prefix" ;;
'-gateway -g') [ -n "$gateway" ] || fail 2 "$no_gateway" && echo "default gateway:$gateway, Iface:eth$id" ;;
'-gateway -inet6 -g') [ -n "$gateway6" ] || fail 2 "$no_gateway" && echo "gateway:$gateway6" ;;
'-netdetect -g') echo "netdetect address: ${netdetect:-0.0.0.0}" ;;
'-netdetect -inet6 -g') echo "netdetect addr: ${netdetect6:-0:0:0:0:0:0:0:0}" ;;
'-link -g') echo "link status: $link" ;;
'-speed -g') if [ "$link" = UP ]; then echo "Speed: $speed Mb/s"; else echo 'Speed: Unknown!'; fi ;;
'-mtu -g') echo "mtu:$mtu" ;;
'-net_health -g') [ -n "$netdetect$netdetect6" ] && usual=Success; echo "net health status: ${net_health:-${usual:-Init}}" ;;
'-optical -g') print_optics ;;
'-link_stat -g') print_link_history ;;
'-stat -g')
    echo 'packet statistics:'
    : "${mac_rx_total_pkt_num:=5000000}"
    print_counters : mac_rx_pfc_pkt_num mac_rx_total_pkt_num mac_rx_bad_pkt_num mac_rx_fcs_err_pkt_num roce_rx_err_pkt_num \
        roce_tx_err_pkt_num roce_rx_cnp_pkt_num roce_out_of_order_num roce_new_pkt_rty_num
    ;;
'-stat_extra -g')
    [ "$kind" != 910a ] || fail 3 "$no_command"
    echo 'extra statistics info:'
    : "${cw_total_cnt:=200000000000}" "${trans_total_bit:=1088000000000000}" "${cw_total_correct_bit:=900000}"
    print_counters ' : ' cw_total_cnt cw_uncorrect_cnt trans_total_bit cw_total_correct_bit pcs_err_cnt
    ;;
'-lldp -g') printf 'Port ID TLV\n%bEnd of LLDPDU TLV\n' "${switch_port:+\tIfname: $switch_port\n}" ;;
'-pfc -g')
    [ "$link" = UP ] || fail 22 'Execute failed: Link status is down.'
    IFS=,
    # shellcheck disable=SC2086
    set -- $pfc
    unset IFS
    printf 'PFC configuration:\npriority   0 1 2 3 4 5 6 7\nenabled    %s\n' "$*"
    ;;
'-dscp_to_tc -g dscp '*)
    case ",$dscp" in *",$4:"*) class=",$dscp" class=${class##*",$4:"} ;; esac
    printf '%4s%8s\n%4s%8.1s\n' dscp tc "$4" "${class:-0}"
    ;;
'-tls -g')
    grep -q "^tls_enable_$id=" "$conf" || save tls_enable "$tls"
    echo "dev_id:$id, tls switch[$tls](0:disable, 1:enable), tls preconfigured[1](0:non-preset, 1:preset), tls alarm time threshold[60]days"
    ;;
'-vnic -g')
    [ -n "$vnic" ] || fail 13 'The command is not supported on this product.'
    printf 'vnic link status: UP\nvnic ipaddr: %s\nvnic netmask: 255.255.255.0\n' "$vnic"
    ;;
'-ping -g address '* | '-ping -inet6 -g ipv6_address '*)
    for target; do :; done
    count_answers "$target"
    print_ping "$target" 'recv seq=%s,time=0.100000ms' 'recv time out seq=%s' packet
    [ "$received" = 3 ]
    ;;
'-hccs_ping -g address '*)
    [ -z "$hccs_ping_s" ] || sleep "$hccs_ping_s"
    count_answers "$pod-$4"
    detail='\nrecv seq %s, time = 0.000us, L1 plane check result = 0x0'
    print_ping "$4" "This pkt ping success!$detail" "This pkt check recv msg fail!$detail" packets
    ;;
*)
    case "$*" in
    '-ip -s address '*' netmask '*) set_ipv4 "$4" "$6" ;;
    '-ip -inet6 -s ipv6_address '*' prefix_length '*) refuse_conflict "$5" && store ipv6 IPv6address "$5" && store prefix IPv6netmask "$7" ;;
    '-gateway -s gateway '*) set_gateway "$4" ;;
    '-gateway -inet6 -s ipv6_gateway '*) store gateway6 IPv6gateway "$5" ;;
    '-netdetect -s address '*) store netdetect netdetect "$4" ;;
    '-netdetect -inet6 -s ipv6_address '*) store netdetect6 IPv6netdetect "$5" ;;
    '-mtu -s size '*) store mtu mtu "$4" ;;
    '-tls -s enable '[01]) store tls tls_enable "$4" ;;
    '-pfc -s bitmap '*) store pfc bitmap "$4" && drop_link ;;
    '-dscp_to_tc -s dscp '*' tc '[0-3]) store dscp dscp_tc "$dscp$4:$6," ;;
    *) fail 1 'Command execute failed!' ;;
    esac
    [ -n "$silent" ] || echo 'Cmd executed successfully!'
    ;;
esac
