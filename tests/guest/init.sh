#!/busybox sh
# The guest's first process. It builds a root from the host's files, and runs /job/command there.
# Any failure ends this process, which panics the kernel, which ends QEMU.
set -e
/busybox mkdir -p /bin /dev /proc /job /host /changes /guest
/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done

share=trans=virtio,version=9p2000.L,msize=512000,cache=loose,ro
mount -t 9p -o $share job /job
mount -t 9p -o $share host /host

# Writes stay in the guest's memory. The overlay also remembers failed look-ups, which 9p does not, and
# which are most of what Python's imports do.
mount -t tmpfs -o mode=755 changes /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work root /guest

cp -r /job/bytecode/. /guest

mount -t proc proc /guest/proc
mount -t sysfs sys /guest/sys
mount -t devtmpfs dev /guest/dev
mkdir -p /dev/pts /dev/shm /dev/net
mount -t devpts -o ptmxmode=666 pts /guest/dev/pts
mount -t tmpfs shm /guest/dev/shm
mount -t tmpfs -o mode=755 run /guest/run
mkdir -m 1777 /guest/run/lock /guest/run/tmp
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
# Opening this node is what loads the module.
mknod -m 666 /dev/net/tun c 10 200

# Lines come in pairs: a directory of the host, and where it must appear despite the mounts above.
while read -r source && read -r target; do
    mkdir -p "/guest$target"
    mount -o bind "/host$source" "/guest$target"
done </job/binds

ip link set lo up
hostname localhost
cp /busybox /job/command /guest/run/
until [ -e /dev/vport*p1 ]; do sleep 0.1; done

# The port can be opened only once, so the command gets a pipe, which /dev/stdout can open again.
exec switch_root /guest /run/busybox sh -c \
    '/run/busybox sh /run/command </dev/null 2>&1 | /run/busybox cat >"$0"' /dev/vport*p1
