package ports

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"consoled/internal/config"
	"consoled/internal/wake"
	"consoled/ports/line"
	"consoled/ports/record"
	"consoled/ports/track"
)

// tuning is how a line has been set up.
type tuning struct {
	line     line.Line
	settings config.Line
	hurried  bool
}

func (p *Port) settingsLocked() config.Port {
	settings := p.settings
	settings.Line = p.override.over(settings.Line)
	return settings
}

// An override is temporary line settings. A zero field leaves the lasting one.
type override config.Line

func (o override) over(l config.Line) config.Line {
	return config.Line{Baud: cmp.Or(o.Baud, l.Baud), Framing: cmp.Or(o.Framing, l.Framing), Flow: cmp.Or(o.Flow, l.Flow)}
}

func (o override) values() config.Values {
	values := config.Values{"baud": nil, "framing": nil, "flow": o.Flow}
	if o.Baud != 0 {
		values["baud"] = o.Baud
	}
	if o.Framing != (config.Framing{}) {
		values["framing"] = o.Framing.String()
	}
	return values
}

func (o override) with(changes config.Values) (override, error) {
	l, err := config.Decode[config.Line](o.values(), changes)
	return override(l), err
}

// Override changes baud, framing or flow until the next restart, whatever the config file says.
// An empty value ends the override of its key. It returns the changes that would undo this call.
func (p *Port) Override(changes config.Values, user string) (undo config.Values, err error) {
	p.mu.Lock()
	before := p.override
	after, err := before.with(changes)
	if err == nil {
		p.override = after
	}
	p.mu.Unlock()
	if err == nil {
		err = p.tune(user)
	}
	if err != nil {
		p.mu.Lock()
		p.override = before
		p.mu.Unlock()
		p.tuneOrTell()
	}
	return before.values(), err
}

// tune brings the line into step with the settings and the keyboard.
func (p *Port) tune(user string) error {
	p.tuning.Lock()
	defer p.tuning.Unlock()
	defer p.m.changed()
	p.mu.Lock()
	want := tuning{p.line, p.settingsLocked().Line, p.keyboard.holder != nil}
	p.mu.Unlock()
	if want.line == nil || want.line != p.tuned.line {
		return nil
	}
	if serial, ok := want.line.(line.Serial); ok && want.hurried != p.tuned.hurried {
		serial.Hurry(want.hurried)
		p.tuned.hurried = want.hurried
	}
	if want.settings == p.tuned.settings {
		return nil
	}
	if err := want.line.Configure(want.settings); err != nil {
		return err
	}
	p.tuned = want
	p.Announce(record.MarkSettings, fmt.Sprintf("%s set the line to %s", user, want.settings))
	return nil
}

// tuneOrTell is tune for a change that nobody waits for.
func (p *Port) tuneOrTell() {
	if err := p.tune("consoled"); err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.announceLocked(nil, "%v", err)
	}
}

// update gives the port its entry, settings and target. The caller tunes the line.
func (p *Port) update(e entry, settings config.Port, t target, alerts map[string]config.Alert) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.Memory = p.entry.Memory
	if e.Name != p.entry.Name || e.device(p.m.System) != p.entry.device(p.m.System) || p.tracker == nil {
		p.recording.Describe(e.Name + " " + e.device(p.m.System))
	}
	p.entry, p.settings = e, settings
	p.m.saved.Put(p.id, e)

	p.history.alerts = nil
	for _, name := range slices.Sorted(maps.Keys(alerts)) {
		if alert := alerts[name]; len(alert.Ports) == 0 || alert.Ports.Match(e.Name, settings.Groups) {
			p.history.alerts = append(p.history.alerts, track.Alert{Name: name, Match: alert.Match.Regexp})
		}
	}
	if p.tracker == nil {
		p.tracker = track.New(p.m.Dialects, p.trackOptionsLocked())
	} else {
		p.tracker = p.tracker.Clone(p.trackOptionsLocked())
	}

	if t != p.target {
		p.target = t
		p.hangUp(nil)
		wake.Up(p.retarget)
	}
}

// Settings are the port's, with any temporary line settings.
func (p *Port) Settings() config.Port {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.settingsLocked()
}
