#!/bin/sh
# Installs consoled's files under DESTDIR, for `make install` and for the package alike.
# NATIVE is a consoled that runs on this machine, to write the man page and the completions.
#
# Usage: stage.sh BINARY NATIVE PREFIX DESTDIR
set -eu
here=$(dirname "$0") binary=$1 native=$2 prefix=$3 destdir=$4
umask 022

# Copies stdin to a path below the prefix.
put() { install -Dm644 /dev/stdin "$destdir$prefix/$1"; }

# A pipe would hide a failure of any of these.
man=$("$native" reference --man)
bash=$("$native" completion bash)
zsh=$("$native" completion zsh)
fish=$("$native" completion fish)
modules=$(cd "$here/.." && go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/consoled)

notices() {
	echo 'consoled includes the software below, and SQLite, which is in the public domain.'
	printf '%s\n' "Go $(go env GOROOT)" "$modules" | sort -u | while read -r module dir; do
		printf '\n\n======== %s\n\n' "$module"
		find "$dir/" -maxdepth 1 -type f \( -iname 'licen[sc]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cat {} +
	done
}

install -Dm755 "$binary" "$destdir$prefix/bin/consoled"
printf '%s\n' "$man" | gzip -9n | put share/man/man1/consoled.1.gz
printf '%s\n' "$bash" | put share/bash-completion/completions/consoled
printf '%s\n' "$fish" | put share/fish/vendor_completions.d/consoled.fish
[ "$prefix" = /usr ] && functions=vendor-completions || functions=site-functions
printf '%s\n' "$zsh" | put "share/zsh/$functions/_consoled"
notices | gzip -9n | put share/doc/consoled/NOTICES.gz
put share/doc/consoled/copyright <"$here/../LICENSE"
sed "s|/usr/bin/consoled|$prefix/bin/consoled|" "$here/consoled.service" | put lib/systemd/system/consoled.service
put lib/systemd/system/consoled.socket <"$here/consoled.socket"
put lib/sysusers.d/consoled.conf <"$here/sysusers.conf"
put lib/tmpfiles.d/consoled.conf <"$here/tmpfiles.conf"
put lib/udev/rules.d/99-consoled.rules <"$here/udev.rules"
[ -e "$destdir/etc/consoled/consoled.toml" ] || install -Dm644 "$here/consoled.toml" "$destdir/etc/consoled/consoled.toml"
