package test

import (
	"io"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/charmbracelet/x/vt"

	"consoled/test/rig"
)

// A screen is a user's terminal: it draws what it is sent, and answers queries as a real one does.
type screen struct {
	*rig.Client
	t testing.TB

	mu    sync.Mutex
	vt    *vt.Emulator
	drawn int // bytes of the client's output
}

// openScreen logs in at 80 by 24. env is pairs of names and values.
func openScreen(t testing.TB, r *rig.Rig, login string, env ...string) *screen {
	t.Helper()
	s := &screen{Client: rig.Open(t, r.Dial(login), "xterm-256color", "", env...), t: t, vt: vt.NewEmulator(80, 24)}
	s.vt.SetScrollbackSize(1)
	go func() {
		_, _ = io.Copy(s.Stdin, s.vt)
		_, _ = io.Copy(io.Discard, s.vt)
	}()
	t.Cleanup(func() { s.vt.InputPipe().(io.Closer).Close() })
	return s
}

// openMenu is openScreen, and returns once the menu is there.
func openMenu(t testing.TB, r *rig.Rig, login string, env ...string) *screen {
	t.Helper()
	s := openScreen(t, r, login, env...)
	s.see("q quit")
	return s
}

func (s *screen) text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	output := s.String()
	_, _ = s.vt.WriteString(output[s.drawn:])
	s.drawn = len(output)
	return s.vt.String()
}

// until waits for a picture of which something holds, and returns it.
func (s *screen) until(what string, holds func(string) bool) string {
	s.t.Helper()
	for deadline := time.Now().Add(rig.Patience); ; {
		text := s.text()
		if holds(text) {
			return text
		}
		for len(s.String()) == s.drawn && time.Now().Before(deadline) {
			time.Sleep(5 * time.Millisecond)
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s in\n%s", what, text)
		}
	}
}

// see waits until every pattern is on the screen at once.
func (s *screen) see(patterns ...string) string {
	s.t.Helper()
	return s.until(strings.Join(patterns, " and "), func(text string) bool {
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
				return false
			}
		}
		return true
	})
}

// press types keys, and waits for patterns.
func (s *screen) press(keys string, patterns ...string) string {
	s.t.Helper()
	s.Send(keys)
	return s.see(patterns...)
}

func (s *screen) resize(columns, rows int) {
	s.text()
	s.mu.Lock()
	s.vt.Resize(columns, rows)
	s.mu.Unlock()
	rig.Check(s.t, s.Session.WindowChange(rows, columns))
}

// look returns the SGR sequence of the cell where text starts.
func (s *screen) look(text string) string {
	s.t.Helper()
	for y, line := range strings.Split(s.see(regexp.QuoteMeta(text)), "\n") {
		if before, _, found := strings.Cut(line, text); found {
			return s.vt.CellAt(len([]rune(before)), y).Style.String()
		}
	}
	return ""
}

// settle waits until the server has sent nothing for a while, and returns how much it has sent.
func (s *screen) settle() int {
	for before := -1; ; time.Sleep(300 * time.Millisecond) {
		now := len(s.String())
		if now == before {
			return now
		}
		before = now
	}
}
