package track

import (
	"slices"
	"strings"
	"time"

	"consoled/internal/event"
	"consoled/ports/dialect"
	"consoled/ports/text"
)

const (
	// MaxEventLine is how many bytes of its line an event keeps, and how many of a line the dialects' rules read.
	MaxEventLine = 1024
	maxSubject   = 80

	// A device tells of one incident in several ways: a link and then its protocol, or each stage of a boot.
	incidentSpan = 10 * time.Second
	bootSpan     = 15 * time.Minute
	maxIncidents = 256
	maxWays      = 16

	// rejectionLines is how soon after a command its rejection comes.
	rejectionLines = 3
)

// A topic is what an incident is about. Links and neighbors go under their down kind.
type topic struct {
	kind    event.Kind
	subject string
}

type incident struct {
	kind event.Kind
	last time.Time
	told []string // the ways in which it has been told
}

// read finds what a line that is not a prompt tells of, given its candidate rules.
func (t *Tracker) read(line []byte) {
	rules, head := t.set.Rules().List, line[:min(len(line), MaxEventLine)]
	// A log line under a pager's prompt is new: the pager would have rubbed its prompt out first.
	old := t.reciting && (!t.waiting || t.last.state != dialect.Pager)
	recognised := old
	var asked, isLog bool
	logged := func() bool {
		if !asked {
			asked, isLog = true, t.hasLog(head)
		}
		return isLog
	}
	for _, i := range t.candidates {
		switch rule := &rules[i]; {
		case rule.Role == dialect.Event && !t.told && t.heeds(rule, old):
			t.told = t.tell(rule, head)
		case rule.Role == dialect.Wording && !t.told && !old && logged():
			t.told = t.tell(rule, head)
		case rule.Role == dialect.Signature && !recognised:
			recognised = t.recognise(rule, head)
		case rule.Role == dialect.Recital && rule.Regexp().Match(head):
			t.reciting = true
		}
	}
	if t.alerts != nil && !old {
		t.candidates = t.alerts.Candidates(line, t.candidates)
		for _, i := range t.candidates {
			if alert := t.options.Alerts[i]; alert.Match.Match(line) {
				t.emit(event.Alert, alert.Name, head)
			}
		}
	}
}

// heeds reports whether an event rule counts just now.
func (t *Tracker) heeds(rule *dialect.Rule, old bool) bool {
	if rule.Kind != event.CommandError {
		return !old
	}
	return !t.booting && (!old || t.lines <= rejectionLines) && rule.Applies(t.platform())
}

// tell reports whether rule matches line, and emits its event unless that has been told already.
func (t *Tracker) tell(rule *dialect.Rule, line []byte) bool {
	m, ok := rule.Find(line)
	if !ok || rule.Kind == "" {
		return ok
	}
	kind, subject := rule.Kind, strings.TrimRight(m.Group("subject"), ".: ")
	if _, _, up := m.Span("up"); up && kind == event.LinkDown {
		kind = event.LinkUp
	} else if up && kind == event.NeighborDown {
		kind = event.NeighborUp
	}
	if kind == event.Reboot {
		t.session, t.waiting, t.booting = prompt{}, t.waiting && t.last.state == dialect.PressReturn, true
	}
	if kind == event.Hardware && subject == "" {
		subject = part(string(line))
	}
	if kind == event.Hardware || t.isNews(rule, kind, subject, line) {
		t.emit(kind, subject, line)
	}
	return true
}

// isNews reports whether a match opens an incident. It does not if the last one
// on its topic is recent, went the same way, and has not yet been told in this way.
func (t *Tracker) isNews(rule *dialect.Rule, kind event.Kind, subject string, line []byte) bool {
	key, span, way := topic{rule.Kind, subject}, incidentSpan, rule.String()
	if kind == event.Reboot {
		span, way = bootSpan, string(line) // stages look alike, but only another boot repeats a banner
	}
	if t.incidents == nil || len(t.incidents) >= maxIncidents {
		t.incidents = make(map[topic]incident)
	}
	open := t.incidents[key]
	news := open.kind != kind || t.now.Sub(open.last).Abs() > span ||
		slices.Contains(open.told, way) || len(open.told) == maxWays
	if news {
		open.told = nil
	}
	t.incidents[key] = incident{kind, t.now, append(slices.Clip(open.told), way)} // clones share the old list
	return news
}

func (t *Tracker) emit(kind event.Kind, subject string, line []byte) {
	e := event.Event{Time: t.now, Kind: kind, Count: 1}
	e.Subject, e.Line = text.Safe(subject[:min(len(subject), maxSubject)]), text.Safe(strings.TrimSpace(string(line)))
	e.Note = note(e)
	t.events = append(t.events, e)
}
