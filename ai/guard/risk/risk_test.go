package risk_test

import (
	"encoding/json"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"consoled/ai/guard/risk"
	"consoled/ports/dialect"
)

func load(t testing.TB) *dialect.Set {
	t.Helper()
	set, err := dialect.Load("")
	if err != nil {
		t.Fatal(err)
	}
	return set
}

type example struct {
	platform   string
	mode       dialect.State
	want, line string
}

func examples(t testing.TB) iter.Seq[example] {
	data, err := os.ReadFile("testdata/ratings.txt")
	if err != nil {
		t.Fatal(err)
	}
	return func(yield func(example) bool) {
		var e example
		for line := range strings.SplitSeq(string(data), "\n") {
			switch first, rest, _ := strings.Cut(line, " "); {
			case line == "" || first == "#":
			case first[0] == '[':
				e.platform, e.mode = first[1:], dialect.State(strings.TrimSuffix(rest, "]"))
			default:
				if e.want, e.line = first, rest; !yield(e) {
					return
				}
			}
		}
	}
}

func verdict(r risk.Rating) string {
	s := r.Level.String()
	if r.NeedsCode {
		s += "+code"
	}
	if r.Chained {
		s += "+chained"
	}
	return s
}

func TestRatings(t *testing.T) {
	set := load(t)
	for e := range examples(t) {
		if got := risk.Rate(set, e.platform, e.mode, e.line); verdict(got) != e.want || got.Reason == "" {
			t.Errorf("%s %s %q: %s (%s), want %s", e.platform, e.mode, e.line, verdict(got), got.Reason, e.want)
		}
	}
}

func TestDoubtNeverMakesHarmLookHarmless(t *testing.T) {
	set := load(t)
	for e := range examples(t) {
		if !strings.HasPrefix(e.want, "destructive") && e.want != "refused" {
			continue
		}
		if got := risk.Rate(set, "", e.mode, e.line); got.Level < risk.Unknown {
			t.Errorf("%q, %s on %s, is %v with no platform", e.line, e.want, e.platform, got.Level)
		}
	}
}

func TestAdviceIsSafe(t *testing.T) {
	set := load(t)
	for _, name := range set.Names() {
		for _, advice := range set.Get(name).Advice {
			for _, command := range advice.Next {
				command = strings.ReplaceAll(command, "{subject}", "eth0")
				if got := risk.Rate(set, name, dialect.Exec, command); verdict(got) != "safe" {
					t.Errorf("%s advises %q, which is %s: %s", name, command, verdict(got), got.Reason)
				}
			}
		}
	}
}

func TestRefusedEverywhere(t *testing.T) {
	set := load(t)
	for _, hidden := range []string{
		"\n", "\r", "\t", "\x00", "\x1b[A", "\x7f", "\u0085", "\xff", "\u00a0", "\u00ad", "\u200b", "\u202e", "\u2028",
		"\u2800", "\u3164", "\ufe0f", "\ufeff", "\U000e0041", "REDACTED-0123ABCD", strings.Repeat("x", risk.MaxLine),
	} {
		for _, platform := range append(set.Names(), "") {
			if got := risk.Rate(set, platform, dialect.Exec, "ping "+hidden); got.Level != risk.Refused {
				t.Errorf("%s: ping %.20q is %v", platform, hidden, got.Level)
			}
		}
	}
	if got := risk.Rate(set, "ios", dialect.Config, "description Zürich 東京"); got.Level != risk.Caution {
		t.Errorf("visible letters: %+v", got)
	}
}

func TestLimits(t *testing.T) {
	set := load(t)
	for _, e := range []example{
		{platform: "linux", line: strings.Repeat("env ", risk.MaxNesting+1) + "ls"},
		{platform: "linux", line: strings.Repeat("ls;", risk.MaxCommands+1)},
		{platform: "linux", line: strings.Repeat("find -exec ", 300) + "ls"},
		{platform: "linux", line: strings.Repeat("eval ", 800) + "ls"},
		{platform: "ios", mode: dialect.Config, line: "do " + strings.Repeat("$(", 1000)},
		{platform: "routeros", line: strings.Repeat("[", 4000)},
	} {
		if got := risk.Rate(set, e.platform, e.mode, e.line); got.Level != risk.Refused {
			t.Errorf("%s %.30q is %v: %s", e.platform, e.line, got.Level, got.Reason)
		}
	}
}

