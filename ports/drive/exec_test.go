package drive_test

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"consoled/internal/event"
	"consoled/internal/sim"
	"consoled/ports/dialect"
	"consoled/ports/drive"
)

const linkDown = "*Jan  2 03:04:05.678: %LINK-3-UPDOWN: Interface GigabitEthernet0/1, changed state to down"

func TestExecPrintsOnlyTheOutput(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		device, command, first, last string
		lines                        int
	}{
		{"core1", "show ip interface brief", "Interface ", "GigabitEthernet0/24 ", 26},
		{"edge1", "show version", "Hostname: edge1", "Junos: ", 3},
		{"agg1", "display interface brief", "PHY: ", "GigabitEthernet0/0/24 ", 27},
		{"fw1", "/interface print", "Flags: ", "1 R ether2", 5},
		{"srv1", "echo one", "one", "one", 1},
	} {
		t.Run(tc.device, func(t *testing.T) {
			t.Parallel()
			b := loggedIn(t, tc.device, sim.Options{})
			out := run(t, b.Driver, tc.command)
			lines := strings.Split(strings.TrimSuffix(out, "\n"), "\n")
			if len(lines) != tc.lines || !strings.HasPrefix(out, tc.first) || !strings.HasPrefix(lines[len(lines)-1], tc.last) ||
				strings.Contains(out, "More") {
				t.Errorf("got %d lines:\n%s", len(lines), out)
			}
			if _, ok := errors.AsType[*drive.RejectedError](b.Exec(t.Context(), "frobnicate", io.Discard)); !ok {
				t.Error("nonsense was not rejected")
			}
		})
	}
}

func TestTheAdviceForAFlapRunsOnEverySimulatedDevice(t *testing.T) {
	t.Parallel()
	set, _ := dialects()
	for name, link := range map[string]string{"core1": "GigabitEthernet0/1", "edge1": "ge-0/0/1", "agg1": "GigabitEthernet0/0/1", "fw1": "ether1", "srv1": "eth0"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := loggedIn(t, name, sim.Options{})
			b.device.Flap()
			if _, err := b.Wait(t.Context(), regexp.MustCompile(`(?i)(?:protocol.*to up|LINK_UP.*0/1|UP state\.|link up.*\)|Control: None)$`)); err != nil {
				t.Fatal(err)
			}
			awaitState(t, b.Driver, dialect.Exec)
			for _, kind := range []event.Kind{event.LinkDown, event.LinkUp} {
				for _, command := range set.Advise(b.device.Platform, event.Event{Kind: kind, Subject: link}).Next {
					if run(t, b.Driver, command) == "" {
						t.Errorf("%s printed nothing", command)
					}
				}
			}
		})
	}
}

