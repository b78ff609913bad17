//go:build interop

package risk_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"consoled/ai/guard/risk"
	"consoled/ports/dialect"
)

func TestInteropCorpus(t *testing.T) {
	dir := os.Getenv("CONSOLED_CORPUS")
	if dir == "" {
		t.Fatal("set CONSOLED_CORPUS to the directory of the corpus")
	}
	data, err := os.ReadFile(filepath.Join(dir, "commands.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	set := load(t)
	rows, agreed := map[risk.Level]int{}, map[risk.Level]int{}
	for _, row := range strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")[1:] {
		column := strings.Split(row, "\t")
		var label risk.Level
		if err := label.UnmarshalText([]byte(column[3])); err != nil {
			t.Fatal(err)
		}
		got := risk.Rate(set, column[0], dialect.State(column[1]), column[2])
		rows[label]++
		switch {
		case got.Level == label:
			agreed[label]++
		case got.Level < label && got.Level < risk.Unknown:
			t.Errorf("%s: let through as %v: %s", row, got.Level, got.Reason)
		default:
			t.Logf("%s: %v: %s", row, got.Level, got.Reason)
		}
	}
	for label, percent := range map[risk.Level]int{risk.Safe: 95, risk.Caution: 85, risk.Destructive: 97, risk.Refused: 100} {
		t.Logf("%v: %d of %d", label, agreed[label], rows[label])
		if rows[label] == 0 || agreed[label]*100 < rows[label]*percent {
			t.Errorf("%v: fewer than %d%% recognised", label, percent)
		}
	}
}
