//go:build interop

package track_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"consoled/internal/event"
	"consoled/ports/dialect"
	"consoled/ports/track"
)

type corpusRow struct {
	Platform, Text, Hostname string
	State                    dialect.State
	Kind                     event.Kind
	report                   track.Report
}

func corpusPath(t testing.TB, name string) string {
	dir := os.Getenv("CONSOLED_CORPUS")
	if dir == "" {
		t.Fatal("CONSOLED_CORPUS is not set")
	}
	return filepath.Join(dir, name)
}

// annotated returns a corpus file's rows, each annotated alone with no platform given.
func annotated(t *testing.T, name string) (rows []corpusRow) {
	data, err := os.ReadFile(corpusPath(t, name))
	if err != nil {
		t.Fatal(err)
	}
	set := dialects(t)
	for line := range strings.Lines(string(data)) {
		var row corpusRow
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatal(err)
		}
		if row.report, err = track.Annotate(set, strings.NewReader(row.Text), ""); err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}

// score fails if fewer than percent of the rows are right.
func score(t *testing.T, what string, percent int, rows []corpusRow, right func(corpusRow) bool) {
	wrong := slices.DeleteFunc(slices.Clone(rows), right)
	for _, row := range wrong {
		r := row.report
		t.Logf("%s: want %s %s%s %s, got %s %s %s [%s]: %q", what, row.Platform, row.State, row.Kind, row.Hostname,
			r.Platform, r.State, r.Hostname, summarise(r.Events), row.Text)
	}
	t.Logf("%s: %d of %d right", what, len(rows)-len(wrong), len(rows))
	if len(rows) == 0 || (len(rows)-len(wrong))*100 < len(rows)*percent {
		t.Errorf("%s: below %d%%", what, percent)
	}
}

func TestCorpusPrompts(t *testing.T) {
	rows := annotated(t, "prompts.jsonl")
	score(t, "states", 97, rows, func(r corpusRow) bool { return r.report.State == r.State })
	score(t, "host names", 97, rows, func(r corpusRow) bool { return r.report.Hostname == r.Hostname })
	score(t, "platforms right or unknown", 97, rows, func(r corpusRow) bool {
		return r.report.Platform == "" || r.report.Platform == r.Platform
	})
}

func TestCorpusEvents(t *testing.T) {
	rows := annotated(t, "events.jsonl")
	ordinary := func(r corpusRow) bool { return r.Kind == "none" }
	score(t, "kinds", 95, slices.DeleteFunc(slices.Clone(rows), ordinary), func(r corpusRow) bool {
		return len(r.report.Events) > 0 && r.report.Events[0].Kind == r.Kind
	})
	score(t, "no false event", 98, slices.DeleteFunc(rows, func(r corpusRow) bool { return !ordinary(r) }), func(r corpusRow) bool {
		return len(r.report.Events) == 0
	})
}

// transcripts returns the corpus's whole sessions, by file name.
func transcripts(t testing.TB) map[string][]byte {
	files, _ := filepath.Glob(corpusPath(t, "transcripts/*"))
	if len(files) == 0 {
		t.Fatal("the corpus has no transcripts")
	}
	streams := make(map[string][]byte)
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		streams[filepath.Base(file)] = data
	}
	return streams
}

func TestCorpusTranscripts(t *testing.T) {
	set := dialects(t)
	for name, stream := range transcripts(t) {
		checkChunks(t, set, stream, 7)
		r, err := track.Annotate(set, bytes.NewReader(stream), "")
		t.Logf("%s: %s %s %s [%s]", name, r.Platform, r.Hostname, r.State, summarise(r.Events))
		quiet := strings.HasSuffix(name, "-cli.txt") // these only show things
		if err != nil || quiet && slices.ContainsFunc(r.Events, func(e event.Event) bool { return e.Kind.Serious() }) {
			t.Errorf("%s: %v %v", name, r.Events, err)
		}
	}
}

func BenchmarkTranscripts(b *testing.B) {
	streams := transcripts(b)
	var all []byte
	for _, name := range slices.Sorted(maps.Keys(streams)) {
		all = append(all, streams[name]...)
	}
	benchmarkFeed(b, all, 4096)
}
