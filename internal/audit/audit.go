// Package audit owns the trail of who did what.
package audit

import (
	"context"
	"database/sql"
	"iter"
	"log/slog"
	"time"

	"consoled/internal/event"
	"consoled/internal/store"
	"consoled/ports/text"
)

// Limits of the trail. The oldest entries go first.
const (
	MaxEntries = 1_000_000
	maxDetail  = 8192
)

const insert = `INSERT INTO audit (time, user, role, origin, action, port, detail) VALUES (?, ?, ?, ?, ?, ?, ?);
	DELETE FROM audit WHERE id <= last_insert_rowid() - ?`

// A Trail stores entries, logs them and publishes them.
type Trail struct {
	Store *store.Store
	Bus   *event.Bus
	Log   *slog.Logger
}

// Record adds an entry without waiting for the disk.
func (t *Trail) Record(who event.Actor, action, port, detail string) {
	entry, args := newEntry(who, action, port, detail)
	t.Store.Queue(insert, args...)
	t.announce(entry)
}

// Commit adds an entry and returns once it is safe on disk.
func (t *Trail) Commit(ctx context.Context, who event.Actor, action, port, detail string) error {
	entry, args := newEntry(who, action, port, detail)
	if err := t.Store.Exec(ctx, insert, args...); err != nil {
		return err
	}
	t.announce(entry)
	return nil
}

func newEntry(who event.Actor, action, port, detail string) (event.Audit, []any) {
	who.User = text.Safe(who.User)
	e := event.Audit{Time: time.Now(), Actor: who, Action: action, Port: port, Detail: text.Safe(detail[:min(len(detail), maxDetail)])}
	return e, []any{e.Time.UnixMilli(), e.User, e.Role, e.From, e.Action, e.Port, e.Detail, MaxEntries}
}

func (t *Trail) announce(e event.Audit) {
	t.Log.Info(e.Action, "user", e.User, "from", e.From, "port", e.Port, "detail", e.Detail)
	t.Bus.Audit.Publish(e)
}

// A Query chooses entries. An empty field chooses all.
type Query struct {
	Since, Until time.Time
	User, Port   string
	Limit        int
}

// Entries yields the newest entries that match, oldest first.
func (t *Trail) Entries(ctx context.Context, q Query) iter.Seq2[event.Audit, error] {
	scan := func(rows *sql.Rows, e *event.Audit) error {
		return rows.Scan((*store.Time)(&e.Time), &e.User, &e.Role, &e.From, &e.Action, &e.Port, &e.Detail)
	}
	since, until := store.Span(q.Since, q.Until)
	return store.Query(ctx, t.Store, scan, `SELECT time, user, role, origin, action, port, detail FROM (
		SELECT * FROM audit WHERE time BETWEEN ? AND ? AND lower(?) IN ('', lower(user)) AND lower(?) IN ('', lower(port))
		ORDER BY id DESC LIMIT ?
	) ORDER BY id`, since, until, q.User, q.Port, q.Limit)
}
