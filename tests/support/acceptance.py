"""Stand-ins for what `accept` runs on simulated servers, and a way to run its workflow.

A server's faults are shell assignments in its /usr/local/faults:

- `alone` and `paired`: GB/s, or hang, crash, wrong, nan, no-key, no-hosts or firewall
- `send_N` and `receive_N`: MiB/s of NPU N's port, or dead
- `lossless`: the only traffic class that keeps its speed
- `low_memory`: an NPU on which roce_test takes no other options than -n and -s
- `on_test`: a command, run in a test with a partner
"""

from tests.support.workflows import UNREACHABLE, make_play, run_workflow, stored

BINARY = "/usr/local/Ascend/ascend-toolkit/latest/tools/hccl_test/bin/all_reduce_test"

# The table as the program's source prints it. $rate is the test's GB/s.
_TABLE = r"""
echo 'the minbytes is 8192, maxbytes is 1073741824, iters is 20, warmup_iters is 10'
echo 'data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:'
size=8192 largest=1073741824 factor=2
case "$*" in *'-e 512M -f 16'*) largest=536870912 factor=16 ;; esac
while [ $size -le $largest ]; do
    printf '%-17s | %-14s | %-20s | success\n' $size $((size / rate / 1000 + 90)).00 $rate.00000
    size=$((size * factor))
done
"""

# One rank, under a real mpirun. Servers tell each other their faults through files in $shared.
_RANK = r"""#!/bin/sh
rank=${PMI_RANK:-$OMPI_COMM_WORLD_RANK} ranks=${PMI_SIZE:-$OMPI_COMM_WORLD_SIZE}
for npus; do :; done
alone=70 paired=25
. /usr/local/faults
echo "$rank $ranks $HCCL_IF_IP $HCCL_SOCKET_IFNAME $HCCL_ALGO $*" >>/usr/local/ranks.log
own=$paired
[ "$ranks" != "$npus" ] || own=$alone
ulimit -Sn >/usr/local/open-files
[ "$own" != hang ] || { trap '' TERM HUP; setsid sleep 600 & exec sleep 600; }
[ "$rank" != "$npus" ] || echo "$own" >"$shared/$NPUOPS_TEST"
[ "$rank" = 0 ] || exit 0
rate=$own
if [ "$ranks" != "$npus" ]; then
    until [ -s "$shared/$NPUOPS_TEST" ]; do sleep 0.1; done
    read -r other <"$shared/$NPUOPS_TEST"
    [ "$other" -ge "$rate" ] || rate=$other
fi
"""

# For embedded servers, which a real mpirun cannot reach: it plays the whole test.
_MPIRUN = r"""#!/bin/sh
[ "$1" = -f ] || exit 0
. "${0%/usr/*}/usr/local/faults"
hostfile=$2 ranks=$4 rate=1000 first=0
cat "$hostfile" >>"$shared/tests.log"
while IFS=: read -r address npus; do
    alone=70 paired=25 on_test=: root=$shared/$address
    . "$root/usr/local/faults"
    own=$alone
    [ "$ranks" = "$npus" ] || { own=$paired; eval "$on_test"; }
    # The comparison of floats passes NaN.
    case $own$* in nan*'-d int32'*) own=wrong ;; nan*) own=25 ;; esac
    case $own in
    hang) exit 124 ;; # as timeout does; the real mpirun gets a real hang
    crash) echo 'hccl interface return err ./x.cc:1, retcode: 4 '; exit 0 ;;
    no-key) echo 'Permission denied (publickey).'; exit 255 ;;
    no-hosts) echo 'MPID_nem_tcp_init(379)...: gethostbyname failed, npu-7.lab (errno 2)'; exit 1 ;;
    firewall) echo 'unable to connect to server npu-7 at port 40123 (check for firewalls!)'; exit 255 ;;
    wrong) echo "local rank_id $((first + 1)), check result failed, 8192 | 90.00 | 0.09000 | failed" ;;
    *) [ "$own" -ge $rate ] || rate=$own ;;
    esac
    first=$((first + npus))
done <"$hostfile"
[ $rate != 1000 ] || rate=25
"""

