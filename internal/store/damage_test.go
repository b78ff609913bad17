package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"consoled/internal/store"
)

// TestFlippedByte wants the settings back, and the audit trail writable, whichever byte goes bad.
func TestFlippedByte(t *testing.T) {
	const audit = "INSERT INTO audit (time, user, role, origin, action, port, detail) VALUES (1, '', '', '', '', '', '')"
	start := func(dir string) (*store.Store, error) {
		return store.Open(store.Options{Dir: dir, Log: slog.New(slog.DiscardHandler)})
	}
	dir := t.TempDir()
	s, err := start(dir)
	if err != nil {
		t.Fatal(err)
	}
	store.TableOf[string](s, "users").Put("bob", "viewer")
	s.Queue(audit)
	s.Close()

	names, whole := []string{"consoled.db", "settings.json"}, map[string][]byte{}
	for _, name := range names {
		if whole[name], err = os.ReadFile(filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	try := func(name string, at int) error {
		err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700))
		for other, data := range whole {
			if data = bytes.Clone(data); other == name {
				data[at] ^= 0x80 >> (at % 6)
			}
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, other), data, 0o600))
		}
		if err != nil {
			return err
		}
		s, err := start(dir)
		if err != nil {
			return err
		}
		defer s.Close()
		if users := store.TableOf[string](s, "users").All(); len(users) != 1 || users["bob"] != "viewer" {
			return errors.New("the settings have changed")
		}
		_ = s.Exec(t.Context(), audit) // this may be what finds the damage
		return s.Exec(t.Context(), audit)
	}
	// These say that a newer SQLite or consoled wrote the file, which has to be believed.
	versions := []string{"consoled.db 18", "consoled.db 62", "consoled.db 63", "settings.json 10"}
	for _, name := range names {
		for at, b := range whole[name] {
			if at >= 100 && (b == 0 || at%97 != 0) || slices.Contains(versions, fmt.Sprint(name, " ", at)) {
				continue
			}
			if err := try(name, at); err != nil {
				t.Errorf("with byte %d of %s flipped: %v", at, name, err)
			}
		}
	}
}

func TestAReadOnlyConnectionIsReplaced(t *testing.T) {
	s, err := store.Open(store.Options{Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if err := s.Exec(t.Context(), "PRAGMA query_only = on; DELETE FROM audit"); err == nil {
		t.Fatal("the connection is not read-only")
	}
	if err := s.Exec(t.Context(), "DELETE FROM audit"); err != nil {
		t.Error(err)
	}
}

func TestSilentDamageIsRepairedWhileTheCopyIsGood(t *testing.T) {
	dir := t.TempDir()
	run := func(use func(*store.Store)) {
		s, err := store.Open(store.Options{Dir: dir, Log: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		use(s)
	}
	run(func(s *store.Store) { store.TableOf[string](s, "users").Put("bob", "viewer") })
	run(func(s *store.Store) { s.Queue(`UPDATE settings SET value = '"admin"' WHERE key = 'bob'`) })
	run(func(*store.Store) {})
	if err := os.Remove(filepath.Join(dir, "settings.json")); err != nil {
		t.Fatal(err)
	}
	run(func(s *store.Store) {
		if role := store.TableOf[string](s, "users").All()["bob"]; role != "viewer" {
			t.Errorf("bob is %q", role)
		}
	})
}
