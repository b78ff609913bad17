//go:build faults

// Package faults streams numbered lines through a whole rack while things break, and accounts for
// every line, at the clients and in the recording.
package faults

import (
	"flag"
	"testing"

	"go.uber.org/goleak"

	"consoled/test/rig"
)

//nolint:gochecknoglobals // flags
var (
	full = flag.Bool("full", false, "run every fault at its full size")
	seed = flag.Uint64("seed", 1, "seed of every random choice")
)

func TestMain(m *testing.M) {
	rig.BeProgram()
	goleak.VerifyTestMain(m)
}

func either[T any](long bool, short, whole T) T {
	if long {
		return whole
	}
	return short
}
