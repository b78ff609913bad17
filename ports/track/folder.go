package track

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"consoled/internal/event"
)

const (
	// A repeat folds into a row that is no quieter than foldGap and no older than foldSpan.
	foldGap  = 5 * time.Minute
	foldSpan = time.Hour
	// MaxOpenRows is how many subjects of one port fold apart at a time. Any more share a row for each kind.
	MaxOpenRows = 128
	// A row is published at each of its first eagerRepeats, and from then on once in publishEvery.
	eagerRepeats = 100
	publishEvery = time.Second
)

// A Folder gives events their IDs and folds repeats, so that a storm costs a bounded number of rows.
// One Folder serves every port. It is not safe for concurrent use. The zero value is ready.
type Folder struct {
	lastID  int64
	maxRows int // MaxOpenRows if 0
	ports   map[string]map[topic]*row
	swept   time.Time // when closed rows were last dropped
}

type row struct {
	event.Event
	first, published time.Time
	held             bool // it has repeats that were not published
}

// Fold returns the row that e belongs to, with the time and line of e, and whether to publish it now.
// IDs follow the clock, so they also grow from one run to the next.
func (f *Folder) Fold(e event.Event) (folded event.Event, publish bool) {
	rows := f.rows(e.Port)
	key := topic{e.Kind, e.Subject}
	crowded := !rows[key].takes(e.Time) && !f.hasRoom(rows, e.Time)
	if crowded {
		key.subject, e.Subject = "\n", "" // no subject holds a line break
	}
	r := rows[key]
	if !r.takes(e.Time) {
		f.lastID = max(f.lastID+1, e.Time.UnixMicro())
		r = &row{Event: event.Event{ID: f.lastID}, first: e.Time}
		rows[key] = r
	}
	e.ID, e.Count = r.ID, r.Count+1
	switch {
	case crowded:
		e.Note = fmt.Sprintf("%d more %s, too many to list apart", e.Count, e.Kind)
	case e.Count > 1:
		e.Note = repeated(e, e.Time.Sub(r.first))
	}
	r.Event = e
	if r.held = e.Count > eagerRepeats && e.Time.Sub(r.published).Abs() < publishEvery; !r.held {
		r.published = e.Time
	}
	return e, !r.held
}

// After makes every later ID greater than id, in case the clock has gone back since that was given.
func (f *Folder) After(id int64) { f.lastID = max(f.lastID, id) }

// Flush returns the rows whose latest repeats Fold held back. Call it once a storm has passed.
func (f *Folder) Flush() (held []event.Event) {
	for _, rows := range f.ports {
		for _, r := range rows {
			if r.held {
				held, r.held = append(held, r.Event), false
			}
		}
	}
	slices.SortFunc(held, func(a, b event.Event) int { return cmp.Compare(a.ID, b.ID) })
	return held
}

func (f *Folder) rows(port string) map[topic]*row {
	if f.ports == nil {
		f.ports = make(map[string]map[topic]*row)
	}
	if f.ports[port] == nil {
		f.ports[port] = make(map[topic]*row)
	}
	return f.ports[port]
}

func (f *Folder) hasRoom(rows map[topic]*row, now time.Time) bool {
	limit := cmp.Or(f.maxRows, MaxOpenRows)
	if len(rows) >= limit && now.Sub(f.swept).Abs() >= publishEvery {
		f.swept = now
		for _, rows := range f.ports {
			maps.DeleteFunc(rows, func(_ topic, r *row) bool { return !r.takes(now) })
		}
	}
	return len(rows) < limit
}

// takes reports whether a repeat at now folds into r, which may be nil.
func (r *row) takes(now time.Time) bool {
	return r != nil && now.Sub(r.Time).Abs() <= foldGap && now.Sub(r.first).Abs() <= foldSpan
}
