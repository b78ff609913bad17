package ports

import (
	"runtime/debug"
	"strings"
	"time"

	"consoled/internal/event"
	"consoled/ports/dialect"
	"consoled/ports/track"
)

func (p *Port) trackOptionsLocked() track.Options {
	return track.Options{
		Platform: strings.ToLower(p.settings.Platform), Prompt: p.settings.Prompt.Regexp, Alerts: p.history.alerts,
		Hostname: p.entry.Hostname, LastPlatform: p.entry.Platform,
		OnLine: func(line []byte) {
			if p.m.Bus.Lines.Wanted() && !p.recording.Paused() {
				p.m.Bus.Lines.Publish(event.Line{Port: p.entry.Name, Time: p.lastOutput, Text: string(line)})
			}
		},
	}
}

// trackLocked uses the tracker. A panic in a dialect costs what was known of the device, never the port.
func (p *Port) trackLocked(use func(*track.Tracker)) {
	defer func() {
		if cause := recover(); cause != nil {
			p.m.Log.Error("tracking failed", "port", p.entry.Name, "cause", cause, "stack", string(debug.Stack()))
			p.tracker = track.New(p.m.Dialects, p.trackOptionsLocked())
		}
	}()
	use(p.tracker)
}

// rememberLocked keeps who the device is, so that another one on this cable is noticed after a restart.
func (p *Port) rememberLocked() {
	if p.recording.Paused() {
		return
	}
	p.trackLocked(func(t *track.Tracker) {
		if status := t.Status(); status.Hostname != "" {
			p.entry.Hostname, p.entry.Platform = status.Hostname, status.Platform
			p.m.saved.Put(p.id, p.entry)
		}
	})
}

// leftLocked notes that a person has gone, and whether they left the device open to the next one.
func (p *Port) leftLocked(c *Client) {
	p.rememberLocked()
	defer p.seenLocked(c.User)
	if !c.typed || p.closed != nil || p.watchedLocked() {
		return
	}
	p.trackLocked(func(t *track.Tracker) {
		if status := t.Status(); status.State == dialect.Exec || status.State == dialect.Config {
			p.raiseLocked(event.Event{
				Kind: event.LeftLoggedIn, Time: time.Now(), Subject: c.User, Line: status.Prompt, Count: 1,
				Note: c.User + " left the device logged in",
			})
		}
	})
}
