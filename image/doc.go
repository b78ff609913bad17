// Package image owns the SD image: the scripts that build it, and the test that boots it in QEMU.
package image
