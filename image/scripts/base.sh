#!/bin/sh
# Builds the slow part of the image, which does not change with consoled: Debian, configured,
# in DIR/root.ext4, and the kernel, firmware and busybox unpacked in DIR/boot.
#
# Usage: base.sh DIR
set -eu
image=$(dirname "$(dirname "$(realpath "$0")")")
rm -rf "$1"
mkdir -p "$1/payload" "$1/boot"
cd "$1"
export BASE="$PWD"

# Prints the address that this machine's apt uses for the archive with the given label.
mirror() {
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Label: $1" | grep -m1 . ||
		echo "http://deb.debian.org/$2"
}
components='main non-free-firmware'
apt-config dump Acquire::http Acquire::https Acquire::Check-Date Acquire::Check-Valid-Until >apt.conf

# The host only extracts. Every maintainer script runs in the guest.
[ "$(id -u)" = 0 ] && mode=root || mode=chrootless
# shellcheck disable=SC2016
mmdebstrap --mode="$mode" --variant=extract --arch=arm64 --skip=check/qemu --aptopt="$BASE/apt.conf" \
	--include='?essential' --include="$(paste -sd, "$image/packages.txt")" \
	--setup-hook='for d in bin sbin lib; do mkdir -p "$1/usr/$d"; ln -s usr/$d "$1/$d"; done' \
	--extract-hook='cp "$1"/var/cache/apt/archives/*.deb "$BASE/payload"' \
	--extract-hook='cd "$BASE" && export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" &&
		kernel=$(apt-cache depends linux-image-arm64 | sed -n "s/ *Depends: //p") &&
		apt-get -o APT::Sandbox::User="$(id -un)" download $kernel raspi-firmware busybox-static' \
	trixie root \
	"deb ${MIRROR:-$(mirror Debian debian)} trixie $components" \
	"deb ${SECURITY_MIRROR:-$(mirror Debian-Security debian-security)} trixie-security $components"
rm -rf root/etc/apt/sources.list root/etc/apt/sources.list.d/* root/etc/apt/apt.conf.d/*mmdebstrap \
	root/etc/hostname root/etc/resolv.conf root/usr/share/doc/* root/usr/share/info root/usr/share/locale root/usr/share/man

# These three stay outside dpkg, whose hooks would rebuild the boot partition for the build's
# virtual machine instead of for a Pi.
for deb in ./*.deb; do
	dpkg-deb --extract "$deb" boot
	dpkg-deb --show "$deb" >>boot/packages.txt
done
ln -s usr/lib boot/lib
mv boot/boot/vmlinuz-* boot/vmlinuz
version=$(ls boot/lib/modules)
# Without a display driver HDMI keeps the firmware's framebuffer, which is all that text needs.
(
	cd "boot/lib/modules/$version/kernel"
	rm -r sound net/bluetooth drivers/bluetooth drivers/gpu drivers/infiniband drivers/media drivers/staging \
		fs/btrfs fs/xfs fs/ocfs2 fs/gfs2 fs/ceph
	find drivers/net/ethernet drivers/net/wireless -mindepth 1 -maxdepth 1 ! -name broadcom -exec rm -r {} +
)
depmod -b boot "$version"
cp -a boot/usr/lib/modules boot/usr/lib/firmware root/usr/lib
for notice in boot/usr/share/doc/*/copyright; do
	install -Dm644 "$notice" "root/${notice#boot/}"
done

fakeroot mke2fs -q -t ext4 -L consoled-root -d root root.ext4 1G
"$image/scripts/guest.sh" boot root.ext4 payload "$image/guest/configure"
rm -rf root payload apt.conf ./*.deb
touch complete
