package command

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

type phrased struct {
	OnPort
	Line    string `arg:"" phrase:""`
	Timeout time.Duration
}

func (*phrased) Run(*Call) error { return nil }

func TestAPhraseArrivesAsItWasWritten(t *testing.T) {
	for line, want := range map[string]string{
		`a show ip route`:                         `show ip route 0s false`,
		`a "show ip route" --timeout 5s`:          `show ip route 5s false`,
		`--json a show run | i ^\w+ --timeout=1s`: `show run | i ^\w+ 1s true`,
		`a df -h`:                      `df -h 0s false`,
		`a ip --json addr`:             `ip --json addr 0s false`,
		`a -- lsblk --json`:            `lsblk --json 0s false`,
		`a rm -- -f`:                   `rm -- -f 0s false`,
		`a echo "two  words" isn't`:    `echo "two  words" isn't 0s false`,
		`a 'it'"'"'s \d'`:              `it's \d 0s false`,
		`["a", "echo ' \"", "--json"]`: `echo ' " 0s true`,
	} {
		words, err := Split(line)
		if err != nil {
			t.Fatal(err)
		}
		runner, asJSON, err := Command{Name: "x", New: Of[phrased]}.Parse(words)
		if err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		if got := fmt.Sprint(runner.(*phrased).Line, " ", runner.(*phrased).Timeout, " ", asJSON); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for _, word := range []string{"", "log core1 --since 2027-01-02 14:30", `it's "so"`, `port set 1 a="b\"" --`, "search -C"} {
		f.Add(word)
	}
	table := All("test")
	f.Fuzz(func(t *testing.T, s string) {
		if words, err := Split(s); err == nil {
			if command, rest, err := table.Find(words); err == nil {
				_, _, _ = command.Parse(rest) // it must not panic
			}
		}
		quoted := "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
		if words, err := Split(quoted); len(quoted) <= MaxLine && (err != nil || len(words) != 1 || words[0].Text != s) {
			t.Errorf("%q gives %q, %v", quoted, words, err)
		}
	})
}
