package record

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"
)

// FuzzJournal puts a frame with any header and body, and then any bytes, after a good frame.
// The checksums are made to hold, or nothing would get past them. Every reader must end, before
// and after folding, and another port must lose nothing.
func FuzzJournal(f *testing.F) {
	const ms = int64(time.Millisecond)
	frame := appendFrame(nil, 0, header{}, []entry{{at: 1, data: []byte("a line\r\n")}, {at: 2, mark: MarkBreak, data: []byte("ann")}})
	packed, err := newCodec().pack(nil, frame, 0)
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range [][]byte{frame, packed} {
		h, _ := parseHeader(seed, 0)
		f.Add(ms, 2*ms, h.flags, seed[headerSize:][:h.metaSize], seed[headerSize+h.metaSize:], []byte(magic))
	}
	f.Fuzz(func(t *testing.T, after, last int64, flags byte, meta, text, tail []byte) {
		dir := t.TempDir()
		journal := appendFrame(nil, 0, header{key: keyOf("good"), last: 1}, []entry{{at: 1, data: []byte("kept")}})
		odd := slices.Concat(make([]byte, headerSize), meta, text)
		seal(odd, int64(len(journal)), header{key: keyOf("odd"), after: stamp(after), last: stamp(last), flags: flags, metaSize: uint32(len(meta))})
		if err := os.WriteFile(filepath.Join(dir, stampName(0, journalExt)), slices.Concat(journal, odd, tail), fileMode); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{"kept.", "kept.."} {
			s, err := Open(dir, Options{})
			if err != nil {
				t.Fatal(err)
			}
			sources := []Source{{"odd", s.Log("odd")}}
			for _, failure := range Lines(t.Context(), sources, Range{}) {
				err = cmp.Or(err, failure)
			}
			for _, failure := range Search(t.Context(), sources, Query{Regexp: regexp.MustCompile("line"), Context: 1}) {
				err = cmp.Or(err, failure)
			}
			s.Log("good").Append(0, []byte("."))
			got, tailErr := s.Log("good").Tail(t.Context(), 100)
			if err = cmp.Or(err, tailErr, s.Close()); err != nil || string(got) != want {
				t.Fatalf("the other port holds %q, not %q: %v", got, want, err)
			}
		}
	})
}