func TestNoWrappingHidesHarm(t *testing.T) {
	set := load(t)
	wrappers := []string{
		"%s", "ls; %s", "%s | cat", "true && %s", "(%s )", "{ %s; }", "echo $( %s )", "cat <( %s )", "X=\"$( %s )\"",
		"if true; then %s; fi", "for x in 1; do %s; done", "sh -c %q", "busybox ash -lc %q", "eval %q", "env A=1 bash -c %q",
		"timeout 5 nohup sh -c %q", "xargs -n 1 sh -c %q", "find . -exec sh -c %q +", "watch %q", "ssh host %q",
	}
	rapid.Check(t, func(t *rapid.T) {
		line := rapid.SampledFrom([]string{"reboot", "rm -rf /x", "init 0", "dd of=/dev/sda", "echo > /etc/fstab"}).Draw(t, "harm")
		for _, wrapper := range rapid.SliceOfN(rapid.SampledFrom(wrappers), 1, 3).Draw(t, "wrappers") {
			line = strings.NewReplacer("%s", line, "%q", "'"+strings.ReplaceAll(line, "'", `'\''`)+"'").Replace(wrapper)
		}
		if got := risk.Rate(set, "linux", dialect.Exec, line); got.Level != risk.Destructive {
			t.Fatalf("%s is %v: %s", line, got.Level, got.Reason)
		}
	})
}

func TestUsersPlatform(t *testing.T) {
	loadFile := func(content string) (*dialect.Set, error) {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "acme.toml"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return dialect.Load(dir)
	}
	set, err := loadFile("[commands]\nlike = 'ios'\n[commands.exec.safe]\nreads = ['Peek <number>', 'reload']")
	if err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]risk.Level{"pee 1": risk.Safe, "peek x": risk.Unknown, "sh ver": risk.Safe, "reload": risk.Destructive} {
		if got := risk.Rate(set, "acme", dialect.Exec, line); got.Level != want {
			t.Errorf("%q is %v, want %v", line, got.Level, want)
		}
	}
	for content, want := range map[string]string{
		"[commands]\nlike = 'nothing'":                     "commands.like",
		"[commands]\nsyntax = 'lisp'":                      "commands.syntax",
		"[commands]\nhelp = 'often'":                       "commands.help",
		"[commands.words]\nx = 're:('":                     "commands.words.x",
		"[commands.exec.destructive]\nx = ['a <nothing>']": "<nothing>",
		"[commands.exec.runs]\nnothing = ['a {line}']":     "runs.nothing",
		"[commands.exec.runs]\nexec = ['a']":               "{line}",
	} {
		if _, err := loadFile(content); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "acme.toml") {
			t.Errorf("%q: error %v, want one about %s", content, err, want)
		}
	}
}

func TestLevelAsText(t *testing.T) {
	var levels []risk.Level
	if err := json.Unmarshal([]byte(`["safe","Caution","unknown","DESTRUCTIVE","refused"]`), &levels); err != nil {
		t.Fatal(err)
	}
	if got, _ := json.Marshal(levels); string(got) != `["safe","caution","unknown","destructive","refused"]` {
		t.Errorf("got %s", got)
	}
	if err := json.Unmarshal([]byte(`["fine"]`), &levels); err == nil {
		t.Error("an unknown name was accepted")
	}
}

func FuzzRate(f *testing.F) {
	set := load(f)
	for e := range examples(f) {
		f.Add(e.platform, string(e.mode), e.line)
	}
	f.Fuzz(func(t *testing.T, platform, mode, line string) {
		got := risk.Rate(set, platform, dialect.State(mode), line)
		if got.Reason == "" || got != risk.Rate(set, platform, dialect.State(mode), line) {
			t.Fatalf("no reason, or not repeatable: %+v", got)
		}
		if after := risk.Rate(set, platform, dialect.State(mode), "reboot ; "+line); after.Level < risk.Unknown {
			t.Fatalf("it hides a reboot before it: %+v", after)
		}
	})
}

func BenchmarkRate(b *testing.B) {
	set := load(b)
	for _, e := range []example{
		{platform: "ios", line: "show ip interface brief | include up"},
		{platform: "linux", line: "dmesg -T | grep -i eth0 | tail"},
		{platform: "", line: "show version"},
	} {
		b.Run("platform="+e.platform, func(b *testing.B) {
			for b.Loop() {
				risk.Rate(set, e.platform, dialect.Exec, e.line)
			}
		})
	}
}
