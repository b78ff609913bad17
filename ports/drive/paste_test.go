package drive_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"consoled/internal/sim"
	"consoled/ports/dialect"
	"consoled/ports/drive"
)

// switchConfig returns n lines of an access switch's configuration.
func switchConfig(n int) (lines []string) {
	for i := 0; len(lines) < n; i++ {
		if i%48 == 0 {
			lines = append(lines, fmt.Sprint("vlan ", 100+i), fmt.Sprint("name floor-", i/48), "!")
		}
		lines = append(lines, fmt.Sprintf("interface GigabitEthernet%d/%d", 1+i/48, 1+i%48), fmt.Sprint("description desk ", i),
			"switchport mode access", fmt.Sprint("switchport access vlan ", 100+i/48*48), "spanning-tree portfast", "no shutdown", "!")
	}
	return lines[:n]
}

func configuring(t testing.TB) *bench {
	b := loggedIn(t, "core1", sim.Options{})
	run(t, b.Driver, "configure terminal")
	return b
}

func TestALongConfigArrivesWholeAmidLogLines(t *testing.T) {
	t.Parallel()
	b, config := configuring(t), switchConfig(2000)
	logs := make(chan int, 1)
	defer close(logs)
	go func() {
		for range logs {
			b.device.Log(linkDown)
		}
	}()
	err := b.Paste(t.Context(), config, drive.PasteOptions{Progress: func(line int) {
		if line%7 == 0 {
			logs <- line
		}
	}})
	if got := b.device.Config(); err != nil || !slices.Equal(got, config) {
		t.Errorf("%d lines arrived: %v", len(got), err)
	}
}