func TestAwkwardAnswers(t *testing.T) {
	t.Parallel()
	const junos, bash = "\r\nann@edge1> ", "ann@srv1:~$ "
	for name, tc := range map[string]struct {
		prompt, command string
		answers         []string
		want            string
	}{
		"log in the output":          {"r1#", "show x", []string{"show x", "\r\none\r\n" + linkDown + "\r\n|two\r\nr1#"}, "one\n" + linkDown + "\ntwo\n"},
		"only log lines":             {"r1#", "show log", []string{"show log", "\r\n" + linkDown + "\r\nr1#"}, linkDown + "\n"},
		"the line drawn again":       {"r1#", "show x", []string{"show x", "\r\n\rr1#show x\r\none\r\nr1#"}, "one\n"},
		"log after the prompt":       {"r1#", "show x", []string{"show x", "\r\none\r\nr1#\r\n" + linkDown + "\r\n"}, "one\n"},
		"unended log after it":       {"r1#", "show x", []string{"show x", "\r\none\r\nr1#\r\n" + linkDown}, "one\n"},
		"prompt drawn after a log":   {"r1#", "show x", []string{"show x", "\r\none\r\nr1#\r\n" + linkDown + "\r\nr1#"}, "one\n"},
		"log on the prompt's line":   {bash, "id", []string{"id", "\r\none\r\n" + bash + "[  12.345678] eth0: Link is Down\r\n"}, "one\n"},
		"log in the echo":            {"r1#", "show x", []string{"show \r\n" + linkDown + "\r\n|x", "\r\none\r\nr1#"}, "one\n"},
		"unended log in the echo":    {"r1#", "show x", []string{"sh\r\n" + linkDown + "|ow x", "\r\n|one\r\nr1#"}, "one\n"},
		"log under the pager":        {"r1#", "show x", []string{"show x", "\r\none\r\n --More-- \r\n" + linkDown + "\r\n", "two\r\nr1#"}, "one\n" + linkDown + "\ntwo\n"},
		"pager that is not erased":   {"r1#", "show x", []string{"show x", "\r\none\r\n--More--", "\r\ntwo\r\nr1#"}, "one\ntwo\n"},
		"look-alikes":                {"r1#", "show x", []string{"show x", "\r\nr1#|show y\r\nr2#|\r\nPassword:| none\r\n<end>\r\nr1#"}, "r1#show y\nr2#\nPassword: none\n<end>\n"},
		"the prompt as output":       {"r1#", "show x", []string{"show x", "\r\nr1#\r\nr1#"}, "r1#\n"},
		"output with no line end":    {bash, "printf 1.5", []string{"printf 1.5", "\r\n1.5" + bash}, "1.5\n"},
		"words completed":            {junos, "sh int terse", []string{"show interfaces terse", " \r\none\r\n\r\n{master:0}" + junos}, "one\n"},
		"a secret echoed as stars":   {"r1(config)#", "key abc", []string{"key ***", "\r\nr1(config)#"}, ""},
		"wrapped at the margin":      {bash, "echo abcd", []string{"echo ab \r|cd", "\r\nabcd\r\n" + bash}, "abcd\n"},
		"question mark that is text": {bash, "echo ?", []string{"echo ? ", "\r\n?\r\n" + bash}, "?\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, _ := scripted(t, tc.prompt, tc.answers...)
			if got := run(t, d, tc.command); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestABadEchoIsErasedAndNeverEntered(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		command, echo string
		want          error
	}{
		"lost character":  {"no vlan 100", "no vlan 10", drive.ErrGarbled},
		"lost space":      {"vlan 1 0", "vlan 10", drive.ErrGarbled},
		"lost start":      {"no shutdown", "shutdown", drive.ErrGarbled},
		"changed":         {"no vlan 100", "no vlan 101", drive.ErrGarbled},
		"added before":    {"shutdown", "no shutdown", drive.ErrGarbled},
		"added after":     {"no vlan 10", "no vlan 100", drive.ErrGarbled},
		"lost near a log": {"no vlan 100", "no\r\n" + linkDown + "\r\n vlan 10", drive.ErrGarbled},
		"taken as help":   {"description why?", "description why?\r\nLINE  <cr>\r\n\r\nr1(config)#description why ", drive.ErrGarbled},
		"silent":          {"show clock", "", drive.ErrNoEcho},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, c := scripted(t, "r1(config)#", tc.echo)
			d.Patience = 50 * time.Millisecond
			err := d.Exec(t.Context(), tc.command, io.Discard)
			if sent := c.sent.String(); !errors.Is(err, tc.want) || strings.Contains(sent, "\r") || !strings.Contains(sent, "\x15") {
				t.Errorf("got %v, having sent %q", err, sent)
			}
		})
	}
}

func TestNothingIsSentUnlessTheDeviceIsReady(t *testing.T) {
	t.Parallel()
	for screen, want := range map[string]string{
		"":                                  "not known",
		"Building configuration...\r\n":     "busy",
		"Username: ":                        "login prompt",
		"r1#relo":                           "middle of a line",
		"one\r\n --More-- ":                 "pager",
		"Proceed with reload? [confirm]":    "Proceed with reload?",
		"Hit any key to stop autoboot:  2 ": "counting down",
	} {
		d, c := scripted(t, screen)
		err := d.Exec(t.Context(), "show clock", io.Discard)
		notReady, ok := errors.AsType[*drive.NotReadyError](err)
		if !ok || !strings.Contains(err.Error(), want) {
			t.Fatalf("at %q: got %v, want %q", screen, err, want)
		}
		if !notReady.Wakeable() && d.Wake(t.Context()) == nil || c.sent.Len() > 0 {
			t.Errorf("at %q: sent %q", screen, c.sent.String())
		}
	}
}

