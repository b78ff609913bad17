package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"consoled/internal/config"
)

const snapshotVersion = 1

// A source gives the files of the card, now or as they once were. A missing file is empty.
type source interface {
	read(name string) ([]byte, error)
	list(dir string) []string
}

// A snapshot holds the files that one step read from the card.
type snapshot struct {
	Version int               `json:"version"`
	Files   map[string][]byte `json:"files"`
}

func (s snapshot) read(name string) ([]byte, error) { return s.Files[name], nil }

func (s snapshot) list(dir string) (names []string) {
	for name := range s.Files {
		if path.Dir(name) == dir {
			names = append(names, name)
		}
	}
	return names
}

func loadSnapshot(file string) (s snapshot, err error) {
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if err == nil && s.Version > snapshotVersion {
		err = errNewerSnapshot
	}
	return s, err
}

var errNewerSnapshot = errors.New("saved by a newer image")

func (s snapshot) save(file string) error {
	if _, err := loadSnapshot(file); errors.Is(err, errNewerSnapshot) {
		return err
	}
	data, err := json.Marshal(s)
	if err != nil || holds(file, data) {
		return err
	}
	return renameio.WriteFile(file, data, 0o600, renameio.WithTempDir(filepath.Dir(file)))
}

// holds reports whether writing data to file would change nothing.
func holds(file string, data []byte) bool {
	old, err := os.ReadFile(file)
	return err == nil && bytes.Equal(old, data)
}

// A card reads the FAT partition as laptops leave it, and remembers what it has read.
type card struct {
	dir   string
	seen  snapshot
	notes []error
}

func newCard(dir string) *card {
	return &card{dir: dir, seen: snapshot{snapshotVersion, map[string][]byte{}}}
}

func (c *card) read(name string) ([]byte, error) {
	// An unmounted card must not pass for one whose settings were deleted.
	if _, err := os.Stat(filepath.Join(c.dir, "cmdline.txt")); err != nil {
		return nil, errors.New("the card's first partition cannot be read: repair it on a laptop")
	}
	versions := c.versionsOf(name)
	if len(versions) == 0 {
		return nil, nil
	}
	newest := slices.MaxFunc(versions, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) }).Name()
	if len(versions) > 1 {
		c.notes = append(c.notes, fmt.Errorf("%s: the card has %d such files, and only the newest, %s, counts", name, len(versions), newest))
	}
	file, err := os.Open(filepath.Join(c.dir, path.Dir(name), newest))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := config.ReadText(file)
	if err == nil && bytes.HasPrefix(data, []byte(`{\rtf`)) {
		err = errors.New("this is rich text: in TextEdit, choose Format > Make Plain Text and save it again")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", newest, err)
	}
	c.seen.Files[name] = data
	return data, nil
}

func (c *card) versionsOf(name string) (versions []fs.FileInfo) {
	entries, _ := os.ReadDir(filepath.Join(c.dir, path.Dir(name))) // no directory, no files
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !info.IsDir() && stem(entry.Name()) == stem(path.Base(name)) {
			versions = append(versions, info)
		}
	}
	return versions
}

func (c *card) list(dir string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(c.dir, dir)) // no directory, no files
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") { // macOS leaves a ._NAME beside each file
			names = append(names, path.Join(dir, stem(entry.Name())))
		}
	}
	return names
}

// stem drops the letter case, and the endings that editors add and file managers hide.
func stem(name string) string {
	name = strings.ToLower(name)
	for slices.Contains([]string{".txt", ".rtf"}, path.Ext(name)) {
		name = strings.TrimSuffix(name, path.Ext(name))
	}
	return name
}
