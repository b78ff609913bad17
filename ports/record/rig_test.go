package record_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"consoled/ports/record"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(childDirVar); dir != "" {
		child(dir)
	}
	goleak.VerifyTestMain(m)
}

// small makes a few kilobytes of output fill many journals and segments.
func small() record.Options { return record.Options{JournalSize: 4 << 10, SegmentSize: 2 << 10} }

func open(t testing.TB, dir string, opts record.Options) *record.Store {
	t.Helper()
	s, err := record.Open(dir, opts)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n got %.2000v\nwant %.2000v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw that %s", what)
		}
	}
}

func collect[T any](t testing.TB, seq iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range seq {
		must(t, err)
		all = append(all, item)
	}
	return all
}

// A port feeds a log as the daemon does, keeping the stream's offset.
type port struct {
	*record.Log
	name   string
	offset int64
}

func newPort(s *record.Store, name string) *port { return &port{Log: s.Log(name), name: name} }

func (p *port) print(text string) {
	p.Append(p.offset, []byte(text))
	p.offset += int64(len(text))
}

func (p *port) source() record.Source { return record.Source{Name: p.name, Log: p.Log} }

func sources(ports ...*port) (all []record.Source) {
	for _, p := range ports {
		all = append(all, p.source())
	}
	return all
}

// raw returns the exact output in a range, with each mark as <kind>.
func (p *port) raw(t testing.TB, r record.Range) string {
	t.Helper()
	var b strings.Builder
	for _, rec := range collect(t, p.Records(t.Context(), r)) {
		if rec.Mark != "" {
			fmt.Fprintf(&b, "<%s>", rec.Mark)
		} else {
			b.Write(rec.Data)
		}
	}
	return b.String()
}

func (p *port) all(t testing.TB) string {
	t.Helper()
	return p.raw(t, record.Range{})
}

// show joins lines with "|", with each mark as <kind>.
func show(lines []record.Line) string {
	texts := make([]string, len(lines))
	for i, l := range lines {
		if texts[i] = l.Text; l.Mark != "" {
			texts[i] = "<" + string(l.Mark) + ">"
		}
	}
	return strings.Join(texts, "|")
}

func numbered(from, to int) string {
	var b strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&b, "line %07d %08x\r\n", i, uint32(i)*2654435761)
	}
	return b.String()
}

// files returns the contents of every file under dir, by relative path.
func files(t testing.TB, dir string) map[string][]byte {
	t.Helper()
	all := map[string][]byte{}
	must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			all[strings.TrimPrefix(path, dir)], err = os.ReadFile(path)
		}
		if os.IsNotExist(err) {
			return nil
		}
		return err
	}))
	return all
}

// restore writes files to a new directory.
func restore(t testing.TB, all map[string][]byte) string {
	t.Helper()
	dir := t.TempDir()
	for name, data := range all {
		must(t, os.MkdirAll(filepath.Dir(dir+name), 0o700))
		must(t, os.WriteFile(dir+name, data, 0o600))
	}
	return dir
}

func onDisk(t testing.TB, dir, text string) bool {
	t.Helper()
	for _, data := range files(t, dir) {
		if bytes.Contains(data, []byte(text)) {
			return true
		}
	}
	return false
}

func glob(t testing.TB, dir, pattern string) []string {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	return names
}

// A disk fails or stalls on demand.
type disk struct {
	mu    sync.Mutex
	fault func(op, path string) error
	ops   []string
}

func (d *disk) set(fault func(op, path string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault = fault
}

func (d *disk) check(op, path string) error {
	d.mu.Lock()
	fault := d.fault
	d.ops = append(d.ops, op+" "+filepath.Ext(path))
	d.mu.Unlock()
	if fault == nil {
		return nil
	}
	return fault(op, path)
}

// took returns the operations since it was last called.
func (d *disk) took() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	ops := strings.Join(d.ops, ",")
	d.ops = nil
	return ops
}

// A wall is a wall clock that can be stepped.
type wall struct {
	mu   sync.Mutex
	skew time.Duration
}

func (w *wall) step(by time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.skew += by
}

func (w *wall) now() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Now().Add(w.skew)
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }
