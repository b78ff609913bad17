package ports

import (
	"context"
	"database/sql"
	"encoding/json"
	"iter"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"consoled/internal/event"
	"consoled/internal/store"
	"consoled/ports/dialect"
	"consoled/ports/track"
)

const (
	// recentEvents is how many events of a port stay in memory, so that menus never need the disk.
	recentEvents = 64
	// MaxEvents is how many the database keeps for each port.
	MaxEvents = 100_000
	// anyone is the user under whom the last event that anybody saw is kept.
	anyone = ""
)

// history is a port's latest events, and how far each user has seen them.
type history struct {
	alerts []track.Alert
	recent []event.Event
	seen   map[string]time.Time // by user, the time of the last event seen; a repeat makes an event new again
	added  int
}

func (h *history) index(id int64) int {
	return slices.IndexFunc(h.recent, func(e event.Event) bool { return e.ID == id })
}

func (h *history) since(user string) []event.Event {
	return slices.DeleteFunc(slices.Clone(h.recent), func(e event.Event) bool { return !e.Time.After(h.seen[user]) })
}

func (h *history) unseen() bool {
	seen := h.seen[anyone]
	return slices.ContainsFunc(h.recent, func(e event.Event) bool { return e.Kind.Serious() && e.Time.After(seen) })
}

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

func (p *Port) raiseLocked(e event.Event) {
	if p.recording.Paused() {
		return
	}
	m := p.m
	e.Port = p.id
	m.folding.Lock()
	e, publish := m.folder.Fold(e)
	if !publish && !m.flushDue {
		m.flushDue = true
		time.AfterFunc(time.Second, m.flushEvents)
	}
	m.folding.Unlock()
	if publish {
		p.keepLocked(e)
	}
}

// flushEvents publishes the last repeats of a storm, which the folder held back.
func (m *Manager) flushEvents() {
	m.folding.Lock()
	held := m.folder.Flush()
	m.flushDue = false
	m.folding.Unlock()
	for _, p := range m.Ports() {
		for _, e := range held {
			if e.Port == p.id {
				p.amend(e.ID, func(old *event.Event) { *old = e })
			}
		}
	}
}

// Raise adds an event that the device's output did not give.
func (p *Port) Raise(e event.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.raiseLocked(e)
}

func (p *Port) amend(id int64, change func(*event.Event)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := p.history.index(id); i >= 0 {
		e := p.history.recent[i]
		change(&e)
		p.keepLocked(e)
	}
}

// keepLocked stores and publishes an event, new or amended.
func (p *Port) keepLocked(e event.Event) {
	h := &p.history
	e.Port = p.entry.Name
	if i := h.index(e.ID); i >= 0 {
		h.recent[i] = e
	} else {
		h.recent = append(slices.Delete(h.recent, 0, max(0, len(h.recent)+1-recentEvents)), e)
		if h.added++; h.added%recentEvents == 0 {
			p.m.Store.Queue(`DELETE FROM events WHERE port = ?1 AND id <=
				(SELECT id FROM events WHERE port = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)`, p.id, MaxEvents)
		}
	}
	p.m.Store.Queue("REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
		e.ID, p.id, e.Time.UnixMilli(), e.Kind, e.Subject, e.Line, e.Note, e.Count)
	if p.watchedLocked() {
		h.seen[anyone] = e.Time
	}
	p.m.Bus.Events.Publish(e)
	p.m.changed()
}

func (p *Port) watchedLocked() bool {
	return slices.ContainsFunc(p.clients, func(c *Client) bool { return c.Kind == Terminal })
}

// Missed returns the latest events since user was last on the port, oldest first.
func (p *Port) Missed(user string) []event.Event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.history.since(user)
}

// Events returns the port's latest events, oldest first.
func (p *Port) Events() []event.Event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.history.recent)
}

// MarkSeen notes that user has looked at the port's events so far.
func (p *Port) MarkSeen(user string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seenLocked(user)
}

func (p *Port) seenLocked(user string) {
	if missed := p.history.since(user); len(missed) > 0 {
		latest := slices.MaxFunc(missed, func(a, b event.Event) int { return a.Time.Compare(b.Time) }).Time
		for _, user := range []string{user, anyone} {
			p.history.seen[user] = latest
			p.m.Store.Queue("REPLACE INTO seen VALUES (?, ?, ?)", p.id, user, latest.UnixMilli())
		}
		p.m.changed()
	}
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

func (p *Port) purgeEventsLocked() {
	p.history.recent = nil
	p.m.Store.Queue("DELETE FROM events WHERE port = ?", p.id)
	p.m.changed()
}

// An EventQuery chooses stored events.
type EventQuery struct {
	Since, Until time.Time
	Kinds        []event.Kind // none: all
	Limit        int
}

// Events yields the newest events of some ports that match, oldest first.
func (m *Manager) Events(ctx context.Context, ports []*Port, q EventQuery) iter.Seq2[event.Event, error] {
	names := map[string]string{}
	for _, p := range ports {
		names[p.id] = p.Name()
	}
	return m.queryEvents(ctx, names, q)
}

func (m *Manager) queryEvents(ctx context.Context, names map[string]string, q EventQuery) iter.Seq2[event.Event, error] {
	scan := func(rows *sql.Rows, e *event.Event) error {
		err := rows.Scan(&e.ID, &e.Port, (*store.Time)(&e.Time), &e.Kind, &e.Subject, &e.Line, &e.Note, &e.Count)
		e.Port = names[e.Port]
		return err
	}
	ids, _ := json.Marshal(names) // strings always marshal
	kinds, _ := json.Marshal(q.Kinds)
	since, until := store.Span(q.Since, q.Until)
	// Either way SQLite walks an index from its newest end, and stops at the limit.
	port, order := "+port IN (SELECT key FROM json_each(?1)) AND time", "time"
	if len(names) == 1 && q.Since.IsZero() {
		port, order = "port = (SELECT key FROM json_each(?1)) AND +time", "id"
	}
	kind := "kind IN (SELECT value FROM json_each(?4))"
	if len(q.Kinds) == 0 {
		kind = "TRUE"
	}
	return store.Query(ctx, m.Store, scan, `SELECT * FROM (
		SELECT * FROM events WHERE `+port+` BETWEEN ?2 AND ?3 AND `+kind+`
		ORDER BY `+order+` DESC LIMIT ?5) ORDER BY id`, string(ids), since, until, string(kinds), q.Limit)
}

// loadHistory reads what it can in good time. Without it, menus only miss earlier events.
func (m *Manager) loadHistory(ctx context.Context, e entry) history {
	h, now := history{seen: map[string]time.Time{}}, time.Now()
	// A time from when the clock was ahead would make every new event look seen.
	past := func(t time.Time) time.Time { return time.UnixMilli(min(t.UnixMilli(), now.UnixMilli())) }
	for stored, err := range m.queryEvents(ctx, map[string]string{e.ID: e.Name}, EventQuery{Limit: recentEvents}) {
		if err == nil {
			stored.Time = past(stored.Time)
			h.recent = append(h.recent, stored)
			m.folder.After(stored.ID)
		}
	}
	type mark struct {
		user string
		time time.Time
	}
	scan := func(rows *sql.Rows, s *mark) error { return rows.Scan(&s.user, (*store.Time)(&s.time)) }
	for seen, err := range store.Query(ctx, m.Store, scan, "SELECT user, time FROM seen WHERE port = ?", e.ID) {
		if err == nil {
			h.seen[seen.user] = past(seen.time)
		}
	}
	return h
}
