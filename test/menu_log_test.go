package test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"consoled/internal/daemon"
	"consoled/test/rig"
)

func TestLogViewerMovesThroughMoreThanItHolds(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a"}})
	for batch := range 60 {
		var lines strings.Builder
		for i := range 100 {
			fmt.Fprintf(&lines, "line %d\r\n", batch*100+i)
		}
		printed(r, "a", lines.String()+map[int]string{2: menuLinkDown, 5: "a needle(1)\r\n", 40: "a NEEDLE(1) too\r\n", 45: strings.ReplaceAll(menuLinkDown, "0/7", "0/8")}[batch])
	}
	s := openMenu(t, r, "ann")
	s.press("l", `^>.*line 5999$`, "following")
	r.Wire("a").Print("live\r\n")
	s.see(`^>.*live$`)

	s.press("/needle(1)\r", `^>.*NEEDLE\(1\) too`, "line 4099")
	s.press("n", `^>.*a needle\(1\)$`, "line 599", "line 600")
	s.press("n", "no earlier")
	s.press("N", `^>.*too`)
	s.press("[", `^>.*•.*0/7`, "line 299")
	s.press("]", `^>.*•.*0/8`, "line 4599")
	s.press("]", "no later event")
	s.press("g", `^>.*connected at 9600`, "line 0$")

	// A page is 21 lines, and none is skipped or counted twice where one stretch gives way to the next.
	s.press("/^line 700$\r", "no earlier")
	s.press("N", `^>.*line 700$`)
	s.press(strings.Repeat(" ", 150), `^>.*line 3850$`)
	s.press(strings.Repeat("b", 140), `^>.*line 910$`)
	s.press("G", `^>.*live$`, "following")
}

func TestReadingTheLogMarksItsEventsAsSeen(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a"}})
	printed(r, "a", menuLinkDown)
	s := openMenu(t, r, "ann")
	s.see("1 link-down")
	s.press("l", `^>.*0/7`)
	r.Wire("a").Print(strings.ReplaceAll(menuLinkDown, "0/7", "0/8"))
	s.see(`^>.*0/8`)
	s.press("q", "SINCE YOU LEFT")
	wantNotIn(t, s.text(), "link-down")
	openMenu(t, r, "bob").see("2 link-down")
}

func TestLogViewerHighlights(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a"}, Tables: map[string]string{"users.ann": "keywords = ['uplink']"}})
	printed(r, "a", "0 input errors\r\nmount failed\r\nwarning: hot\r\nthe Uplink is here\r\n")
	s := openMenu(t, r, "ann")
	s.Send("l")
	wantEqual(t, s.look("0 input"), "\x1b[m")
	wantIn(t, s.look("mount"), "31")
	wantIn(t, s.look("warning"), "33")
	wantIn(t, s.look("Uplink"), "36")
	wantEqual(t, s.look("is here"), "\x1b[m")
}

func TestLogViewerKeepsTheOrderWhenTheClockGoesBack(t *testing.T) {
	t.Parallel()
	var behind atomic.Int64
	r := rig.Start(t, rig.Options{Wires: []string{"a"}, Daemon: func(o *daemon.Options) {
		by := time.Duration(behind.Load())
		o.Record.Now = func() time.Time { return time.Now().Add(-by) }
	}})
	numbered := func(from int) {
		for i := from; i < from+1500; i += 100 {
			var lines strings.Builder
			for j := range 100 {
				fmt.Fprintf(&lines, "line %d\r\n", i+j)
			}
			printed(r, "a", lines.String())
		}
	}
	numbered(0)
	r.Restart(func() { behind.Store(int64(7 * 24 * time.Hour)) })
	numbered(1500)
	s := openMenu(t, r, "ann")
	s.press("l", `^>[\d:]+\? +line 2999$`)
	s.press("/^line 10$\r", `^>[\d:]+ +line 10$`)
	s.press("/^line 2900$\rN", `^>.*line 2900$`)
}

func TestLogViewerCannotBeUsedToGuessASecret(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"a"}})
	// What makes a name secret lies within the first stretch that the viewer holds, and the name beyond it.
	printed(r, "a", strings.Repeat("x\r\n", 950)+"/snmp community\r\n")
	for range 10 {
		printed(r, "a", strings.Repeat("add name=public\r\n", 10))
	}
	printed(r, "a", "add name=hunter22\r\n")
	s := openMenu(t, r, "vic")
	s.press("l", "following")
	s.press("g", `^>.*connected at 9600`)
	s.press("/hunter22\r", "no earlier")
	s.press("N", "no later")
}
