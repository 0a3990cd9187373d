#!/busybox sh
# shellcheck shell=sh
# The first process of a guest whose kernel needs modules to read its disk.
set -e
for module in /*.ko; do /busybox insmod "$module"; done
/busybox mkdir -p /dev /disk
/busybox mount -t devtmpfs devtmpfs /dev
until [ -e /dev/nvme0n1 ]; do :; done
/busybox mount -t ext4 /dev/nvme0n1 /disk
exec /busybox switch_root /disk /init
