package command

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"consoled/gateway/session"
	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/ports"
	"consoled/ports/record"
	"consoled/ports/text"
)

func historyCommands() Table {
	return Table{
		{
			Name: "log", Summary: "Print what a port has said.", Need: session.Read, New: Of[showLog],
			Examples: []string{"core1 --since 90m", "core1 edge1 --timestamps --since 14:30", "core1 --lines 20 --follow", "core1 --raw > core1.bin", "core1 --cast > core1.cast"},
		},
		{
			Name: "search", Summary: "Search the recordings, newest first, as the text looked on screen.", Need: session.Read, New: Of[search],
			Examples: []string{"UPDOWN", "-i -C 2 --port @rack1 --since 2d 'traceback|panic'"},
		},
		{
			Name: "events", Summary: "List what has happened, oldest first.", Need: session.Read, New: Of[listEvents],
			Examples: []string{"--since 2d", "--port core1 --kind link-down --follow"},
		},
	}
}

// OnPorts is the flag that narrows a command to some ports.
type OnPorts struct {
	Port []string `placeholder:"PORT" help:"Only these ports: names, globs or @groups."`
}

type search struct {
	Regex string `arg:"" phrase:"" help:"A regular expression, in Go's syntax."`
	OnPorts
	Span
	IgnoreCase bool `short:"i" help:"Ignore letter case."`
	Context    uint `short:"C" placeholder:"N" help:"Also show N lines on each side."`
	Limit      uint `placeholder:"N" help:"Stop after N matches."`
}

type match struct {
	logLine
	Before []logLine `json:"before,omitempty"`
	After  []logLine `json:"after,omitempty"`
}

func (s *search) Run(c *Call) error {
	source := s.Regex
	if s.IgnoreCase {
		source = "(?i)" + source
	}
	var pattern config.Regexp
	if err := pattern.UnmarshalText([]byte(source)); err != nil {
		return Usagef("%v", err)
	}
	if s.Context > record.MaxContext {
		return Usagef("-C takes at most %d", record.MaxContext)
	}
	chosen, err := c.Choose(s.Port...)
	if err != nil {
		return err
	}
	query := record.Query{Regexp: pattern.Regexp, Context: int(s.Context)}
	if query.Range, err = s.stretch(c, false); err != nil {
		return err
	}
	if c.Require(session.SeeSecrets) != nil {
		query.Filter = func() func(string) string { return c.Redactor.Stream().Line }
	}
	found, limit := 0, c.rows(s.Limit, 0)
	matches := func(yield func(match, error) bool) {
		for m, err := range record.Search(c.Context(), sourcesOf(chosen), query) {
			if found++; !yield(match{lineOf(m.Line), linesOf(m.Before), linesOf(m.After)}, err) {
				return
			}
			if found == limit {
				c.Say("stopped at %d matches; --limit asks for more", limit)
				return
			}
		}
		if found == 0 && strings.Contains(s.Regex, " -") { // a mistyped flag may have become a part of it
			c.Say("no line matches `%s`", s.Regex)
		}
	}
	return PrintEach(c, matches, false, func(m match) string {
		var out strings.Builder
		if s.Context > 0 && found > 1 {
			out.WriteString("--\n")
		}
		for i, line := range slices.Concat(m.Before, []logLine{m.logLine}, m.After) {
			fmt.Fprintf(&out, "%s %s%s %s\n", line.stamp(), line.Port, either(i == len(m.Before), ":", "-"), line.text())
		}
		return out.String()
	})
}

func linesOf(lines []record.Line) (list []logLine) {
	for _, line := range lines {
		list = append(list, lineOf(line))
	}
	return list
}

type listEvents struct {
	OnPorts
	Span
	Kind   []event.Kind `placeholder:"KIND" help:"Only these kinds, such as link-down or reboot."`
	Limit  uint         `placeholder:"N" help:"Only the last N. Default: 1000, or all with --since."`
	Follow bool         `people:"" short:"f" help:"Go on with new events, and with each repeat of one."`
}

func (l *listEvents) Run(c *Call) error {
	chosen, err := c.Choose(l.Port...)
	if err != nil {
		return err
	}
	r, err := l.stretch(c, l.Follow)
	if err != nil {
		return err
	}
	limit := c.rows(l.Limit, usualRows(r))
	events := c.Manager.Events(c.Context(), chosen, ports.EventQuery{Since: r.Since, Until: r.Until, Kinds: l.Kind, Limit: limit})
	if l.Follow {
		events = l.thenLive(c, events, chosen)
	}
	shown := func(yield func(event.Event, error) bool) {
		events(func(e event.Event, err error) bool { return yield(c.Shown(e), err) })
	}
	return PrintEach(c, shown, l.Follow, func(e event.Event) string {
		if e.Kind == event.Alert { // its note cannot say what happened
			e.Note += ": " + e.Line
		}
		return fmt.Sprintf("%s  %-10s  %-14s  %s\n", stamp(e.Time), e.Port, e.Kind, text.Safe(e.Note))
	})
}

// usualRows is how many of the newest rows a listing shows unasked. SQLite takes -1 for all.
func usualRows(r record.Range) int {
	if r.Since.IsZero() {
		return 1000
	}
	return -1
}

func (l *listEvents) thenLive(c *Call, stored iter.Seq2[event.Event, error], chosen []*ports.Port) iter.Seq2[event.Event, error] {
	return func(yield func(event.Event, error) bool) {
		live, stop := c.Bus.Events.Subscribe(4096)
		defer stop()
		printed := map[int64]int{} // the counts of those that may come both ways
		for e, err := range stored {
			if printed[e.ID] = e.Count; !yield(e, err) {
				return
			}
		}
		for {
			select {
			case e := <-live:
				if len(l.Port) == 0 {
					chosen = c.Ports()
				}
				wanted := slices.ContainsFunc(chosen, func(p *ports.Port) bool { return p.Name() == e.Port }) &&
					(len(l.Kind) == 0 || slices.Contains(l.Kind, e.Kind))
				if wanted && e.Count > printed[e.ID] && !yield(e, nil) {
					return
				}
			case <-c.Context().Done():
				yield(event.Event{}, context.Cause(c.Context()))
				return
			}
		}
	}
}