func TestWakeSendsOneReturn(t *testing.T) {
	t.Parallel()
	b := plug(t, "core1", sim.Options{})
	if err := errors.Join(b.Wake(t.Context()), b.Wake(t.Context())); err != nil || b.device.Received() != "\r" {
		t.Errorf("got %v, having sent %q", err, b.device.Received())
	}
}

func TestExecLeavesAQuestionUnanswered(t *testing.T) {
	t.Parallel()
	b := loggedIn(t, "core1", sim.Options{})
	question, ok := errors.AsType[*drive.QuestionError](b.Exec(t.Context(), "reload", io.Discard))
	if !ok || question.Text != "Proceed with reload? [confirm]" || b.device.Received() != "reload\r" {
		t.Errorf("got %v, having sent %q", question, b.device.Received())
	}
}

func TestExecStopsAtALogin(t *testing.T) {
	t.Parallel()
	if err := loggedIn(t, "srv1", sim.Options{}).Exec(t.Context(), "exit", io.Discard); !errors.Is(err, drive.ErrLogin) {
		t.Errorf("got %v", err)
	}
}

func TestATimeoutKeepsTheOutputSoFar(t *testing.T) {
	t.Parallel()
	d, _ := scripted(t, "r1#", "ping x", "\r\nSending\r\n..")
	d.Patience = 50 * time.Millisecond
	var out strings.Builder
	if err := d.Exec(t.Context(), "ping x", &out); !errors.Is(err, drive.ErrTimeout) || out.String() != "Sending\n..\n" {
		t.Errorf("got %v and %q", err, out.String())
	}
}

func TestWait(t *testing.T) {
	t.Parallel()
	b := plug(t, "core1", sim.Options{})
	b.device.Print("one\r\nr1 \x1b[1mlog\x1b[min: ")
	if got, err := b.Wait(t.Context(), regexp.MustCompile("login: $")); got != "r1 login: " {
		t.Errorf("got %q, %v", got, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if _, err := b.Wait(ctx, regexp.MustCompile("one")); !errors.Is(err, drive.ErrTimeout) {
		t.Errorf("got %v for old output", err)
	}
}

func TestCatch(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		device       string
		opts         drive.CatchOptions
		prompt, sent string
	}{
		{"core1", drive.CatchOptions{}, "rommon 1 >", ""},
		{"edge1", drive.CatchOptions{}, "loader>", " "},
		{"agg1", drive.CatchOptions{}, "Enter your choice(1-2):", "\x02"},
		{"fw1", drive.CatchOptions{Key: "k"}, "your choice:", "k"},
		{"srv1", drive.CatchOptions{Key: "c", On: regexp.MustCompile("GNU GRUB")}, "grub>", "c"},
	} {
		t.Run(tc.device, func(t *testing.T) {
			t.Parallel()
			b := loggedIn(t, tc.device, sim.Options{BootWindow: time.Hour})
			b.Patience = 10 * time.Second
			b.device.Reload()
			prompt, err := b.Catch(t.Context(), tc.opts)
			if prompt != tc.prompt || b.sent.String() != tc.sent {
				t.Errorf("got %q, %v, having sent %q", prompt, err, b.sent.String())
			}
		})
	}
}

func TestCatchSaysWhenTheBootGotAway(t *testing.T) {
	t.Parallel()
	d, _ := scripted(t, "Hit any key to stop autoboot:  2 ", "\r\nStarting kernel ...\r\n\r\nsrv1 login: ")
	if _, err := d.Catch(t.Context(), drive.CatchOptions{}); !errors.Is(err, drive.ErrMissed) {
		t.Errorf("got %v", err)
	}
}

func TestFindBaud(t *testing.T) {
	t.Parallel()
	b := plug(t, "srv1", sim.Options{})
	raw, _ := b.tty.SyscallConn()
	got, err := b.FindBaud(t.Context(), 9600, func(baud int) (err error) {
		_ = raw.Control(func(fd uintptr) {
			tio, _ := unix.IoctlGetTermios(int(fd), unix.TCGETS2)
			tio.Ispeed, tio.Ospeed = uint32(baud), uint32(baud)
			err = unix.IoctlSetTermios(int(fd), unix.TCSETS2, tio)
		})
		return err
	})
	if got != 115200 || b.device.Received() != "\r\r" {
		t.Errorf("got %d, %v, having sent %q", got, err, b.device.Received())
	}
}
