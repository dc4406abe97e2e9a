# Becomes one server. Runs in new network, mount, UTS and PID namespaces, so no mount is seen outside.
set -eu
tree=$1
name=$2

hostname "$name"
mkdir -p "$tree/dev/pts" "$tree/dev/shm" "$tree/etc.work" "$tree/var/log" "$tree/var/lib"
for node in null zero random urandom tty; do
    : >"$tree/dev/$node"
    mount --bind "/dev/$node" "$tree/dev/$node"
done
mount -t devpts -o newinstance,ptmxmode=666 devpts "$tree/dev/pts"
ln -sfn pts/ptmx "$tree/dev/ptmx"
ln -sfn /proc/self/fd "$tree/dev/fd"

# The tree's /etc lies over the machine's, so that sshd and sudo find the rest of theirs.
cd "$tree"
mount -t overlay -o lowerdir=/etc,upperdir=etc,workdir=etc.work overlay /etc
mount --rbind dev /dev
mount --bind sys /sys
# Most of /proc/sys belongs to the whole machine, and must be out of a server's reach.
mount --bind proc/sys /proc/sys
mount --bind usr/local /usr/local
mount --bind var/log /var/log
mount --bind var/lib /var/lib
mount -t tmpfs -o mode=755 tmpfs /run
install -d /run/sshd /run/home/root
install -d -o operator -g operator /run/home/operator
cd /
exec /usr/sbin/sshd -D -e -f /etc/ssh/sshd_config
