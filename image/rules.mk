# The SD image. Needs packaging/rules.mk.

IMAGE = consoled_$(DEB_VERSION)_arm64

.PHONY: image test-image

image: build/$(IMAGE).img.xz ## Build the compressed SD image, its checksum and its list of packages

test-image: build/image/consoled.img ## Boot the image in QEMU and use it from outside
	CONSOLED_IMAGE=$(abspath $<) CONSOLED_DEB=$(abspath $(call deb,arm64)) go test -count=1 -v -timeout 60m -tags image ./image

build/$(IMAGE).img.xz: build/image/consoled.img
	xz -$(XZ_LEVEL) --threads=0 --stdout $< >$@.new && mv $@.new $@
	cp build/image/packages.txt build/$(IMAGE).packages.txt
	cd build && sha256sum $(@F) >$(@F).sha256

build/image/consoled.img: $(call deb,arm64) build/image/consoled-setup build/image/base/complete \
		image/init image/genimage.cfg $(shell find image/card image/guest image/root image/scripts -type f)
	image/scripts/assemble.sh $(@D) $< build/image/consoled-setup

# Delete build/image/base to take Debian's latest updates.
build/image/base/complete: image/packages.txt image/scripts/base.sh image/guest/configure
	image/scripts/base.sh $(@D)

build/image/consoled-setup: always
	CGO_ENABLED=1 $(go_arm64) go build -buildmode=pie -trimpath -buildvcs=false -o $@.new -ldflags '-s -w' ./image/setup
	cmp -s $@.new $@ || cp $@.new $@