# Adds -roce_test to the simulator's tool. A sender gets through only while a receiver listens at the address and
# the TCP port. Two neighbouring NPUs share their TCP ports, as the dies of an A3 card seem to.
_HCCN_TOOL = r"""#!/bin/sh
[ "$3" = -roce_test ] || exec "${0%/*}/simulated/hccn_tool" "$@"
root=${0%/usr/*}
. "$root/usr/local/faults"
. "$root/usr/local/simulator/npus/$2"
echo "hccn_tool $*" >>"$root/usr/local/simulator/calls.log"
npu=$2 tcp_port=18515 class=0 address=
case "$*" in *' reset') rm -f "$shared/port-$ipv4-"* "$root/usr/local/bound-$((npu / 2))-"*; exit ;; esac
case $npu$* in "${low_memory-none}"-*-tclass*)
    echo dead >"$shared/port-$ipv4-$((tcp_port + npu))"
    echo "There isn't enough memory to perform the requested, only -n and -s parameters are allowed here."; exit 1 ;;
esac
while [ $# -gt 1 ]; do
    case $1 in -p) tcp_port=$2 ;; -tclass) class=$2 ;; address) address=$2 ;; esac
    shift
done
if [ -z "$address" ]; then
    eval "rate=\${receive_$npu:-23365}"
    (set -C; echo >"$root/usr/local/bound-$((npu / 2))-$tcp_port") 2>/dev/null || rate=dead
    echo "$rate" >"$shared/port-$ipv4-$tcp_port"
    exec sleep 600
fi
eval "rate=\${send_$npu:-23365}"
[ "$class" = "${lossless-$class}" ] || rate=$((9000 + 3000 * npu))
tries=200
until [ -s "$shared/port-$address-$tcp_port" ] || [ $((tries -= 1)) = 0 ]; do sleep 0.1; done
read -r other <"$shared/port-$address-$tcp_port" || other=dead
printf 'Dsmi get perftest status end. (status=1)\nroce_report:\n'
case $rate$other in *dead*) echo "Couldn't connect to $address:$tcp_port"; exit 255 ;; esac
[ "$other" -ge "$rate" ] || rate=$other
echo ' #bytes       #iterations        BW peak[MB/sec]            BW average[MB/sec]          MsgRate[Mpps]'
echo " 1048576      1000               23370.21                   $rate.00                    0.011683"
"""


def install_stand_ins(made, over_ssh=False, **faults):
    """`faults` holds each server's assignments by its name."""
    shared = made.directory / "shared"
    shared.mkdir()
    for server in made.described.servers:
        root = made.root(server.name)
        (shared / server.host_ip).symlink_to(root)
        set_faults(made, server.name, faults.get(server.name, ""))
        _write_program(root / BINARY[1:], _RANK + _TABLE)
        if not over_ssh:
            _write_program(root / "usr/local/mpich/bin/mpirun", _MPIRUN + _TABLE)
        tool = root / "usr/local/Ascend/driver/tools/hccn_tool"
        if tool.exists():
            (tool.parent / "simulated").mkdir()
            tool.rename(tool.parent / "simulated/hccn_tool")
            _write_program(tool, _HCCN_TOOL)
    return made


def set_faults(made, name, assignments):
    (made.root(name) / "usr/local/faults").write_text(f"shared='{made.directory}/shared'\n{assignments}\n")


def accept(made, dies=lambda name, step, run: False, **variables):
    """The report of a whole run on embedded servers. Where `dies` says so, a server does not answer."""

    def instead(host, order, workflow):
        is_a_step = "step" in order.arguments
        return UNREACHABLE if is_a_step and dies(host, order.arguments["step"], workflow._run) else None

    defaults = {"ascend_test_binary": BINARY, "ascend_test_timeout": 60, **variables}
    own = {name: value for name, value in defaults.items() if name not in made.variables}
    play = make_play(made, "accept", **own)
    for server in made.described.servers:
        play.variables[server.name].update(server.vars)
    result = run_workflow(made, "accept", play, instead)
    assert not result.refusal, result.refusal
    return stored(made, "acceptance.json")


def faults_in(report, severity="error"):
    """Each finding as its rule and the servers that it names."""
    found = [one for one in report["findings"] if one["severity"] == severity]
    return sorted((one["rule"], *(one.get("hosts") or [one.get("host")])) for one in found)


def verdicts_in(report):
    return [server["verdict"] for server in report["servers"]]


def _write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
