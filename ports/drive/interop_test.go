//go:build interop

package drive_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"consoled/ports/dialect"
	"consoled/ports/drive"
	"consoled/ports/track"
)

// TestReadline runs lines of every length around the margins, where readline wraps or scrolls.
func TestReadline(t *testing.T) {
	for _, term := range []string{"xterm", "vt100", "dumb"} {
		t.Run(term, func(t *testing.T) {
			t.Parallel()
			bash := exec.Command("bash", "--norc", "--noprofile")
			bash.Dir = t.TempDir()
			bash.Env = []string{"TERM=" + term, `PS1=ann@srv1:~$ `, "PATH=/usr/bin:/bin", "HISTFILE=", "LANG=C.UTF-8"}
			tty, err := pty.StartWithSize(bash, &pty.Winsize{Rows: 24, Cols: 80})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = bash.Process.Kill(); _ = bash.Wait() })
			d := over(t, tty).driver(t, track.Options{})
			awaitState(t, d, dialect.Exec)
			var prose strings.Builder
			for i := range 40 {
				fmt.Fprintf(&prose, "Zürich %d? ", i*i)
			}
			texts := []string{prose.String()}
			if term != "dumb" { // there text that repeats itself scrolls with nothing drawn, and cannot be checked
				texts = append(texts, strings.Repeat("x", 250))
			}
			for _, words := range texts {
				for n := range 250 {
					want := string([]rune(words)[:n])
					if got := run(t, d, "echo '"+want+".'"); got != want+".\n" {
						t.Fatalf("got %q, want %q", got, want)
					}
				}
			}

			var numbers strings.Builder
			for i := range 100 {
				fmt.Fprintln(&numbers, i+1)
			}
			file := []string{"cat > notes <<'EOF'", "  one", "", "ann@srv1:~$ two", "EOF", "echo 'why", "", "  so?", "' >> notes"}
			if err := d.Paste(t.Context(), file, drive.PasteOptions{}); err != nil {
				t.Fatal(err)
			}
			for command, want := range map[string]string{
				"cat notes": "  one\n\nann@srv1:~$ two\nwhy\n\n  so?\n", "printf abc": "abc\n", "seq 100 | more": numbers.String(),
			} {
				if got := run(t, d, command); got != want {
					t.Errorf("%s: got %q", command, got)
				}
			}
		})
	}
}
