//go:build interop

package redact_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestInteropCorpus(t *testing.T) {
	dir := os.Getenv("CONSOLED_CORPUS")
	if dir == "" {
		t.Fatal("set CONSOLED_CORPUS to the directory of the corpus")
	}
	data, err := os.ReadFile(filepath.Join(dir, "secrets.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	rules := builtIn(t)
	var secrets, leaked, keeps, lost int
	for line := range strings.Lines(string(data)) {
		var row struct {
			Text          string
			Secrets, Keep []string
		}
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatal(err)
		}
		got := rules.Text(row.Text)
		secrets, keeps = secrets+len(row.Secrets), keeps+len(row.Keep)
		for _, secret := range row.Secrets {
			if strings.Contains(got, secret) {
				leaked++
				t.Logf("leaked %q in %q", secret, got)
			}
		}
		for _, keep := range row.Keep {
			if !strings.Contains(got, keep) {
				lost++
				t.Logf("lost %q in %q", keep, got)
			}
		}
	}
	t.Logf("removed %d of %d secrets, kept %d of %d", secrets-leaked, secrets, keeps-lost, keeps)
	if secrets == 0 || leaked*100 > secrets || lost*100 > 3*keeps {
		t.Error("want 99% removed and 97% kept")
	}
}
