package ports

import (
	"slices"
	"time"

	"consoled/internal/event"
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

func (p *Port) purgeEventsLocked() {
	p.history.recent = nil
	p.m.Store.Queue("DELETE FROM events WHERE port = ?", p.id)
	p.m.changed()
}
