// Package store owns the SQLite database: opening, migrating and replacing it, writing to it without
// making anyone wait, and the last good copy of the settings. Each user of it keeps its own SQL.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"time"

	"consoled/internal/wake"
)

const (
	// MaxQueued bounds the writes that wait behind a bad disk. Later ones are dropped and counted.
	MaxQueued = 20_000
	// Patience is how long a caller waits for the disk before it is told that the disk has stalled.
	Patience = 5 * time.Second
	// rest spaces the commits that nobody waits for, to spare the card.
	rest = time.Second
)

// ErrStalled says that the disk did not answer in time.
var ErrStalled = errors.New("the disk does not answer")

// Options configure a Store.
type Options struct {
	Dir string
	Log *slog.Logger
	// Disk, if set, runs before each write, and can stall or fail it as a bad card would.
	Disk func() error
}

// A Store is the database and the settings. Only its writer goroutine touches the disk to write.
type Store struct {
	Options
	work, urgent  chan struct{}
	closing, done chan struct{}

	mu       sync.Mutex
	db       *sql.DB // nil while it cannot be opened
	fault    error
	queue    []write
	dropped  int
	settings snapshot
	saved    int64 // the revision of settings that is on disk
}

type write struct {
	query  string
	args   []any
	ctx    context.Context // with result, set where a caller waits
	result chan error
}

// Open fails only for data from a newer version. Any other trouble shows in Err, and is retried.
func Open(options Options) (*Store, error) {
	s := &Store{Options: options, work: make(chan struct{}, 1), urgent: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{})}
	if err := s.loadSettings(); err != nil {
		return nil, err
	}
	go s.run()
	return s, nil
}

// Close writes what is queued, if the disk allows.
func (s *Store) Close() {
	close(s.closing)
	select {
	case <-s.done:
	case <-time.After(Patience):
	}
}

// Err says why the last write failed.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fault
}

// Dropped counts the writes that the queue had no room for.
func (s *Store) Dropped() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dropped
}

// Queue runs a statement soon, in order, and never waits.
func (s *Store) Queue(query string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) >= MaxQueued {
		s.dropped++
		return
	}
	s.queue = append(s.queue, write{query: query, args: args})
	wake.Up(s.work)
}

// Exec runs a statement after those queued, and returns once it is safe on disk.
func (s *Store) Exec(ctx context.Context, query string, args ...any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, Patience, ErrStalled)
	defer cancel()
	result := make(chan error, 1)
	s.mu.Lock()
	s.queue = append(s.queue, write{query, args, ctx, result})
	s.mu.Unlock()
	wake.Up(s.work)
	wake.Up(s.urgent)
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Flush returns once everything queued, and every change of settings, is safe on disk.
func (s *Store) Flush(ctx context.Context) error { return s.Exec(ctx, "") }

// Saved is Flush for a command that has changed a setting.
func (s *Store) Saved(ctx context.Context) error {
	if err := s.Flush(ctx); err != nil {
		return fmt.Errorf("the change is in force, but a restart would undo it until the disk recovers: %w", err)
	}
	return nil
}

// Scrub is Flush, and then clears deleted rows out of the write-ahead log.
func (s *Store) Scrub(ctx context.Context) error {
	scan := func(rows *sql.Rows, busy *bool) error { return rows.Scan(busy, new(int), new(int)) }
	for busy, err := range Query(ctx, s, scan, "PRAGMA wal_checkpoint(TRUNCATE)") {
		if err != nil {
			return err
		} else if busy {
			return errors.New("someone is still reading events or the audit trail, which keeps removed rows on disk: try again")
		}
	}
	return s.Err()
}

// Query yields each row of a query, read by scan. It sees what was queued before it.
func Query[T any](ctx context.Context, s *Store, scan func(*sql.Rows, *T) error, query string, args ...any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var row T
		_ = s.Flush(ctx) // a full disk can still be read
		s.mu.Lock()
		db, fault := s.db, s.fault
		s.mu.Unlock()
		if db == nil {
			yield(row, fault)
			return
		}
		rows, err := db.QueryContext(ctx, query, args...)
		if err == nil {
			defer rows.Close()
			for err == nil && rows.Next() {
				if err = scan(rows, &row); err == nil && !yield(row, nil) {
					return
				}
			}
			err = errors.Join(err, rows.Err())
		}
		if err != nil {
			s.replaceIfDamaged(db, err)
			yield(row, fmt.Errorf("cannot read the database: %w", err))
		}
	}
}
