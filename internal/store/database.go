package store

import (
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/mattn/go-sqlite3"

	"consoled/internal/wake"
)

// Migrations run in the order of their names. A released one never changes.
//
//go:embed migrations/*.sql
var migrations embed.FS

// ErrNewer says that stored data was left untouched because this version cannot know what it means.
var ErrNewer = errors.New("was written by a newer consoled, and is untouched: upgrade consoled")

func (s *Store) path() string { return filepath.Join(s.Dir, "consoled.db") }

// database returns the open database, and whether it had to be opened because it was lost.
func (s *Store) database() (db *sql.DB, fresh bool, err error) {
	s.mu.Lock()
	db = s.db
	s.mu.Unlock()
	if _, err := os.Stat(s.path()); db != nil && err == nil {
		return db, false, nil
	}
	if db != nil {
		db.Close()
	}
	db, err = open(s.path())
	if isDamage(err) {
		s.setAside(err)
		db, err = open(s.path())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.db = db
	return db, true, err
}

var errSchema = errors.New("does not have the tables of its version")

func isDamage(err error) bool {
	return errors.Is(err, errSchema) || hasCode(err, sqlite3.ErrCorrupt, sqlite3.ErrNotADB)
}

func (s *Store) replaceIfDamaged(db *sql.DB, err error) {
	s.mu.Lock()
	current := s.db == db
	s.mu.Unlock()
	if current && isDamage(err) {
		s.setAside(err)
		wake.Up(s.work)
	}
}

// setAside keeps a damaged database for whoever wants to salvage it.
func (s *Store) setAside(cause error) {
	earlier, _ := filepath.Glob(s.path() + ".damaged-*[0-9]")
	aside := fmt.Sprintf("%s.damaged-%d", s.path(), len(earlier)+1)
	s.Log.Error("the database is damaged: starting a new one from the last good settings", "cause", cause, "kept", aside)
	for _, part := range []string{"-wal", "-shm", ""} {
		_ = os.Rename(s.path()+part, aside+part) // if this fails, so does the next write
	}
}

func open(path string) (*sql.DB, error) {
	// SQLite would make the file readable by all, and gives its journals the same mode. An existing
	// file is not opened here, since closing it would drop SQLite's locks.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		file.Close()
	}
	db, err := sql.Open("sqlite3", "file:"+url.PathEscape(path)+"?_journal_mode=WAL&_synchronous=FULL&_busy_timeout=3000&_cache_size=-256&_secure_delete=on")
	if err != nil {
		return nil, err
	}
	if err := migrate(db); err != nil {
		db.Close()
		if hasCode(err, sqlite3.ErrError) { // these statements work on any sound database
			err = fmt.Errorf("%w: %w", errSchema, err)
		}
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return db, nil
}

// migrate brings the tables up to date. SQLite has no checksums, so it also checks that they
// include a new database's.
func migrate(db *sql.DB) error {
	model, err := sql.Open("sqlite3", ":memory:")
	if err != nil {
		return err
	}
	defer model.Close()
	var schemas [2]string
	for i, db := range []*sql.DB{db, model} {
		if err := runMigrations(db); err != nil {
			return err
		}
		if err := db.QueryRow("SELECT coalesce(group_concat(sql, ';'), '') FROM sqlite_schema").Scan(&schemas[i]); err != nil {
			return err
		}
	}
	for statement := range strings.SplitSeq(schemas[1], ";") {
		if !strings.Contains(schemas[0], statement) {
			return errSchema
		}
	}
	return nil
}

func runMigrations(db *sql.DB) error {
	var version int
	if err := db.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	names, _ := fs.Glob(migrations, "migrations/*")
	switch {
	case version < 0 || version > math.MaxUint16:
		return errSchema
	case version > len(names):
		return ErrNewer
	}
	for i, name := range names[version:] {
		script, _ := migrations.ReadFile(name)
		if _, err := db.Exec(fmt.Sprintf("BEGIN; %s; PRAGMA user_version = %d; COMMIT", script, version+i+1)); err != nil {
			return err
		}
	}
	return nil
}
