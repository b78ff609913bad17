#!/bin/sh
# Packs one architecture's binary as a Debian package.
#
# Usage: deb.sh BINARY NATIVE ARCH VERSION OUTPUT
set -eu
here=$(dirname "$0") binary=$1 native=$2 arch=$3 version=$4 output=$5
umask 022
tree=$(mktemp -d)
trap 'rm -r "$tree"' EXIT
chmod 755 "$tree"
"$here/stage.sh" "$binary" "$native" /usr "$tree"

maintainer=$(sed -n 's/^Maintainer: //p' "$here/debian/control")
printf 'consoled (%s) stable; urgency=medium\n\n  * Built from the source of this version.\n\n -- %s  %s\n' \
	"$version" "$maintainer" "$(date -Ru -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")" |
	gzip -9n >"$tree/usr/share/doc/consoled/changelog.gz"

size=$(du -sk --apparent-size "$tree" | cut -f1)
glibc=$(readelf --version-info "$binary" | sed -n 's/.*Name: GLIBC_\([0-9.]*\).*/\1/p' | sort -V | tail -n1)
install -Dm755 -t "$tree/DEBIAN" "$here/debian/postinst" "$here/debian/prerm" "$here/debian/postrm"
sed "s/@VERSION@/$version/; s/@ARCH@/$arch/; s/@SIZE@/$size/; s/@GLIBC@/$glibc/" "$here/debian/control" >"$tree/DEBIAN/control"
echo /etc/consoled/consoled.toml >"$tree/DEBIAN/conffiles"
(cd "$tree" && find usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums)
dpkg-deb --root-owner-group -Zxz -z"${XZ_LEVEL:-6}" --build "$tree" "$output"
