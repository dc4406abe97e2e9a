# Each NPU's state is a folder: ipv4 and ipv6 hold an address and its mask, and are empty when none is set.
fail() {
    echo "$2" >&2
    exit "$1"
}

show() {
    read -r address mask <"$npu/$1" || fail 13 'Get ipconf failed, because no ip was preset there!'
    printf '%s:%s\n%s:%s\n' "$2" "$address" "$3" "$mask"
}

# As the real tool does, this changes the device before the file, and moves the file's keys to its end.
store() {
    echo "$2 $3" >"$npu/$1"
    [ -w "$root/etc/hccn.conf" ] || fail 29 "The hccn.conf can't access"
    {
        flock 9
        kept=$(grep -v -e "^$4_$id=" -e "^$5_$id=" "$root/etc/hccn.conf")
        printf '%s\n' ${kept:+"$kept"} "$4_$id=$2" "$5_$id=$3" >"$root/etc/hccn.conf"
    } 9<"$root/etc/hccn.conf"
    echo 'Cmd executed successfully!'
}

is_up() {
    read -r link <"$1/link" && [ "$link" = UP ] && [ -s "$1/ipv4" ]
}

# No packet is sent: the target answers if an NPU of the cluster has its address, and both links are up.
ping_npu() {
    read -r servers <"$state/servers"
    received=0
    for peer in "$servers"/*/usr/local/simulator/npus/*; do
        read -r address mask <"$peer/ipv4" && [ "$address" = "$1" ] && is_up "$peer" && is_up "$npu" && received=3
    done
    echo "device $id PING $1"
    for seq in 0 1 2; do
        if [ $received = 3 ]; then echo "recv seq=$seq,time=0.100000ms"; else echo "recv time out seq=$seq"; fi
    done
    echo "3 packets transmitted, $received received, $((100 - received * 100 / 3)).00% packet loss"
    [ $received = 3 ]
}

[ "$1" = -i ] || fail 1 'Command execute failed!'
id=$2
npu=$state/npus/$id
shift 2
case "$id" in '' | *[!0-9]*) fail 4 'Get invalid device id.' ;; esac
[ -d "$npu" ] || fail 4 'The device is not exist!'

case "$*" in
'-ip -g') show ipv4 ipaddr netmask ;;
'-ip -inet6 -g') show ipv6 ipv6_address prefix_length ;;
'-ip -s address '*' netmask '*)
    case "$4$6" in *[!0-9.]*) fail 6 'The ip address you configured is invalid!' ;; esac
    store ipv4 "$4" "$6" address netmask
    ;;
'-ip -inet6 -s ipv6_address '*' prefix_length '*) store ipv6 "$5" "$7" IPv6address IPv6netmask ;;
'-link -g') read -r link <"$npu/link" && echo "link status: $link" ;;
'-ping -g address '*) ping_npu "$4" ;;
'-vnic -g')
    if [ ! -f "$npu/vnic" ]; then
        echo 'The command is not supported on this product.'
        exit 13
    fi
    read -r address <"$npu/vnic"
    printf 'vnic link status: UP\nvnic ipaddr: %s\nvnic netmask: 255.255.255.0\n' "$address"
    ;;
*) fail 1 'Command execute failed!' ;;
esac
