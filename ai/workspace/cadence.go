package workspace

import (
	"slices"
	"strings"
	"time"

	"consoled/ai"
	"consoled/ports/dialect"
	"consoled/ports/track"
)

const (
	// Output is analysed once it has been quiet for afterQuiet, or has gone on for afterBusy,
	// but no sooner than spacing after the last request.
	afterQuiet = 2 * time.Second
	afterBusy  = 5 * time.Second
	spacing    = 10 * time.Second
	// The last comparedLines, found in the last comparedBytes, tell whether there is anything new.
	comparedLines = 16
	comparedBytes = 16 << 10
)

// A cadence decides when output is due for analysis.
type cadence struct {
	due         <-chan time.Time // nil while nothing is
	received    uint64
	first, last time.Time // of the output that has not been looked at
	request     time.Time
	seen        []string // how the output ended at that request
}

func (c *cadence) saw(received uint64, now time.Time) {
	if received == c.received {
		return
	}
	if c.received, c.last = received, now; c.first.IsZero() {
		c.first = now
	}
}

func (c *cadence) asked(output []string, now time.Time) {
	c.due, c.first, c.request, c.seen = nil, time.Time{}, now, output
}

// wait is how long from now the output is due.
func (c *cadence) wait(now time.Time) time.Duration {
	return max(min(afterQuiet-now.Sub(c.last), afterBusy-now.Sub(c.first)), spacing-now.Sub(c.request))
}

// schedule sets the timer, which runs only while there is output that may be analysed.
func (w *Workspace) schedule() {
	w.cadence.due = nil
	idle := w.request == nil && w.proposal == nil
	if idle && w.status.Auto && w.engine.Destination != "" && !w.engine.NeedsNotice && !w.cadence.first.IsZero() {
		w.cadence.due = time.After(w.cadence.wait(time.Now()))
	}
}

func (w *Workspace) analyseIfDue() {
	if !w.glance() || w.cadence.due == nil || w.cadence.wait(time.Now()) > 0 {
		return
	}
	// An answer would push a device's question out of view.
	if w.port().Info().State == dialect.Confirm || slices.Equal(w.latestOutput(), w.cadence.seen) {
		w.cadence.due, w.cadence.first = nil, time.Time{}
		return
	}
	w.ask("")
}

// latestOutput is how the device's own output ends: no prompts, nothing typed at one, no blank lines.
func (w *Workspace) latestOutput() []string {
	port := w.port()
	if port == nil {
		return nil
	}
	info := port.Info()
	lines, _ := ai.Lines(w.ctx, port, comparedBytes)
	var output []string
	for _, line := range slices.Backward(lines) {
		tracker := track.New(w.options.Observer.Dialects, track.Options{Platform: info.Platform, Prompt: info.Settings.Prompt.Regexp, Hostname: info.Hostname})
		tracker.Feed([]byte(line), time.Time{})
		if strings.TrimSpace(line) != "" && tracker.Status().State == dialect.Output {
			if output = append(output, line); len(output) == comparedLines {
				break
			}
		}
	}
	return output
}
