//go:build interop

package xmodem

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// lrzsz runs one of its programs in dir, at the far end of a cable.
func lrzsz(t *testing.T, dir, command string) (line Line, wait func() error) {
	words := strings.Fields(command)
	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	near, far := cable()
	cmd.Dir, cmd.Stdout = dir, far
	stdin, _ := cmd.StdinPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		for p, err := far.Next(t.Context()); err == nil; p, err = far.Next(t.Context()) {
			_, _ = stdin.Write(p)
		}
	}()
	return near, cmd.Wait
}

func (e *end) Write(p []byte) (int, error) { return len(p), e.Send(context.Background(), p) }

func TestLrzsz(t *testing.T) {
	file := sample(40_000) // the short blocks' numbers wrap
	for command, protocol := range map[string]Protocol{
		"rx file.bin": XModem1K, "rx -c file.bin": XModem, "rx -cb file.bin": XModem1K, "rb": YModem,
		"sx -b file.bin": Checksum, "sx file.bin": XModem, "sx -k file.bin": XModem1K, "sb file.bin": YModem, "sb -k file.bin": YModem,
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			path, receiving := filepath.Join(dir, "file.bin"), command[0] == 's'
			if receiving {
				if err := os.WriteFile(path, file, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			line, wait := lrzsz(t, dir, command)
			var got bytes.Buffer
			var err error
			if receiving {
				err = Receive(t.Context(), line, &got, options(protocol, nil))
			} else {
				err = Send(t.Context(), line, bytes.NewReader(file), options(protocol, file))
			}
			if err != nil {
				t.Fatal(err)
			}
			if err := wait(); err != nil {
				t.Fatal(err)
			}
			if !receiving {
				stored, _ := os.ReadFile(path)
				got.Write(stored)
			}
			if !bytes.Equal(got.Bytes(), arrived(protocol, file)) {
				t.Errorf("got %d bytes that differ from the %d sent", got.Len(), len(file))
			}
		})
	}
}
