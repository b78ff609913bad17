package ports

import (
	"context"
	"database/sql"
	"encoding/json"
	"iter"
	"time"

	"consoled/internal/event"
	"consoled/internal/store"
)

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
