# Installing consoled, and its Debian packages. Needs VERSION and a rule for build/consoled.

PREFIX ?= /usr/local
DEB_ARCHES ?= amd64 arm64 armhf
XZ_LEVEL ?= 6
export XZ_LEVEL

# Debian keeps hyphens for revisions. An untagged build sorts before every release.
DEB_VERSION = $(shell echo '$(VERSION)' | sed 's/^v//; s/-/+/g; /^[0-9]*\./! s/^/0~/')
deb = build/consoled_$(DEB_VERSION)_$(1).deb

go_amd64 = GOARCH=amd64 CC=x86_64-linux-gnu-gcc
go_arm64 = GOARCH=arm64 CC=aarch64-linux-gnu-gcc
go_armhf = GOARCH=arm GOARM=7 CC=arm-linux-gnueabihf-gcc

.PHONY: install deb test-deb always
.PRECIOUS: build/%/consoled

install: build/consoled ## Install the binary, unit, rules and man page under PREFIX
	packaging/stage.sh $< $< $(PREFIX) '$(DESTDIR)'
ifeq ($(DESTDIR),)
	@echo 'To run it as a service: systemd-sysusers && systemd-tmpfiles --create && systemctl enable --now consoled'
endif

deb: $(foreach arch,$(DEB_ARCHES),$(call deb,$(arch))) ## Build the Debian packages and their SHA-256 sums
	cd build && sha256sum $(notdir $^) >SHA256SUMS

test-deb: $(call deb,amd64) ## Lint the amd64 package, install it in a scratch root and use it
	lintian --fail-on error,warning $<
	CONSOLED_DEB=$(abspath $<) go test -count=1 -tags deb ./packaging

# Go knows best what is out of date. An unchanged binary keeps its time, and so its package.
build/%/consoled: always
	CGO_ENABLED=1 $(go_$*) go build -buildmode=pie -trimpath -buildvcs=false -o $@.new \
		-ldflags '-s -w -X main.version=$(VERSION) -bindnow' ./cmd/consoled
	cmp -s $@.new $@ || cp $@.new $@

$(call deb,%): build/%/consoled LICENSE $(wildcard packaging/*.* packaging/debian/*) | build/consoled
	packaging/deb.sh $< build/consoled $* $(DEB_VERSION) $@
