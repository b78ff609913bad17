package store

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strconv"

	"github.com/google/renameio/v2"

	"consoled/internal/wake"
)

const settingsFormat = 1

// A snapshot is every setting that commands have made. It lives in memory, in the database and in
// settings.json. At start the copy with the higher revision wins, so either file may be lost.
type snapshot struct {
	Format   int                                   `json:"format"`
	Revision int64                                 `json:"revision"`
	Kinds    map[string]map[string]json.RawMessage `json:"settings"`
	Sum      uint32                                `json:"sum,omitempty"` // in settings.json alone
}

func (s snapshot) sum() uint32 {
	s.Sum = 0
	data, _ := json.Marshal(s) // it holds only JSON
	return crc32.ChecksumIEEE(data)
}

// A Table holds the settings of one kind, by key. It never waits for the disk; Store.Flush does.
type Table[T any] struct {
	store *Store
	kind  string
}

// TableOf returns the table of a kind, such as "users".
func TableOf[T any](s *Store, kind string) Table[T] { return Table[T]{s, kind} }

// All returns a copy of every entry.
func (t Table[T]) All() map[string]T {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	all := map[string]T{}
	for key, raw := range t.store.settings.Kinds[t.kind] {
		var value T
		if json.Unmarshal(raw, &value) == nil {
			all[key] = value
		}
	}
	return all
}

// Put sets an entry. It writes nothing where nothing changes.
func (t Table[T]) Put(key string, value T) {
	raw, err := json.Marshal(value)
	if err != nil {
		panic(err) // only a T that JSON cannot hold
	}
	t.store.change(t.kind, key, raw)
}

// Delete removes an entry.
func (t Table[T]) Delete(key string) { t.store.change(t.kind, key, nil) }

func (s *Store) change(kind, key string, raw json.RawMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !bytes.Equal(s.settings.Kinds[kind][key], raw) {
		s.settings.set(kind, key, raw)
		s.settings.Revision++
		wake.Up(s.work)
	}
}

func (s *snapshot) set(kind, key string, raw json.RawMessage) {
	if s.Kinds == nil {
		s.Kinds = map[string]map[string]json.RawMessage{}
	}
	if s.Kinds[kind] == nil {
		s.Kinds[kind] = map[string]json.RawMessage{}
	}
	if s.Kinds[kind][key] = raw; raw == nil {
		delete(s.Kinds[kind], key)
	}
}

func (s *Store) unsavedSettings() (settings snapshot, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	settings = snapshot{Format: settingsFormat, Revision: s.settings.Revision, Kinds: map[string]map[string]json.RawMessage{}}
	for kind, entries := range s.settings.Kinds {
		settings.Kinds[kind] = maps.Clone(entries)
	}
	return settings, settings.Revision != s.saved
}

// Export returns every setting, in the form that Import takes.
func (s *Store) Export() json.RawMessage {
	settings, _ := s.unsavedSettings()
	data, _ := json.Marshal(settings) // it holds only JSON
	return data
}

// Import replaces every setting.
func (s *Store) Import(data json.RawMessage) error {
	settings, err := parseSnapshot(data)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings.Kinds = settings.Kinds
	s.settings.Revision++
	wake.Up(s.work)
	return nil
}

func parseSnapshot(data []byte) (settings snapshot, err error) {
	err = json.Unmarshal(data, &settings)
	if settings.Format > settingsFormat {
		err = ErrNewer
	}
	return settings, err
}

func (s *Store) lastGoodPath() string { return filepath.Join(s.Dir, "settings.json") }

func (s *Store) writeLastGood(settings snapshot) error {
	settings.Sum = settings.sum()
	data, _ := json.Marshal(settings) // it holds only JSON
	return renameio.WriteFile(s.lastGoodPath(), data, 0o600, renameio.WithTempDir(s.Dir))
}

func (s *Store) loadSettings() error {
	data, _ := os.ReadFile(s.lastGoodPath())
	lastGood, err := parseSnapshot(data)
	if errors.Is(err, ErrNewer) {
		return fmt.Errorf("%s %w", s.lastGoodPath(), err)
	} else if err != nil || lastGood.Sum != lastGood.sum() {
		lastGood = snapshot{}
	}
	db, _, err := s.database()
	if errors.Is(err, ErrNewer) {
		return err
	} else if err == nil {
		s.settings, err = readSettings(db)
		s.replaceIfDamaged(db, err)
	}
	// Where the two differ at all, both are written again: damage must not wait for the other copy to fail.
	if err != nil || lastGood.Revision != s.settings.Revision || !reflect.DeepEqual(lastGood.Kinds, s.settings.Kinds) {
		s.saved = -1
		wake.Up(s.work)
	} else {
		s.saved = lastGood.Revision
	}
	// SQLite has no checksums, so of two equal revisions the copy that has one is the surer.
	if s.fault = err; err != nil || lastGood.Revision >= s.settings.Revision {
		s.settings = lastGood
	}
	return nil
}

func readSettings(db *sql.DB) (settings snapshot, err error) {
	rows, err := db.Query("SELECT kind, key, value FROM settings")
	if err != nil {
		return settings, err
	}
	defer rows.Close()
	for rows.Next() {
		var kind, key, value string
		if err := rows.Scan(&kind, &key, &value); err != nil {
			return settings, err
		}
		if kind == "revision" {
			settings.Revision, _ = strconv.ParseInt(value, 10, 64)
		} else if json.Valid([]byte(value)) {
			settings.set(kind, key, json.RawMessage(value))
		}
	}
	return settings, rows.Err()
}

func (s snapshot) statements() []write {
	const insert = "INSERT INTO settings VALUES (?, ?, ?)"
	writes := []write{{query: "DELETE FROM settings"}, {query: insert, args: []any{"revision", "", s.Revision}}}
	for kind, entries := range s.Kinds {
		for key, raw := range entries {
			writes = append(writes, write{query: insert, args: []any{kind, key, string(raw)}})
		}
	}
	return writes
}
