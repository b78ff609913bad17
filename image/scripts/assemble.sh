#!/bin/sh
# Builds DIR/consoled.img and DIR/packages.txt from the base in DIR/base, consoled's package and
# the setup program.
#
# Usage: assemble.sh DIR DEB SETUP
set -eu
image=$(dirname "$(dirname "$(realpath "$0")")")
dir=$(realpath "$1")
boot=$dir/base/boot
rm -rf "$dir/work"
mkdir -p "$dir/work/payload" "$dir/work/card"
cp "$2" "$dir/work/payload/consoled.deb"
cp "$3" "$dir/work/payload/consoled-setup"
cd "$dir/work"

cp -r "$image/root" "$boot/packages.txt" payload
cp --sparse=always "$dir/base/root.ext4" .
"$image/scripts/guest.sh" "$boot" root.ext4 payload "$image/guest/install"
# Discarding the free blocks keeps deleted files out of the image. Status 1 is not a fault.
e2fsck -fp -E discard root.ext4 || [ $? = 1 ]
debugfs -R 'cat /usr/lib/consoled-image/packages.txt' root.ext4 >"$dir/packages.txt" 2>/dev/null

# Laid out as the large file system that it will grow into.
mke2fs -q -t ext4 -T default -b 4096 -i 65536 -J size=32 -m 1 -L consoled-state state.ext4 128M

cp -r "$boot"/usr/lib/raspi-firmware/* "$boot/vmlinuz" "$image"/card/* "$dir/packages.txt" card
cp "$boot"/usr/lib/linux-image-*/broadcom/bcm2837-*.dtb "$boot"/usr/lib/linux-image-*/broadcom/bcm2711-*.dtb card
cp "$boot/usr/share/doc/raspi-firmware/copyright" card/firmware-licence.txt
# A Pi 3 or Zero 2 W reads its card through bcm2835. A Pi 4, 400 or CM4 does through sdhci_iproc,
# which waits for the two regulators. The LED and the watchdog must be there when systemd starts.
"$image/scripts/initramfs.sh" "$boot" "$image/init" \
	ext4 virtio_blk bcm2835 sdhci_iproc fixed gpio_regulator leds_gpio bcm2835_wdt >card/initrd
gzip -n <card/initrd >card/initrd.img
rm card/initrd

mkdir empty
genimage --loglevel 0 --config "$image/genimage.cfg" --rootpath empty --inputpath . --outputpath . --tmppath tmp
mv consoled.img "$dir"
rm -r "$dir/work"
