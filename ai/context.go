package ai

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"consoled/ai/model"
	"consoled/internal/event"
	"consoled/ports"
	"consoled/ports/text"
)

const (
	// An engine is told of at most maxEvents for each request, none older than eventAge.
	maxEvents = 20
	eventAge  = 24 * time.Hour
	// runUp is how much earlier output redaction reads, to know what the context starts inside.
	runUp = 16 << 10
)

// describe is what an engine may know of a port: all of it redacted, and its share of budget bytes of output.
func (o *Observer) describe(ctx context.Context, port Port, info ports.Info, s Scope, budget int) model.Device {
	device := model.Device{Port: info.Name, Hostname: info.Hostname, Platform: cmp.Or(s.Platform, info.Platform), State: info.Condition()}
	events := slices.DeleteFunc(port.Events(), func(e event.Event) bool {
		return e.Kind == event.Explanation || time.Since(e.Time) > eventAge
	})
	for _, e := range events[max(0, len(events)-max(1, maxEvents/len(s.Ports))):] {
		device.Events = append(device.Events, o.Redact.Event(e))
	}
	if budget /= len(s.Ports); budget > 0 {
		lines, partial := Lines(ctx, port, budget+runUp)
		output := o.Redact.Text(strings.Join(append(lines, partial), "\n"))
		if excess := len(output) - budget; excess > 0 {
			_, output, _ = strings.Cut(output[excess:], "\n")
		}
		device.Output = output
	}
	return device
}

// Lines returns the whole lines in a port's last n recorded bytes, and the unfinished one. They are not redacted.
func Lines(ctx context.Context, port Port, n int) (lines []string, partial string) {
	var cleaner text.Cleaner
	recent := port.Recent(ctx, n)
	cleaner.Feed(recent, func(line []byte) { lines = append(lines, string(line)) })
	switch {
	case len(recent) < n:
	case len(lines) == 0:
		return nil, ""
	default:
		lines = lines[1:] // its start, which may be what marks a secret, is missing
	}
	return lines, string(cleaner.Partial())
}
