package importer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"
)

func samples(t testing.TB) map[string]string {
	sources := map[string]string{}
	for _, name := range []string{"v1.yaml", "v2.yaml", "ser2net.conf", "conserver.cf"} {
		source, err := os.ReadFile(filepath.Join("testdata", name))
		if err != nil {
			t.Fatal(err)
		}
		sources[name] = string(source)
	}
	return sources
}

func TestSamples(t *testing.T) {
	for name, source := range samples(t) {
		want, _ := os.ReadFile(filepath.Join("testdata", name+".want"))
		windows, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(source, "\n", "\r\n"))
		for _, saved := range []string{source, "\ufeff" + source, windows} {
			r, err := Import(strings.NewReader(saved), "/"+name, os.DirFS("testdata"))
			if got := fmt.Sprintf("%s\n%s\n", r.Config, strings.Join(r.Notes, "\n")); err != nil || got != string(want) {
				t.Fatalf("%s: %v\n%s", name, err, got)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	bomb := "define: &a0 xxxxxxxx\n"
	for i := range 40 {
		bomb += fmt.Sprintf("define: &a%d \"*(a%d)*(a%[2]d)\"\n", i+1, i)
	}
	root := fstest.MapFS{"self.cf": {Data: []byte("#include self.cf\n")}}
	for source, want := range map[string]string{
		"# nothing\n":                     "holds no settings",
		"[ports.a]\n":                     "is not a ser2net.yaml",
		"2001:raw:0:/dev/a\n2002:rwa:0:b": "/in:2: want PORT:STATE",
		"connection: &a\n  b: c\n d: e":   "line 2",
		"console a {\n include b; }":      `/in:2: the default "b" is not defined`,
		"console a { motd \"b; }\n":       "closing quote",
		"console a { type device; } }":    "unexpected }",
		"#include self.cf\n":              "include itself",
		bomb:                              "expands to more than",
		strings.Repeat("# long\n", 1<<20): "larger than the limit",
	} {
		if _, err := Import(strings.NewReader(source), "/in", root); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", source, err, want)
		}
	}
}

// FuzzImport checks that whatever is accepted comes out as a config that loads.
func FuzzImport(f *testing.F) {
	for _, source := range samples(f) {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if _, err := Import(strings.NewReader(source), "/in", fstest.MapFS{}); errors.Is(err, errUnloadable) {
			t.Fatal(err)
		}
	})
}
