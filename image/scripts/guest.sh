#!/bin/sh
# Runs SCRIPT as root inside the arm64 file system ROOT, in QEMU, with the directory PAYLOAD as
# its working directory. This is what spares the host loop mounts and binfmt.
#
# Usage: guest.sh BOOT ROOT PAYLOAD SCRIPT
set -eu
scripts=$(dirname "$(realpath "$0")")
boot=$1 root=$2 payload=$3 log=$2.log
install "$4" "$payload/script"
{
	"$scripts/initramfs.sh" "$boot" "$scripts/../guest/init" ext4 virtio_blk
	cd "$(dirname "$payload")"
	find payload | cpio --quiet --create --format=newc --owner=0:0
} >"$root.initrd"

echo "running $(basename "$4") in QEMU; its output is in $(realpath "$log")"
qemu-system-aarch64 -M virt -cpu cortex-a53 -m 1024 -display none -no-reboot -nic none \
	-serial "file:$log" -kernel "$boot/vmlinuz" -initrd "$root.initrd" \
	-append 'console=ttyAMA0 quiet panic=-1 cryptomgr.notests' \
	-drive "file=$root,format=raw,if=virtio,cache=unsafe"
rm "$root.initrd"
if ! grep -q '^script succeeded' "$log"; then
	tail -n 30 "$log" >&2
	exit 1
fi
