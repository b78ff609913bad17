package store

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mattn/go-sqlite3"

	"consoled/internal/wake"
)

func (s *Store) run() {
	defer close(s.done)
	for closing := false; !closing; {
		select {
		case <-s.work:
		case <-s.closing:
			closing = true
		}
		if s.commitQueue() != nil {
			wake.Up(s.work)
		}
		select {
		case <-time.After(rest):
		case <-s.urgent:
		case <-s.closing:
		}
	}
	s.mu.Lock()
	db := s.db
	s.mu.Unlock()
	if db != nil {
		db.Close()
	}
}

// commitQueue writes the queue as one transaction. If that fails, it keeps what nobody waits for.
func (s *Store) commitQueue() error {
	s.mu.Lock()
	batch := slices.Clone(s.queue)
	s.mu.Unlock()

	err := s.commit(batch)

	s.mu.Lock()
	defer s.mu.Unlock()
	later := s.queue[len(batch):]
	s.queue = nil
	for _, w := range batch {
		if w.result != nil {
			w.result <- err
		} else if err != nil {
			s.queue = append(s.queue, w)
		}
	}
	s.queue = append(s.queue, later...)
	if err != nil && s.fault == nil {
		s.Log.Error("settings and the audit trail wait in memory", "cause", err)
	}
	s.fault = err
	return err
}

func (s *Store) commit(batch []write) error {
	if s.Disk != nil {
		if err := s.Disk(); err != nil {
			return fmt.Errorf("cannot write the database: %w", err)
		}
	}
	settings, changed := s.unsavedSettings()
	var copyErr error
	if changed {
		copyErr = s.writeLastGood(settings)
	}
	db, fresh, err := s.database()
	if err == nil {
		if changed || fresh {
			batch = append(settings.statements(), batch...)
		}
		err = s.transact(db, batch)
		s.replaceIfDamaged(db, err)
		if hasCode(err, sqlite3.ErrReadonly) { // a connection that was opened on a read-only disk stays so
			db.SetMaxIdleConns(0)
			db.SetMaxIdleConns(2)
		}
	}
	if err = errors.Join(copyErr, err); err != nil {
		return fmt.Errorf("cannot write the database: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saved = settings.Revision
	return nil
}

func (s *Store) transact(db *sql.DB, batch []write) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	for _, w := range batch {
		if w.query == "" || w.ctx != nil && w.ctx.Err() != nil {
			continue
		}
		_, err := tx.Exec(w.query, w.args...)
		if w.result == nil && hasCode(err, sqlite3.ErrError, sqlite3.ErrConstraint, sqlite3.ErrTooBig) {
			// Retrying cannot help this statement, and would hold up all the others.
			s.Log.Error("database statement refused", "statement", w.query, "cause", err)
		} else if err != nil {
			return err
		}
	}
	return tx.Commit()
}

// hasCode also keeps a build without cgo from compiling: the driver's stub has no Error type.
func hasCode(err error, codes ...sqlite3.ErrNo) bool {
	failure, ok := errors.AsType[sqlite3.Error](err)
	return ok && slices.Contains(codes, failure.Code)
}
