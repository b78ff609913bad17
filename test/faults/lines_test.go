//go:build faults

package faults

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"consoled/test/rig"
)

// A device prints linesPerTick lines each tick, which is about 38400 baud.
const (
	tick         = 40 * time.Millisecond
	linesPerTick = 4
)

// numbered is a device's nth line, which no other device prints. Some are events, which keeps the database busy.
func numbered(device string, n int) string {
	if n%200 == 100 {
		return fmt.Sprintf("%%LINK-3-UPDOWN: Interface Gi0/1, changed state to down %s %d", device, n)
	}
	return fmt.Sprintf("counter %08x of %s %d", uint32(n)*2654435761, device, n)
}

// A device is the far end of one port.
type device struct {
	*rig.Wire
	name    string
	conn    *ssh.Client // its client
	watcher *tally      // what that has had

	mu      sync.Mutex // held to keep it quiet
	printed int
}

func (d *device) stream(stop <-chan struct{}) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			d.print(linesPerTick)
		case <-stop:
			return
		}
	}
}

func (d *device) print(lines int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var text strings.Builder
	for range lines {
		text.WriteString(numbered(d.name, d.printed) + "\r\n")
		d.printed++
	}
	d.Print(text.String())
}

func (d *device) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.printed
}

// A hole is the lines from one number up to another, which a stream lacks.
type hole struct {
	from, to int
	marked   bool
}

// A tally follows one device's lines in a stream, in which consoled's notices are marks.
type tally struct {
	t      testing.TB
	device string
	joined bool // the stream may begin at any line

	mu       sync.Mutex
	partial  []byte
	next     int
	holes    []hole
	marked   bool   // since the last whole line
	fragment string // likewise
}

func (c *tally) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	rest := append(c.partial, p...) //nolint:gocritic // what is left of it goes back
	for {
		text, after, whole := bytes.Cut(rest, []byte("\n"))
		if !whole {
			c.partial = bytes.Clone(rest)
			return len(p), nil
		}
		c.take(strings.TrimSuffix(string(text), "\r"))
		rest = after
	}
}

func (c *tally) take(text string) {
	n, _ := strconv.Atoi(text[strings.LastIndexByte(text, ' ')+1:])
	switch {
	case strings.HasPrefix(text, "[consoled: "):
		c.marked = true
		return
	case text != numbered(c.device, n):
		if text != "" {
			c.fragment = text
		}
		return
	case c.joined:
	case n < c.next:
		c.t.Errorf("%s: line %d follows line %d", c.device, n, c.next-1)
	case n > c.next:
		c.holes = append(c.holes, hole{c.next, n, c.marked})
	case c.fragment != "":
		c.t.Errorf("%s: %q stands before line %d", c.device, c.fragment, n)
	}
	c.next, c.joined, c.marked, c.fragment = n+1, false, false, ""
}

// await waits for a device's first count lines, and returns the holes in them.
func (c *tally) await(count int) []hole {
	c.t.Helper()
	rig.Eventually(c.t, fmt.Sprintf("a client has %d lines of %s", count, c.device), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.next >= count
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.holes
}
