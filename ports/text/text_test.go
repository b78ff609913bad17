package text_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"consoled/ports/text"
)

// clean returns the finished lines and then the unfinished one.
func clean(chunks ...[]byte) []string {
	var (
		c     text.Cleaner
		lines []string
	)
	for _, chunk := range chunks {
		c.Feed(chunk, func(line []byte) { lines = append(lines, string(line)) })
	}
	return append(lines, string(c.Partial()))
}

func TestLinesLookAsOnScreen(t *testing.T) {
	for name, tc := range map[string]struct{ in, want string }{
		"line ends":       {"a\r\nb\nc\r\r\nd\n\re", "a|b|c|d|e"},
		"rubbed out":      {"R1#shw\b \bow\r\nR1# x\b \b", "R1#show|R1# "},
		"IOS pager":       {" --More-- \b\b\b\b\b\b\b\b\b\b          \b\b\b\b\b\b\b\b\b\bend\r\n", "end|"},
		"VRP pager":       {"  ---- More ----\x1b[16D                \x1b[16D#\r\n", "#|"},
		"shell wraps":     {strings.Repeat("x", 80) + " \rend\r\n", strings.Repeat("x", 80) + "end|"},
		"progress":        {" 10%\r 99%\r\x1b[Kdone\n", "done|"},
		"colour, title":   {"\x1b]0;pi\a\x1b[?2004h\x1b[01;32mpi\x1b(B\x1b[m$ ", "pi$ "},
		"insert, delete":  {"acd\b\b\x1b[@b\x1b[P\n", "abd|"},
		"wide characters": {"né→x\b\b\be\n", "ne→x|"},
		"noise":           {"a\x90b\x9dc\x00\xe2\x82\n", "a�b�c�|"},
		"unended string":  {"\x1b]noise\r\nok", "|ok"},
		"addressed rows":  {"\x1b[1;1Hone\x1b[2;3Htwo\x1b[24;1H\x1b[2Ksw# \x1b[24;1H\x1b[24;5H", "one|  two|sw# "},
		"measured screen": {"# \x1b7\x1b[999;999H\x1b[6n\x1b8ls", "# ls"},
	} {
		if got := strings.Join(clean([]byte(tc.in)), "|"); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestLongLineComesOutWholeInPieces(t *testing.T) {
	long := strings.Repeat("ab é", text.MaxLine)
	lines := clean([]byte(long))
	if strings.Join(lines, "") != long {
		t.Error("the pieces do not add up to the line")
	}
	checkLines(t, lines)
}

func checkLines(t rapid.TB, lines []string) {
	isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\t' }
	for _, line := range lines {
		if len(line) > text.MaxLine || !utf8.ValidString(line) || strings.ContainsFunc(line, isControl) {
			t.Fatalf("unclean line of %d bytes: %.80q", len(line), line)
		}
	}
}

func TestChunksDoNotMatter(t *testing.T) {
	piece := rapid.SampledFrom([]string{
		"word ", "\r", "\n", "\r\n", "\b", "\t", "é", "→", "\xe2", "\x9d", "\x1b", "\x1b[", "\x1b]0;", "\a", "3", ";",
		"\x1b[K", "\x1b[1K", "\x1b[2J", "\x1b[3D", "\x1b[999C", "\x1b[2P", "\x1b[2@", "\x1b[2X", "\x1b[A", "\x1b[5;9H",
		"\x1b7", "\x1b8", strings.Repeat("x", text.MaxLine-3),
	})
	rapid.Check(t, func(t *rapid.T) {
		stream := []byte(strings.Join(rapid.SliceOfN(piece, 0, 40).Draw(t, "pieces"), ""))
		chunks := slices.Collect(slices.Chunk(stream, rapid.IntRange(1, 20).Draw(t, "size")))
		whole := clean(stream)
		if !slices.Equal(whole, clean(chunks...)) {
			t.Fatal("the lines differ")
		}
		checkLines(t, whole)
	})
}

func TestReplay(t *testing.T) {
	for in, want := range map[string]string{
		"\x1b[31mred\x1b[0m\x1b[2D\x1b[K\r\n":           "\x1b[31mred\x1b[0m\x1b[2D\x1b[K\r\n",
		"a\x1b[6n\x1b[c\x1bZ\x05\x1b[18t\x1b[>4;2mb":    "ab",
		"\x1b[?1049h\x1b[1;5r\x1b(0\x0e\x1bc\x1b[3J\ac": "c",
		"\x1b]52;c;aGk=\a\x1bP$qm\x1b\\d\x1b[1":         "d",
		"\x9b6n\u009b6n":                                "�6n6n",
		"\x1b[8mhidden":                                 "\x1b[8mhidden\x1b[m",
	} {
		if got := string(text.Replay([]byte(in))); got != want {
			t.Errorf("Replay(%q) = %q, want %q", in, got, want)
		}
	}
}

func FuzzCleaner(f *testing.F) {
	f.Add([]byte("a\x1b[2;3Hé\b\x1b[2@\r\n\x1b]0;t\a"), uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		whole := clean(stream)
		checkLines(t, whole)
		if !slices.Equal(whole, clean(slices.Collect(slices.Chunk(stream, int(size)+1))...)) {
			t.Error("the lines depend on the chunks")
		}
		if once := text.Replay(stream); !bytes.Equal(text.Replay(once), once) {
			t.Errorf("a second Replay changes %q", once)
		}
	})
}

func BenchmarkCleaner(b *testing.B) {
	stream := bytes.Repeat([]byte("  5 minute input rate 2000 bits/sec, 3 packets/sec\r\n"), 1000)
	b.SetBytes(int64(len(stream)))
	var c text.Cleaner
	for b.Loop() {
		c.Feed(stream, func([]byte) {})
	}
}
