package menu

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"consoled/gateway/session"
	"consoled/internal/event"
)

// A probe is a screen that counts its frames, and panics at the key !.
type probe struct{ frames atomic.Int64 }

func (p *probe) refresh() {}

func (p *probe) press(k key) {
	if k.name == "!" {
		panic("a bug")
	}
}

func (p *probe) draw(int, int) frame {
	return frame{lines: []string{fmt.Sprint(p.frames.Add(1))}}
}

func TestDisplayRestsAndContainsAPanic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged, drawn bytes.Buffer
		hub := &session.Hub{Bus: new(event.Bus), Log: slog.New(slog.NewTextHandler(&logged, nil))}
		s, _ := hub.Open(t.Context(), session.Owner("ann"), "")
		keyboard, typing := io.Pipe()
		defer typing.Close()
		p, result := new(probe), make(chan error)
		go func() {
			result <- show(s, session.NewTerminal(t.Context(), "xterm", keyboard, &drawn), func(*display, *session.Session) (screen, error) { return p, nil })
		}()
		framesIn := func(span time.Duration) int64 {
			synctest.Wait()
			before := p.frames.Load()
			time.Sleep(span)
			synctest.Wait()
			return p.frames.Load() - before
		}
		framesIn(time.Second)
		if n := framesIn(24 * time.Hour); n != 0 {
			t.Errorf("%d frames in a day in which nothing happened", n)
		}
		go func() {
			for range 500 {
				time.Sleep(20 * time.Millisecond)
				hub.Bus.Traffic.Publish(struct{}{})
			}
		}()
		if n := framesIn(time.Minute); n < 10 || n > 11 {
			t.Errorf("%d frames for ten seconds of traffic", n)
		}

		_, _ = io.WriteString(typing, "!")
		if err := <-result; err == nil || s.Context().Err() == nil || !strings.Contains(logged.String(), "a bug") {
			t.Errorf("got %v, and the log %q", err, &logged)
		}
		if !strings.Contains(drawn.String(), "\x1b[?1049l") {
			t.Errorf("the terminal is left on the other screen: %q", &drawn)
		}
	})
}
