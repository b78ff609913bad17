package track_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"consoled/ports/dialect"
	"consoled/ports/track"
)

// The rows in testdata are model-written imitations of each platform, with model-made labels.
func TestKnownForms(t *testing.T) {
	checkRows(t, "testdata", bars{states: 100, hosts: 100, kinds: 100, quiet: 100})
}

// bars are the percentages of rows that must be right. The quiet ones tell of no event.
type bars struct{ states, hosts, kinds, quiet int }

func checkRows(t *testing.T, dir string, least bars) {
	rows := annotated(t, filepath.Join(dir, "prompts.jsonl"))
	score(t, "states", least.states, rows, func(r row) bool { return r.report.State == r.State })
	score(t, "host names", least.hosts, rows, func(r row) bool { return r.report.Hostname == r.Hostname })

	rows = annotated(t, filepath.Join(dir, "events.jsonl"))
	quiet := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.Kind != "none" })
	score(t, "no false event", least.quiet, quiet, func(r row) bool { return len(r.report.Events) == 0 })
	rows = slices.DeleteFunc(rows, func(r row) bool { return r.Kind == "none" })
	score(t, "kinds", least.kinds, rows, func(r row) bool {
		return len(r.report.Events) > 0 && string(r.report.Events[0].Kind) == r.Kind
	})
}

type row struct {
	Platform, Text, Hostname, Kind string
	State                          dialect.State
	report                         track.Report
}

// annotated returns a file's rows, each annotated alone with no platform given.
func annotated(t *testing.T, file string) (rows []row) {
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	set := dialects(t)
	for line := range strings.Lines(string(data)) {
		var r row
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			t.Fatal(err)
		}
		if r.report, err = track.Annotate(set, strings.NewReader(r.Text), ""); err != nil {
			t.Fatal(err)
		}
		rows = append(rows, r)
	}
	return rows
}

// score fails if fewer than percent of the rows are right.
func score(t *testing.T, what string, percent int, rows []row, right func(row) bool) {
	wrong := slices.DeleteFunc(slices.Clone(rows), right)
	for _, want := range wrong {
		r := want.report
		t.Logf("%s: want %s %s%s %s, got %s %s %s [%s]: %q", what, want.Platform, want.State, want.Kind, want.Hostname,
			r.Platform, r.State, r.Hostname, summarise(r.Events), want.Text)
	}
	t.Logf("%s: %d of %d right", what, len(rows)-len(wrong), len(rows))
	if len(rows) == 0 || (len(rows)-len(wrong))*100 < len(rows)*percent {
		t.Errorf("%s: below %d%%", what, percent)
	}
}
