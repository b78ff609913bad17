package redact_test

import (
	"encoding/base64"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"consoled/internal/event"
	"consoled/ports/dialect"
	"consoled/ports/redact"
)

func builtIn(t testing.TB) *redact.Rules {
	t.Helper()
	set, err := dialect.Load("")
	if err != nil {
		t.Fatal(err)
	}
	return redact.New(set, []byte("key"))
}

// examples yields each paragraph of the file, in which «» mark the secrets.
func examples(t testing.TB) []string {
	data, err := os.ReadFile("testdata/examples.txt")
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(string(data), "\n"), "\n\n")
}

func unmarked(s string) string { return strings.NewReplacer("«", "", "»", "").Replace(s) }

func masked(s string) string {
	return regexp.MustCompile(`«[^»]*»|<redacted-[0-9a-f]{8}>`).ReplaceAllString(s, "█")
}

func TestExamples(t *testing.T) {
	rules := builtIn(t)
	for _, example := range examples(t) {
		for _, end := range []string{"\n", "\r\n"} {
			marked := strings.ReplaceAll(example, "\n", end)
			got := rules.Text(unmarked(marked))
			want := strings.Split(masked(marked), "\n")
			for i, line := range strings.Split(masked(got), "\n") {
				if line != want[i] {
					t.Errorf("got  %q\nwant %q", line, want[i])
				}
			}
			if again := rules.Text(got); again != got {
				t.Errorf("a second pass changed\n%s\nto\n%s", got, again)
			}
		}
	}
}

func TestPlaceholders(t *testing.T) {
	set, err := dialect.Load("")
	if err != nil {
		t.Fatal(err)
	}
	placeholder := func(key, line string) string {
		return regexp.MustCompile(`<.*>`).FindString(redact.New(set, []byte(key)).Text(line))
	}
	first := placeholder("key", "enable secret Tr0ub4dor")
	if !redact.HasPlaceholder(first) || redact.HasPlaceholder("description redacted-by-legal") {
		t.Errorf("HasPlaceholder is wrong about %q, or about plain text", first)
	}
	for _, line := range []string{`secret "Tr0ub4dor";`, "password Tr0ub4dor;", "add password=Tr0ub4dor name=x"} {
		if got := placeholder("key", line); got != first {
			t.Errorf("%q has %q, want %q", line, got, first)
		}
	}
	keyless := placeholder("", "secret Tr0ub4dor")
	if placeholder("key", "secret tr0ub4dor") == first || placeholder("other", "secret Tr0ub4dor") == first ||
		placeholder("", "secret Tr0ub4dor") == keyless {
		t.Error("another secret, or another key, gives the same placeholder")
	}
}

func TestKeyBlockFromAnyLine(t *testing.T) {
	rules := builtIn(t)
	random := rand.NewChaCha8([32]byte{})
	for size := 1150; size < 1200; size++ {
		key := make([]byte, size)
		_, _ = random.Read(key) // it cannot fail
		var body []string
		for line := range slices.Chunk([]byte(base64.StdEncoding.EncodeToString(key)), 64) {
			body = append(body, string(line))
		}
		for start := range body {
			const tail = "-----END PRIVATE KEY-----\nhostname\n"
			got := rules.Text(strings.Join(body[start:], "\n") + "\n" + tail)
			if want := strings.Repeat("█\n", len(body)-start) + tail; masked(got) != want {
				t.Fatalf("%d bytes from line %d:\n%s", size, start, got)
			}
		}
	}
}

func TestColours(t *testing.T) {
	const marked = "add \x1b[32mpassword\x1b[m\x1b[33m=\x1b[m«swordfish»\x1b[m name=ann\x1b["
	if got := builtIn(t).Text(unmarked(marked)); masked(got) != masked(marked) {
		t.Errorf("got %q", got)
	}
}

func TestOverprinting(t *testing.T) {
	rules := builtIn(t)
	for _, marked := range []string{
		" --More-- \b\b\b   \b\b\b community «public» {",
		"---(more 12%)---\r     \rrocommunity «public»",
		"tacacs server a\r key «swordfish»\r timeout 3\r",
	} {
		if got := rules.Text(unmarked(marked)); masked(got) != masked(marked) {
			t.Errorf("got %q", got)
		}
	}
}

func TestEvent(t *testing.T) {
	const line = "logged command:enable secret swordfish"
	got := builtIn(t).Event(event.Event{Line: line, Note: line})
	if want := "logged command:enable secret █"; masked(got.Line) != want || got.Note != got.Line {
		t.Errorf("got %+v", got)
	}
}

func TestLongLines(t *testing.T) {
	rules := builtIn(t)
	plain := strings.Repeat("0 ", redact.MaxLine)
	if rules.Text(plain) != plain {
		t.Error("a long line with no sign of a secret was changed")
	}
	if got := masked(rules.Text(plain + "password hunter2\n")); got != "█\n" {
		t.Errorf("a long line with a secret became %.40q", got)
	}
}

func TestUsersPatterns(t *testing.T) {
	load := func(content string) (*dialect.Set, error) {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "acme.toml"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return dialect.Load(dir)
	}
	set, err := load("[secrets]\nlines = ['door-c~ode {secret}']")
	if err != nil {
		t.Fatal(err)
	}
	if got := masked(redact.New(set, nil).Text("Door-Co  4711 front")); got != "Door-Co  █ front" {
		t.Errorf("got %q", got)
	}
	for content, want := range map[string]string{
		"[secrets]\nlines = ['a (']":          "missing closing )",
		"[secrets]\nlines = ['a {nothing}']":  "{nothing}",
		"[secrets]\nlines = ['PIN {secret}']": "lower case",
		"[secrets]\nlines = ['pin .*']":       "marks no secret",
		"[[secrets.sections]]\nfrom = 'a'":    "from and to",
	} {
		if _, err := load(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want one about %s", content, err, want)
		}
	}
}

func FuzzText(f *testing.F) {
	rules := builtIn(f)
	for _, example := range examples(f) {
		f.Add(unmarked(example))
	}
	f.Fuzz(func(t *testing.T, text string) {
		text += "\n\nenable secret Tr0ub4dor"
		got := rules.Text(text)
		if strings.Count(got, "\n") != strings.Count(text, "\n") || strings.HasSuffix(got, "Tr0ub4dor") {
			t.Fatalf("lines were lost, or what came before hid a secret: %q", got)
		}
	})
}

func BenchmarkLine(b *testing.B) {
	for name, text := range map[string]string{
		"ordinary": `GigabitEthernet1/0/1 is up, line protocol is up (connected)
  5 minute input rate 2000 bits/sec, 3 packets/sec
     1204 packets input, 98213 bytes, 0 no buffer
O        10.1.2.0/24 [110/2] via 10.0.0.2, 00:12:01, Vlan10
*Mar  1 00:04:12.345: %LINK-3-UPDOWN: Interface GigabitEthernet1/0/2, changed state to down`,
		"secret": "username ann privilege 15 secret 0 Tr0ub4dor",
	} {
		b.Run(name, func(b *testing.B) {
			stream, lines := builtIn(b).Stream(), strings.Split(text, "\n")
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				for _, line := range lines {
					stream.Line(line)
				}
			}
		})
	}
}
