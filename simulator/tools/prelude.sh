# Starts each simulated tool: logs the call, waits, and plays a declared fault. Shell built-ins keep it quick.
root=${0%/usr/*}
state=$root/usr/local/simulator
tool=${0##*/}
printf '%s\n' "$tool $*" >>"$state/calls.log"
# What the real tools say when they collide is not known. This is their general failure.
if [ -f "$state/one_call" ] && [ "$tool" != ip ]; then
    exec 8<"$state/one_call"
    flock -n 8 || { echo 'Command execute failed!' && exit 1; }
fi
read -r delay <"$state/delay"
[ "$delay" = 0 ] || sleep "$delay"

# A reply is a file that holds the exit status, then the output.
play() {
    {
        read -r status
        if [ "$status" = hang ]; then
            echo $$ >>"$state/hung.pids"
            exec sleep 600
        fi
        [ "$status" != flood ] || exec yes
        # Most replies are short, and starting cat would double their cost. `read` is slow on a long one.
        for _ in 1 2 3 4 5 6; do
            if ! IFS= read -r line; then
                printf %s "$line"
                exit "$status"
            fi
            printf '%s\n' "$line"
        done
        cat
    } <"$1"
    exit "$status"
}

# lacks QUERY: whether this server's driver is too old for it.
lacks() {
    [ -f "$state/lacks" ] && read -r lacking <"$state/lacks" || return 1
    case " $lacking " in *" $1 "*) ;; *) return 1 ;; esac
}

# Loads what the description says of the NPU $id, in place of the healthy values.
load_readings() {
    # shellcheck source=/dev/null
    [ ! -f "$state/readings/$id" ] || . "$state/readings/$id"
}

for fault in "$state/faults/$tool $*" "$state/faults/$tool"; do
    [ -f "$fault" ] || continue
    if [ -f "$fault.times" ]; then
        read -r left <"$fault.times"
        [ "$left" -gt 0 ] || continue
        echo $((left - 1)) >"$fault.times"
    fi
    play "$fault"
done
[ ! -f "$state/replies/$tool $*" ] || play "$state/replies/$tool $*"
