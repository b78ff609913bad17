//go:build interop

package track_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"consoled/internal/event"
	"consoled/ports/dialect"
	"consoled/ports/track"
)

// A program runs on a pseudo-terminal under a tracker.
type program struct {
	*testing.T
	tty     *os.File
	tracker *track.Tracker
	events  []event.Event
	output  []byte
}

func start(t *testing.T, argv ...string) *program {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = "/", []string{"TERM=vt220", "PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait() // it was killed
		tty.Close()
	})
	return &program{T: t, tty: tty, tracker: track.New(dialects(t), track.Options{})}
}

// until types keys, and reads until the status is as wanted.
func (p *program) until(keys string, wanted func(track.Status) bool) {
	p.Helper()
	if _, err := p.tty.WriteString(keys); err != nil {
		p.Fatal(err)
	}
	for buf := make([]byte, 4096); ; {
		n, err := p.tty.Read(buf)
		if err != nil {
			p.Fatalf("%v, at %s after %q", err, describe(p.tracker.Status()), p.output)
		}
		p.output = append(p.output, buf[:n]...)
		p.events = append(p.events, p.tracker.Feed(buf[:n], noon())...)
		if wanted(p.tracker.Status()) {
			return
		}
	}
}

func at(state dialect.State, typed string) func(track.Status) bool {
	return func(s track.Status) bool { return s.State == state && s.Typed == typed }
}

func TestRealShells(t *testing.T) {
	// All but BusyBox, which starts a new line, wrap a long command in place.
	for shell, words := range map[string]int{"bash --norc": 40, "zsh -f": 40, "dash": 40, "busybox ash": 4} {
		t.Run(shell, func(t *testing.T) {
			p := start(t, strings.Fields(shell)...)
			long := "nosuch" + strings.Repeat(" word", words)
			p.until("", at(dialect.Exec, ""))
			p.until(long, at(dialect.Exec, long))
			p.until("\r", at(dialect.Exec, ""))
			if got := summarise(p.events); got != "command-error" {
				t.Errorf("got [%s] from %q", got, p.output)
			}
		})
	}
}

func TestRealUBoot(t *testing.T) {
	p := start(t, "qemu-system-aarch64", "-M", "virt", "-cpu", "cortex-a57", "-nographic", "-nic", "none",
		"-bios", "/usr/lib/u-boot/qemu_arm64/u-boot.bin")
	p.until("", func(s track.Status) bool { return s.State == dialect.Bootloader })
	p.until(" ", at(dialect.Bootloader, ""))
	for _, command := range []string{"version", "nosuch"} {
		p.until(command, at(dialect.Bootloader, command))
		p.until("\r", at(dialect.Bootloader, ""))
	}
	if got := p.tracker.Status().Platform + ": " + summarise(p.events); got != "uboot: reboot, command-error" {
		t.Errorf("got %s from %q", got, p.output)
	}
}
