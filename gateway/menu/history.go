package menu

import (
	"cmp"
	"context"
	"math"
	"regexp"
	"slices"
	"time"

	"consoled/gateway/session"
	"consoled/internal/event"
	"consoled/ports"
	"consoled/ports/dialect"
	"consoled/ports/record"
	"consoled/ports/redact"
	"consoled/ports/track"
)

// reach is how many lines a window holds on each side of its middle.
const reach = 1000

// The ends of any recording.
const (
	theStart record.Place = 1
	theEnd   record.Place = math.MaxInt64
)

// A direction is a step through a log.
type direction int

const (
	older direction = -1
	newer direction = 1
)

// A logLine is a line of a recording as its reader may see it.
type logLine struct {
	record.Line
	kind event.Kind // of the event that it tells of, if any
}

// A window is the part of a recording that is in memory, so that the size of the rest costs
// nothing. It holds all or none of the lines of any one place, and never changes.
type window struct {
	lines       []logLine
	first, last bool // it reaches that end of the recording
}

// index returns the first line at or after a place.
func (w window) index(at record.Place) int {
	i, _ := slices.BinarySearchFunc(w.lines, at, func(l logLine, at record.Place) int { return cmp.Compare(l.Place(), at) })
	return i
}

// find returns the nearest line that matches, from one on, or -1.
func (w window) find(from int, step direction, matches func(logLine) bool) int {
	for i := from; i >= 0 && i < len(w.lines); i += int(step) {
		if matches(w.lines[i]) {
			return i
		}
	}
	return -1
}

// A history reads one port's recording for one user. Its methods may take long.
type history struct {
	s    *session.Session
	port *ports.Port
}

// around returns the window about a place.
func (h history) around(ctx context.Context, middle record.Place) (w window, err error) {
	filter, lead := h.s.Filter(), 0
	if filter != nil {
		lead = redact.MaxSection // what came before says whether a line is secret
	}
	var before []record.Place // newest first
	for batch, err := range record.Backward(ctx, h.port.Source(), record.Range{Last: middle}) {
		if err != nil {
			return w, err
		}
		for _, l := range slices.Backward(batch) {
			if l.Place() < middle {
				before = append(before, l.Place())
			}
		}
		if len(before) > reach+lead {
			break
		}
	}
	var since, start record.Place
	if w.first = len(before) <= reach+lead; !w.first {
		since, start = before[reach+lead], before[reach]
	}

	after, events := 0, h.port.Events()
	for l, err := range record.Lines(ctx, []record.Source{h.port.Source()}, record.Range{First: since}) {
		if err != nil {
			return w, err
		}
		if l.Place() > middle {
			if after++; after > reach && l.Place() > w.lines[len(w.lines)-1].Place() {
				return w, nil
			}
		}
		shown := logLine{Line: l}
		if l.Mark == "" {
			if shown.kind = h.kindOf(l.Text, events); filter != nil {
				shown.Text = filter(l.Text)
			}
		}
		if l.Place() >= start {
			w.lines = append(w.lines, shown)
		}
	}
	w.last = true
	return w, nil
}

// kindOf reads a line by the platforms' rules, which also find the repeats that events fold away.
func (h history) kindOf(text string, known []event.Event) event.Kind {
	line, rules := []byte(text[:min(len(text), track.MaxEventLine)]), h.s.Dialects.Rules()
	if i := slices.IndexFunc(known, func(e event.Event) bool { return e.Kind == event.Alert && e.Line == string(line) }); i >= 0 {
		return event.Alert
	}
	for _, i := range rules.Candidates(line, nil) {
		if rule := &rules.List[i]; rule.Role == dialect.Event && rule.Regexp().Match(line) {
			return rule.Kind
		}
	}
	return ""
}

// A quarry is something to jump to.
type quarry struct {
	name    string
	matches func(logLine) bool
	// beyond finds the nearest place that has one, or zero, within a range that lies outside the window.
	beyond func(context.Context, record.Range, direction) (record.Place, error)
}

func (h history) text(name string, pattern *regexp.Regexp) quarry {
	matches := func(l logLine) bool { return l.Mark == "" && pattern.MatchString(l.Text) }
	return quarry{name, matches, func(ctx context.Context, within record.Range, step direction) (nearest record.Place, _ error) {
		query := record.Query{Regexp: pattern, Range: within}
		if h.s.Filter() != nil {
			query.Filter = h.s.Filter
		}
		// Search knows what came before a line, which says whether it is secret. It gives the newest first.
		for match, err := range record.Search(ctx, []record.Source{h.port.Source()}, query) {
			if nearest = match.Place(); err != nil || step == older {
				return nearest, err
			}
		}
		return nearest, nil
	}}
}

// events are found beyond a window by the stored ones, which have only times.
func (h history) events() quarry {
	matches := func(l logLine) bool { return l.kind != "" }
	return quarry{"event", matches, func(ctx context.Context, within record.Range, step direction) (record.Place, error) {
		query := ports.EventQuery{Since: within.Since, Until: within.Until, Limit: map[direction]int{older: 1, newer: ports.MaxEvents}[step]}
		for e, err := range h.s.Manager.Events(ctx, []*ports.Port{h.port}, query) {
			if err != nil {
				return 0, err
			}
			return h.placeAt(ctx, e.Time)
		}
		return 0, nil
	}}
}

// placeAt returns the place of the last line at a time, or zero.
func (h history) placeAt(ctx context.Context, t time.Time) (record.Place, error) {
	for batch, err := range record.Backward(ctx, h.port.Source(), record.Range{Until: t}) {
		if err != nil {
			return 0, err
		}
		return batch[len(batch)-1].Place(), nil
	}
	return 0, nil
}

// seek finds the nearest quarry beyond a window. It returns the window about it and its line, or -1.
func (h history) seek(ctx context.Context, from window, step direction, q quarry) (window, int, error) {
	within := record.Range{Last: theEnd - 1}
	if n := len(from.lines); n > 0 && step == older {
		within = record.Range{Last: from.lines[0].Place() - 1, Until: from.lines[0].Time.Add(-time.Millisecond)}
	} else if n > 0 {
		within = record.Range{First: from.lines[n-1].Place() + 1, Since: from.lines[n-1].Time.Add(time.Millisecond)}
	}
	at, err := q.beyond(ctx, within, step)
	if err != nil || at == 0 {
		return from, -1, err
	}
	w, err := h.around(ctx, at)
	start := w.index(within.First)
	if step == older {
		start = w.index(within.Last+1) - 1
	}
	if i := w.find(start, step, q.matches); i >= 0 {
		return w, i, err
	}
	return w, min(w.index(at), len(w.lines)-1), err // an event with no line, such as an unplug
}
