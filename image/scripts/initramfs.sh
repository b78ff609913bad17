#!/bin/sh
# Writes an uncompressed initramfs to stdout: busybox, INIT, and the named modules with all that
# they depend on, numbered in the order of loading.
#
# Usage: initramfs.sh BOOT INIT MODULE...
set -eu
boot=$1 init=$2
shift 2
tree=$(mktemp -d)
trap 'rm -r "$tree"' EXIT
chmod 755 "$tree"
mkdir "$tree/dev" "$tree/proc" "$tree/sys" "$tree/root" "$tree/modules"
install -D "$boot/usr/bin/busybox" "$tree/bin/busybox"
install "$init" "$tree/init"

needed=$(modprobe --config /dev/null --dirname "$boot" --set-version "$(ls "$boot/lib/modules")" --show-depends --all "$@")
echo "$needed" | awk '$1 == "insmod" && !seen[$2]++ { print 100 + NR, $2 }' | while read -r order module; do
	xzcat "$module" >"$tree/modules/$order-$(basename "$module" .xz)"
done
cd "$tree"
find . | sort | cpio --quiet --create --format=newc --owner=0:0
