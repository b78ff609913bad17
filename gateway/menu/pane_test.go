package menu

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestScrollbackKeepsItsLastLinesAndItsPlace(t *testing.T) {
	var b scrollback
	for i := range maxScrollback + 10 {
		b.add(line{text: fmt.Sprintf("%05d wraps", i)})
	}
	want := func(rows ...string) {
		t.Helper()
		if got := b.draw(6, len(rows)); !slices.Equal(got, rows) {
			t.Errorf("got %q, want %q", got, rows)
		}
	}
	want("wraps", "50009", "wraps")
	b.scroll(-3)
	b.add(line{text: "new"})
	want("50007", "wraps", "50008")
	b.scroll(-far)
	want("00011", "wraps", "00012")
	b.scroll(far)
	want("50009", "wraps", "new")
}

func TestDevicePaneIsBoundedOnBothScreens(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	p := newDevicePane(deviceColumns, deviceRows)
	before, lines := heap(), strings.Repeat("\x1b[79Cx\r\n", 3*deviceScrollback)
	p.write([]byte(lines + "\x1b[?1049h" + lines))
	if grown := heap() - before; grown > 8<<20 {
		t.Errorf("the pane grew by %d bytes", grown)
	}
	runtime.KeepAlive(p)
}
