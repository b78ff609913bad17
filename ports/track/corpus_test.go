//go:build interop

package track_test

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"consoled/internal/event"
	"consoled/ports/track"
)

func corpusPath(t testing.TB, name string) string {
	dir := os.Getenv("CONSOLED_CORPUS")
	if dir == "" {
		t.Fatal("CONSOLED_CORPUS is not set")
	}
	return filepath.Join(dir, name)
}

func TestCorpusRows(t *testing.T) {
	checkRows(t, corpusPath(t, "."), bars{states: 97, hosts: 97, kinds: 95, quiet: 98})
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