func TestPasteCopesWithWhatHasNoPromptOrEcho(t *testing.T) {
	t.Parallel()
	b := configuring(t)
	config := []string{
		"banner motd ^", "  ####", "", "core1(config)#", "% Invalid input is logged. Why? Ask.", "^",
		"crypto pki authenticate ca", "MIIBszCCAVmgAwIBAgIUQ2VydGlmaWNhdGVGb3JUZXN0aW5nT25seTAKBggqhkjO", "\tquit",
		"key config-key password-encrypt", "hunter2",
		"interface Gi0/2", " description " + strings.Repeat("a long line that scrolls ", 9), "hostname core2", "end",
	}
	if err := b.Paste(t.Context(), config, drive.PasteOptions{}); err != nil {
		t.Fatal(err)
	}
	want := slices.Clone(config)
	for i := range want {
		want[i] = strings.TrimSpace(want[i])
	}
	if got := b.device.Config(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestPasteStopsOrGoesOn(t *testing.T) {
	t.Parallel()
	config := []string{"ip one", "", "frobnicate", "ip two"}
	for name, tc := range map[string]struct {
		lines        []string
		opts         drive.PasteOptions
		stop, passed int
		want         []string
	}{
		"rejected":          {config, drive.PasteOptions{}, 3, 0, []string{"ip one"}},
		"keep going":        {config, drive.PasteOptions{KeepGoing: true}, 0, 3, []string{"ip one", "ip two"}},
		"from":              {config, drive.PasteOptions{From: 4}, 0, 0, []string{"ip two"}},
		"no verify":         {config, drive.PasteOptions{NoVerify: true}, 0, 0, []string{"ip one", "ip two"}},
		"question":          {[]string{"end", "reload", "y"}, drive.PasteOptions{KeepGoing: true}, 2, 0, []string{"end"}},
		"logout at the end": {[]string{"end", "exit", ""}, drive.PasteOptions{}, 0, 0, []string{"end"}},
		"control character": {[]string{"ip one", "banner motd \x03"}, drive.PasteOptions{}, 2, 0, nil},
		"refused block":     {[]string{"macro name m", "ip one", "@", "ip two"}, drive.PasteOptions{KeepGoing: true}, 0, 1, []string{"ip two"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, stop, passed := configuring(t), 0, 0
			tc.opts.Rejected = func(e *drive.LineError) { passed = e.Line }
			err := b.Paste(t.Context(), tc.lines, tc.opts)
			if e, ok := errors.AsType[*drive.LineError](err); ok {
				stop, err = e.Line, nil
			}
			if got := b.device.Config(); err != nil || stop != tc.stop || passed != tc.passed || !slices.Equal(got, tc.want) {
				t.Errorf("stopped at %d, passed %d, entered %q: %v", stop, passed, got, err)
			}
		})
	}
}

func TestACancelledPasteLeavesAnEmptyPrompt(t *testing.T) {
	t.Parallel()
	b := configuring(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	send := b.keys
	b.keys = func(p []byte) error {
		if string(p) == "ip two" {
			cancel()
		}
		return send(p)
	}
	if err := b.Paste(ctx, []string{"ip one", "ip two", "ip three"}, drive.PasteOptions{}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	awaitState(t, b.Driver, dialect.Config)
	if got := b.device.Config(); !slices.Equal(got, []string{"ip one"}) {
		t.Errorf("entered %q", got)
	}
}

func TestASlowLookAlikeDoesNotLetTheNextLineGo(t *testing.T) {
	t.Parallel()
	d, c := scripted(t, "r1#", "show x", "\r\nr2#| is a neighbor\r\nr1#| is this one\r\n")
	d.Patience = 50 * time.Millisecond
	if err := d.Paste(t.Context(), []string{"show x", "show y"}, drive.PasteOptions{}); !errors.Is(err, drive.ErrTimeout) || c.sent.String() != "show x\r" {
		t.Errorf("got %v, having sent %q", err, c.sent.String())
	}
}

func TestReadLines(t *testing.T) {
	for _, saved := range []string{"a\n\nb", "a\r\n\r\nb\r\n", "a\r\rb\r", "\ufeffa\n\nb\n", "\xff\xfea\x00\n\x00\n\x00b\x00"} {
		if got, err := drive.ReadLines(strings.NewReader(saved)); !slices.Equal(got, []string{"a", "", "b"}) {
			t.Errorf("%q: got %q, %v", saved, got, err)
		}
	}
	if _, err := drive.ReadLines(strings.NewReader(strings.Repeat("x", drive.MaxPaste+1))); err == nil {
		t.Error("took more than the limit")
	}
}

// FuzzExec holds that whatever a device prints, the one return sent is the command's.
func FuzzExec(f *testing.F) {
	f.Add("show x", "show x", "\r\none\r\n --More-- |\r\nr1#")
	f.Fuzz(func(t *testing.T, command, echo, answer string) {
		if strings.Count(echo+answer, "|") > 100 {
			return
		}
		d, c := scripted(t, "r1#", echo, answer)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		_ = d.Exec(ctx, command, new(strings.Builder))
		if strings.Count(c.sent.String(), "\r") > 1 {
			t.Errorf("sent %q", c.sent.String())
		}
	})
}

func TestAPacerChangesOnlyTheTiming(t *testing.T) {
	t.Parallel()
	b := configuring(t)
	before, pacer := b.device.Received(), b.Pace()
	pasted := []string{
		" ip one\r", "\r", "frobnicate\n", "banner motd ^\r\n", "% Invalid input detected\r", "\t^\r",
		"key config-key password-encrypt\r", "hunter2\r", "end\r", "write erase\r", "n\r", "show cl",
	}
	for _, line := range pasted {
		if err := pacer.Type(t.Context(), line); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
	}
	if _, err := b.Wait(t.Context(), regexp.MustCompile("show cl")); err != nil {
		t.Fatal(err)
	}
	if got := b.device.Received(); got != before+strings.Join(pasted, "") || !slices.Equal(pacer.Rejected, []int{3}) {
		t.Errorf("sent %q, and lines %v were rejected", got, pacer.Rejected)
	}
}
