package dialect_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"consoled/internal/event"
	"consoled/ports/dialect"
)

func loadWith(t *testing.T, files map[string]string) (*dialect.Set, error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dialect.Load(dir)
}

func builtIns(t *testing.T) *dialect.Set {
	t.Helper()
	set, err := dialect.Load(filepath.Join(t.TempDir(), "absent"))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestUserFilesAddAndOverride(t *testing.T) {
	set, err := loadWith(t, map[string]string{
		"PDU.toml":   "\ufefftitle = 'PDU'\r\npager_key = 'n'\r\n[events]\r\ncommand-error = ['^E102']\r\n",
		"ios.toml":   "[events]\ncommand-error = ['^Nope']\n[[catch]]\non = 'Boot'\nkey = 'x'\n[advice.reboot]\nmeans = 'Again.'\n",
		".#ios.toml": "an editor's lock",
	})
	if err != nil {
		t.Fatal(err)
	}
	if set.Check("pdu") != nil || set.PagerKey("pdu") != "n" || !rejects(set, "pdu", "E102: not found") {
		t.Error("the new platform is not in force")
	}
	ios := set.Get("ios")
	if !rejects(set, "ios", "Nope") || rejects(set, "ios", "% Invalid input") || len(ios.Catches) != 1 || ios.Catches[0].Break {
		t.Error("the keys that the file sets were not replaced")
	}
	if ios.Title != "IOS" || len(ios.Events.Link) == 0 || len(ios.Advice["crash"].Next) == 0 {
		t.Error("keys that the file does not set were lost")
	}
}

func TestUserFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "# Our PDU\n\n[events]\ncommand-error = ['''\n^Refus\u00e9$''']\n"
	crlf := strings.ReplaceAll(plain, "\n", "\r\n")
	for name, saved := range map[string]encoding.Encoding{
		"CRLF":      unicode.UTF8,
		"BOM":       unicode.UTF8BOM,
		"UTF-16 LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		content, _ := saved.NewEncoder().String(crlf)
		if set, err := loadWith(t, map[string]string{"Pdu.TOML": content}); err != nil || !rejects(set, "pdu", "Refus\u00e9") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBadFilesSayWhy(t *testing.T) {
	for content, want := range map[string]string{
		"\n[prompts]\nexce = ['x']":                `line 3: unknown key "prompts.exce"`,
		"[prompts]\nexec = ['(']":                  "line 2: error parsing regexp: missing closing )",
		"logs = ['']":                              "empty pattern",
		"title = ":                                 "line 1: ",
		"[[catch]]\non = 'x'":                      "either key or break",
		"[[block]]\nopen = 'x'":                    "either close or a group",
		"[advice.linkdown]\nmeans = ''":            "the kinds are: link-down",
		strings.Repeat("#", dialect.MaxFileSize+1): "larger than",
	} {
		_, err := loadWith(t, map[string]string{"mine.toml": content})
		if err == nil || !strings.Contains(err.Error(), "mine.toml: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", content, err, want)
		}
	}
}

func TestAdvice(t *testing.T) {
	set := builtIns(t)
	down := event.Event{Kind: event.NeighborDown, Subject: "10.0.0.2", Line: "%OSPF-5-ADJCHG: Nbr 10.0.0.2"}
	want := []string{"show ip ospf neighbor", "show ip route 10.0.0.2", "show ip interface brief"}
	if got := set.Advise("ios", down); got.Means == "" || !slices.Equal(got.Next, want) {
		t.Errorf("got %+v", got)
	}
	if got := set.Advise("", down); got.Means == "" || got.Next != nil {
		t.Errorf("with no platform: %+v", got)
	}
	for _, subject := range []string{"", "-f", "a;reboot", "a b", "$(x)", "a|b", "a?", "a/../b", "é"} {
		got := set.Advise("linux", event.Event{Kind: event.LinkDown, Subject: subject})
		if !slices.Equal(got.Next, []string{"ip -br address"}) {
			t.Errorf("subject %q: %q", subject, got.Next)
		}
	}
}

func TestBlocks(t *testing.T) {
	set := builtIns(t)
	for _, tc := range []struct{ platform, open, inside, last string }{
		{"ios", "banner motd ^C", "Keep out", "^C"},
		{"ios", " certificate ca 01", "  3082 0321", "\tquit"},
		{"eos", "banner login", "Keep out", "EOF"},
		{"linux", "cat > x <<'END'", "text", "END"},
		{"fortios", `set certificate "-----BEGIN`, "MIIB", `-----END"`},
	} {
		if closes := set.OpensBlock(tc.platform, tc.open); closes == nil || closes(tc.inside) || !closes(tc.last) {
			t.Errorf("%+v", tc)
		}
	}
	if set.OpensBlock("ios", "banner motd #Keep out#") != nil || set.OpensBlock("asa", "banner motd Keep out") != nil {
		t.Error("a banner of one line opens a block")
	}
}

func TestCatches(t *testing.T) {
	set := builtIns(t)
	if c, ok := set.CatchAt("", "System Bootstrap, Version 15.0"); !ok || !c.Break {
		t.Errorf("ROMMON: %+v", c)
	}
	if c, ok := set.CatchAt("linux", "Hit any key to stop autoboot:  3"); !ok || c.Key != " " {
		t.Errorf("U-Boot under Linux: %+v", c)
	}
	if _, ok := set.CatchAt("linux", "System Bootstrap, Version 15.0"); ok {
		t.Error("a BREAK for a platform that wants none")
	}
}

func TestLogLines(t *testing.T) {
	set := builtIns(t)
	for line, want := range map[string]bool{
		"000012: *Mar  1 00:10:01.123 UTC: %SYS-5-CONFIG_I: Configured": true,
		"00:10:01: %SYS-5-CONFIG_I: Configured":                         true,
		"2027 Jan  2 12:00:00 n1 %$ VDC-1 %$ %ETHPORT-5-IF_UP: up":      true,
		"RP/0/RP0/CPU0:Jan  2 12:00:00.100 UTC: ifmgr[1]: text":         true,
		"Jan  2 2027 12:00:00+08:00 a1 %%01IFNET/4/IF_STATE(l)[1]:text": true,
		"Jan  2 12:00:00  e1 mgd[1]: UI_COMMIT: text":                   true,
		"12:00:00 echo: system,error,critical text":                     true,
		"[   12.100000] usb 1-1: new device":                            true,
		"*12:00:00.123 UTC Sat Jan 2 2027":                              false,
		"Sat Jan  2 12:00:00 UTC 2027":                                  false,
		"% Invalid input detected at '^' marker.":                       false,
	} {
		if (set.LogStart([]byte(strings.TrimSpace(line))) == 0) != want {
			t.Errorf("%q is a log line: want %v", line, want)
		}
	}
}

func TestNoBuiltInRuleRunsOnEveryLine(t *testing.T) {
	rules := builtIns(t).Rules()
	for _, i := range rules.Candidates([]byte("interface 0 is set to ten, or so"), nil) {
		t.Errorf("%s needs a rarer literal", rules.List[i])
	}
}

func TestIndexMissesNoMatch(t *testing.T) {
	rules := builtIns(t).Rules()
	rapid.Check(t, func(t *rapid.T) {
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(rules.List)-1), 2, 2).Draw(t, "rules") {
			line := rapid.StringMatching(strings.ReplaceAll(rules.List[i].String(), `\b`, "")).Draw(t, "line")
			checkIndex(t, rules.Index, i, rules.List[i].Pattern, line)
		}
	})
}

func checkIndex(t rapid.TB, index *dialect.Index, i int, p *dialect.Pattern, line string) {
	// An Index folds ASCII alone, so the Kelvin sign and the long s are not k and s.
	if p.Regexp().MatchString(line) && !strings.ContainsAny(line, "\u212a\u017f") && !slices.Contains(index.Candidates([]byte(line), nil), i) {
		t.Fatalf("%s matches %q, but is not a candidate", p, line)
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(`^(?i:up|down)+ ?[#>]x{2,}`, "Up #xx")
	f.Fuzz(func(t *testing.T, source, line string) {
		if p, err := dialect.NewPattern(source); err == nil {
			checkIndex(t, dialect.NewIndex([]*dialect.Pattern{p}), 0, p, line)
		}
	})
}

// rejects reports whether the first event rule that matches a line calls it a refused command.
func rejects(set *dialect.Set, platform, line string) bool {
	rules := set.Rules()
	for _, i := range rules.Candidates([]byte(line), nil) {
		if r := &rules.List[i]; r.Role == dialect.Event && r.Applies(platform) && r.Regexp().MatchString(line) {
			return r.Kind == event.CommandError
		}
	}
	return false
}
