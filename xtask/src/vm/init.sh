#!/bin/sh
# The guest's first process: it sets the machine up, runs the tests, and powers off.
set -eu
trap 'busybox poweroff -f' EXIT
export PATH=/usr/sbin:/usr/bin:/busybox HOME=/root

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm /busybox
ln -s /proc/self/fd /dev/fd
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t securityfs securityfs /sys/kernel/security
chmod 1777 /tmp /var/tmp
busybox --install -s /busybox
for module in "/modules/$(uname -r)"/*; do insmod "$module"; done
ip link set lo up

# As under systemd, the tests are in a leaf, and the cgroup above it hands out the memory controller.
mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo +memory > /sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/tests
echo $$ > /sys/fs/cgroup/tests/cgroup.procs
fallocate --length 512M /swap
chmod 600 /swap
mkswap --quiet /swap
swapon /swap
echo $((160 * 1024 / $(sed -n "s/^Hugepagesize: *\([0-9]*\).*/\1/p" /proc/meminfo))) > /proc/sys/vm/nr_hugepages
echo 1 > /proc/sys/vm/overcommit_memory
echo 0 > /proc/sys/kernel/yama/ptrace_scope

# `nobody` may use sudo, without a password.
printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/home:/bin/sh > /etc/passwd
printf '%s\n' root:x:0: nogroup:x:65534: > /etc/group
echo 'passwd: files' > /etc/nsswitch.conf
printf '%s required pam_permit.so\n' auth account session > /etc/pam.d/sudo
printf '%s\n' 'Defaults !fqdn, use_pty, secure_path=/usr/bin' 'nobody ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers
chown -R 0:0 /usr/bin/sudo /usr/libexec/sudo
chmod u+s /usr/bin/sudo

{ read -r tests && read -r TRACER_TESTS_ONLY && read -r skipped && read -r soak; } < /etc/tests
TRACER_TESTS_COMPILER=$(echo /dev/vport*p1)
export TRACER_TESTS_ONLY TRACER_TESTS_COMPILER
if [ -n "$soak" ]; then export TRACER_TESTS_SOAK="$soak"; fi
verdict=passed
run() { "$tests" --color never --test-threads 2 "$@" || verdict=failed; }

echo "vm-test: Linux $(uname -r) with $(nproc) CPUs"
# shellcheck disable=SC2086 # It is a list of flags.
run $skipped --skip ::with_yama_ --skip ::with_lockdown

# These settings hold for the whole machine, and some cannot be undone.
wanted() { "$tests" --list "$1" | grep -q .; }
for scope in 1 2 3; do
    echo $scope > /proc/sys/kernel/yama/ptrace_scope
    if wanted ::with_yama_$scope; then run ::with_yama_$scope; fi
done
echo confidentiality > /sys/kernel/security/lockdown
if wanted ::with_lockdown; then run ::with_lockdown; fi
echo "vm-test: $verdict"
